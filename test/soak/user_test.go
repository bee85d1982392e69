package soak

import (
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/status"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// user changes objects, past the proxy, and remembers what it asked for.
type user struct {
	*bed.Bed
	tally   *tally
	objects map[string]*wish
}

// wish is what the newest object of a name should come to.
type wish struct {
	kind     string
	uid      types.UID
	revision int
	deleted  bool
}

func (u *user) wishes() map[string]wish {
	all := map[string]wish{}
	for name, w := range u.objects {
		all[name] = *w
	}
	return all
}

func (u *user) rewind(wishes map[string]wish) {
	clear(u.objects)
	for name, w := range wishes {
		u.objects[name] = &w
	}
}

func blank(kind, namespace, name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: jsondoc.Doc{
		"apiVersion": "example.com/v1", "kind": kind, "metadata": jsondoc.Doc{"namespace": namespace, "name": name},
	}}
}

// change does something to the nth name. roll is below 100.
func (u *user) change(n, roll int) {
	kind, name := kinds[n%len(kinds)], fmt.Sprintf("object-%05d", n)
	switch w := u.objects[name]; {
	case w == nil || w.deleted:
		u.create(kind, name)
	case roll < 55:
		u.edit(name)
	case roll < 70:
		u.edit(name)
		u.edit(name)
	case roll < 90:
		u.delete(name)
	default:
		u.delete(name)
		u.create(kind, name)
	}
}

func (u *user) create(kind, name string) {
	object := blank(kind, u.Namespace, name)
	object.Object["spec"] = jsondoc.Doc{"count": int64(1)}
	err := u.Client.Create(u.Ctx, object)
	if apierrors.IsAlreadyExists(err) { // the last one of the name is still on its way out
		u.edit(name)
		return
	}
	u.Must(err)
	if u.tally.add("creates"); u.objects[name] != nil {
		u.tally.add("creates that reuse a name")
	}
	u.objects[name] = &wish{kind: kind, uid: object.GetUID(), revision: 1}
}

func (u *user) edit(name string) {
	w := u.objects[name]
	w.revision++
	err := u.Client.Patch(u.Ctx, blank(w.kind, u.Namespace, name), client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"count":%d}}`, w.revision)))
	if !w.deleted || !apierrors.IsNotFound(err) {
		u.Must(err)
		u.tally.add("edits")
	}
}

func (u *user) delete(name string) {
	w := u.objects[name]
	// Without the precondition, the server overlooks a finalizer that arrives in mid-deletion.
	u.Eventually("a deletion without a conflict", func() bool {
		object := blank(w.kind, u.Namespace, name)
		u.Must(u.Client.Get(u.Ctx, client.ObjectKeyFromObject(object), object))
		err := u.Client.Delete(u.Ctx, object, client.Preconditions{ResourceVersion: new(object.GetResourceVersion())})
		if !apierrors.IsConflict(err) {
			u.Must(err)
		}
		return err == nil
	})
	w.deleted = true
	u.tally.add("deletes")
}

func (u *user) deleteAll() {
	for _, name := range slices.Sorted(maps.Keys(u.objects)) {
		if !u.objects[name].deleted {
			u.delete(name)
		}
	}
}

func (u *user) list() (map[string]unstructured.Unstructured, error) {
	all := map[string]unstructured.Unstructured{}
	for _, kind := range kinds {
		list := &unstructured.UnstructuredList{Object: jsondoc.Doc{"apiVersion": "example.com/v1", "kind": kind + "List"}}
		if err := u.Client.List(u.Ctx, list, client.InNamespace(u.Namespace)); err != nil {
			return nil, err
		}
		for _, object := range list.Items {
			all[object.GetName()] = object
		}
	}
	return all, nil
}

// audit lists how the cluster and the world differ from the user's wishes.
func (u *user) audit(resources map[types.UID]resource) (problems []problem) {
	stored, err := u.list()
	u.Must(err)
	for _, name := range slices.Sorted(maps.Keys(u.objects)) {
		w := u.objects[name]
		object, exists := stored[name]
		if w.deleted {
			if exists {
				problems = append(problems, problem{"stuck finalizer", name, jsondoc.Text(object.Object)})
			}
			continue
		}
		ready, _ := status.Fields(jsondoc.Child(object.Object, "status")).Condition("Ready")
		switch got := resources[w.uid]; {
		case got != resource{name, w.revision, true}:
			problems = append(problems, problem{"edit lost", name, fmt.Sprintf("the world has %+v, want revision %d", got, w.revision)})
		case !slices.Contains(object.GetFinalizers(), operatorName.Finalizer()), w.kind == "Widget" && ready.Status != "True":
			problems = append(problems, problem{"not ready", name, jsondoc.Text(object.Object)})
		}
		delete(resources, w.uid)
	}
	for uid, r := range resources {
		problems = append(problems, problem{"leaked", r.name, fmt.Sprintf("the world still has %+v for UID %s", r, uid)})
	}
	return problems
}
