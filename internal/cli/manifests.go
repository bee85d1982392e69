package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/gopf-dev/gopf/internal/deploy/manifests"
)

var manifestsCommand = command{name: "manifests", summary: "Print the YAML that deploys the operator. It needs no cluster.", define: defineManifests}

func defineManifests(in *invocation) func(context.Context, []string) error {
	o, flags := in.operator, in.flags
	var opts manifests.Options
	flags.StringVar(&opts.Image, "image", manifests.Name(o.Name)+":latest", "the operator's container image")
	flags.StringVarP(&opts.Namespace, "namespace", "n", manifests.OwnNamespace(o.Name), "existing namespace to deploy the operator in; only the default one is created")
	flags.StringArrayVar(&o.Namespaces, "serve", o.Namespaces, `namespace or pattern to serve, such as "team-*"; repeatable (default: all)`)
	in.namespaceSelectorFlag()
	flags.BoolVar(&o.Shard, "shard", o.Shard, "have every replica work, each on its share of the objects")
	flags.Int32Var(&o.Deployment.Replicas, "replicas", manifests.DefaultReplicas, "how many replicas run")
	onlyCRDs := flags.Bool("only-crds", false, "print nothing but the CRDs")
	dir := flags.String("olm", "", "write an Operator Lifecycle Manager bundle to this `directory` instead")
	release := flags.String("version", "0.1.0", "the bundle's version, for --olm")
	return func(context.Context, []string) error {
		if err := errors.Join(opts.Validate(), in.checkBundleFlags(*dir)); err != nil {
			return usageError{err}
		}
		if o.Deployment.Replicas < 1 {
			return usageError{fmt.Errorf("%d is not a number of replicas: give at least 1", o.Deployment.Replicas)}
		}
		if err := o.Validate(); err != nil {
			return err
		}
		if *dir != "" {
			return in.writeBundle(*dir, opts.Image, *release)
		}
		return in.printManifests(opts, *onlyCRDs)
	}
}

func (in *invocation) writeBundle(dir, image, release string) error {
	program, err := in.operator.Describe(manifests.BundleHome)
	if err == nil {
		err = manifests.WriteBundle(dir, program, image, release)
	}
	if err != nil {
		return err
	}
	for _, warning := range manifests.BundleWarnings(program) {
		_, _ = fmt.Fprintf(in.stderr, "Warning: %s.\n", warning)
	}
	return in.print("Wrote the bundle to %s\n", dir)
}

func (in *invocation) checkBundleFlags(dir string) error {
	switch given := in.flags.Changed; {
	case !given("olm") && given("version"):
		return errors.New("--version is for a bundle: add --olm, or put the version in --image")
	case !given("olm"):
	case dir == "":
		return errors.New("--olm needs a directory")
	case given("namespace") || given("only-crds"):
		return errors.New("--namespace and --only-crds have no meaning for a bundle: remove them")
	case !given("image"):
		return errors.New("a bundle needs --image")
	}
	return nil
}

func (in *invocation) printManifests(opts manifests.Options, onlyCRDs bool) error {
	program, err := in.operator.Describe(opts.Namespace)
	if err != nil {
		return err
	}
	objects := manifests.Objects(program, opts.Image)
	if onlyCRDs {
		switch objects = manifests.CRDs(program); {
		case len(objects) > 0:
		case in.operator.Registry.HasAdapter:
			return errors.New("the operator defines no CRD: apply those that came with it")
		default:
			return errors.New("the operator defines no CRD: pass handler.DefineCRD() to For")
		}
	}
	text, err := manifests.YAML(objects...)
	if err != nil {
		return err
	}
	if !onlyCRDs && !in.flags.Changed("image") {
		_, _ = fmt.Fprintf(in.stderr, "Warning: the image is %s; give --image to name yours.\n", opts.Image)
	}
	return in.print("%s", text)
}
