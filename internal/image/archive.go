package image

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// WriteTar replaces a file, in one step, by an OCI image layout. That also has the
// manifest.json that older Docker reads, which can name only the first platform.
func (i *Image) WriteTar(target string, tag name.Tag) error {
	scratch, err := os.MkdirTemp(filepath.Dir(target), ".gopf-image-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	dir, partial := filepath.Join(scratch, "layout"), filepath.Join(scratch, "image.tar")
	names := map[string]string{"org.opencontainers.image.ref.name": tag.TagStr(), "io.containerd.image.name": fullName(tag)}
	if _, err := layout.Write(dir, mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: i.top, Descriptor: v1.Descriptor{Annotations: names}})); err != nil {
		return err
	}
	if err := writeDockerManifest(dir, i.platforms[0], tag); err != nil {
		return err
	}
	out, err := os.Create(partial)
	if err != nil {
		return err
	}
	if err := errors.Join(archiveDir(out, dir), out.Close()); err != nil {
		return err
	}
	return os.Rename(partial, target)
}

// fullName spells a tag as a kubelet asks containerd for it.
func fullName(tag name.Tag) string {
	if tag.RegistryStr() == name.DefaultRegistry {
		return "docker.io/" + tag.RepositoryStr() + ":" + tag.TagStr()
	}
	return tag.Name()
}

func writeDockerManifest(dir string, image v1.Image, tag name.Tag) error {
	manifest, err := image.Manifest()
	if err != nil {
		return err
	}
	blob := func(digest v1.Hash) string { return path.Join("blobs", digest.Algorithm, digest.Hex) }
	entry := tarball.Descriptor{Config: blob(manifest.Config.Digest), RepoTags: []string{fullName(tag)}}
	for _, layer := range manifest.Layers {
		entry.Layers = append(entry.Layers, blob(layer.Digest))
	}
	text, _ := json.Marshal(tarball.Manifest{entry}) // it has only strings
	return os.WriteFile(filepath.Join(dir, "manifest.json"), text, 0o600)
}

// archiveDir leaves out owners and times, so that the file too is the same each time.
func archiveDir(to io.Writer, dir string) error {
	archive := tar.NewWriter(to)
	err := fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, path))
		if err != nil {
			return err
		}
		return file{path, 0o644, content}.addTo(archive)
	})
	return errors.Join(err, archive.Close())
}
