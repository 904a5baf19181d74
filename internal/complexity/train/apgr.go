package main

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
)

// ranked is a row's gain, with the scores that the model and the length baseline gave it.
type ranked struct{ gain, model, length float64 }

// apgr is the share of the gap between the models that is recovered by sending the best-scored
// 0%, 10% … 100% of the rows to the large one, averaged by the trapezoid rule. Chance is 0.5.
func apgr(rows []ranked, score func(ranked) float64) float64 {
	rows = slices.Clone(rows)
	slices.SortStableFunc(rows, func(a, b ranked) int { return cmp.Compare(score(b), score(a)) })
	recovered := make([]float64, len(rows)+1)
	for i, r := range rows {
		recovered[i+1] = recovered[i] + r.gain
	}
	area := 0.5
	for tenth := 1; tenth < 10; tenth++ {
		area += recovered[int(math.Round(float64(tenth*len(rows))/10))] / recovered[len(rows)]
	}
	return area / 10
}

// bySource holds ranked rows under the name of their source.
type bySource map[string][]ranked

func (b bySource) names() []string { return slices.Sorted(maps.Keys(b)) }

func (b bySource) pooled() bySource {
	var all []ranked
	for _, name := range b.names() {
		all = append(all, b[name]...)
	}
	return bySource{"pooled": all}
}

// mean returns the mean APGR over the sources, of the model and of length.
func (b bySource) mean() (model, length float64) {
	for _, name := range b.names() {
		model += apgr(b[name], func(r ranked) float64 { return r.model })
		length += apgr(b[name], func(r ranked) float64 { return r.length })
	}
	return model / float64(len(b)), length / float64(len(b))
}

// summary gives the mean APGR and its lead over length, with 95% intervals from a paired bootstrap
// that draws rows within each source.
func (b bySource) summary(draws int) string {
	model, length := b.mean()
	if draws == 0 {
		return fmt.Sprintf("%.3f, length %.3f", model, length)
	}
	random := rand.New(rand.NewPCG(1, 1))
	var models, leads []float64
	for range draws {
		drawn := bySource{}
		for _, name := range b.names() {
			for range b[name] {
				drawn[name] = append(drawn[name], b[name][random.IntN(len(b[name]))])
			}
		}
		m, l := drawn.mean()
		models, leads = append(models, m), append(leads, m-l)
	}
	return fmt.Sprintf("%.3f %s, length %.3f, lead %+.3f %s", model, interval(models), length, model-length, interval(leads))
}

func interval(draws []float64) string {
	slices.Sort(draws)
	tail := len(draws) / 40
	return fmt.Sprintf("[%.3f, %.3f]", draws[tail], draws[len(draws)-1-tail])
}
