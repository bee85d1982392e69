package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/spf13/pflag"

	"github.com/gopf-dev/gopf/internal/image"
)

var imageCommand = command{
	name:    "image",
	usage:   "[PACKAGE] [--push REF] [--tar FILE] [--platform OS/ARCH,...] [--base REF]",
	summary: "Build an operator into a container image, and print its reference",
	run:     runImage,
}

func runImage(ctx context.Context, flags *pflag.FlagSet, args []string) error {
	push := flags.String("push", "", "push the image as `REF`, such as registry.example.com/operator:v1")
	tarFile := flags.String("tar", "", "write the image to `FILE`, named as for --push or else after the package's directory")
	platforms := flags.StringSlice("platform", []string{"linux/amd64"}, "the `PLATFORMS` to build for")
	base := flags.String("base", "", "build on the image `REF`, for an operator that runs other programs (default: none)")
	if err := parseFlags(flags, args); err != nil {
		return err
	}
	opts := image.Options{Package: cmp.Or(flags.Arg(0), "."), Progress: os.Stderr}
	var tag name.Tag
	var tagErr, baseErr, platformErr error
	if flags.Changed("push") {
		if tag, tagErr = name.NewTag(*push); tagErr != nil {
			tagErr = fmt.Errorf("%q cannot name an image: write it in lower case and with no digest, like registry.example.com/operator:v1", *push)
		}
	}
	if flags.Changed("base") {
		if opts.Base, baseErr = name.ParseReference(*base); baseErr != nil {
			baseErr = fmt.Errorf("%q is not an image: write the base like registry.example.com/tools:v1", *base)
		}
	}
	opts.Platforms, platformErr = image.ParsePlatforms(*platforms)
	switch err := errors.Join(tagErr, baseErr, platformErr); {
	case err != nil:
		return usageError{err}
	case flags.NArg() > 1:
		return usageError{errors.New("give one package")}
	case *push == "" && *tarFile == "":
		return usageError{errors.New("say where the image goes: give --push or --tar")}
	}
	if err := checkTarFile(*tarFile); err != nil {
		return err
	}
	if *push != "" {
		if err := image.CheckPush(ctx, tag); err != nil {
			return err
		}
	}

	built, err := image.Build(ctx, opts)
	if err != nil {
		return err
	}
	if *push == "" {
		tag, err = name.NewTag(imageName(built.Name) + ":latest")
	} else {
		err = built.Push(ctx, tag, os.Stderr)
	}
	if err == nil && *tarFile != "" {
		fmt.Fprintf(os.Stderr, "Writing %s\n", *tarFile)
		err = built.WriteTar(*tarFile, tag)
	}
	if err != nil {
		return err
	}
	digest, err := built.Digest()
	if err == nil {
		fmt.Printf("%s@%s\n", tag, digest)
	}
	return err
}

// checkTarFile finds before the build what would keep the file from being written.
func checkTarFile(path string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file: give --tar a name such as image.tar", path)
	}
	if info, err := os.Stat(filepath.Dir(path)); err != nil || !info.IsDir() {
		return fmt.Errorf("there is no directory %s: make it, or give --tar another file", filepath.Dir(path))
	}
	return nil
}

var imageWord = regexp.MustCompile(`[a-z0-9]+`)

// imageName makes a directory's name fit for an image, which takes at least two characters.
func imageName(dir string) string {
	if fit := strings.Join(imageWord.FindAllString(strings.ToLower(dir), -1), "-"); len(fit) > 1 {
		return fit
	}
	return "operator"
}
