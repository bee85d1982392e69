package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"
)

// profiledRate is more objects a second than any phase handles, so that a profile ends within its phase.
const profiledRate = 300

// profile saves profiles of the server and of gopf, if they are wanted, once a
// phase is under way. The func that it returns waits for them.
func (r *run) profile(phase string, underWay func() error) (wait func() error) {
	var saving errgroup.Group
	save := func(name string, client *http.Client, url string) {
		saving.Go(func() error {
			if err := underWay(); err != nil {
				return err
			}
			profile, err := fetch(client, url)
			return errors.Join(err, os.WriteFile(filepath.Join(r.profiles, name+"-"+phase+".pprof"), profile, 0o644))
		})
	}
	cpu := fmt.Sprintf("/debug/pprof/profile?seconds=%d", min(max(r.size/profiledRate, 1), 25))
	if r.profiles != "" {
		save("server-for-"+r.contender, r.cluster.http, strings.TrimSuffix(r.cluster.Config.Host, "/")+cpu)
	}
	if r.servesProfiles {
		save("gopf-cpu", http.DefaultClient, "http://"+r.operator.pprofAddress+cpu)
		save("gopf-heap", http.DefaultClient, "http://"+r.operator.pprofAddress+"/debug/pprof/heap?gc=1")
	}
	return saving.Wait
}
