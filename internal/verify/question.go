package verify

import (
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// A Question is a text cut into words and marked up for comparison. It never changes, so
// goroutines may share it.
type Question struct {
	text     string
	words    []word
	language language
	form     form
	mentions []mention
	supplied []string // text that the question quotes or hands over to be worked on
}

// Read analyses a question, in time linear in its length.
func Read(text string) *Question {
	words := scan(text)
	q := &Question{text: text, language: languageOf(text, words), supplied: suppliedText(text)}
	q.words = joinNumbers(classify(dropEchoes(words)))
	q.form, q.mentions = formOf(q.words), mentionsIn(q.words)
	// Capitals mark names only where most words have none.
	capitals := 0
	for _, w := range q.words {
		if w.name && !w.content() && w.text != "i" {
			capitals++
		}
	}
	for i := range q.words {
		w := &q.words[i]
		w.name = w.name && capitals < 2 && (w.class == plain || w.class == opposites)
	}
	return q
}

// dropEchoes reduces the Chinese yes-or-no forms 能不能, 有没有 and 到了没 to their verb, since they
// negate nothing.
func dropEchoes(words []word) []word {
	kept := words[:0]
	for i := 0; i < len(words); i++ {
		w := words[i]
		if (w.text == "不" || w.text == "没") && len(kept) > 0 && !w.pause {
			if length, ok := echo(kept, words[i+1:]); ok {
				kept[len(kept)-1].echoed = true
				i += length
				continue
			}
		}
		kept = append(kept, w)
	}
	return kept
}

// echo reports whether a 不 or a 没 between two stretches of words only asks, and how many of the
// words after it belong to the form.
func echo(before, after []word) (length int, ok bool) {
	n := len(before)
	switch {
	case len(after) == 0:
		return 0, true
	case after[0].text == before[n-1].text, len(after) == 1 && after[0].text == "有" && before[n-1].text == "了":
		return 1, true
	}
	return 2, n > 1 && len(after) > 1 && after[0].text == before[n-2].text && after[1].text == before[n-1].text
}

// classify joins the lexicon's phrases into single words, and gives every word its class and key.
func classify(words []word) []word {
	lexicon := closedClasses()
	kept := words[:0]
	for i := 0; i < len(words); {
		w := words[i]
		s, length := lexicon.senseAfter(kept, words[i:])
		for _, next := range words[i+1 : i+length] {
			w.text, w.end, w.echoed = w.text+next.text, next.end, w.echoed || next.echoed
		}
		if s != nil {
			w.sense, w.class = s, s.class
		}
		switch {
		case s != nil && s.class.interchangeable():
			w.key = s.key
		case w.class == identifier || w.class == number:
			w.key = xxhash.Sum64String(w.text)
		default:
			w.key = xxhash.Sum64String(stem(w.text))
		}
		kept = append(kept, w)
		i += length
	}
	return kept
}

// has reports whether the question holds w, or a word that counts as the same.
func (q *Question) has(w *word) bool {
	for i := range q.words {
		if other := &q.words[i]; other.key == w.key || other.text == w.text {
			return true
		}
	}
	return false
}

// only returns the first word that passes the test and that other lacks, or nil.
func (q *Question) only(other *Question, test func(*word) bool) *word {
	for i := range q.words {
		if w := &q.words[i]; test(w) && !other.has(w) {
			return w
		}
	}
	return nil
}

// all returns the words that pass the test, in order.
func (q *Question) all(test func(*word) bool) []*word {
	var found []*word
	for i := range q.words {
		if test(&q.words[i]) {
			found = append(found, &q.words[i])
		}
	}
	return found
}

func of(classes ...class) func(*word) bool {
	return func(w *word) bool { return slices.Contains(classes, w.class) }
}

// show returns w as it was written, for a reason.
func (q *Question) show(w *word) string {
	if w == nil {
		return ""
	}
	return q.text[w.start:w.end]
}

// stretch returns the first stretch of words whose indexes pass the test, as it was written.
func (q *Question) stretch(test func(i int) bool) string {
	for i := range q.words {
		end := i
		for end < len(q.words) && test(end) {
			end++
		}
		if end > i {
			return q.text[q.words[i].start:q.words[end-1].end]
		}
	}
	return ""
}

// differ words a reason, naming what the stored question has and then what the asked one has.
func differ(what, asked, stored string) string {
	return what + ": " + brief(stored) + ", " + brief(asked)
}

// brief fits an excerpt on one short line, since reasons travel in headers.
func brief(text string) string {
	const most = 32
	runes := []rune(strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r <= ' ' || r == 0x7f }), " "))
	switch {
	case len(runes) == 0:
		return "(none)"
	case len(runes) > most:
		return string(runes[:most]) + "..."
	}
	return string(runes)
}
