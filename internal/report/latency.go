package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sooner-llm/sooner/internal/account"
)

// Latency writes the percentiles, split by some dimensions, then the stages and the slow tail.
func Latency(out io.Writer, l account.Latency, by ...account.Dimension) error {
	var w strings.Builder
	if len(l.Groups) == 0 {
		fmt.Fprintf(&w, "No requests since %s, so no percentiles. With --last 24h they come from the log.\n", moment(l.Since))
	} else {
		fmt.Fprintf(&w, "Percentiles since %s, as p50 / p95 / p99\n", moment(l.Since))
		rows := [][]string{{"", "requests", "failed", "over budget", "first token", "total", "tokens/s"}}
		for _, g := range l.Groups {
			if g.By == account.Overall || slices.Contains(by, g.By) {
				rows = append(rows, []string{
					groupName(g), fmt.Sprint(g.Requests), fmt.Sprintf("%.1f%%", 100*g.FailureRate), fmt.Sprint(g.OverBudget),
					times(g.FirstToken), times(g.Total), speeds(g.TokensPerSecond),
				})
			}
		}
		table(&w, "lrrrlll", rows)
		for _, g := range l.In(account.Overall) {
			w.WriteString("\n")
			stages(&w, g)
		}
		w.WriteString("\n")
		tails(&w, l.Tails)
	}
	_, err := io.WriteString(out, w.String())
	return err
}

func side(g account.Group) string {
	if g.Hit {
		return "hits"
	}
	return "misses"
}

func groupName(g account.Group) string {
	switch {
	case g.By == account.Overall:
		return "all " + side(g)
	case g.By != account.ByOutcome:
		return fmt.Sprintf("  %s %s", g.By, g.Name)
	case account.Outcome(g.Name).Hit() && !g.Hit:
		return "  " + g.Name + ", stale"
	}
	return "  " + g.Name
}

func times(t account.Times) string {
	if t.Count == 0 {
		return "-"
	}
	return Duration(t.P50) + " / " + Duration(t.P95) + " / " + Duration(t.P99)
}

func speeds(s account.Speeds) string {
	if s.Count == 0 {
		return "-"
	}
	return fmt.Sprintf("%.0f / %.0f / %.0f", s.P50, s.P95, s.P99)
}

func stages(w *strings.Builder, g account.Group) {
	var all float64
	parts := slices.Concat(g.Stages, g.Steps)
	for _, part := range parts {
		all += part.Seconds
	}
	rows := [][]string{{"Where the time of " + side(g) + " went", "ran", "p50", "p95", "p99", "share"}}
	row := func(name string, t account.Times, rest ...string) {
		rows = append(rows, append([]string{"  " + name, fmt.Sprint(t.Count), Duration(t.P50), Duration(t.P95), Duration(t.P99)}, rest...))
	}
	for i, part := range parts {
		if i >= len(g.Stages) {
			part.Name = appStep(part.Name)
		}
		share := part.Seconds / max(all, 1e-9)
		row(part.Name, part.Times, fmt.Sprintf("%.0f%%", 100*share), bar(0, share, 20))
	}
	if g.UserFirstToken.Count > 0 {
		row("first token, as users saw it", g.UserFirstToken)
	}
	table(w, "lrrrrrl", rows)
}

func appStep(name string) string { return name + " (app)" }

func tails(w *strings.Builder, tails []account.Tail) {
	if len(tails) == 0 {
		fmt.Fprintf(w, "It takes %d model calls to say what the slowest 5%% have in common.\n", account.MinTailCalls)
	}
	for _, t := range tails {
		measure := "in total"
		if t.Measure == "first_token" {
			measure = "to the first token"
		}
		fmt.Fprintf(w, "The slowest 5%% %s (%d of the last %d calls) took %s or more", measure, t.Slowest, t.Calls, Duration(t.From))
		if t.Stage != "" {
			fmt.Fprintf(w, ", and lost most in %s: %s each", t.Stage, Duration(t.Lost))
		}
		w.WriteString(".\n")
		for _, c := range t.Causes {
			fmt.Fprintf(w, "  %s: %.0f%% of them, against %.0f%% of the rest\n", inert(cause(c)), 100*c.Slowest, 100*c.Rest)
		}
		if len(t.Causes) == 0 {
			w.WriteString("  Nothing sets them apart from the rest.\n")
		}
	}
}

func cause(c account.Cause) string {
	switch c.Kind {
	case "long_prompts", "long_answers":
		return fmt.Sprintf("%s (%s tokens or more)", strings.ReplaceAll(c.Kind, "_", " "), c.Value)
	case "lookup":
		return "Sooner's own look-up"
	}
	return strings.TrimSpace(c.Kind + " " + c.Value)
}
