package kopf

import (
	"maps"
	"slices"
	"strings"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/stored/snapshot"
)

// baseline restates Kopf's handled state as ours. What Kopf did not record is taken
// from the object as it is now, so that it does not look like a change.
func (s State) baseline(handled jsondoc.Doc, now *object.Object) (snapshot.State, error) {
	current, doc := now.Doc(), jsondoc.Copy(handled)
	for _, path := range s.omitted() {
		_, recorded := path.Get(doc)
		if value, exists := path.Get(current); exists && !recorded {
			path.Set(doc, value)
		}
	}
	metadata := maps.Clone(jsondoc.Child(current, "metadata"))
	delete(metadata, "labels")
	delete(metadata, "annotations")
	doc["metadata"] = jsondoc.Merge(metadata, jsondoc.Child(doc, "metadata"))
	doc["status"] = jsondoc.Copy(jsondoc.Merge(jsondoc.Child(current, "status"), jsondoc.Child(doc, "status")))
	doc["apiVersion"], doc["kind"] = current["apiVersion"], current["kind"]
	watched := s.kind.WatchedPaths()
	for _, path := range watched {
		if object.InEssence(path) {
			continue
		}
		// Only for a path that Kopf watched does absence from its record mean absence.
		value, recorded := path.Get(handled)
		if s.settings.watched(path) {
			path.Set(doc, value)
		} else if _, set := path.Get(doc); !recorded && !set {
			value, _ = path.Get(current)
			path.Set(doc, value)
		}
	}
	then, err := object.Parser{Kind: s.kind.GVK}.Parse(jsondoc.Text(doc))
	if err != nil {
		return snapshot.State{}, err
	}
	return snapshot.Take(then, watched), nil
}

func (s *Settings) watched(path fieldpath.Path) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(s.Handlers)), func(id string) bool { return strings.HasSuffix(id, fieldSuffix(path)) })
}

// omitted are the paths of our essence that Kopf left out of its own.
func (s State) omitted() (paths []fieldpath.Path) {
	for _, text := range s.settings.Ignored {
		path, _ := fieldpath.Parse(text) // validated
		paths = append(paths, path)
	}
	annotations := s.object.Annotations()
	for key := range annotations {
		prefix, _, _ := strings.Cut(key, "/")
		if _, marked := annotations[prefix+"/kopf-managed"]; marked || prefix == s.settings.prefix() || prefix == s.settings.progressPrefix() {
			paths = append(paths, fieldpath.Path{"metadata", "annotations", key})
		}
	}
	return paths
}
