package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
)

var sandboxCommand = command{
	name:    "sandbox",
	usage:   "[--kubernetes VERSION] [--workloads] [--crd FILE]... [-- command [args...]]",
	summary: "Run a throwaway Kubernetes API server on loopback",
	run:     runSandbox,
}

func runSandbox(ctx context.Context, flags *pflag.FlagSet, args []string) (err error) {
	crdFiles := flags.StringArray("crd", nil, "install the CustomResourceDefinitions in `FILE` (repeatable)")
	workloads := flags.Bool("workloads", false, "schedule Pods and report them ready, so that Deployments and the like roll out; no container runs")
	var version sandbox.Version
	flags.Var(&version, "kubernetes", "run this minor `VERSION` of Kubernetes (default: that in KUBEBUILDER_ASSETS, or else "+sandbox.DefaultVersion.String()+")")
	if err := parseFlags(flags, args); err != nil {
		return err
	}
	argv := flags.Args()
	if len(argv) > 0 && flags.ArgsLenAtDash() != 0 {
		return usageError{fmt.Errorf("unexpected argument %q; put \"--\" before a command to run", argv[0])}
	}
	crds, err := readCRDs(*crdFiles)
	if err != nil {
		return err
	}

	// envtest prints a stack trace if it has no logger 30 s into a download.
	ctrllog.SetLogger(logr.Discard())
	box, err := sandbox.Start(ctx, sandbox.Options{Progress: os.Stderr, Kubernetes: version, CRDs: crds, Workloads: *workloads})
	if err != nil {
		return err
	}
	defer func() {
		if stopErr := box.Stop(); stopErr != nil {
			err = stopErr
		}
	}()
	if !box.CollectsGarbage() {
		fmt.Fprintln(os.Stderr, "No kube-controller-manager was found: owned objects and deleted namespaces will not be removed")
	}

	if len(argv) > 0 {
		return runInSandbox(ctx, box, argv)
	}
	fmt.Printf("export KUBECONFIG=%s\n", shellQuote(box.Kubeconfig))
	if box.Kubectl() != "" {
		fmt.Fprintf(os.Stderr, "kubectl is at %s\n", box.Kubectl())
	}
	fmt.Fprintln(os.Stderr, "Ready. Press Ctrl-C to stop the sandbox and discard its data.")
	<-ctx.Done()
	return nil
}

// runInSandbox runs argv against box, with box's kubectl for those who have none.
func runInSandbox(ctx context.Context, box *sandbox.Sandbox, argv []string) error {
	if _, err := exec.LookPath("kubectl"); err != nil && box.Kubectl() != "" {
		// Set in this process, because argv[0] is looked up in its PATH.
		path := append(filepath.SplitList(os.Getenv("PATH")), filepath.Dir(box.Kubectl()))
		if err := os.Setenv("PATH", strings.Join(path, string(os.PathListSeparator))); err != nil {
			return err
		}
	}
	err := runChild(ctx, argv, "KUBECONFIG="+box.Kubeconfig)
	if errors.Is(err, exec.ErrNotFound) {
		return fmt.Errorf("%w; check the command after \"--\"", err)
	}
	return err
}

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

// shellQuote makes s one word that a POSIX shell does not expand.
func shellQuote(s string) string {
	if plainWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
