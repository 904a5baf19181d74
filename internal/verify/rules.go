package verify

import (
	"fmt"
	"slices"
	"strings"
)

// maxWords bounds the comparison, which is quadratic. The supported encoders read less than this.
const maxWords = 512

// A rule returns its objection to serving one question's answer for the other, or "".
type rule func(*pair) string

// rules are in the order that gives the most telling reason first. The last three read how a question is
// put, and so can object to a free rewording: "your return window", "how long do I have".
var rules = append(slices.Clip(substance), differentPeople, howOrDo, hiddenEdit)

var substance = []rule{
	differentLanguages,
	differentNumbers,
	differentTerms,
	differentForms,
	differentOperators,
	differentNegation,
	oppositeWords,
	differentParticles,
	differentSupplied,
	differentMaterial,
	differentNames,
	changedRoles,
	subjectOrObject,
	differentPredicates,
	differentPrepositions,
	swappedWords,
	swappedNeighbours,
	differentTenses,
	editedPassage,
}

// Conflict returns the first firm rule's objection to answering asked with stored's answer, or "".
func Conflict(asked, stored *Question) string {
	_, objection := compare(asked, stored)
	return objection
}

// Contradiction is Conflict for a pair whose answers a judge will compare. It lets pass how they are put.
func Contradiction(asked, stored *Question) string {
	_, objection := compareBy(substance, asked, stored)
	return objection
}

func compare(asked, stored *Question) (*pair, string) { return compareBy(rules, asked, stored) }

func compareBy(rules []rule, asked, stored *Question) (*pair, string) {
	if max(len(asked.words), len(stored.words)) > maxWords {
		return nil, fmt.Sprintf("too long to compare: over %d words", maxWords)
	}
	p := match(asked, stored)
	if asked.text == stored.text {
		return p, ""
	}
	for _, rule := range rules {
		if objection := rule(p); objection != "" {
			return p, objection
		}
	}
	return p, ""
}

// terms are the classes whose members never stand for one another. Some may not even be left out.
var terms = []struct {
	class    class
	what     string
	required bool
}{
	{identifier, "identifiers differ", true},
	{symbol, "symbols differ", true},
	{date, "dates or times differ", true},
	{languageName, "named languages differ", true},
	{unit, "units differ", false},
	{timeOfDay, "times differ", false},
	{operator, "operators differ", false},
	{task, "tasks differ", false},
}

func differentTerms(p *pair) string {
	for _, t := range terms {
		test := func(w *word) bool { return w.class == t.class }
		a, b := p.asked.only(p.stored, test), p.stored.only(p.asked, test)
		if a != nil && b != nil || t.required && (a != nil || b != nil) {
			return differ(t.what, p.asked.show(a), p.stored.show(b))
		}
	}
	return ""
}

// differentOperators requires the same arithmetic in the same order, once either question writes
// any as a sign. An equals sign is left out: "2+2=" asks what "2+2" does.
func differentOperators(p *pair) string {
	arithmetic := func(w *word) bool { return w.class == operator && w.sense.name != "=" }
	a, b := p.asked.all(arithmetic), p.stored.all(arithmetic)
	sign := func(w *word) bool { return !strings.ContainsFunc(w.text, isLetter) }
	if !slices.ContainsFunc(a, sign) && !slices.ContainsFunc(b, sign) {
		return ""
	}
	for i := range max(len(a), len(b)) {
		if x, y := at(a, i), at(b, i); x == nil || y == nil || x.key != y.key {
			return differ("operators differ", p.asked.show(x), p.stored.show(y))
		}
	}
	return ""
}

func differentNegation(p *pair) string {
	a, b := p.asked.all(of(negation)), p.stored.all(of(negation))
	switch {
	case len(a) == len(b),
		len(a) == len(b)+1 && p.stored.only(p.asked, of(lack)) != nil,
		len(b) == len(a)+1 && p.asked.only(p.stored, of(lack)) != nil:
		return ""
	}
	shared := min(len(a), len(b))
	return differ("negation differs", p.asked.show(at(a, shared)), p.stored.show(at(b, shared)))
}

// Prefixes that reverse a word, and pairs of them that oppose each other on one root.
var (
	reversingPrefixes = []string{"un", "dis", "de", "in", "im", "il", "ir", "non", "anti", "a", "ab", "mis", "des"}
	opposedPrefixes   = [][2]string{
		{"en", "de"}, {"en", "dis"}, {"in", "de"}, {"in", "ex"}, {"im", "ex"}, {"in", "out"}, {"up", "down"},
		{"over", "under"}, {"pre", "post"}, {"hyper", "hypo"}, {"micro", "macro"}, {"inter", "intra"},
		{"upper", "lower"}, {"front", "back"}, {"on", "off"}, {"sub", "super"}, {"endo", "exo"},
	}
)

func oppositeWords(p *pair) string {
	candidate := func(q, other *Question) []*word {
		return q.all(func(w *word) bool { return substantive(w) && !other.has(w) })
	}
	storedOnly := candidate(p.stored, p.asked)
	for _, a := range candidate(p.asked, p.stored) {
		for _, b := range storedOnly {
			if a.sense != nil && a.sense.opposite != nil && a.sense.opposite == b.sense || reverses(a.text, b.text) || reverses(b.text, a.text) {
				return differ("opposites", p.asked.show(a), p.stored.show(b))
			}
		}
	}
	return ""
}

// reverses reports whether a is b turned round by a prefix, as "unlock" is "lock".
func reverses(a, b string) bool {
	if len(a) < 5 || len(b) < 3 {
		return false
	}
	for _, prefix := range reversingPrefixes {
		if root, ok := strings.CutPrefix(a, prefix); ok && stem(root) == stem(b) {
			return true
		}
	}
	for _, prefixes := range opposedPrefixes {
		x, ok := strings.CutPrefix(a, prefixes[0])
		if ok && strings.HasPrefix(b, prefixes[1]) && stem(x) == stem(b[len(prefixes[1]):]) {
			return true
		}
	}
	return false
}

// verbParticles turn one verb into many: check in, check out, turn off, turn down.
var verbParticles = []string{"in", "on", "out", "off", "up", "down", "over", "away"}

func differentParticles(p *pair) string {
	for _, r := range p.runs {
		i, j := r.asked+r.length, r.stored+r.length
		if i == len(p.askedTwin) || j == len(p.storedTwin) || !p.asked.words[i-1].content() {
			continue
		}
		a, b := &p.asked.words[i], &p.stored.words[j]
		// As prepositions, "in" and "on" are often swapped to no effect.
		if x, y := slices.Index(verbParticles, a.text), slices.Index(verbParticles, b.text); min(x, y) >= 0 && max(x, y) > 1 && x != y {
			return differ("words differ", p.asked.show(a), p.stored.show(b))
		}
	}
	return ""
}

// differentTenses finds a changed auxiliary in an unchanged setting: who is, or who was, the mayor.
func differentTenses(p *pair) string {
	auxiliary := func(w *word) bool { return w.class == tense || w.is("be") || w.is("do") }
	for a, b := range p.substitutions {
		if auxiliary(a) && auxiliary(b) && (a.class == tense || b.class == tense) {
			return differ("tenses differ", p.asked.show(a), p.stored.show(b))
		}
	}
	return ""
}

// rivalPrepositions give what follows them different roles: pay with a card, pay for a card.
var rivalPrepositions = [][2]string{{"for", "with"}, {"for", "by"}, {"for", "from"}, {"about", "by"}}

func differentPrepositions(p *pair) string {
	for a, b := range p.substitutions {
		if slices.Contains(rivalPrepositions, [2]string{a.text, b.text}) || slices.Contains(rivalPrepositions, [2]string{b.text, a.text}) {
			return differ("words differ", p.asked.show(a), p.stored.show(b))
		}
	}
	return ""
}

// differentNames refuses when each question names something that the other does not. A name on one
// side only is as often "ATM" for "cash machine", and is left to the score.
func differentNames(p *pair) string {
	named := func(w *word) bool { return w.name }
	a, b := p.asked.only(p.stored, named), p.stored.only(p.asked, named)
	if a == nil || b == nil || p.stored.spellsOut(a.text) || p.asked.spellsOut(b.text) {
		return ""
	}
	return differ("names differ", p.asked.show(a), p.stored.show(b))
}

// spellsOut reports whether consecutive words of the question have the given initials.
func (q *Question) spellsOut(initials string) bool {
	var first []byte
	for _, w := range q.words {
		if w.content() {
			first = append(first, w.text[0])
		}
	}
	return len(initials) > 1 && strings.Contains(string(first), initials)
}

// beyondFiller stands in for the score where there is none: it lets only function words differ,
// and no content word move.
func beyondFiller(p *pair) string {
	unmatched := func(q *Question, twin []int) string {
		return q.stretch(func(i int) bool { return twin[i] < 0 && q.words[i].content() })
	}
	if a, b := unmatched(p.asked, p.askedTwin), unmatched(p.stored, p.storedTwin); a != "" || b != "" {
		return differ("words differ", a, b)
	}
	for _, c := range []class{person, tense, manner, link} {
		if a, b := p.asked.only(p.stored, of(c)), p.stored.only(p.asked, of(c)); a != nil && b != nil {
			return differ("words differ", p.asked.show(a), p.stored.show(b))
		}
	}
	latest := -1
	for _, r := range p.runs {
		if p.holds(r, substantive) {
			if r.stored < latest {
				return "word order differs: " + brief(p.showRun(r))
			}
			latest = r.stored
		}
	}
	return ""
}
