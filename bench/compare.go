package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/sooner-llm/sooner/internal/account"
)

// ReadReport reads a saved run: the JSON of a [Report].
func ReadReport(r io.Reader) (*Report, error) {
	var report Report
	switch err := json.NewDecoder(r).Decode(&report); {
	case err != nil || report.Version == 0 || len(report.Runs) == 0:
		return nil, errors.Join(errors.New("it is not a run saved by sooner bench replay --json"), err)
	case report.Version != reportVersion:
		return nil, fmt.Errorf("the run has format %d, and this version reads format %d: replay it again", report.Version, reportVersion)
	}
	return &report, nil
}

// A Comparison sets a run B beside a run A.
type Comparison struct {
	A Figures `json:"a"`
	B Figures `json:"b"`
	// Worse names the figures in which B is worse than A by more than the tolerance.
	Worse []string `json:"worse"`
	// Unchecked names those that A does not know either.
	Unchecked []string `json:"unchecked"`
	// Ignored names those that were allowed to get worse.
	Ignored []string `json:"ignored,omitempty"`
	// Notes say what the figures rest on.
	Notes []string `json:"notes,omitempty"`
}

// latencySlack keeps the machine's own noise, which look-up times carry, from failing a comparison.
const latencySlack = 50 * time.Millisecond

// Compare judges the first runs of two reports on the same traffic. A share may get worse by the
// tolerance itself, and cost and latency by that part of A's. Figures named in ignore are not judged.
func Compare(a, b *Report, tolerance float64, ignore ...string) (*Comparison, error) {
	if a.Digest != b.Digest {
		return nil, fmt.Errorf("the runs are of different requests (%s and %s), so their figures cannot be compared", a.Traffic, b.Traffic)
	}
	c := &Comparison{A: a.Runs[0], B: b.Runs[0], Worse: []string{}, Unchecked: []string{}, Ignored: ignore}
	for _, r := range []*Report{a, b} {
		for _, note := range r.Notes {
			if !slices.Contains(a.Notes, note) || !slices.Contains(b.Notes, note) {
				note = r.Runs[0].Name + ": " + note
			}
			if !slices.Contains(c.Notes, note) {
				c.Notes = append(c.Notes, note)
			}
		}
	}
	// Each measure is a figure that is better when lower, or nil if it is unknown.
	check := func(name string, measure func(Figures) *float64, allowance func(a float64) float64) {
		switch was, is := measure(c.A), measure(c.B); {
		case slices.Contains(ignore, name) || slices.Contains(c.Worse, name):
		case was == nil:
			c.Unchecked = append(c.Unchecked, name)
		case is == nil || *is > *was+allowance(*was)+1e-12:
			c.Worse = append(c.Worse, name)
		}
	}
	points := func(float64) float64 { return tolerance }
	check("quality", func(f Figures) *float64 { return f.Quality.times(-1) }, points)
	if c.B.WrongShare == nil && c.B.SemanticHitRate.Value > c.A.SemanticHitRate.Value+tolerance && !slices.Contains(ignore, "wrong-share") {
		// Otherwise the loosest settings would pass on unlabelled traffic.
		c.Worse = append(c.Worse, "wrong-share")
		c.Notes = append(c.Notes, c.B.Name+" serves more semantic hits, and no label shows them to be right. That counts as a worse wrong share.")
	}
	check("wrong-share", func(f Figures) *float64 {
		if f.Outcomes[account.Semantic] == 0 {
			return new(0.0)
		}
		return f.WrongShare.times(1)
	}, points)
	check("hit-rate", func(f Figures) *float64 { return f.HitRate.times(-1) }, points)
	check("failure-rate", func(f Figures) *float64 { return f.FailureRate.times(1) }, points)
	check("cost", func(f Figures) *float64 {
		if f.Cost.Unknown {
			return nil
		}
		return &f.Cost.USD
	}, func(a float64) float64 { return a * tolerance })
	for i := range 6 {
		check("latency", func(f Figures) *float64 {
			return new([]time.Duration{f.FirstToken.P50, f.FirstToken.P95, f.FirstToken.P99, f.Total.P50, f.Total.P95, f.Total.P99}[i].Seconds())
		}, func(a float64) float64 { return a*tolerance + latencySlack.Seconds() })
	}
	return c, nil
}

func (s *Share) times(sign float64) *float64 {
	if s == nil {
		return nil
	}
	return new(sign * s.Value)
}

func (c *Comparison) String() string {
	var out strings.Builder
	writeTable(&out, []Figures{c.A, c.B})
	writeNotes(&out, c.Notes)
	if len(c.Ignored) > 0 {
		fmt.Fprintf(&out, "\nIgnored: %s.", strings.Join(c.Ignored, ", "))
	}
	if len(c.Unchecked) > 0 {
		fmt.Fprintf(&out, "\nUnknown, and so not checked: %s.", strings.Join(c.Unchecked, ", "))
	}
	if len(c.Worse) > 0 {
		fmt.Fprintf(&out, "\n%s is worse than %s in: %s.\n", c.B.Name, c.A.Name, strings.Join(c.Worse, ", "))
	} else {
		fmt.Fprintf(&out, "\n%s is no worse than %s in the figures that were checked.\n", c.B.Name, c.A.Name)
	}
	return out.String()
}
