package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
)

type series struct {
	figure, contender string
	size              int
}

// results holds every run's value of every figure.
type results struct {
	figures []string
	values  map[series][]float64
}

func (r *results) add(figure, contender string, size int, value float64) {
	if r.values == nil {
		r.values = map[series][]float64{}
	}
	if !slices.Contains(r.figures, figure) {
		r.figures = append(r.figures, figure)
	}
	key := series{figure, contender, size}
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

func (r *results) print(out io.Writer, sizes []int) {
	var table strings.Builder
	for _, size := range sizes {
		fmt.Fprintf(&table, "\n| %d objects | gopf | tuned | gopf ÷ tuned | limit |\n|---|---|---|---|---|\n", size)
		for _, figure := range r.figures {
			of := func(contender string) []float64 { return r.values[series{figure, contender, size}] }
			ratio := ""
			if value := quantile(of(gopf), 0.5) / quantile(of(tuned), 0.5); !math.IsNaN(value) {
				ratio = fmt.Sprintf("%.2f", value)
			}
			if len(of(gopf))+len(of(tuned))+len(of(limit)) > 0 {
				fmt.Fprintf(&table, "| %s | %s | %s | %s | %s |\n", figure, cell(of(gopf)), cell(of(tuned)), ratio, cell(of(limit)))
			}
		}
	}
	_, _ = io.WriteString(out, table.String())
}
