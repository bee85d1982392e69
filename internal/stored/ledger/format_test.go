package ledger

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/stored/snapshot"
)

var (
	settled = snapshot.State{Essence: `{"metadata":{"labels":{"tier":"gold"}},"spec":{"note":"a\nb","size":"2G"}}`, Extra: `{"status.phase":"Up"}`}
	older   = snapshot.State{Essence: `{"spec":{"size":"1G"}}`, Extra: `{"status.phase":null}`, Foreign: true}
	watched = []fieldpath.Path{{"spec", "size"}, {"status", "phase"}}
)

// sample uses every field that format 1 had at first.
func sample(message string) *Ledger {
	return &Ledger{
		UID: "0f9c", Serial: 7, Version: "v1", Generation: 3, Created: true, Leaving: true, Ready: "digest", Settled: settled,
		Records: []Record{
			{ID: "provision", Cause: "create", State: Failed, Attempts: 2, Started: 1000, Message: message, Target: "t",
				Steps: map[string]json.RawMessage{"a": json.RawMessage(`{"id":5}`)}},
			{ID: "resize", Cause: "update", State: Retrying, Changes: 4, Base: older, First: true, Paths: []string{"spec.size"},
				Attempts: 1, Started: 2000, Next: 3000, StepsOn: "s"},
			{ID: "rotate", Cause: "update", State: Waiting, Base: older},
			{ID: "teardown", Cause: "delete", State: Owed},
			{ID: "zap", Cause: "delete", State: Done},
		},
	}
}

// outsideSample uses the fields for things outside the cluster, and for required objects.
func outsideSample() *Ledger {
	return &Ledger{
		UID: "0f9c", Serial: 7, Version: "v1", Created: true, Admitted: []types.UID{"77aa"}, Excluded: []types.UID{"88bb"}, Requiring: true,
		Records: []Record{
			{ID: "bucket", Cause: "sync", Resource: Resource{Stage: Creating, Name: "logs", Began: 1000, Ended: 2000}},
			{ID: "database", Cause: "sync", State: Waiting, Reason: "Drifted", Resource: Resource{
				Stage: Owned, ID: "old", Name: "older", Assumed: true, NextName: "new", Tagged: true, Adopting: true, Updating: true, Remakes: 1, Updates: 2,
			}},
			{ID: "disk", Cause: "sync", Resource: Resource{Stage: Missing, ID: "d-1", Nudge: "n"}},
			{ID: "key", Cause: "sync", Resource: Resource{Stage: Unknown}},
			{ID: "queue", Cause: "sync", Resource: Resource{Stage: Unmade}},
		},
	}
}

// The files hold what releases have stored on objects. Never rewrite them.
func TestStoredSamplesAreReadWhole(t *testing.T) {
	digested := sample("no")
	digested.MapStates(func(s snapshot.State) snapshot.State { return snapshot.Salt("salt").Digest(s, watched, treeBudget) })
	for file, want := range map[string]*Ledger{
		"format1-plain.txt": sample("no"), "format1-deflate.txt": sample(strings.Repeat("long ", 1000)), "format1-digests.txt": digested,
		"format1-outside.txt": outsideSample(),
	} {
		text, err := os.ReadFile("testdata/" + file)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := Decode(string(text)); err != nil || !got.Equal(want) || got.Serial != want.Serial {
			t.Errorf("%s:\n got %+v, %v\nwant %+v", file, got, err, want)
		}
	}
}

func TestEqualBaselinesAreStoredOnce(t *testing.T) {
	text, _, err := sample("").Encode(Limits{Room: MaxSize})
	if err != nil || strings.Count(text, older.Essence) != 1 || !strings.HasSuffix(text, "\n"+settled.Essence) {
		t.Errorf("got %q, %v", text, err)
	}
}

func TestEncodeFallsBackToDigestsAndThenFails(t *testing.T) {
	l := &Ledger{UID: "u", Settled: snapshot.State{Essence: `{"data":"` + strings.Repeat("x", 3000) + `"}`}}
	for room, want := range map[int]string{4000: "plain", 400: "digests", 40: "no room"} {
		text, digested, err := l.Encode(Limits{Room: room, Salt: "salt"})
		got := "plain"
		if digested {
			got = "digests"
		} else if errors.Is(err, ErrNoRoom) {
			got = "no room"
		}
		if got != want || len(text) > room {
			t.Errorf("in %d bytes: %s of %d bytes, want %s", room, got, len(text), want)
		}
	}
}

func TestDecodeRefuses(t *testing.T) {
	good, _, _ := sample("").Encode(Limits{Room: MaxSize})
	// Each kilobyte of it would inflate to about a megabyte.
	bomb := deflate(strings.Repeat("\x00", 8*maxBody))
	for name, c := range map[string]struct {
		text string
		want error
		says string
	}{
		"an edit":           {strings.Replace(good, "2G", "3G", 1), ErrDamaged, "checksum"},
		"an edited version": {strings.Replace(good, "gopf/1", "gopf/2", 1), ErrDamaged, "checksum"},
		"other text":        {"hello", ErrDamaged, "no format"},
		"a newer format":    {Envelope(2, "?"), ErrNewer, "format 2"},
		"a lost baseline":   {Envelope(1, `u 1 json {"settled":{"line":4}}`), ErrDamaged, "baseline"},
		"a bomb":            {Envelope(1, "u 1 deflate "+bomb), ErrDamaged, "inflates to more than"},
	} {
		if _, err := Decode(c.text); !errors.Is(err, c.want) || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// The fuzzer's input is sealed with a good checksum, or it would never get past that.
func FuzzDecode(f *testing.F) {
	for _, digests := range []bool{false, true} {
		text, _, _ := sample("x").Encode(Limits{Room: MaxSize, DigestsOnly: digests, Watched: watched})
		f.Add(strings.SplitN(text, " ", 3)[2])
	}
	f.Add("u 1 deflate " + deflate("{}"))
	f.Fuzz(func(t *testing.T, content string) {
		if _, err := Decode(content); err != nil && !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrNewer) {
			t.Fatalf("an error of no class: %v", err)
		}
		l, err := Decode(Envelope(1, content))
		if err != nil {
			return
		}
		l.MapStates(func(s snapshot.State) snapshot.State {
			snapshot.Salt("salt").Diff(s, settled, append(watched, nil))
			s.JSON(nil)
			return s
		})
		if text, _, err := l.Encode(Limits{Room: MaxSize}); err == nil {
			if again, err := Decode(text); err != nil || len(again.Records) != len(l.Records) {
				t.Fatalf("%q does not survive being stored again: %v", content, err)
			}
		}
	})
}
