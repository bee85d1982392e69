package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
)

type series struct{ figure, contender string }

// results holds every run's value of every figure.
type results struct {
	// paired is set if the contenders of a round ran at the same time.
	paired  bool
	figures []string
	values  map[series][]float64
}

func (r *results) add(figure, contender string, value float64) {
	if r.values == nil {
		r.values = map[series][]float64{}
	}
	if !slices.Contains(r.figures, figure) {
		r.figures = append(r.figures, figure)
	}
	key := series{figure, contender}
	r.values[key] = append(r.values[key], value)
}

func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(values))
	at := q * float64(len(sorted)-1)
	return (sorted[int(math.Floor(at))] + sorted[int(math.Ceil(at))]) / 2
}

func number(value float64) string {
	switch {
	case value >= 100 || value == math.Trunc(value):
		return fmt.Sprintf("%.0f", value)
	case value >= 10:
		return fmt.Sprintf("%.1f", value)
	}
	return fmt.Sprintf("%.2f", value)
}

// cell is the median, with the least and the greatest value if they differ.
func cell(values []float64) string {
	if len(values) == 0 {
		return ""
	}
	median, least, greatest := number(quantile(values, 0.5)), number(slices.Min(values)), number(slices.Max(values))
	if least == greatest {
		return median
	}
	return median + " (" + least + "–" + greatest + ")"
}

// ratio is that of the medians or, for pairs, the median of the rounds' own. Those give its range.
func (r *results) ratio(ours, theirs []float64) string {
	var rounds []float64
	for i := range min(len(ours), len(theirs)) {
		if theirs[i] != 0 {
			rounds = append(rounds, ours[i]/theirs[i])
		}
	}
	if len(rounds) == 0 {
		return ""
	}
	value := quantile(ours, 0.5) / quantile(theirs, 0.5)
	if r.paired {
		value = quantile(rounds, 0.5)
	}
	return fmt.Sprintf("%.2f (%.2f–%.2f)", value, slices.Min(rounds), slices.Max(rounds))
}

func (r *results) print(out io.Writer, title string) {
	var table strings.Builder
	fmt.Fprintf(&table, "\n| %s | gopf | tuned | gopf ÷ tuned | limit |\n|---|---|---|---|---|\n", title)
	for _, figure := range r.figures {
		of := func(contender string) []float64 { return r.values[series{figure, contender}] }
		fmt.Fprintf(&table, "| %s | %s | %s | %s | %s |\n", figure, cell(of(gopf)), cell(of(tuned)), r.ratio(of(gopf), of(tuned)), cell(of(limit)))
	}
	_, _ = io.WriteString(out, table.String())
}
