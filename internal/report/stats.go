// Package report writes figures for people at a terminal.
package report

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/sooner-llm/sooner/internal/account"
)

// Stats writes the totals and the state of the cache.
func Stats(out io.Writer, s account.Stats) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(name, format string, args ...any) { fmt.Fprintf(w, name+"\t"+format+"\n", args...) }

	row("Requests", "%d%s since %s", s.Requests, outcomes(s.Outcomes), moment(s.Since))
	row("Hit rate", "%.1f%%", 100*s.HitRate)
	if s.Inputs > 0 {
		row("Embeddings", "%d of %d inputs were not sent", s.InputHits, s.Inputs)
	}
	row("Failures", "%d (%.1f%%)", s.Failures, 100*float64(s.Failures)/float64(max(s.Requests, 1)))
	if s.Abandoned > 0 {
		row("Abandoned", "%d: the caller left before the end, as on a timeout of its own", s.Abandoned)
	}
	row("Latency saved", "%s in all, %s to first token (after the time of look-ups)", Duration(s.LatencySaved), Duration(s.FirstTokenSaved))
	row("Tokens", "%s billed, %s saved", tokens(s.Tokens), tokens(s.TokensSaved))
	row("Cost", "%s", s.Cost)
	row("Cost saved", "%s by the caches, %s by routing (an estimate)", s.CostSaved, s.RoutingSaved)
	if s.PrefixSaved.USD != 0 {
		row("", "%s by providers' prefix caches, apart from Sooner's own", s.PrefixSaved)
	}
	if s.Fallbacks+s.OverBudget > 0 {
		row("Routes", "%d fallbacks, %d over budget", s.Fallbacks, s.OverBudget)
	}
	if len(s.ShadowHits) > 0 {
		row("Shadow mode", "would have served %d exact and %d semantic hits, and saved %s and %s",
			s.ShadowHits[account.Exact], s.ShadowHits[account.Semantic], s.ShadowSavings.CostSaved, Duration(s.ShadowSavings.LatencySaved))
	}
	for _, a := range s.Audits {
		if name := cmp.Or(a.Route, "named models"); a.Judged > 0 {
			row("Wrong share", "%s: %.1f%% of %d audited hits (95%% interval %.1f%% to %.1f%%), strictness %s",
				name, 100*float64(a.Wrong)/float64(a.Judged), a.Judged, 100*a.Low, 100*a.High, a.Strictness)
		} else {
			row("Wrong share", "%s: no hit audited yet", name)
		}
	}
	if s.MarkedRight+s.MarkedWrong > 0 {
		row("Feedback", "%d right, %d wrong", s.MarkedRight, s.MarkedWrong)
	}
	row("Cache", "%d entries, %s in memory, %s on disk", s.Entries, humanize.IBytes(uint64(s.MemoryBytes)), humanize.IBytes(uint64(s.DiskBytes)))
	for _, trouble := range s.Degraded {
		row("Degraded", "%s", trouble)
	}
	for _, advice := range s.Advice() {
		row("Note", "%s", advice)
	}
	return w.Flush()
}

func outcomes(counts map[account.Outcome]int64) string {
	var parts []string
	for _, o := range account.Outcomes {
		if counts[o] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[o], o))
		}
	}
	if parts == nil {
		return ""
	}
	return " (" + strings.Join(parts, ", ") + ")"
}

func tokens(t account.Tokens) string { return humanize.Comma(int64(t.Input + t.Output)) }

// Duration writes a time with about three significant digits.
func Duration(d time.Duration) string {
	unit := time.Microsecond
	for unit < time.Second && d.Abs() >= 1000*unit {
		unit *= 10
	}
	return d.Round(unit).String()
}

func moment(t time.Time) string { return t.Local().Format(time.DateTime) }
