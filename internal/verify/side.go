package verify

import (
	"math"
	"slices"
	"strings"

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
	partner  []int     // the term that each term stands for in the other question, or -1
	rest     []float32 // the direction of all the terms without twins
	content  float32   // how many content words it has
	leftOver float32   // and how many of them nothing in the other question accounts for
}

func (s *side) cosine(t, u int) float32 { return s.cosines[t*len(s.other.terms)+u] }

// sides aligns two questions by their words, their synonyms and their vectors.
func sides(p *pair, asked, stored *Embedded) (a, b *side) {
	a, b = &side{Embedded: asked, twin: p.askedTwin}, &side{Embedded: stored, twin: p.storedTwin}
	a.other, b.other = b, a
	a.cosines, b.cosines = make([]float32, len(a.terms)*len(b.terms)), make([]float32, len(a.terms)*len(b.terms))
	kernel.DotPairs(a.vectors, b.vectors, scorer.Width, a.cosines)
	for t := range a.terms {
		for u := range b.terms {
			b.cosines[u*len(a.terms)+t] = a.cosine(t, u)
		}
	}
	a.prepare()
	b.prepare()
	a.align()
	b.align()
	return a, b
}

func (s *side) prepare() {
	s.termOf = make([]int, len(s.words))
	for t, term := range s.terms {
		for w := term.first; w < term.end; w++ {
			s.termOf[w] = t
		}
	}
	s.synonym, s.listed = s.synonymsIn(s.other.Question, s.other.twin), make([]bool, len(s.words))
	for _, m := range s.mentions {
		for w := m.first; w < m.end; w++ {
			s.listed[w] = true
		}
	}
	for w := range s.words {
		s.content += s.words[w].bulk()
		if s.open(w) {
			s.leftOver += s.words[w].bulk()
		}
	}
}

// align gives each term its partner: its twin, or a rival that is close and returns the favour.
func (s *side) align() {
	s.partner, s.rest = slices.Repeat([]int{-1}, len(s.terms)), make([]float32, scorer.Width)
	for t := 0; t < len(s.terms) && len(s.other.terms) > 0; t++ {
		if u := s.rival(t); s.twinned(t) == 1 || s.other.rival(u) == t && s.cosine(t, u) > 0.35 {
			s.partner[t] = u
		}
		if missing := 1 - s.twinned(t); missing > 0 {
			blas.Saxpy(scorer.Width, missing*s.terms[t].spread, s.vectorOf(t), 1, s.rest, 1)
		}
	}
	blas.Sscal(scorer.Width, 1/length(s.rest), s.rest, 1)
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

// inflected reports whether a word's twin is another form of it, as "plays" is of "played".
func (s *side) inflected(w int) bool {
	word := &s.words[w]
	return s.twin[w] >= 0 && (word.class == plain || word.class == tense) && word.text != s.other.words[s.twin[w]].text
}

func (s *side) undisturbed(t int) bool {
	return s.share(t, func(w int) bool { return s.follows(w) && s.precedes(w) && !s.inflected(w) }) == 1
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

// resemblance is how near a word comes in spelling to one of the other question's without a twin.
func (s *side) resemblance(w int) (alike float32) {
	if s.twin[w] >= 0 || s.words[w].han() {
		return 0
	}
	for u := range s.other.words {
		if s.other.twin[u] < 0 {
			alike = max(alike, resemblance(s.words[w].text, s.other.words[u].text))
		}
	}
	return alike
}

// derivations are the endings that make one English word of another.
var derivations = []string{"ion", "ment", "ance", "ence", "ness", "ity", "ure", "ive", "able", "ful", "ly", "ry", "al", "ic", "er", "or", "est"}

// resemblance is 1 for words one slip of the keyboard apart, and for a word and its derivative the
// share that both begin with. Niger and Nigeria, or Paul and Paula, are neither.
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
	dropped := len(x) == 0 && len(y) == 1 && tail > 0
	transposed := len(x) == 2 && len(y) == 2 && x[0] == y[1] && x[1] == y[0]
	derived := func(ending string) bool {
		return strings.HasSuffix(b, ending) || head < len(a) && strings.HasSuffix(a, ending)
	}
	switch {
	case head > 0 && len(b) > 5 && (dropped || transposed):
		return 1
	case head >= 3 && slices.ContainsFunc(derivations, derived):
		return 0.8 * float32(head) / float32(len(b))
	}
	return 0
}
