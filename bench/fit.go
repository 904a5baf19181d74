package bench

import (
	"cmp"
	"context"

	"github.com/sooner-llm/sooner/internal/complexity"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/semcache"
)

const (
	// leastToFit rows are needed before a third of them is spent on fitting, and mostToFit are read.
	leastToFit = 600
	mostToFit  = 20_000
)

// fit splits the traffic, and fits what its labels allow. If that is nothing, no part is spent on it.
func (t *tuner) fit(ctx context.Context, c router.Config, labelled bool) (fitted router.Fitted, err error) {
	if !t.Limits.NoFit && counted(t.traffic.requests) >= leastToFit {
		parts := t.traffic.split(3)
		t.fitting, t.choosing, t.held = parts[0], parts[1], parts[2]
		rows := t.fitting[max(len(t.fitting)-mostToFit, 0):]
		if t.hitsLabelled && c.Semantic.Strictness == semcache.Off {
			c.Semantic.Strictness = semcache.Balanced
		}
		e, err := t.embedderFor(ctx, c)
		if err != nil {
			return fitted, err
		}
		if t.Progress("Fitting", 0, 1); labelled {
			if fitted.Verifier, err = e.Fit(t.labels.groups(rows)); err != nil {
				t.find("The verifier was not fitted: %v.", err)
			}
		}
		if small, _ := tiers(c); small != "" {
			fitted.Classifier = fitClassifier(ctx, e, rows)
		}
		t.Progress("Fitting", 1, 1)
	}
	if fitted == (router.Fitted{}) {
		parts := t.traffic.split(2)
		t.fitting, t.choosing, t.held = nil, parts[0], parts[1]
	}
	return fitted, nil
}

// groups gathers the rows' questions that share an answer, by class or by a chain of pairs.
func (l *labels) groups(rows []*request) (groups [][]string) {
	var questions []string
	leaders, classes := map[string]string{}, map[string]string{}
	leader := func(question string) string {
		for leaders[question] != question {
			leaders[question] = leaders[leaders[question]]
			question = leaders[question]
		}
		return question
	}
	join := func(a, b string) { leaders[leader(a)] = leader(b) }
	for i, q := range rows {
		if _, seen := leaders[q.question]; !seen {
			leaders[q.question], questions = q.question, append(questions, q.question)
			if q.class != "" && !catchAll[q.class] { // a question that is filed under two classes must not merge them
				classes[q.class] = cmp.Or(classes[q.class], q.question)
				join(q.question, classes[q.class])
			}
		}
		if q.same != nil && *q.same && i > 0 {
			join(q.question, rows[i-1].question)
		}
	}
	for p, v := range l.verdicts {
		if v == same && leaders[p.a] != "" && leaders[p.b] != "" {
			join(p.a, p.b)
		}
	}
	places := map[string]int{}
	for _, question := range questions {
		if _, placed := places[leader(question)]; !placed {
			places[leader(question)], groups = len(groups), append(groups, nil)
		}
		at := places[leader(question)]
		groups[at] = append(groups[at], question)
	}
	return groups
}

// fitClassifier returns "" if too few rows are graded. e may be nil.
func fitClassifier(ctx context.Context, e *embedder, rows []*request) string {
	var graded []complexity.Graded
	for _, q := range rows {
		if q.grade == nil || q.question == "" {
			continue
		}
		g := complexity.Graded{Text: q.question, Gain: q.grade.large - q.grade.small}
		if e != nil {
			g.Embedder = e.Name()
			g.Vector, _ = e.Embed(ctx, q.question) // the classifier can do without
		}
		graded = append(graded, g)
	}
	if len(graded) < leastToFit/3 {
		return ""
	}
	return complexity.Fit(graded).String()
}
