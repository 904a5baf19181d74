package verify

import "slices"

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

// subjectOrObject tells "what eats foxes" from "what do foxes eat".
func subjectOrObject(p *pair) string {
	if verb := p.asked.objectOf(p.stored, p.askedTwin); verb != nil {
		return "roles differ around: " + brief(p.asked.show(verb))
	}
	if verb := p.stored.objectOf(p.asked, p.storedTwin); verb != nil {
		return "roles differ around: " + brief(p.stored.show(verb))
	}
	return ""
}

// objectOf returns q's verb if q asks for its subject, and other makes a subject of its object.
func (q *Question) objectOf(other *Question, twin []int) *word {
	asking := func(w word) bool { return w.is("what") || w.is("who") }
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
