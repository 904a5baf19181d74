package bench

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/report"
)

// A line is one figure of several runs, as the terminal and the HTML report show it.
type line struct {
	Name  string
	Cells []string
}

func lines(runs []Figures) (all []line) {
	add := func(name string, cell func(Figures) string) {
		l := line{Name: name}
		for _, f := range runs {
			l.Cells = append(l.Cells, cell(f))
		}
		all = append(all, l)
	}
	add("Hit rate", func(f Figures) string { return percent(f.HitRate.Value) })
	add("  semantic", func(f Figures) string { return percent(f.SemanticHitRate.Value) })
	add("Wrong share", Figures.wrongText)
	add("  at most", func(f Figures) string {
		if f.WrongShare == nil {
			return f.wrongText()
		}
		return percent(f.WrongShare.High)
	})
	add("Quality", func(f Figures) string { return f.Quality.text() })
	add("Cost", func(f Figures) string { return dollars(f.Cost) })
	add("Failure rate", func(f Figures) string { return percent(f.FailureRate.Value) })
	for _, t := range []struct {
		name string
		of   func(Figures) Percentiles
	}{{"First token", func(f Figures) Percentiles { return f.FirstToken }}, {"Total", func(f Figures) Percentiles { return f.Total }}} {
		add(t.name+" p50", func(f Figures) string { return report.Duration(t.of(f).P50) })
		add("  p95", func(f Figures) string { return report.Duration(t.of(f).P95) })
		add("  p99", func(f Figures) string { return report.Duration(t.of(f).P99) })
	}
	return all
}

func writeTable(out io.Writer, runs []Figures) {
	w := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	for _, f := range runs {
		fmt.Fprint(w, "\t", printable(f.Name))
	}
	for _, l := range lines(runs) {
		fmt.Fprint(w, "\n", l.Name, "\t", strings.Join(l.Cells, "\t"))
	}
	fmt.Fprintln(w)
	_ = w.Flush() // it writes to memory
}

// summary gives the first run's main figures with their intervals.
func (r *Report) summary() []line {
	f := r.Runs[0]
	var outcomes []string
	for _, o := range account.Outcomes {
		if n := f.Outcomes[o]; n > 0 {
			outcomes = append(outcomes, fmt.Sprintf("%d %s", n, o))
		}
	}
	wrong := f.WrongShare.withInterval()
	if f.Outcomes[account.Semantic] == 0 {
		wrong = "no semantic hits"
	} else if f.Judged > 0 {
		wrong += fmt.Sprintf(", %d of %d judged semantic hits", f.Wrong, f.Judged)
	}
	return []line{
		{"Requests", []string{fmt.Sprintf("%d: %s", f.Requests, strings.Join(outcomes, ", "))}},
		{"Hit rate", []string{f.HitRate.withInterval()}},
		{"Wrong share", []string{wrong}},
		{"Quality", []string{f.Quality.withInterval()}},
		{"Look-up", []string{f.Lookup.text()}},
	}
}

// String is the report for a terminal.
func (r *Report) String() string {
	var out strings.Builder
	if r.Tuning == nil {
		fmt.Fprintf(&out, "Replay of %s\n\n", printable(r.Traffic))
	} else {
		fmt.Fprintf(&out, "Tuning on %s\n\n%s\n", printable(r.Traffic), r.Tuning)
	}
	writeTable(&out, r.Runs)
	fmt.Fprintf(&out, "\n%s%s, with 95%% intervals\n", strings.ToUpper(r.Runs[0].Name[:1]), r.Runs[0].Name[1:])
	for _, l := range r.summary() {
		fmt.Fprintf(&out, "  %-13s%s\n", l.Name, l.Cells[0])
	}
	for i, c := range r.WrongHits[:min(len(r.WrongHits), 3)] {
		if i == 0 {
			out.WriteString("\nWorst wrong hits (--html has more)\n")
		}
		fmt.Fprintf(&out, "  line %d: %.100s\n    got the answer to: %.100s\n", c.Line, printable(c.Asked), printable(c.Stored))
	}
	writeNotes(&out, r.Notes)
	return out.String()
}

func writeNotes(out *strings.Builder, notes []string) {
	if len(notes) > 0 {
		out.WriteString("\n")
	}
	for _, note := range notes {
		fmt.Fprintln(out, "-", printable(note))
	}
}

func (f Figures) wrongText() string {
	if f.Outcomes[account.Semantic] == 0 {
		return "-"
	}
	return f.WrongShare.text()
}

func (p Percentiles) text() string {
	return fmt.Sprintf("p50 %s, p95 %s, p99 %s", report.Duration(p.P50), report.Duration(p.P95), report.Duration(p.P99))
}

func (s *Share) text() string {
	if s == nil {
		return "unknown"
	}
	return percent(s.Value)
}

func (s *Share) withInterval() string {
	if s == nil {
		return s.text()
	}
	return fmt.Sprintf("%s (%s)", s.text(), s.interval())
}

func (s *Share) interval() string {
	if s == nil {
		return ""
	}
	return percent(s.Low) + " to " + percent(s.High)
}

// percent never rounds a share above zero down to none.
func percent(share float64) string {
	if share > 0 && share < 0.0005 {
		return "<0.1%"
	}
	return strconv.FormatFloat(100*share, 'f', 1, 64) + "%"
}

func dollars(m account.Money) string {
	if m.Unknown || m.USD < 0.001 || m.USD >= 1 {
		return m.String()
	}
	return fmt.Sprintf("$%.4f", m.USD)
}

// printable keeps users' text from driving the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
