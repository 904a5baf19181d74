package bench

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/router"
)

const reportVersion = 1

// A Report is the result of a replay or of tuning. Its JSON is the saved run that [Compare] takes.
type Report struct {
	Version int    `json:"version"`
	Traffic string `json:"traffic"`
	// Digest identifies the requests that Runs describe.
	Digest string `json:"digest"`
	// Runs has the settings in question first, and then what they are measured against.
	Runs []Figures `json:"runs"`
	// Sweep has the other settings that were tried.
	Sweep  []Figures `json:"sweep,omitempty"`
	Tuning *Tuning   `json:"tuning,omitempty"`

	// The first run's wrong hits, most often served first; its least similar hits without a label; and
	// its most similar misses, other than those known to be right.
	WrongHits    []Case `json:"wrong_hits,omitempty"`
	UnjudgedHits []Case `json:"unjudged_hits,omitempty"`
	NearMisses   []Case `json:"near_misses,omitempty"`

	// Notes say what the figures rest on.
	Notes []string `json:"notes,omitempty"`
}

// A Case is a question, and the stored one that answered it or nearly did.
type Case struct {
	Line       int     `json:"line"`
	Asked      string  `json:"asked"`
	Stored     string  `json:"stored"`
	Answer     string  `json:"answer,omitempty"` // the stored one, if the file has it
	Times      int     `json:"times"`
	Similarity float64 `json:"similarity"`
	Reason     string  `json:"reason"`
}

const maxCases = 25

func (b *Bench) report(c router.Config, runs []*run) *Report {
	report := &Report{Version: reportVersion, Traffic: b.traffic.name, Digest: fmt.Sprintf("%016x", b.traffic.digest)}
	for _, r := range runs {
		report.Runs = append(report.Runs, b.figures(r))
	}
	report.WrongHits = cases(runs[0], func(c nearCase) bool { return c.hit && b.labels.of(c.match) == different },
		func(x, y Case) int { return cmp.Or(y.Times-x.Times, cmp.Compare(x.Similarity, y.Similarity)) })
	report.UnjudgedHits = cases(runs[0], func(c nearCase) bool { return c.hit && b.labels.of(c.match) == unknown },
		func(x, y Case) int { return cmp.Compare(x.Similarity, y.Similarity) })
	report.NearMisses = cases(runs[0], func(c nearCase) bool { return !c.hit && b.labels.of(c.match) != different },
		func(x, y Case) int { return cmp.Compare(y.Similarity, x.Similarity) })
	report.Notes = b.notes(c, report.Runs[0])
	return report
}

func cases(r *run, wanted func(nearCase) bool, order func(x, y Case) int) (list []Case) {
	at := map[pair]int{}
	for _, c := range r.cases {
		if !wanted(c) {
			continue
		}
		p := pairOf(c.match)
		if _, listed := at[p]; !listed {
			at[p] = len(list)
			list = append(list, Case{Line: c.asked.line, Asked: c.asked.question, Stored: c.stored.question, Similarity: c.similarity, Reason: c.reason})
			if c.stored.answer != nil {
				list[at[p]].Answer = c.stored.answer.Text()
			}
		}
		list[at[p]].Times++
	}
	slices.SortStableFunc(list, order)
	return list[:min(len(list), maxCases)]
}

func (b *Bench) notes(c router.Config, f Figures) (notes []string) {
	note := func(applies bool, format string, args ...any) {
		if applies {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	some := func(is func(*request) bool) bool { return slices.ContainsFunc(b.traffic.requests, is) }
	hits := f.Outcomes[account.Semantic]
	note(hits > 0 && f.Judged == 0, "None of the %d semantic hits has a label, so the wrong share and the quality are unknown. Add --judge MODEL or --label to measure them.", hits)
	note(f.Judged > 0 && f.Judged < hits, "The wrong share rests on %d of the %d semantic hits. --judge MODEL or --label adds more.", f.Judged, hits)
	note(f.Outcomes[account.Small] > 0 && !b.traffic.graded, "Quality is unknown where the small model answers, since the file has no small_ok column.")
	note(b.traffic.graded && f.Outcomes[account.Small]+f.Outcomes[account.Large] == 0, "The file has small_ok, but no request was routed: give --small and --large, and --model auto if its rows name a model.")
	note(some(func(q *request) bool { return q.opening }), "Of each pair, the first is stored and the second is asked and counted.")
	note(!b.traffic.timed, "The file has no times, so nothing expires.")
	if !b.Live {
		note(some(func(q *request) bool { return q.total == 0 }), "Providers' times are simulated where the file has none: %v and then %v a token, or %v and %v for a small model. Look-ups are measured.",
			largeFirstToken, largePerToken, smallFirstToken, smallPerToken)
		note(some(func(q *request) bool { return q.answer == nil && !q.failed && q.lengths[1] == 0 }), "Costs are estimates: an answer that the file lacks is taken to be %d tokens.", usualTokens)
		note(some(func(q *request) bool { return q.model == "" && b.Model == "" && b.modelFor(q, &c) == usualModel }), "Rows that name no model are priced as %s. --model names another.", usualModel)
		small, large := tiers(c)
		for _, model := range []string{small, large} {
			note(model != "" && len(b.usual) > 0 && b.usual[undated(model)].total == 0, "The file has no call to %s, which is given the recorded model's times and lengths. --live measures it.", model)
		}
	}
	note(f.Cost.Unknown, "A model has no known price: give it one under [models] in the config.")
	return append(notes, b.traffic.notes...)
}

func fittedNote(c router.Config) []string {
	if c.Fitted == (router.Fitted{}) {
		return nil
	}
	return []string{"The config came with fitted weights. If they were fitted on any of these rows, its figures here flatter it."}
}
