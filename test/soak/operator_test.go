package soak

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// These make the test binary an operator.
const (
	worldVariable      = "SOAK_WORLD"
	kubeconfigVariable = "SOAK_KUBECONFIG"
	namespaceVariable  = "SOAK_NAMESPACE"
	// leaseVariable is 0s for an operator that elects no leader.
	leaseVariable = "SOAK_LEASE"
	shardVariable = "SOAK_SHARD"
)

// A Widget has its ledger in status, and a Gadget in an annotation.
var kinds = []string{"Widget", "Gadget"}

// call is what a handler tells the world at its beginning and at its end.
type call struct {
	// Process is the number of the caller, which the world fills in.
	Process    int
	Kind, Name string

	UID     types.UID
	Handler string
	// Revision is spec.count, which every edit raises.
	Revision int
	Key      string
	Began    time.Time
	Fate     fate
}

// fate is how the world tells a call to go.
type fate struct {
	Takes time.Duration
	// Acts is set if the call changes the world, which a failing one may too.
	Acts, Fails, Panics bool
}

func runOperator() {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv(kubeconfigVariable))
	exitOn(err)
	op := runtime.New(bed.Name, runtime.WithConfig(config), runtime.WithNamespaces(os.Getenv(namespaceVariable)))
	lease, err := time.ParseDuration(os.Getenv(leaseVariable))
	if exitOn(err); lease > 0 {
		op.Configure(runtime.WithLeaderElection(os.Getenv(namespaceVariable)), runtime.WithLeaseDuration(lease))
	}
	if os.Getenv(shardVariable) == "true" {
		op.Configure(runtime.WithSharding())
	}
	for _, kind := range kinds {
		objects := handler.For[bed.Widget](op, "example.com/v1", kind, handler.Backoff(20*time.Millisecond, time.Second))
		objects.OnCreate("provision", act(kind, "provision"))
		objects.OnCreate("register", act(kind, "register"))
		objects.OnUpdate("resize", act(kind, "resize"))
		objects.OnDelete("teardown", act(kind, "teardown"))
	}
	go func() { // the test holds the other end, so this process cannot outlive it
		_, err := os.Stdin.Read(make([]byte, 1))
		exitOn(err)
	}()
	ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	exitOn(op.Run(ctx))
	os.Exit(0)
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func act(kind, id string) handler.Func[bed.Widget] {
	return func(ctx context.Context, r *bed.Request) (any, error) {
		c := call{Kind: kind, Name: r.Object.Name, UID: r.Object.UID, Handler: id, Revision: r.Object.Spec.Count, Key: r.IdempotencyKey(), Began: time.Now()}
		tell("begin", &c)
		select {
		case <-time.After(c.Fate.Takes):
		case <-ctx.Done():
			c.Fate = fate{Fails: true}
		}
		tell("end", &c)
		switch {
		case c.Fate.Panics:
			panic("as the world wished")
		case c.Fate.Fails:
			return nil, errors.New("failed as the world wished")
		}
		return c.Revision, nil
	}
}

var worldClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 200}}

func tell(what string, c *call) {
	body, err := json.Marshal(c)
	exitOn(err)
	reply, err := worldClient.Post(os.Getenv(worldVariable)+"/"+what, "application/json", bytes.NewReader(body))
	exitOn(err)
	exitOn(errors.Join(json.NewDecoder(reply.Body).Decode(c), reply.Body.Close()))
}
