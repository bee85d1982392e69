package metacontroller

import (
	"reflect"
	"testing"
)

// Every later release must read this sample as it is.
func TestAStoredHistoryIsRead(t *testing.T) {
	const (
		key      = "metacontroller.k8s.io/gopf-revisions-bde1489624c3f4f8"
		stored   = "H4sIAAAAAAACA2WMSw6CMBRF93LHNbQitLAKt9DPU5sgGGphQLp3+gaOHN3k3JxzIMeAERkCK20xxWVOGA+4PpDWUrWdcYM3iln6kOeNb/ukKm0KpRQB/4pTWGnm776EJtDD5unb7OQukuGvXJ2/rkAiViHVtb11vTaDdb4muH0CxGAgap8AAAA="
		revision = "b6de7701358b9c81"
	)
	c := &controller{manifest: manifest{name: "web"}, fieldPaths: []string{"spec"}}
	parent := &object{Object: fields{"metadata": fields{"uid": "u", "annotations": fields{key: stored}}, "spec": fields{"image": "v1"}}}
	child := &object{Object: fields{"apiVersion": "v1", "kind": "Pod", "metadata": fields{"name": "web-0"}}}
	name, values := c.revisionOf(parent)
	want := history{
		UID: "u", Revisions: map[string]fields{revision: values},
		Children: map[string]claim{childKey(child, "default"): {Revision: revision, Seen: "0123456789abcdef"}},
	}
	if got := c.readHistory(parent); name != revision || !reflect.DeepEqual(got, want) {
		t.Errorf("the parent is at %s, with the history %+v", name, got)
	}
}

// The digests were made by the release. Another value would roll every child at an upgrade.
func TestDigestsAreThoseOfTheRelease(t *testing.T) {
	spec := fields{"replicas": int64(1200000), "ratio": 0.5, "paused": false, "note": "<é> & ", "list": []any{nil, fields{"b": "", "a": int64(0)}}}
	parent := &object{Object: fields{"metadata": fields{"uid": "u"}, "spec": spec}}
	revision := func(paths ...string) string {
		name, _ := (&controller{fieldPaths: paths}).revisionOf(parent)
		return name
	}
	child := &object{Object: fields{"metadata": fields{"annotations": fields{"a.example.com/gopf-applied": "digest", "team": "north"}}}}
	for name, c := range map[string]struct{ got, want string }{
		"the whole spec":        {revision("spec"), "03ebbe78dea2bdd9"},
		"some paths":            {revision("spec.replicas", "spec.list", "spec.absent"), "19b01b93c27b3ff9"},
		"a child's fingerprint": {fingerprint(child), "7055af3b7f25d636"},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %s, want %s", name, c.got, c.want)
		}
	}
}
