//go:build linux

package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

type report struct {
	Machine string   `json:"machine"`
	Tables  []*table `json:"tables"`
}

type table struct {
	Title   string   `json:"title"`
	Cells   []cell   `json:"cells,omitempty"`
	Targets []target `json:"targets,omitempty"`
	Text    string   `json:"text,omitempty"` // what a program printed, or why a part did not run
	memory  bool
}

// A cell's times are in microseconds, for one request.
type cell struct {
	Load       string  `json:"load"`
	Contender  string  `json:"contender"`
	Cannot     string  `json:"cannot,omitempty"`
	Requests   int     `json:"requests,omitempty"`
	CPU        float64 `json:"cpu_us,omitempty"`
	Rounds     series  `json:"cpu_us_by_round,omitempty"`
	P50        float64 `json:"p50_us,omitempty"`
	P99        float64 `json:"p99_us,omitempty"`
	FirstToken float64 `json:"first_token_p50_us,omitempty"`
	Resident   int     `json:"resident_bytes,omitempty"`
}

type target struct {
	Name    string  `json:"name"`
	Ratio   float64 `json:"ratio"`
	Rounds  series  `json:"ratio_by_round"`
	Limit   float64 `json:"limit,omitempty"`
	Verdict string  `json:"verdict,omitempty"`
}

// A series has a figure for each round.
type series []float64

// mean, because a median of short turns would leave out the rare collection or compaction.
func (s series) mean() (mean float64) {
	for _, v := range s {
		mean += v / float64(len(s))
	}
	return mean
}

func (s series) with(other series, combine func(a, b float64) float64) series {
	result := make(series, len(s))
	for i := range s {
		result[i] = combine(s[i], other[i])
	}
	return result
}

func (s series) less(other series) series {
	return s.with(other, func(a, b float64) float64 { return a - b })
}

func (e *entrant) cell() cell {
	c := cell{Load: e.String(), Contender: e.contender, Cannot: e.cannot}
	if e.cannot != "" {
		return c
	}
	micros := func(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
	percentile := func(times []time.Duration, p int) float64 {
		slices.Sort(times)
		return micros(times[len(times)*p/100])
	}
	for _, cpu := range e.cpu {
		c.Rounds = append(c.Rounds, micros(cpu)/float64(e.count))
	}
	c.Requests, c.CPU, c.Resident = len(e.waits), c.Rounds.mean(), e.process.resident()
	c.P50, c.P99, c.FirstToken = percentile(e.waits, 50), percentile(e.waits, 99), percentile(e.firstTokens, 50)
	return c
}

func (t *table) cell(l load, contender string) cell {
	return t.Cells[slices.IndexFunc(t.Cells, func(c cell) bool { return c.Load == l.String() && c.Contender == contender })]
}

func (t *table) cpu(l load, contender string) series { return t.cell(l, contender).Rounds }

func (t *table) cheapest(loads []load, contenders ...string) (best cell) {
	for _, l := range loads {
		for _, contender := range contenders {
			if c := t.cell(l, contender); c.Cannot == "" && (best.CPU == 0 || c.CPU < best.CPU) {
				best = c
			}
		}
	}
	return best
}

// aim records a ratio, which is only reported if it has no limit.
func (t *table) aim(name string, limit float64, ours, theirs series) {
	g := target{Name: name, Ratio: ours.mean() / theirs.mean(), Limit: limit, Rounds: ours.with(theirs, func(a, b float64) float64 { return a / b })}
	if limit > 0 {
		g.Verdict = map[bool]string{true: "met", false: "missed"}[g.Ratio <= limit]
	}
	t.Targets = append(t.Targets, g)
}

// print writes Markdown, as the docs hold it.
func (t *table) print(w io.Writer) {
	fmt.Fprintf(w, "\n## %s\n", t.Title)
	if t.Text != "" {
		fmt.Fprintf(w, "\n%s\n", t.Text)
	}
	t.grid(w, "CPU, µs", func(c cell) string { return figure(c.CPU) })
	t.grid(w, "Latency, ms: p50 / p99", func(c cell) string {
		return strings.TrimSuffix(figure(c.P50/1000)+" / "+figure(c.P99/1000), " / ")
	})
	t.grid(w, "First token, ms: p50", func(c cell) string { return figure(c.FirstToken / 1000) })
	if t.memory {
		t.grid(w, "Resident, MB", func(c cell) string { return figure(float64(c.Resident) / 1e6) })
	}
	for i, g := range t.Targets {
		if i == 0 {
			fmt.Fprint(w, "\n| Ratio | Measured | Over the rounds | At most | |\n|---|--:|--:|--:|---|\n")
		}
		spread := ""
		if len(g.Rounds) > 1 {
			spread = figure(slices.Min(g.Rounds)) + " to " + figure(slices.Max(g.Rounds))
		}
		fmt.Fprintf(w, "| %s | %s | %s | %s | %s |\n", g.Name, figure(g.Ratio), spread, figure(g.Limit), g.Verdict)
	}
}

// grid has a column for each contender, and a row for each load that has something to show.
func (t *table) grid(w io.Writer, heading string, show func(cell) string) {
	var columns, rows []string
	for _, c := range t.Cells {
		if c.Load == t.Cells[0].Load {
			columns = append(columns, c.Contender)
		}
	}
	for cells := range slices.Chunk(t.Cells, max(len(columns), 1)) {
		row, shown := "| "+cells[0].Load+" |", false
		for _, c := range cells {
			row, shown = row+" "+cmp.Or(c.Cannot, show(c), "–")+" |", shown || show(c) != ""
		}
		if shown {
			rows = append(rows, row)
		}
	}
	if len(rows) > 0 {
		fmt.Fprintf(w, "\n| %s | %s |\n|---|%s\n%s\n", heading, strings.Join(columns, " | "), strings.Repeat("--:|", len(columns)), strings.Join(rows, "\n"))
	}
}

// figure has three digits, or more before the point, and is empty for zero.
func figure(v float64) string {
	switch {
	case v == 0:
		return ""
	case v >= 999:
		return humanize.Comma(int64(v + 0.5))
	}
	return fmt.Sprintf("%.3g", v)
}
