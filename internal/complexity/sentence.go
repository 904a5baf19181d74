package complexity

import "strings"

// term is a word or mark of the text.
type term struct {
	word, pair uint32 // hashes of the term, and of the term with the one before it
	cues       cueSet // of the phrases that end here
	topic      uint32 // word, or pair for a Han character; 0 for marks, numbers and short words
}

// shape counts what a text is made of, whatever its language.
type shape struct {
	words, longWords, numbers, clauses, mathMarks, codeMarks, escapes float32
}

func (s *shape) add(o shape) {
	s.words += o.words
	s.longWords += o.longWords
	s.numbers += o.numbers
	s.clauses += o.clauses
	s.mathMarks += o.mathMarks
	s.codeMarks += o.codeMarks
	s.escapes += o.escapes
}

// sentence is a run of words up to a full stop, colon, line break or quotation mark.
type sentence struct {
	shape
	terms   []term
	cues    cueSet
	opening cueSet // of its first word after any "please"
	end     rune   // the mark that ended it, in its ASCII form
	line    int
	quoted  bool // inside quotation marks or a code fence
	option  bool // a choice in a multiple-choice question
}

// split cuts text into sentences.
func split(text string) []sentence {
	var (
		all           = make([]sentence, 0, len(text)/40+2)
		terms         = make([]term, 0, len(text)/3+4)
		s             sentence
		one, two      uint32  // the phrases of one and two words that end at the last word
		opened        float32 // words of the sentence so far, besides those that lead in to it
		quote, fenced bool
	)
	finish := func(end rune) {
		if s.end, s.terms = end, terms; s.words > 0 {
			all = append(all, s)
		} else if len(all) > 0 {
			all[len(all)-1].add(s.shape)
		}
		terms, one, two, opened = terms[len(terms):], 0, 0, 0
		s = sentence{line: s.line, quoted: quote || fenced, option: s.option}
	}
	for at := 0; at < len(text); {
		t, next := nextToken(text, at)
		if t.isWord() {
			single, pair := join(0, t.hash), join(one, t.hash)
			found := cues.find(single) | cues.find(pair) | cues.find(join(two, t.hash))
			var topic uint32
			if t.kind == han && one != 0 {
				topic = pair
			} else if t.kind != han && t.kind != number && next-at > 3 {
				topic = single
			}
			terms = append(terms, term{single, pair, found, topic})
			one, two = single, pair
			s.cues |= found
			if opened < 1 {
				s.opening |= found
			}
			if found&(address|steps) == 0 {
				opened += t.size()
			}
			s.count(t)
			at = next
			continue
		}
		r := rune(t.hash)
		if r > ' ' && s.words > 0 {
			terms = append(terms, term{word: join(0, t.hash), pair: join(one, t.hash)})
		}
		switch r {
		case '\n':
			quote = false
			finish(r)
			s.line++
			s.option = startsOption(text[next:])
		case '.', ':', '!':
			if next == len(text) || text[next] <= ' ' || text[next] == '"' {
				finish(r)
			}
		case '。', '！':
			finish('.')
		case '：':
			finish(':')
		case '?', '？':
			finish('?')
		case '"', '“', '”', '「', '」':
			quote = r == '“' || r == '「' || r == '"' && !quote
			finish('"')
		case '`':
			if strings.HasPrefix(text[at:], "```") {
				fenced, next = !fenced, at+3
				finish('"')
			}
		case ',', '，', '、', '；':
			s.clauses++
		case '\\':
			s.escapes++
		case '+', '^', '=', '*', '/', '<', '>', '|', '√', '∫', '∑', '²', '³', '≤', '≥', 'π', '×', '÷':
			s.mathMarks++
		case '{', '}', '[', ']', '(', ';', '_':
			s.codeMarks++
		}
		at = next
	}
	finish('\n')
	return all
}

func (s *shape) count(t token) {
	s.words += t.size()
	switch t.kind {
	case longWord:
		s.longWords++
	case number:
		s.numbers++
	}
}

// startsOption reports whether a line starts like "B." or "(C)".
func startsOption(line string) bool {
	line = strings.TrimPrefix(line, "(")
	return len(line) > 1 && line[0] >= 'A' && line[0] <= 'J' &&
		(line[1] == '.' || line[1] == ')' || strings.HasPrefix(line[1:], "．") || strings.HasPrefix(line[1:], "、"))
}
