package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/sooner-llm/sooner/internal/account"
)

var verdicts = map[account.Outcome]string{
	account.Exact:    "a hit in the exact cache",
	account.Semantic: "a hit in the semantic cache",
	account.Joined:   "joined to an identical call",
	account.Small:    "a miss, sent to the small model",
	account.Large:    "a miss, sent to the large model",
	account.Direct:   "a miss, sent to the model that it names",
	account.Computed: "a miss, answered by the app",
	account.Refused:  "refused before any call",
	account.Audit:    "Sooner's own call, to check a hit",
}

type facts [][]string

// add skips an empty value.
func (f *facts) add(name, value string) {
	if value != "" {
		*f = append(*f, []string{name, value})
	}
}

// Explain writes why a logged request went as it did, and its waterfall.
func Explain(out io.Writer, d account.Decision) error {
	f := facts{{"Decision", d.ID + ", at " + moment(d.Time)}}
	f.why("It was", d)
	if d.Error != "" {
		f.add("Failure", fmt.Sprintf("%s (status %d)", d.Error, d.Status))
	}
	f.add("Time", timing(d))
	if d.Calls > 0 && !d.Passed {
		f.add("Billed", fmt.Sprintf("%d tokens in and %d out, %s%s", d.Tokens.Input, d.Tokens.Output, d.Cost, when(d.Estimated, " (an estimate)"))+
			when(d.Calls > 1, fmt.Sprintf(", in %d calls", d.Calls)))
	}
	f.saved("Saved", d)
	if d.Right != nil {
		f.add("Feedback", cmp.Or(when(*d.Right, "right"), "wrong"))
	}
	var w strings.Builder
	table(&w, "ll", f)
	w.WriteString("\n")
	waterfall(&w, d)
	_, err := io.WriteString(out, w.String())
	return err
}

// Forecast writes what would happen to a request that has not been made.
func Forecast(out io.Writer, d account.Decision) error {
	var f facts
	f.why("It would be", d)
	f.saved("Would save", d)
	var w strings.Builder
	table(&w, "ll", f)
	_, err := fmt.Fprintf(out, "%sDeciding took %s. No model was called.\n", w.String(), Duration(d.Total))
	return err
}

func (f *facts) why(lead string, d account.Decision) {
	f.add("Question", d.Question)
	f.add(lead, cmp.Or(when(d.Passed, "passed on unread"), when(d.Stale, "an expired answer, standing in for a failed call"), verdicts[d.Outcome]))
	f.add("Because", d.Reason)
	if d.Similarity > 0 || d.Nearest != "" {
		verdict := cmp.Or(when(d.Outcome == account.Semantic || d.Shadow != nil, "accepted"), "refused")
		f.add("Nearest", cmp.Or(d.Nearest, "its text was not logged: see log_prompts = true, or sooner serve --log-prompts"))
		f.add("", verdict+when(d.Similarity > 0, fmt.Sprintf(", at similarity %.2f", d.Similarity)))
	}
	if d.Complexity != nil {
		f.add("Complexity", fmt.Sprintf("%.2f, from 0 to 1", *d.Complexity))
	}
	f.add("Model", d.Model+when(d.Upstream != "" && d.Model != "", " at ")+d.Upstream+when(d.Route != "", ", on the route "+d.Route))
	f.add("Label", d.Label)
}

func (f *facts) saved(lead string, d account.Decision) {
	if d.Outcome.Hit() && d.Error == "" && !d.Stale {
		f.add(lead, fmt.Sprintf("%s, %s tokens and %s", Duration(d.LatencySaved), tokens(d.TokensSaved), cmp.Or(when(d.CostSaved.Unknown, "an unknown cost"), d.CostSaved.String())))
	} else if d.RoutingSaved.USD > 0 {
		f.add(lead, d.RoutingSaved.String()+" against the large model (an estimate)")
	}
}

func timing(d account.Decision) string {
	text := when(d.FirstToken < d.Total, "first token in "+Duration(d.FirstToken)+", ") + "all in " + Duration(d.Total)
	text += when(d.TokensPerSecond > 0, fmt.Sprintf(", %.0f tokens/s", d.TokensPerSecond)) + when(d.OverBudget, ", over the route's budget")
	return text + when(d.UserFirstToken > 0, fmt.Sprintf("; its user waited %s for a first token, %s more", Duration(d.UserFirstToken), Duration(d.UserFirstToken-d.FirstToken)))
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// waterfall puts the stages and the app's steps on one time line.
func waterfall(w *strings.Builder, d account.Decision) {
	var spans []account.Step
	var first, last time.Duration
	for name, took := range d.Stages.All {
		spans, last = append(spans, account.Step{Name: name, Start: last, Took: took}), last+took
	}
	for _, step := range d.Steps {
		step.Name = appStep(step.Name)
		spans, first, last = append(spans, step), min(first, step.Start), max(last, step.Start+step.Took)
	}
	slices.SortStableFunc(spans, func(a, b account.Step) int { return cmp.Compare(a.Start, b.Start) })
	share := func(at time.Duration) float64 { return float64(at-first) / float64(max(last-first, 1)) }
	var rows [][]string
	for _, s := range spans {
		rows = append(rows, []string{s.Name, Duration(s.Took), bar(share(s.Start), share(s.Start+s.Took), 48)})
	}
	table(w, "lrl", rows)
}
