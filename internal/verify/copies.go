package verify

import "slices"

// The rules here refuse questions that are largely copies of one another. The shared bulk drowns an
// edit in the embedding, and makes the new word's vector much like the old one's. So the longer the
// copy, the more the score would trust the edit.

// How many copied words it takes to hide an edit.
const (
	hidesReplacement = 8
	hidesAddition    = 10
	makesPassage     = 20 // in long runs
	sharesSubject    = 6  // of content, which hide a replacement in any order
)

// copied returns how many words the questions share in runs of at least the given length.
func (p *pair) copied(shortest int) (words int) {
	for _, r := range p.runs {
		if r.length >= shortest {
			words += r.length
		}
	}
	if p.asked.language.script == chinese {
		return words * 2 / 3 // characters to words
	}
	return words
}

// sharedContent returns how many words of content the questions share, in any order.
func (p *pair) sharedContent() (words float32) {
	for i, twin := range p.askedTwin {
		if twin >= 0 {
			words += p.asked.words[i].bulk()
		}
	}
	return words
}

// editedPassage refuses a long text with a few words changed, even to synonyms. Nobody rewords a
// question that way, but for the frame that asks it.
func editedPassage(p *pair) string {
	if p.copied(6) < makesPassage {
		return ""
	}
	edit := func(q *Question, twin []int) string {
		return q.stretch(func(i int) bool { return twin[i] < 0 && !of(courtesy, particle)(&q.words[i]) && !q.frames(i) })
	}
	if a, b := edit(p.asked, p.askedTwin), edit(p.stored, p.storedTwin); a != "" || b != "" {
		return differ("a long text was edited", a, b)
	}
	return ""
}

// frames reports whether the ith word only helps to ask the way, as in "how can I", "where to" and
// 该怎么. Anywhere else a modal says something: I can pay, I must pay.
func (q *Question) frames(i int) bool {
	is := func(i int, senses ...string) bool {
		return i >= 0 && i < len(q.words) && slices.ContainsFunc(senses, q.words[i].is)
	}
	if q.words[i].han() {
		return is(i, "can", "should") && is(i+1, "how")
	}
	asksWay := func(i int) bool {
		return is(i-1, "how", "where") && (is(i, "to") || is(i, "do", "can", "should", "would") && is(i+1, "i", "we"))
	}
	return asksWay(i) || asksWay(i-1) && !is(i-1, "to")
}

// hiddenEdit refuses a near copy in which a word was replaced, or a telling one added or dropped, unless
// the thesaurus accounts for it. A seeming slip is no excuse: "sending" is one letter from "spending".
// Short runs count as copied, or a second edit would hide the first by cutting up the long ones.
func hiddenEdit(p *pair) string {
	copied := p.copied(2)
	if copied < hidesReplacement && p.sharedContent() < sharesSubject {
		return ""
	}
	a, askedTells := p.asked.edit(p.stored, p.askedTwin, p.storedTwin)
	b, storedTells := p.stored.edit(p.asked, p.storedTwin, p.askedTwin)
	if a != "" && b != "" || (askedTells || storedTells) && copied >= hidesAddition {
		return differ("words differ", a, b)
	}
	return rivalFunctionWords(p)
}

// edit returns words of q that have neither twin nor synonym in other, and whether they are telling:
// whether they name something, or say what is asked for. The rest, such as "way" and "what", only frame it.
func (q *Question) edit(other *Question, twin, otherTwin []int) (words string, telling bool) {
	synonym := q.synonymsIn(other, otherTwin)
	open := func(test func(*word) bool) string {
		return q.stretch(func(i int) bool { return twin[i] < 0 && !synonym[i] && test(&q.words[i]) })
	}
	asks := of(questionWord, manner)
	if words = open(func(w *word) bool { return substantive(w) || asks(w) && !w.is("what") }); words != "" {
		return words, true
	}
	return open(of(light, manner)), false
}

// rivalSenses are function words that change the question when one takes the other's place.
var rivalSenses = [][2]string{
	{"can", "must"}, {"can", "should"}, {"can", "need"}, {"and", "or"}, {"if", "because"}, {"to", "by"},
	{"how", "why"}, // the thesaurus has 怎么 for 为什么
}

func rivalFunctionWords(p *pair) string {
	for i, j := range p.unmatched {
		a, b := &p.asked.words[i], &p.stored.words[j]
		rivals := func(s [2]string) bool { return a.is(s[0]) && b.is(s[1]) || a.is(s[1]) && b.is(s[0]) }
		if slices.ContainsFunc(rivalSenses, rivals) && (!p.asked.frames(i) || !p.stored.frames(j)) {
			return differ("words differ", p.asked.show(a), p.stored.show(b))
		}
	}
	return ""
}
