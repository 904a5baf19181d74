package verify

import (
	"math"
	"slices"

	"github.com/sooner-llm/sooner/internal/kernel"
	"github.com/sooner-llm/sooner/internal/verify/scorer"
)

// Any change to what this file measures calls for new weights: see the calibrate command.

// A place says which term a difference is about, and its rival in the other question, or -1.
type place struct {
	side        *side
	term, rival int
}

// explain words a difference as a reason.
func (p place) explain(asked *Embedded) string {
	s := p.side
	if s == nil {
		return "too far apart in meaning"
	}
	own, rival := s.showTerm(p.term), ""
	if s.twinned(p.term) == 1 {
		return "word order or context differs: " + brief(own)
	}
	if s.other.twinned(p.rival) < 1 {
		rival = s.other.showTerm(p.rival)
	}
	if s.Embedded != asked {
		own, rival = rival, own
	}
	return differ("words differ", own, rival)
}

// Differences describes to the scorer how two questions differ. It is exported for training.
func Differences(asked, stored *Embedded) []scorer.Difference {
	differences, _ := describe(match(asked.Question, stored.Question), asked, stored)
	return differences
}

// describe returns one difference for the questions as wholes, then one for each term that is not
// in both with the same neighbours.
func describe(p *pair, asked, stored *Embedded) ([]scorer.Difference, []place) {
	a, b := sides(p, asked, stored)
	// Ordering the sides makes the score the same whichever question came first.
	if a.leftOver > b.leftOver || a.leftOver == b.leftOver && a.text > b.text {
		a, b = b, a
	}
	places := make([]place, 1, 1+len(a.terms)+len(b.terms))
	for _, s := range []*side{a, b} {
		for t := range s.terms {
			if len(s.other.terms) > 0 && !s.undisturbed(t) {
				places = append(places, place{s, t, s.rival(t)})
			}
		}
	}
	differences := make([]scorer.Difference, len(places))
	a.overall(append(a.asks(differences[0].Features[:0]), 1))
	common := map[*side][]float32{a: a.overall(append(a.asks(nil), 0)), b: b.overall(append(b.asks(nil), 0))}
	for i, at := range places[1:] {
		s, t, rival, d := at.side, at.term, at.rival, &differences[i+1]
		d.Word, d.Rival, d.Key, d.RivalKey = s.vectorOf(t), s.other.vectorOf(rival), s.keyOf(t), s.other.keyOf(rival)
		f := append(d.Features[:0], common[s]...)
		if s.share(t, func(w int) bool { return s.open(w) && substantive(&s.words[w]) }) > 0 {
			clear(f[:3*forms+1]) // a new frame is no excuse for a new word
		}
		d.Features = [scorer.Features]float32(s.order(s.meaning(s.wording(f, t, rival), t, rival), t))
	}
	return differences, places
}

func flag(b bool) float32 {
	if b {
		return 1
	}
	return 0
}

func logOf[N int | int32 | float32](n N) float32 { return float32(math.Log1p(float64(n))) }

// overall appends what is known of the two questions as wholes.
func (s *side) overall(f []float32) []float32 {
	o := s.other
	distance := max(0, 1-kernel.DotFloat(s.vector, o.vector))
	return append(f, 8*distance-1, logOf(100*distance)-2, flag(s.language.script == chinese),
		logOf(s.content)-1.5, logOf(o.content)-1.5, logOf(s.leftOver), logOf(o.leftOver),
		2*s.leftOver/(s.content+0.5), 2*o.leftOver/(o.content+0.5), flag(s.leftOver == 0), flag(o.leftOver == 0),
		2*kernel.DotFloat(s.rest, o.rest))
}

// asks appends what the two questions ask for.
func (s *side) asks(f []float32) []float32 {
	for bit := range forms {
		own, other := s.form>>bit&1 == 1, s.other.form>>bit&1 == 1
		f = append(f, flag(own && other), flag(own && !other), flag(other && !own))
	}
	return append(f, flag(s.form == s.other.form))
}

// wording appends what the letters and the lexicon say of a term.
func (s *side) wording(f []float32, t, rival int) []float32 {
	term, o := s.terms[t], s.other
	head, rivalHead := &s.words[term.first], &o.words[o.terms[rival].first]
	var bulk float32
	for w := term.first; w < term.end; w++ {
		if s.open(w) {
			bulk += s.words[w].bulk()
		}
	}
	f = append(f, s.twinned(t), flag(s.twinned(t) == 1), bulk, s.resemblance(term.first), s.share(t, s.inflected),
		s.share(t, func(w int) bool { return o.has(&s.words[w]) }),
		s.share(t, func(w int) bool { return s.twin[w] < 0 && s.synonym[w] }),
		s.share(t, func(w int) bool { return s.listed[w] }),
		flag(head.name && s.twin[term.first] < 0), flag(head.han()), logOf(term.end-term.first)-1,
		logOf(term.tokens)-1, logOf(term.rarestID)/2-4, logOf(o.terms[rival].rarestID)/2-4,
		o.twinned(rival), o.share(rival, o.open), flag(rivalHead.content()), flag(rivalHead.class == head.class))
	f = append(f, make([]float32, classes)...)
	for w := term.first; w < term.end; w++ {
		if s.twin[w] < 0 {
			f[len(f)-int(classes)+int(s.words[w].class)] = 1
		}
	}
	return f
}

// meaning appends what the vectors say of a term.
func (s *side) meaning(f []float32, t, rival int) []float32 {
	term, o := s.terms[t], s.other
	row := s.cosines[t*len(o.terms):][:len(o.terms)]
	back := o.cosines[rival*len(s.terms):][:len(s.terms)]
	vector := s.vectorOf(t)
	// How far the term pulls its own text away from the other.
	pull := kernel.DotFloat(vector, s.vector) - kernel.DotFloat(vector, o.vector)
	return append(f, 2*slices.Max(row)-1, 2*row[rival]-1, 4*(slices.Max(back)-back[t]), 8*pull, 8*pull*term.spread,
		2*kernel.DotFloat(vector, s.vector), 2*(term.size-1), 2*(term.spread-1), 2*(o.terms[rival].size-1),
		2*term.spread*(1-row[rival]), 2*kernel.DotFloat(vector, o.rest))
}

// order appends what stands around a term, and what stands in its place in the other question.
func (s *side) order(f []float32, t int) []float32 {
	term, o := s.terms[t], s.other
	first, last := term.first, term.end-1
	// The gap is the stretch without twins that holds the term; its match lies between the twins
	// of the gap's neighbours.
	before, after := first-1, last+1
	for before >= 0 && s.twin[before] < 0 {
		before--
	}
	for after < len(s.words) && s.twin[after] < 0 {
		after++
	}
	from, to := -1, len(o.words)
	if before >= 0 {
		from = s.twin[before]
	}
	if after < len(s.words) {
		to = s.twin[after]
	}
	var gap, match, usurped float32
	for w := before + 1; w < after; w++ {
		gap += s.words[w].bulk()
	}
	for w := from + 1; w < to; w++ {
		if o.twin[w] < 0 {
			match += o.words[w].bulk()
		} else if o.twin[w] < first || o.twin[w] > last {
			usurped += o.words[w].bulk()
		}
	}
	// Terms that have changed order with this one. If one is of its kind, they have swapped roles.
	var earlier, later, kin, joined float32
	for u, other := range s.terms {
		w := other.first
		if s.partner[t] < 0 || s.partner[u] < 0 || u == t || s.partner[u] == s.partner[t] || (u < t) == (s.partner[u] < s.partner[t]) ||
			!s.words[w].content() && s.words[w].class != person {
			continue
		}
		earlier, later = earlier+flag(u < t), later+flag(u > t)
		kin = max(kin, s.cosine(t, s.partner[u]), s.cosine(u, s.partner[t]))
		joined = max(joined, flag(slices.ContainsFunc(s.words[min(w, first):max(w, first)], func(w word) bool { return w.class == joint })))
	}
	shared := func(w int) bool { return w >= 0 && w < len(s.words) && s.twin[w] >= 0 && s.words[w].content() }
	previous := classes
	if first > 0 {
		previous = s.words[first-1].class
	}
	return append(f,
		flag(s.follows(first)), flag(s.precedes(last)), flag(shared(first-1)), flag(shared(last+1)),
		flag(before < 0), flag(after == len(s.words)), logOf(gap), logOf(after-before-1)-1,
		logOf(match), logOf(usurped), flag(to == from+1), flag(to <= from), flag(to > from && to-from == after-before),
		logOf(earlier+later), flag(earlier*later > 0), flag(s.partner[t] >= 0), 2*kin, joined,
		flag(s.governor(first) != plain), flag(s.twin[first] >= 0 && s.governor(first) != o.governor(s.twin[first])),
		flag(previous == link), flag(previous == particle), flag(previous == joint), flag(previous == manner),
		flag(slices.ContainsFunc(s.words, func(w word) bool { return w.pause })), flag(s.words[first].opening),
		float32(first)/float32(len(s.words)))
}
