package router

import (
	"cmp"
	"log/slog"
	"strings"
)

const maxLoggedQuestion = 2 << 10

// record closes the decision and hands it to whoever listens.
func (x *exchange) record() {
	x.complete()
	if x.dry {
		return
	}
	d, r := &x.d, x.router
	if w := waterfallOf(x.ctx); w != nil && !d.Passed && d.Inputs == 0 {
		w.attach(x)
	} else {
		r.books.Record(d)
	}
	if tab, ok := x.ctx.Value(tabKey{}).(*tab); ok {
		tab.add(x)
	}
	if x.set.Record != "" {
		r.recorder.add(x)
	}
	if r.log.Enabled(x.ctx, slog.LevelDebug) {
		x.log()
	}
	if x.set.OnDecision != nil {
		x.set.OnDecision(*d)
	}
	if x.opt.OnDecision != nil {
		x.opt.OnDecision(*d)
	}
}

// complete fills in what every decision has, however it ended.
func (x *exchange) complete() {
	d := &x.d
	d.Total = x.elapsed()
	d.FirstToken = cmp.Or(d.FirstToken, d.Total)
	d.Streamed, d.Label, d.Steps = x.streams(), x.opt.Label, x.opt.steps
	if trace := x.header["Traceparent"]; len(trace) == 1 && len(trace[0]) <= maxLabelBytes {
		d.Traceparent = trace[0]
	}
	if x.route != nil {
		d.Route, d.OverBudget = x.route.name, x.route.budget.Exceeded(d.FirstToken, d.Total)
	}
	if x.answered != nil {
		d.PromptTokens = x.answered.tokens.Input
	} else if x.send != nil {
		d.PromptTokens = x.promptTokens()
	}
	if x.set.LogPrompts && x.mayKeepText() {
		question := x.lastText()
		d.Question = strings.ToValidUTF8(string(question[:min(len(question), maxLoggedQuestion)]), "")
	}
}

// mayKeepText reports whether the request's text can be written down, if the user has asked for that.
func (x *exchange) mayKeepText() bool {
	return !x.opt.NoStore && x.d.Outcome != OutcomeRefused && x.d.Outcome != OutcomeAudit && !x.d.Passed && !x.holdsSecret()
}

func (x *exchange) log() {
	d := x.d
	if d.Question == "" { // prompts are not logged, or this one was withheld
		d = d.Redacted()
	}
	var stages []any
	for name, took := range d.Stages.All {
		stages = append(stages, slog.Duration(name, took))
	}
	attrs := []any{
		"id", d.ID, "outcome", d.Outcome, "reason", d.Reason, "model", d.Model, "upstream", d.Upstream, "status", d.Status,
		"first_token", d.FirstToken, "total", d.Total, slog.Group("stages", stages...),
		"cost", d.Cost, "cost_saved", d.CostSaved, "latency_saved", d.LatencySaved,
	}
	if d.Error != "" {
		attrs = append(attrs, "error", d.Error)
	}
	if d.Question != "" {
		attrs = append(attrs, "question", d.Question)
	}
	x.router.log.DebugContext(x.ctx, "sooner: decision", attrs...)
}
