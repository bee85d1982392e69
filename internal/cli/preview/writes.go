package preview

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/data/redact"
	"github.com/gopf-dev/gopf/internal/kube/dryrun"
	"github.com/gopf-dev/gopf/internal/object/names"
)

// author is a handler that has made dry runs.
type author struct {
	*preview
	// statement names the handler, and parent its object.
	statement Statement
	parent    string
	hide      func(string) string
}

func (a author) describe(journal *dryrun.Journal) {
	changes, refused := journal.Contents()
	for _, change := range changes {
		a.describeChange(change)
	}
	for _, request := range refused {
		s := a.statement
		s.Topic, s.Detail = unchecked, "a request that was refused, since a dry run might not hold it back"
		a.found.add(s, Entry{Name: a.hide(request), Parent: a.parent})
	}
}

func (a author) describeChange(change dryrun.Change) {
	s, entry := a.statement, Entry{Name: nameOf(change.Key.Namespace, change.Key.Name), Parent: a.parent}
	if change.After != nil {
		entry.Diff = a.diff(change)
	}
	var verb string
	switch {
	case change.After == nil:
		verb = "deleted"
	case change.Recreated:
		verb = "recreated"
	case !change.Existed && change.Subresource == "":
		verb = "made"
	case change.Before == nil:
		verb, entry.Diff = "written", nil
	case len(entry.Diff) == 0:
		return
	default:
		verb = "changed"
	}
	s.Topic, s.RestartsPods = writes, restartsPods(change, entry.Diff)
	s.Detail = strings.TrimSuffix(change.Kind.Kind+"/"+change.Subresource, "/") + " would be " + verb
	if change.Existed && len(entry.Diff) > 0 {
		s.Detail += " at " + a.fieldsOf(entry.Diff)
	}
	a.found.add(s, entry)
}

// keptByServer is a merge patch that removes what says nothing of a write.
var keptByServer = jsondoc.Doc{"apiVersion": nil, "kind": nil, "metadata": jsondoc.Doc{
	"name": nil, "namespace": nil, "uid": nil, "resourceVersion": nil, "generation": nil, "creationTimestamp": nil, "managedFields": nil,
}}

// diff has what any of an object's writes would change, and the last word on each value.
func (a author) diff(change dryrun.Change) []Difference {
	var diff []Difference
	before, seen := jsondoc.Merge(change.Before, keptByServer), map[string]bool{}
	for _, written := range slices.Backward(append(slices.Clip(change.Earlier), change.After)) {
		after := jsondoc.Merge(written, keptByServer)
		if !change.Existed {
			delete(after, "status")
			delete(jsondoc.Child(after, "metadata"), "ownerReferences")
		}
		found := differ{secretPaths: a.secretPaths(change.Kind), hide: a.hide, byLeaves: true}.between(before, after)
		found = slices.DeleteFunc(found, func(d Difference) bool {
			return seen[d.Path] || change.Rough && d.New == "" // what the server would fill in seems to be gone
		})
		for _, d := range found {
			seen[d.Path] = true
		}
		diff = append(found, diff...)
	}
	// The operator's own marks show only if nothing else changes.
	if others := slices.DeleteFunc(slices.Clone(diff), func(d Difference) bool { return names.IsKey(d.Path) }); len(others) > 0 || !change.Existed {
		return others
	}
	return diff
}

func (a author) fieldsOf(differences []Difference) string {
	var fields []string
	for _, d := range differences {
		fields = append(fields, a.hide(d.field))
	}
	return listed(fields)
}

// secretPaths are those of every version of a kind.
func (p *preview) secretPaths(kind schema.GroupKind) (paths []fieldpath.Path) {
	for _, k := range p.Operator.Registry.Kinds {
		if k.GVK.GroupKind() == kind {
			paths = append(paths, k.Sensitive...)
		}
	}
	if paths = redact.Paths(kind.WithVersion(""), paths); len(paths) > 0 {
		paths = append(paths, fieldpath.Path{"metadata", "annotations", corev1.LastAppliedConfigAnnotation})
	}
	return paths
}

// restartsPods goes by the shape of an object, so that it knows custom workloads too.
func restartsPods(change dryrun.Change, diff []Difference) bool {
	at := func(doc jsondoc.Doc, path ...string) any {
		value, _ := fieldpath.Path(path).Get(doc)
		return value
	}
	changes := func(matches func(field, part string) bool, part string) bool {
		return slices.ContainsFunc(diff, func(d Difference) bool { return matches(d.field, part) })
	}
	isPod := change.Kind == schema.GroupKind{Kind: "Pod"}
	switch {
	case change.Subresource == "eviction":
		return true
	case !isPod && at(change.Before, "spec", "template", "spec", "containers") == nil:
		return false
	case change.After == nil || change.Recreated:
		return true
	case isPod:
		return changes(strings.HasSuffix, "ontainers[].image")
	case slices.Contains([]string{"ReplicaSet", "ReplicationController", "Job"}, change.Kind.Kind): // only new Pods get the template
		return false
	}
	isHeld := at(change.After, "spec", "updateStrategy", "type") == "OnDelete" || at(change.After, "spec", "paused") == true
	return !isHeld && changes(strings.HasPrefix, "spec.template.")
}
