package preview

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gopf-dev/gopf/internal/data/redact"
)

// limits bound a plan's text: the findings of a topic, the objects of a finding, and the lines of a diff.
type limits struct{ findings, entries, lines int }

var (
	brief = limits{20, 3, 12}
	full  = limits{math.MaxInt, math.MaxInt, math.MaxInt}
)

type printer struct {
	strings.Builder
	limits
}

// Text is the plan for people: grouped with a few names, or in full.
func (p *Plan) Text(inFull bool) string {
	out := &printer{limits: brief}
	if inFull {
		out.limits = full
	}
	for _, topic := range topics {
		found := slices.DeleteFunc(slices.Clone(p.Findings), func(f Finding) bool { return f.Topic != topic })
		if len(found) > 0 {
			out.line(0, topic.heading+":")
			each(out, 1, found, out.findings, out.finding)
			out.line(0, "")
		}
	}
	verdict := "This build would change nothing that was checked."
	if p.Changes {
		verdict = "This build would make changes."
	}
	out.line(0, fmt.Sprintf("%s Looked at %s.", verdict, countOf(p.Objects)))
	return out.String()
}

func (p *printer) line(depth int, text string) {
	p.WriteString(strings.Repeat("  ", depth) + redact.Printable(text) + "\n")
}

func each[T any](p *printer, depth int, all []T, limit int, show func(T)) {
	for _, one := range all[:min(len(all), limit)] {
		show(one)
	}
	if len(all) > limit {
		p.line(depth, fmt.Sprintf("and %d more; -v shows them", len(all)-limit))
	}
}

func countOf(objects int) string {
	if objects == 1 {
		return "1 object"
	}
	return fmt.Sprint(objects, " objects")
}

func (p *printer) finding(f Finding) {
	text := f.Detail
	if subject := strings.TrimSpace(f.Kind + " " + f.Handler); subject != "" {
		text = subject + ": " + text
	}
	if f.RestartsPods {
		text += ", which RESTARTS PODS"
	}
	if len(f.Entries) > 0 && f.Topic != crds {
		text += " (" + countOf(len(f.Entries)) + ")"
	}
	p.line(1, text)
	each(p, 2, f.Entries, p.entries, p.entry)
}

func (p *printer) entry(e Entry) {
	text := e.Name
	if e.Parent != "" {
		text += ", for " + e.Parent
	}
	if e.Note != "" {
		text += ": " + e.Note
	}
	p.line(2, text)
	each(p, 3, e.Diff, p.lines, func(d Difference) {
		switch {
		case d.Old == "":
			p.line(3, "+ "+d.Path+": "+d.New)
		case d.New == "":
			p.line(3, "- "+d.Path+": "+d.Old)
		default:
			p.line(3, "~ "+d.Path+": "+d.Old+" -> "+d.New)
		}
	})
}
