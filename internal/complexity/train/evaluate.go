package main

import (
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/sooner-llm/sooner/internal/complexity"
)

// corpus holds rows as the text model sees them and, if there is an embedder, as its model does.
type corpus struct{ text, embedded []sample }

func newCorpus(rows []row, vectors map[string][]float32) corpus {
	c := corpus{text: samples(rows, nil)}
	if vectors != nil {
		c.embedded = samples(rows, vectors)
	}
	return c
}

func (c corpus) filter(keep func(i int, r row) bool) (kept corpus) {
	for i, s := range c.text {
		if keep(i, s.row) {
			kept.text = append(kept.text, s)
			if c.embedded != nil {
				kept.embedded = append(kept.embedded, c.embedded[i])
			}
		}
	}
	return kept
}

// scorer works as the router does: a prompt without a vector goes to the text model.
type scorer struct{ text, embedded *complexity.Model }

func (c corpus) fit() scorer {
	s := scorer{text: fit(c.text)}
	if c.embedded != nil {
		s.embedded = fit(c.embedded)
	}
	return s
}

// results collects scored rows.
type results struct {
	outcomes     bySource
	labels, hits int
}

func (res *results) add(s scorer, c corpus) {
	if res.outcomes == nil {
		res.outcomes = bySource{}
	}
	for i, r := range c.text {
		model := s.text
		if c.embedded != nil && len(c.embedded[i].whole) > len(r.whole) {
			model, r = s.embedded, c.embedded[i]
		}
		score := model.Score(r.request, r.whole)
		if r.Tier == "" {
			length := float64(utf8.RuneCountInString(r.Prompt))
			res.outcomes[r.source] = append(res.outcomes[r.source], ranked{r.gain(), score, length})
		} else if res.labels++; (score >= 0.5) == (r.Tier == "large") {
			res.hits++
		}
	}
}

// crossValidate scores each training row with a model that was fitted without it.
func crossValidate(train corpus) (res results) {
	const folds = 4
	for fold := range folds {
		s := train.filter(func(i int, _ row) bool { return i%folds != fold }).fit()
		res.add(s, train.filter(func(i int, _ row) bool { return i%folds == fold }))
	}
	return res
}

// leaveOut scores each source of test with a model that was fitted without that source.
func leaveOut(train, test corpus) (res results) {
	var sources []string
	for _, s := range test.text {
		if s.Tier == "" && !slices.Contains(sources, s.source) {
			sources = append(sources, s.source)
		}
	}
	for _, source := range sources {
		s := train.filter(func(_ int, r row) bool { return r.source != source }).fit()
		res.add(s, test.filter(func(_ int, r row) bool { return r.source == source }))
	}
	return res
}

func report(seen, unseen results, draws int) {
	fmt.Printf("  labelled chat:   %d of %d right\n", seen.hits, seen.labels)
	fmt.Println("  pooled APGR:    ", seen.outcomes.pooled().summary(draws))
	fmt.Println("  source left out:", unseen.outcomes.summary(draws))
	for _, name := range unseen.outcomes.names() {
		left, length := bySource{name: unseen.outcomes[name]}.mean()
		trained, _ := bySource{name: seen.outcomes[name]}.mean()
		fmt.Printf("    %-11s left out %.3f, trained on %.3f, length %.3f\n", name, left, trained, length)
	}
}
