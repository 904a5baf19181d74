package verify

import (
	"math"
	"slices"

	"github.com/sooner-llm/sooner/internal/kernel"
	"github.com/sooner-llm/sooner/internal/verify/scorer"
)

// A side is one question as it stands against the other.
type side struct {
	*Embedded
	other    *side
	twin     []int     // of each word in the other question, or -1
	synonym  []bool    // whether each word has a synonym in the other question
	listed   []bool    // whether each word is in synonyms.txt at all
	termOf   []int     // the term that holds each word
	cosines  []float32 // a row for each term, against the other's terms
	content  float32   // how many content words it has
	leftOver float32   // and how many of them nothing in the other question accounts for
}

func (s *side) cosine(t, u int) float32 { return s.cosines[t*len(s.other.terms)+u] }

// A place says which term a difference is about, and its rival in the other question, or -1.
type place struct {
	side        *side
	term, rival int
}

// Differences describes to the scorer how two questions differ. It is exported for training.
func Differences(asked, stored *Embedded) []scorer.Difference {
	differences, _ := describe(match(asked.Question, stored.Question), asked, stored)
	return differences
}

// describe returns one difference for the questions as wholes, then one for each term that is not
// in both with the same neighbours.
func describe(p *pair, asked, stored *Embedded) ([]scorer.Difference, []place) {
	a, b := &side{Embedded: asked, twin: p.askedTwin}, &side{Embedded: stored, twin: p.storedTwin}
	a.other, b.other = b, a
	a.prepare()
	b.prepare()
	places := []place{{}}
	for _, s := range []*side{a, b} {
		for t := range s.terms {
			if len(s.other.terms) > 0 && !s.undisturbed(t) {
				places = append(places, place{side: s, term: t})
			}
		}
	}
	differences := make([]scorer.Difference, len(places))
	// Ordering the sides makes the score the same whichever question came first.
	if a.leftOver > b.leftOver || a.leftOver == b.leftOver && a.text > b.text {
		a, b = b, a
	}
	a.overall(append(differences[0].Features[:0], 1))
	for i := 1; i < len(places); i++ {
		s, t, d := places[i].side, places[i].term, &differences[i]
		rival := s.rival(t)
		d.Word, d.Rival = s.vectorOf(t), s.other.vectorOf(rival)
		features := s.overall(append(d.Features[:0], 0))
		if n := len(s.order(s.meaning(s.wording(features, t, rival), t, rival), t)); n != scorer.Features {
			panic(n)
		}
		places[i].rival = rival
	}
	return differences, places
}

func (s *side) prepare() {
	s.cosines = make([]float32, len(s.terms)*len(s.other.terms))
	kernel.DotPairs(s.vectors, s.other.vectors, scorer.Width, s.cosines)
	s.termOf = make([]int, len(s.words))
	for t, term := range s.terms {
		for w := term.first; w < term.end; w++ {
			s.termOf[w] = t
		}
	}
	s.synonym, s.listed = make([]bool, len(s.words)), make([]bool, len(s.words))
	for _, m := range s.mentions {
		found := slices.ContainsFunc(s.other.mentions, func(n mention) bool {
			return n.line == m.line && n.fingerprint != m.fingerprint
		})
		for w := m.first; w < m.end; w++ {
			s.listed[w], s.synonym[w] = true, s.synonym[w] || found
		}
	}
	for w := range s.words {
		s.content += s.bulk(w)
		if s.open(w) {
			s.leftOver += s.bulk(w)
		}
	}
}

// bulk is how much content a word holds. A Chinese character is about half a word.
func (s *side) bulk(w int) float32 {
	switch word := &s.words[w]; {
	case !word.content():
		return 0
	case len(word.text) == len("字") && word.han():
		return 0.5
	}
	return 1
}

// open reports whether nothing in the other question accounts for the word.
func (s *side) open(w int) bool { return s.twin[w] < 0 && !s.synonym[w] }

// follows reports whether word w comes after the same word in both questions, or opens both.
func (s *side) follows(w int) bool {
	if w == 0 {
		return s.twin[w] == 0
	}
	return s.twin[w] > 0 && s.twin[w-1] == s.twin[w]-1
}

// precedes is the mirror of follows.
func (s *side) precedes(w int) bool {
	if w == len(s.words)-1 {
		return s.twin[w] == len(s.other.words)-1 && s.twin[w] >= 0
	}
	return s.twin[w] >= 0 && s.twin[w+1] == s.twin[w]+1
}

func (s *side) undisturbed(t int) bool {
	return s.share(t, func(w int) bool { return s.follows(w) && s.precedes(w) }) == 1
}

// share is the part of a term's words that pass the test.
func (s *side) share(t int, test func(w int) bool) float32 {
	term, n := s.terms[t], 0
	for w := term.first; w < term.end; w++ {
		if test(w) {
			n++
		}
	}
	return float32(n) / float32(term.end-term.first)
}

func (s *side) twinned(t int) float32 { return s.share(t, func(w int) bool { return s.twin[w] >= 0 }) }

// rival returns the other question's term that t most likely stands for: its twin, or else the
// nearest one, preferring those that have no twin.
func (s *side) rival(t int) int {
	if s.twinned(t) == 1 {
		return s.other.termOf[s.twin[s.terms[t].first]]
	}
	rival, best := 0, float32(math.Inf(-1))
	for u := range s.other.terms {
		cosine := s.cosine(t, u)
		if s.other.twin[s.other.terms[u].first] >= 0 {
			cosine -= 0.2
		}
		if cosine > best {
			rival, best = u, cosine
		}
	}
	return rival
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
		2*s.leftOver/(s.content+0.5), 2*o.leftOver/(o.content+0.5), flag(s.leftOver == 0), flag(o.leftOver == 0))
}

// wording appends what the letters and the lexicon say of a term.
func (s *side) wording(f []float32, t, rival int) []float32 {
	term, o := s.terms[t], s.other
	head, rivalHead := &s.words[term.first], &o.words[o.terms[rival].first]
	var alike, bulk float32
	for w := term.first; w < term.end; w++ {
		if s.open(w) {
			bulk += s.bulk(w)
		}
	}
	for w := range o.words {
		if s.twin[term.first] < 0 && o.twin[w] < 0 && !head.han() {
			alike = max(alike, resemblance(head.text, o.words[w].text))
		}
	}
	f = append(f, s.twinned(t), flag(s.twinned(t) == 1), bulk, alike,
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
		2*term.spread*(1-row[rival]))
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
		gap += s.bulk(w)
	}
	for w := from + 1; w < to; w++ {
		if o.twin[w] < 0 {
			match += o.bulk(w)
		} else if o.twin[w] < first || o.twin[w] > last {
			usurped += o.bulk(w)
		}
	}
	// Terms that have changed order with this one. If one is of its kind, they have swapped roles.
	var crossed, kin, joined float32
	if twin := s.twin[first]; twin >= 0 && s.words[first].content() {
		for u, other := range s.terms {
			if w := other.first; s.twin[w] >= 0 && (w < first) != (s.twin[w] < twin) && s.words[w].content() {
				crossed++
				kin = max(kin, s.cosine(t, o.termOf[s.twin[w]]), s.cosine(u, o.termOf[twin]))
				joined = max(joined, flag(slices.ContainsFunc(s.words[min(w, first):max(w, first)], func(w word) bool { return w.class == joint })))
			}
		}
	}
	leads := func(w int) bool { return w >= 0 && w < len(s.words) && s.twin[w] >= 0 && s.words[w].content() }
	return append(f, flag(s.follows(first)), flag(s.precedes(last)), flag(before < 0), flag(after == len(s.words)),
		flag(leads(first-1)), flag(leads(last+1)), logOf(gap), logOf(match), logOf(after-before-1)-1, flag(to == from+1), flag(to <= from),
		flag(to > from && to-from == after-before), logOf(usurped), logOf(crossed), 2*kin, joined,
		flag(s.twin[first] >= 0 && s.governor(first) != o.governor(max(0, s.twin[first]))),
		flag(first > 0 && s.words[first-1].class == link), flag(first > 0 && s.words[first-1].class == particle),
		flag(s.governor(first) != plain), flag(first > 0 && s.words[first-1].class == joint),
		flag(slices.ContainsFunc(s.words, func(w word) bool { return w.pause })), flag(s.words[first].opening), float32(first)/float32(len(s.words)))
}

// resemblance is 1 for words one slip of the keyboard apart, and otherwise the share of the longer
// that both begin with.
func resemblance(a, b string) float32 {
	if len(a) > len(b) {
		a, b = b, a
	}
	head, tail := 0, 0
	for head < len(a) && a[head] == b[head] {
		head++
	}
	for tail < len(a)-head && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	x, y := a[head:len(a)-tail], b[head:len(b)-tail]
	switch {
	case len(b) > 3 && (len(x) == 0 && len(y) == 1 || len(x) == 2 && len(y) == 2 && x[0] == y[1] && x[1] == y[0]):
		return 1
	case head < 3:
		return 0
	}
	return 0.8 * float32(head) / float32(len(b))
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
