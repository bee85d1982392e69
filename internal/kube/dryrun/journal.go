package dryrun

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/data/redact"
)

// Change is what some writes would have made of one object.
type Change struct {
	// Kind has the resource in place of a kind that no reply has named.
	Kind        schema.GroupKind
	Key         types.NamespacedName
	Subresource string
	// Existed says that the object is on the server. Before is nil if not, or if it may not be read.
	Existed bool
	// After is nil for an object that would be gone.
	Before, After jsondoc.Doc
	// Earlier has what After was before the last write. Each dry run starts from Before, so
	// none of them has the changes of another.
	Earlier []jsondoc.Doc
	// Recreated says that it would be deleted and made again.
	Recreated bool
	// Rough says that After is only what was sent, without the server's defaults.
	Rough bool
}

// Journal has the writes of one piece of work. That work then reads single objects as it
// has left them, and nobody else does. The zero Journal is ready, and safe for concurrent use.
type Journal struct {
	mu      sync.Mutex
	order   []target
	changes map[target]Change
	refused []string
	doubted bool
}

type journalKey struct{}

// WithJournal has the requests that are made with a context noted in a Journal.
func WithJournal(ctx context.Context, journal *Journal) context.Context {
	return context.WithValue(ctx, journalKey{}, journal)
}

// Contents returns the changes in order, and the requests that were refused.
func (j *Journal) Contents() (changes []Change, refused []string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, t := range j.order {
		changes = append(changes, j.changes[t])
	}
	return changes, slices.Clone(j.refused)
}

// Doubted reports whether the server has refused a write that may rely on an earlier one, which it has not stored.
func (j *Journal) Doubted() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.doubted
}

// doubt notes a refused write if its object, or the namespace of that, has been written before.
func (j *Journal) doubt(t target) {
	j.mu.Lock()
	defer j.mu.Unlock()
	t.subresource = ""
	_, object := j.changes[t]
	_, namespace := j.changes[target{groupPath: "/api/v1", resource: "namespaces", name: t.namespace}]
	j.doubted = j.doubted || object || namespace
}

func (j *Journal) refuse(what string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.refused = append(j.refused, what)
}

func (j *Journal) find(t target) (change Change, found bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change, found = j.changes[t]
	return change, found
}

func (j *Journal) put(t target, change Change) {
	change.Key, change.Subresource = types.NamespacedName{Namespace: t.namespace, Name: t.name}, t.subresource
	kind, _ := change.Before["kind"].(string)
	if kind == "" && t.subresource == "" {
		kind, _ = change.After["kind"].(string)
	}
	change.Kind = schema.GroupKind{Group: t.group, Kind: cmp.Or(kind, t.resource)}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.changes == nil {
		j.changes = map[target]Change{}
	}
	if _, known := j.changes[t]; !known {
		j.order = append(j.order, t)
	}
	j.changes[t] = change
}

func (t target) isSecret() bool { return t.group == "" && t.resource == "secrets" }

func (c *Connection) noteSecrets(t target, docs ...jsondoc.Doc) {
	if t.isSecret() {
		c.Secrets.Add(redact.Collect(redact.Paths(schema.GroupVersionKind{Kind: "Secret"}, nil), docs...))
	}
}

func itemsOf(list jsondoc.Doc) (docs []jsondoc.Doc) {
	items, _ := list["items"].([]any)
	for _, item := range items {
		if doc, isObject := item.(jsondoc.Doc); isObject {
			docs = append(docs, doc)
		}
	}
	return docs
}

func nameIn(doc jsondoc.Doc, section string) string {
	name, _ := jsondoc.Child(doc, section)["name"].(string)
	return name
}

func (c *Connection) read(r request, journal *Journal) (*http.Response, error) {
	change, changed := journal.find(r.target)
	switch {
	case changed && change.After == nil:
		return failure(r, apierrors.NewNotFound(r.groupResource(), r.name)), nil
	case changed && !strings.Contains(r.Header.Get("Accept"), ";as="):
		return answer(r, http.StatusOK, change.After), nil
	case r.isSecret() && r.URL.Query().Get("sendInitialEvents") == "true": // an informer then lists, which shows the values here
		return failure(r, apierrors.NewBadRequest("a plan does not stream a list of Secrets")), nil
	case !r.isSecret() || r.URL.Query().Has("watch"):
		return c.send(r)
	}
	reply, doc, err := c.exchange(r)
	c.noteSecrets(r.target, append(itemsOf(doc), doc)...)
	return reply, err
}

func (c *Connection) write(r request, journal *Journal) (*http.Response, error) {
	if r.isSecret() {
		c.noteSecrets(r.target, r.decoded())
	}
	// These would have changed nothing that a plan is about.
	if r.URL.Query().Has("dryRun") || r.Method == http.MethodDelete && r.decoded()["dryRun"] != nil || r.resource == "events" {
		return c.send(r)
	}
	if r.Method == http.MethodPost && r.name == "" {
		r.name = nameIn(r.decoded(), "metadata")
	}
	change, known := journal.find(r.target)
	if !known && r.Method != http.MethodPost && r.name != "" {
		var code int
		change.Before, code = c.get(r, r.URL.Path)
		change.Existed = code != http.StatusNotFound
	}
	if known && change.After == nil && change.Existed {
		return c.writeAfterDeletion(r, journal, change), nil
	}
	reply, doc, err := c.exchange(r)
	if err != nil {
		return nil, err
	}
	c.noteSecrets(r.target, append(itemsOf(doc), change.Before, doc)...)
	if known && change.Existed && !change.Rough {
		change.Earlier = append(slices.Clip(change.Earlier), change.After)
	}
	if !succeeded(reply) {
		journal.doubt(r.target)
		// An apply may be valid only once an earlier write has handed it the fields in its way.
		if known && r.isApply() && reply.StatusCode == http.StatusUnprocessableEntity {
			change.After, change.Rough = jsondoc.Merge(change.Before, r.decoded()), true
			journal.put(r.target, change)
		}
		return reply, nil
	}
	switch change.After, change.Rough = doc, false; {
	case r.Method == http.MethodDelete && r.name == "":
		kind, _ := doc["kind"].(string)
		for _, item := range itemsOf(doc) {
			r.name, item["kind"] = nameIn(item, "metadata"), strings.TrimSuffix(kind, "List")
			journal.put(r.target, Change{Existed: true, Before: item})
		}
		return reply, nil
	case r.Method == http.MethodDelete:
		change.After = nil
	case doc["kind"] == "PartialObjectMetadata":
		change.After = jsondoc.Merge(change.Before, nil)
		change.After["metadata"] = doc["metadata"]
	}
	if r.name = cmp.Or(r.name, nameIn(doc, "metadata")); r.name != "" { // a review has none
		journal.put(r.target, change)
	}
	return reply, nil
}

func (r request) isApply() bool {
	return strings.HasPrefix(r.Header.Get("Content-Type"), string(types.ApplyPatchType))
}

// writeAfterDeletion answers for a server that still has the object. What an apply over
// that would leave is the best guess at the new one.
func (c *Connection) writeAfterDeletion(r request, journal *Journal, change Change) *http.Response {
	sent := r.decoded()
	if sent == nil || r.Method != http.MethodPost && !r.isApply() {
		return failure(r, apierrors.NewNotFound(r.groupResource(), r.name))
	}
	sent = jsondoc.Merge(sent, jsondoc.Doc{"status": nil, "metadata": jsondoc.Doc{"resourceVersion": nil, "uid": nil}})
	path := r.URL.Path
	if r.Method == http.MethodPost {
		path += "/" + r.name
	}
	query := url.Values{"force": {"true"}, "fieldManager": {cmp.Or(r.URL.Query().Get("fieldManager"), "dry-run")}}
	change.After, _ = c.ask(r, http.MethodPatch, path, query, string(types.ApplyPatchType), []byte(jsondoc.Text(sent)))
	if change.Recreated, change.Earlier, change.Rough = true, nil, change.After == nil; change.Rough {
		change.After = sent
	}
	journal.put(r.target, change)
	return answer(r, http.StatusCreated, change.After)
}
