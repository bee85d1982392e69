// Package image builds a Go program into a container image, with no container engine.
// The same source, Go release and base always give the same digest.
package image

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const (
	programPath = "operator"
	// user is a number, so that Kubernetes can verify runAsNonRoot.
	user = "65532"
)

// Options say what to build.
type Options struct {
	// Package is a main package, as the go command names it.
	Package   string
	Platforms []v1.Platform
	// Base is nil for an image with no other programs.
	Base name.Reference
	// Progress gets a line for each step.
	Progress io.Writer
}

// Image has the program for each platform.
type Image struct {
	// Name is that of the program.
	Name      string
	platforms []v1.Image
	// top is the only image, or else the index of them all.
	top interface {
		mutate.Appendable
		remote.Taggable
	}
}

// Digest identifies the image in a registry.
func (i *Image) Digest() (v1.Hash, error) { return i.top.Digest() }

// Build compiles the program, and keeps the result in memory.
func Build(ctx context.Context, opts Options) (*Image, error) {
	bases := make([]v1.Image, len(opts.Platforms))
	for i, platform := range opts.Platforms {
		var err error
		if bases[i], err = opts.base(ctx, platform); err != nil {
			return nil, err
		}
	}
	built := &Image{}
	index := mutate.IndexMediaType(empty.Index, types.OCIImageIndex)
	for i, platform := range opts.Platforms {
		_, _ = fmt.Fprintf(opts.Progress, "Compiling %s for %s (minutes, the first time)\n", opts.Package, platform)
		compiled, err := compile(ctx, opts.Package, platform)
		if err != nil {
			return nil, err
		}
		image, err := assemble(bases[i], opts.Base != nil, platform, compiled.binary)
		if err != nil {
			return nil, fmt.Errorf("assemble the image for %s: %w", platform, err)
		}
		built.Name, built.platforms, built.top = compiled.name, append(built.platforms, image), image
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &platform}})
	}
	if len(built.platforms) > 1 {
		built.top = index
	}
	return built, nil
}

func (opts Options) base(ctx context.Context, platform v1.Platform) (v1.Image, error) {
	if opts.Base == nil {
		return empty.Image, nil
	}
	_, _ = fmt.Fprintf(opts.Progress, "Reading %s for %s\n", opts.Base, platform)
	base, err := remote.Image(opts.Base, access(ctx, remote.WithPlatform(platform))...)
	var config *v1.ConfigFile
	if err == nil {
		config, err = base.ConfigFile()
	}
	if err != nil {
		return nil, fmt.Errorf("read the base %s: %w", opts.Base, explain(err, opts.Base))
	}
	// A registry gives an image that has no index, whatever was asked for.
	if has := config.Platform(); has != nil && (has.OS != platform.OS || has.Architecture != platform.Architecture) {
		return nil, fmt.Errorf("the base %s is for %s, not %s: give another base or --platform", opts.Base, has, platform)
	}
	return base, nil
}

var nonRootNumber = regexp.MustCompile(`^[1-9]\d*(:|$)`)

func assemble(base v1.Image, hasBase bool, platform v1.Platform, binary []byte) (v1.Image, error) {
	config, err := base.ConfigFile()
	if err != nil {
		return nil, err
	}
	config = config.DeepCopy()
	config.OS, config.Architecture, config.Variant = platform.OS, platform.Architecture, cmp.Or(platform.Variant, config.Variant)
	config.Config.Entrypoint, config.Config.Cmd = []string{"/" + programPath}, nil
	if !nonRootNumber.MatchString(config.Config.User) {
		config.Config.User = user + ":" + user
	}
	// The manifests leave nothing else writable.
	if !slices.ContainsFunc(config.Config.Env, func(v string) bool { return strings.HasPrefix(v, "HOME=") }) {
		config.Config.Env = append(config.Config.Env, "HOME=/tmp")
	}
	layers, err := base.Layers()
	if err != nil {
		return nil, err
	}
	system, err := systemFiles(base, hasBase)
	if err != nil {
		return nil, err
	}
	for _, files := range [][]file{system, {{path: programPath, mode: 0o755, content: binary}}} {
		if len(files) == 0 {
			continue
		}
		layer, err := newLayer(files)
		if err != nil {
			return nil, err
		}
		layers = append(layers, layer)
	}
	return stack(layers, config)
}

// stack makes an OCI image, also of a base that is in Docker's format.
func stack(layers []v1.Layer, config *v1.ConfigFile) (v1.Image, error) {
	additions := make([]mutate.Addendum, len(layers))
	for i, layer := range layers {
		described, err := partial.Descriptor(layer)
		if err != nil {
			return nil, err
		}
		if additions[i].Layer = layer; described.MediaType == types.DockerLayer {
			additions[i].MediaType = types.OCILayer
		}
	}
	config.RootFS.DiffIDs, config.History = nil, nil
	image, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), config)
	if err != nil {
		return nil, err
	}
	return mutate.Append(image, additions...)
}
