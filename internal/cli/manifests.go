package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/gopf-dev/gopf/internal/deploy/manifests"
)

var manifestsCommand = command{name: "manifests", summary: "Print the YAML that deploys the operator. It needs no cluster.", define: defineManifests}

// manifestsRequest is what the command's flags ask for.
type manifestsRequest struct {
	*invocation
	run                       manifests.RunFlags
	image, namespace, release string
	bundleDir, chartDir       string
	onlyCRDs                  bool
}

func defineManifests(in *invocation) func(context.Context, []string) error {
	o, flags := in.operator, in.flags
	m := &manifestsRequest{invocation: in, run: o.RunFlags()}
	flags.StringVar(&m.image, "image", "", "the operator's container image (default "+manifests.DefaultImage(o.Name)+")")
	flags.StringVarP(&m.namespace, "namespace", "n", manifests.OwnNamespace(o.Name), "existing namespace to deploy the operator in; only the default one is created")
	flags.StringArrayVar(&m.run.Namespaces, "serve", m.run.Namespaces, `namespace or pattern to serve, such as "team-*"; repeatable (default: all)`)
	in.namespaceSelectorFlag(&m.run.NamespaceSelector)
	flags.BoolVar(&m.run.Shard, "shard", m.run.Shard, "have every replica work, each on its share of the objects")
	flags.Int32Var(&o.Deployment.Replicas, "replicas", 0, fmt.Sprintf("how many replicas run (default %d)", manifests.DefaultReplicas))
	flags.BoolVar(&m.onlyCRDs, "only-crds", false, "print nothing but the CRDs")
	flags.StringVar(&m.chartDir, "helm", "", "write a Helm chart to this `directory` instead")
	flags.StringVar(&m.bundleDir, "olm", "", "write an Operator Lifecycle Manager bundle to this `directory` instead")
	flags.StringVar(&m.release, "version", "0.1.0", "the version of the chart or bundle")
	return func(context.Context, []string) error {
		if err := errors.Join(m.checkValues(), m.checkForm()); err != nil {
			return usageError{err}
		}
		program, err := o.Describe(m.namespace, m.run)
		if err != nil {
			return err
		}
		if !m.onlyCRDs && m.image == "" && program.Image() == manifests.DefaultImage(o.Name) {
			m.warn("the image is " + program.Image() + "; give --image to name yours")
		}
		if o.LacksComments() {
			m.warn(`this build cannot find its source, so the CRDs lack its doc comments; use "go run" without -trimpath, or the program in an image from "gopf image"`)
		}
		switch {
		case m.bundleDir != "":
			return m.writeBundle()
		case m.chartDir != "":
			return m.writeChart()
		}
		return m.printObjects(program)
	}
}

func (m *manifestsRequest) checkValues() error {
	err := manifests.ValidateNamespace(m.namespace)
	if m.flags.Changed("image") {
		err = errors.Join(err, manifests.ValidateImage(m.image))
	}
	if replicas := m.operator.Deployment.Replicas; m.flags.Changed("replicas") && replicas < 1 {
		err = errors.Join(err, fmt.Errorf("%d is not a number of replicas: give at least 1", replicas))
	}
	return err
}

// checkForm refuses the flags that mean nothing for the form of manifests that is asked for.
func (m *manifestsRequest) checkForm() error {
	switch given := m.flags.Changed; {
	case given("olm") && given("helm"):
		return errors.New("--helm and --olm each write a directory of their own: give one at a time")
	case !given("olm") && !given("helm") && given("version"):
		return errors.New("--version is for a bundle or a chart: add --olm or --helm, or put the version in --image")
	case !given("olm") && !given("helm"):
	case m.bundleDir+m.chartDir == "":
		return errors.New("--helm and --olm need a directory")
	case given("namespace") || given("only-crds"):
		return errors.New("--namespace and --only-crds have no meaning for a bundle or a chart: remove them")
	case given("olm") && !given("image"):
		return errors.New("a bundle needs --image")
	}
	return nil
}

func (m *manifestsRequest) warn(warning string) {
	_, _ = fmt.Fprintf(m.stderr, "Warning: %s.\n", warning)
}

func (m *manifestsRequest) writeBundle() error {
	program, err := m.operator.Describe(manifests.BundleHome, m.run)
	if err == nil {
		err = manifests.WriteBundle(m.bundleDir, program, m.image, m.release)
	}
	if err != nil {
		return err
	}
	for _, warning := range manifests.BundleWarnings(program) {
		m.warn(warning)
	}
	return m.print("Wrote the bundle to %s\n", m.bundleDir)
}

func (m *manifestsRequest) writeChart() error {
	chart := manifests.Chart{Describe: m.operator.Describe, RunFlags: m.run, Image: m.image, Version: m.release}
	if err := chart.Write(m.chartDir); err != nil {
		return err
	}
	return m.print("Wrote the chart to %s\n", m.chartDir)
}

func (m *manifestsRequest) printObjects(program manifests.Program) error {
	objects := manifests.Objects(program, m.image)
	if m.onlyCRDs {
		switch objects = manifests.CRDs(program); {
		case len(objects) > 0:
		case m.operator.Registry.HasAdapter:
			return errors.New("the operator defines no CRD: apply those that came with it")
		default:
			return errors.New("the operator defines no CRD: pass handler.DefineCRD() to For")
		}
	}
	text, err := manifests.YAML(objects...)
	if err != nil {
		return err
	}
	return m.print("%s", text)
}
