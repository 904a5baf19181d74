package verify

import (
	"cmp"
	"slices"
	"strings"
)

// The rules here refuse questions that are about the same things in different roles.

func (w *word) is(senseName string) bool { return w.sense != nil && w.sense.name == senseName }

// referents maps pronouns to whom they stand for.
var referents = map[string]string{
	"i": "i", "my": "i", "we": "i", "our": "i", "you": "you", "your": "you",
	"he": "he", "his": "he", "she": "she", "her": "she", "they": "they", "their": "they",
}

// personBeyond returns a pronoun for somebody whom other does not mention, or nil.
func (q *Question) personBeyond(other *Question) *word {
	pronoun := of(person, possessive)
	for _, w := range q.all(pronoun) {
		who := referents[w.sense.name]
		if who != "" && !slices.ContainsFunc(other.all(pronoun), func(o *word) bool { return referents[o.sense.name] == who }) {
			return w
		}
	}
	return nil
}

// differentPeople tells "my name" from "your name". In "how do you boil an egg", you is anyone.
func differentPeople(p *pair) string {
	a, b := p.asked.personBeyond(p.stored), p.stored.personBeyond(p.asked)
	if a == nil || b == nil {
		return ""
	}
	impersonal := (p.asked.form|p.stored.form)&(asksHow|asksWhere|asksLeave|asksDuration|asksAmount) != 0
	if impersonal && (a.is("you") && referents[b.sense.name] == "i" || b.is("you") && referents[a.sense.name] == "i") {
		return ""
	}
	return differ("people differ", p.asked.show(a), p.stored.show(b))
}

// subjectOrObject tells "what eats foxes" from "what do foxes eat", and 什么吃狐狸 from 狐狸吃什么.
func subjectOrObject(p *pair) string {
	if verb := cmp.Or(p.asked.objectOf(p.stored, p.askedTwin), p.asked.subjectOf(p.stored, p.askedTwin)); verb != nil {
		return "roles differ around: " + brief(p.asked.show(verb))
	}
	if verb := cmp.Or(p.stored.objectOf(p.asked, p.storedTwin), p.stored.subjectOf(p.asked, p.storedTwin)); verb != nil {
		return "roles differ around: " + brief(p.stored.show(verb))
	}
	return ""
}

func asking(w word) bool { return w.is("what") || w.is("who") }

// subjectOf returns q's verb if q asks for its object, and other asks ahead of it. Chinese leaves
// a question word where the answer would stand.
func (q *Question) subjectOf(other *Question, twin []int) *word {
	object, subject := slices.IndexFunc(q.words, asking), slices.IndexFunc(other.words, asking)
	if object < 1 || subject < 0 || !q.words[object].han() || q.words[object].pause ||
		slices.ContainsFunc(q.words[object+1:], func(w word) bool { return w.content() }) {
		return nil
	}
	verb := object - 1
	if w := q.words[verb]; verb > 0 && (w.is("了") || w.is("some") || w.is("for")) {
		verb--
	}
	if !substantive(&q.words[verb]) || twin[verb] <= subject {
		return nil
	}
	return &q.words[verb]
}

// objectOf returns q's verb if q asks for its subject, and other makes a subject of its object.
func (q *Question) objectOf(other *Question, twin []int) *word {
	auxiliary := func(w word) bool { return w.is("do") || w.text == "did" }
	verb, do := slices.IndexFunc(q.words, asking)+1, slices.IndexFunc(other.words, auxiliary)
	if verb == 0 || verb == len(q.words) || !substantive(&q.words[verb]) || slices.ContainsFunc(q.words, auxiliary) ||
		do < 1 || !asking(other.words[do-1]) {
		return nil
	}
	for w := verb + 1; w < len(q.words); w++ {
		if substantive(&q.words[w]) && do < twin[w] && twin[w] < twin[verb] {
			return &q.words[verb]
		}
	}
	return nil
}

// differentPredicates tells "what is tar", "what is in tar", "what is tar for" and "what does tar
// do" apart. Where a word of content differs too, that may say the same, and the score decides.
func differentPredicates(p *pair) string {
	a, simple := p.asked.predicate()
	b, alsoSimple := p.stored.predicate()
	if !simple || !alsoSimple || a == b || a != nil && b != nil && a.key == b.key ||
		p.asked.only(p.stored, substantive) != nil || p.stored.only(p.asked, substantive) != nil {
		return ""
	}
	return differ("words differ", p.asked.show(a), p.stored.show(b))
}

// predicate reports whether q is one clause that opens like "what is" or "what does", and returns
// the function word, if any, that says what it asks about its subject.
func (q *Question) predicate() (_ *word, simple bool) {
	words := q.all(func(w *word) bool { return w.class != courtesy })
	if len(words) < 3 || !words[0].is("what") || words[0].han() || slices.ContainsFunc(words[1:], func(w *word) bool { return w.pause }) {
		return nil, false
	}
	rest := words[1:]
	if rest[0].is("be") || rest[0].is("do") {
		rest = rest[1:]
	} else if strings.EqualFold(q.show(words[0]), "what") || strings.EqualFold(q.show(words[0]), "which") { // as against "what's"
		return nil, false
	}
	if rest[0].is("in") {
		return rest[0], true
	}
	if last := rest[len(rest)-1]; of(link, modal)(last) || last.is("do") || last.is("have") || last.is("get") {
		return last, true
	}
	return nil, true
}

// howOrDo tells "how do I write a sonnet" from "write a sonnet".
func howOrDo(p *pair) string {
	if p.asked.form == asksHow && p.stored.commands(p.storedTwin) || p.stored.form == asksHow && p.asked.commands(p.askedTwin) {
		return "one asks how, and the other for the thing itself"
	}
	return ""
}

// commands reports whether q opens with a verb that the other question has too. An article or a
// possessive tells a command from keywords.
func (q *Question) commands(twin []int) bool {
	first := slices.IndexFunc(q.words, func(w word) bool { return w.class != courtesy })
	return first >= 0 && q.form&^(orders|asksLeave) == 0 && substantive(&q.words[first]) && twin[first] >= 0 &&
		slices.ContainsFunc(q.words, func(w word) bool { return w.is("a") || w.class == possessive }) &&
		len(q.all(of(light))) == 0
}

// governor returns the class of the function word that leads the ith word, looking past articles
// and possessives, or plain.
func (q *Question) governor(i int) class {
	for ; i > 0 && !q.words[i].pause; i-- {
		switch c := q.words[i-1].class; c {
		case source, target:
			return c
		case negation:
			if i > 1 && q.words[i-2].class != questionWord { // "why won't my fan" does not negate the fan
				return c
			}
			return plain
		case particle, possessive, modal:
		default:
			return plain
		}
	}
	return plain
}

// changedRoles finds a word that is the origin in one question and the destination in the other,
// and a negation that has moved from one shared word to another.
func changedRoles(p *pair) string {
	var negatedAsked, negatedStored *word
	for i, j := range p.askedTwin {
		w := &p.asked.words[i]
		if j < 0 || !substantive(w) {
			continue
		}
		switch a, b := p.asked.governor(i), p.stored.governor(j); {
		case a == source && b == target, a == target && b == source:
			return "direction differs: from or to " + brief(p.asked.show(w))
		case a == negation && b != negation:
			negatedAsked = w
		case b == negation && a != negation:
			negatedStored = w
		}
	}
	if negatedAsked != nil && negatedStored != nil {
		return differ("different things are negated", p.asked.show(negatedAsked), p.asked.show(negatedStored))
	}
	return ""
}
