package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gopf-dev/gopf/internal/kube/freeport"
)

// process is a running operator.
type process struct {
	cmd *exec.Cmd
	log *os.File
	// pprofAddress is where it serves profiles, or empty.
	pprofAddress string
}

func (r *run) launch(ctx context.Context, env string, args ...string) (*process, error) {
	log, err := os.CreateTemp(r.programs, "log")
	if err != nil {
		return nil, err
	}
	p := &process{log: log}
	if r.servesProfiles {
		if p.pprofAddress, err = freeAddress(ctx); err != nil {
			return nil, errors.Join(err, log.Close())
		}
		args = append(args, "--pprof-address", p.pprofAddress)
	}
	p.cmd = exec.CommandContext(ctx, filepath.Join(r.programs, r.contender+r.suffix), args...)
	p.cmd.Env, p.cmd.Stderr = append(strings.Fields(env), "KUBECONFIG="+r.cluster.Kubeconfig), log
	return p, p.cmd.Start()
}

func (p *process) stop() error {
	return errors.Join(p.cmd.Process.Signal(syscall.SIGTERM), p.cmd.Wait(), p.log.Close())
}

func (p *process) cpu() time.Duration { return cpuOf(strconv.Itoa(p.cmd.Process.Pid)) }

// cpuOf adds up a process's user and system time, which /proc gives in hundredths of a second.
func cpuOf(pid string) time.Duration {
	stat, _ := os.ReadFile("/proc/" + pid + "/stat")
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) < 13 {
		return 0
	}
	user, _ := strconv.Atoi(fields[11])
	system, _ := strconv.Atoi(fields[12])
	return time.Duration(user+system) * 10 * time.Millisecond
}

func (p *process) peakMiB() float64 { return p.mebibytes("VmHWM:") }

// ownMiB leaves out the program's file, whose pages are shared and can be dropped.
func (p *process) ownMiB() float64 { return p.mebibytes("RssAnon:") }

func (p *process) mebibytes(field string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	_, rest, _ := strings.Cut(string(status), field)
	var kib float64
	_, _ = fmt.Sscan(rest, &kib) // 0 shows in the table
	return kib / 1024
}

// serverCPU is that of the sandbox's kube-apiserver and etcd, whose command lines name its folder.
func (c *cluster) serverCPU() (total time.Duration) {
	commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range commands {
		command, _ := os.ReadFile(file)
		program, _, _ := strings.Cut(string(command), "\x00")
		if name := filepath.Base(program); (name == "etcd" || name == "kube-apiserver") && strings.Contains(string(command), filepath.Dir(c.Kubeconfig)) {
			total += cpuOf(filepath.Base(filepath.Dir(file)))
		}
	}
	return total
}

// awaitIdle waits until the operator has all but stopped using the CPU.
func (p *process) awaitIdle() {
	for before := -time.Second; p.cpu()-before > 10*time.Millisecond; time.Sleep(500 * time.Millisecond) {
		before = p.cpu()
	}
}

// freeAddress stays reserved until ctx ends.
func freeAddress(ctx context.Context) (string, error) {
	port, release, err := freeport.Reserve(ctx, "127.0.0.1")
	if err != nil {
		return "", err
	}
	context.AfterFunc(ctx, release)
	return fmt.Sprint("127.0.0.1:", port), nil
}

func fetch(client *http.Client, url string) ([]byte, error) {
	response, err := client.Get(url)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	return io.ReadAll(response.Body)
}
