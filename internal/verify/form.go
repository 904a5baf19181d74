package verify

import "slices"

// A form is the set of things that a question asks for. Embeddings see the topic and little of this.
type form uint16

const (
	asksWhat form = 1 << iota
	asksHow
	asksAmount
	asksDuration
	asksWho
	asksWhen
	asksWhere
	asksWhy
	asksLeave   // can I, should I
	asksWhether // is it, did she
	tells       // a clause that opens with a pronoun
	orders      // a command, or bare keywords
	forms       = iota
)

var formOfSense = map[string]form{
	"what": asksWhat, "how": asksHow, "how much": asksAmount, "how long": asksDuration, "how often": asksDuration,
	"who": asksWho, "when": asksWhen, "where": asksWhere, "why": asksWhy, "吗": asksWhether,
}

func formOf(words []word) (f form) {
	opening := true
	for i, w := range words {
		if opening = opening || w.pause; w.class == courtesy {
			continue
		}
		name := ""
		if w.sense != nil {
			name = w.sense.name
		}
		switch {
		case name == "how" && !w.han() && i+1 < len(words) && substantive(&words[i+1]):
			f |= asksAmount // how tall, how far
		case formOfSense[name] != 0 && (opening || w.han() || name != "when" && name != "who"):
			f |= formOfSense[name]
		case w.echoed:
			f |= asksWhether
		case !opening || w.han():
		case w.class == modal:
			f |= asksLeave
		case w.class == tense || slices.Contains([]string{"be", "do", "have"}, name):
			f |= asksWhether
		case w.class == person || w.class == possessive:
			f |= tells
		case w.content():
			f |= orders
		}
		opening = false
	}
	if f == orders && words[0].is("can you") {
		f |= asksLeave
	}
	// "Is it possible to" and "is there a way to" ask leave, as "can I" does.
	if f&asksWhether != 0 && slices.ContainsFunc(words, func(w word) bool { return w.class == modal || w.class == light }) {
		f = f&^asksWhether | asksLeave
	}
	return f
}

var formNames = map[form]string{
	asksHow: "how", asksAmount: "how much", asksDuration: "how long", asksWho: "who", asksWhen: "when",
	asksWhere: "where", asksWhy: "why", asksWhether: "whether",
}

// akin are the forms that can ask the same: "where do I change it" and "how do I change it".
var akin = []form{asksHow | asksWhere, asksAmount | asksDuration, asksDuration | asksWhen}

// differentForms refuses two questions that each ask for one thing, when the things differ. What
// both ask for besides is set aside.
func differentForms(p *pair) string {
	a, b := p.asked.form&^(tells|orders), p.stored.form&^(tells|orders)
	if p.asked.form|p.stored.form == asksWhether|orders && min(a, b) == 0 && p.asked.form&p.stored.form == 0 {
		return "one asks whether, and the other does not"
	}
	a, b = a&^b, b&^a
	// 怎么 also means "why".
	either := p.asked.language.script == chinese && a|b == asksHow|asksWhy
	if formNames[a] == "" || formNames[b] == "" || slices.Contains(akin, a|b) || either {
		return ""
	}
	return differ("they ask for different things", formNames[a], formNames[b])
}
