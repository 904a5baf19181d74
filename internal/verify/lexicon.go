package verify

import (
	_ "embed"
	"strings"
	"sync"

	"github.com/cespare/xxhash/v2"
)

// A class is a word's part in a question.
type class uint8

const (
	plain class = iota // any word of an open class
	identifier
	symbol
	number
	scale
	operator
	unit
	date
	timeOfDay
	languageName
	task
	opposites
	light
	lack
	negation
	questionWord
	// The classes from here on carry grammar, not content.
	manner
	courtesy
	particle
	tense
	modal
	person
	possessive
	link
	joint
	source
	target
	classes
)

var classNames = map[string]class{
	"plain": plain, "number": number, "scale": scale, "operator": operator, "unit": unit, "date": date,
	"time": timeOfDay, "language": languageName, "task": task, "opposites": opposites, "lack": lack,
	"negation": negation, "question": questionWord, "manner": manner, "courtesy": courtesy,
	"particle": particle, "tense": tense, "modal": modal, "person": person, "link": link,
	"possessive": possessive, "light": light, "joint": joint, "source": source, "target": target,
}

// inflects reports whether the lexicon lists only the bare forms of the class's words.
func (c class) inflects() bool {
	return c == unit || c == date || c == timeOfDay || c == task || c == opposites || c == light || c == lack
}

// interchangeable reports whether all the wordings of one sense count as the same word.
func (c class) interchangeable() bool { return c != plain && c != opposites && c != light && c != lack }

// A sense is one line of the lexicon.
type sense struct {
	name     string // the first wording
	key      uint64
	class    class
	opposite *sense
}

// A phrase is a node in the trie of wordings, which branches on whole words.
type phrase struct {
	sense *sense
	final bool // it counts only at the end of a clause
	next  map[string]*phrase
}

type lexicon struct {
	phrases phrase
	stems   map[string]*sense
}

var (
	//go:embed lexicon.txt
	lexiconText string
	//go:embed traditional.txt
	traditionalText string
)

// simplified maps the traditional characters of the lexicon's words to simplified ones.
var simplified = sync.OnceValue(func() map[rune]rune {
	table := map[rune]rune{}
	for pair := range strings.FieldsSeq(traditionalText) {
		runes := []rune(pair)
		table[runes[0]] = runes[1]
	}
	return table
})

var closedClasses = sync.OnceValue(func() *lexicon {
	l := &lexicon{stems: map[string]*sense{}}
	var current class
	for line := range strings.Lines(lexiconText) {
		line = strings.TrimSpace(line)
		switch {
		case line == "" || line[0] == '#':
		case line[0] == '[':
			current = classNames[strings.Trim(line, "[]")]
		default:
			first, second, paired := strings.Cut(line, " <> ")
			s := l.add(current, first)
			if paired {
				s.opposite = l.add(current, second)
				s.opposite.opposite = s
			}
		}
	}
	return l
})

func (l *lexicon) add(c class, line string) *sense {
	wordings := strings.Split(line, ", ")
	s := &sense{name: wordings[0], key: xxhash.Sum64String(wordings[0]), class: c}
	if c == number || c == scale {
		wordings = wordings[1:] // the first is the value
	}
	for _, wording := range wordings {
		node := &l.phrases
		words := scan(wording)
		for _, w := range words {
			if node.next == nil {
				node.next = map[string]*phrase{}
			}
			if node.next[w.text] == nil {
				node.next[w.text] = &phrase{}
			}
			node = node.next[w.text]
		}
		node.sense, node.final = s, strings.HasSuffix(wording, "?")
		if c.inflects() && len(words) == 1 && len(wording) > 2 {
			l.stems[stem(wording)] = s
		}
	}
	return s
}

// senseAfter is find, but for the few readings that depend on the words already classified.
func (l *lexicon) senseAfter(before, words []word) (found *sense, length int) {
	found, length = l.find(words)
	w, previous := &words[0], classes
	if len(before) > 0 && !w.pause {
		previous = before[len(before)-1].class
	}
	switch {
	case w.text == "x" && previous == number && len(words) > 1 && words[1].class == number:
		return l.phrases.next["×"].sense, 1
	case found == nil, found.class == unit, found.class == timeOfDay, found.class == date:
	case w.class == identifier:
		return nil, 1
	case found.name == "can you" && previous != classes && previous != courtesy: // what can you do
		return l.find(words[:1])
	case previous == number || previous == scale: // the 一 of 十一个 is a digit
		if digit, _ := l.find(words[:1]); digit != nil && (digit.class == number || digit.class == scale) {
			return digit, 1
		}
	}
	return found, length
}

// find returns the sense of the longest wording that words begin with, and its length in words.
func (l *lexicon) find(words []word) (found *sense, length int) {
	node := &l.phrases
	for i, w := range words {
		if node = node.next[w.text]; node == nil || i > 0 && w.pause {
			break
		}
		// One more word may follow a final wording, for a closing particle.
		if node.sense != nil && (!node.final || i+2 >= len(words) || words[i+1].pause || words[i+2].pause) {
			found, length = node.sense, i+1
		}
	}
	if found == nil {
		if root := stem(words[0].text); root != words[0].text {
			found = l.stems[root]
		}
		return found, 1
	}
	return found, length
}

var irregular = map[string]string{
	"made": "make", "took": "take", "taken": "take", "bought": "buy", "paid": "pay", "sent": "send", "lost": "lose",
	"got": "get", "gotten": "get", "went": "go", "gone": "go", "goes": "go", "going": "go", "came": "come", "gave": "give",
	"given": "give", "built": "build", "began": "begin", "begun": "begin", "stole": "steal", "stolen": "steal",
	"forgot": "forget", "forgotten": "forget", "chose": "choose", "chosen": "choose", "broke": "break", "seen": "see",
	"ate": "eat", "eaten": "eat", "fell": "fall", "froze": "freeze", "frozen": "freeze", "withdrew": "withdraw",
	"wrote": "write", "written": "write", "sang": "sing", "sung": "sing", "won": "win", "sold": "sell", "spoke": "speak",
	"spoken": "speak", "held": "hold", "kept": "keep", "taught": "teach", "used": "use", "using": "use", "died": "die",
	"children": "child", "men": "man", "women": "woman", "teeth": "tooth", "mice": "mouse",
}

// stem strips the English inflections, so that "charge", "charges" and "charging" agree.
func stem(text string) string {
	if root, ok := irregular[text]; ok {
		text = root
	}
	if len(text) < 4 {
		return text
	}
	cut := func(suffix string, least int) bool {
		root, ok := strings.CutSuffix(text, suffix)
		if ok = ok && len(root) >= least; ok {
			text = root
		}
		return ok
	}
	if cut("ies", 2) || cut("ied", 2) {
		return text + "y"
	}
	if !strings.HasSuffix(text, "ss") && !strings.HasSuffix(text, "us") {
		cut("s", 3)
	}
	if cut("ing", 3) || cut("ed", 3) {
		if n := len(text); n > 3 && text[n-1] == text[n-2] && strings.IndexByte("bgmnprt", text[n-1]) >= 0 {
			return text[:n-1]
		}
		return text
	}
	cut("e", 3)
	return text
}
