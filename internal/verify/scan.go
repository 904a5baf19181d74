package verify

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// A word is a word of a spaced script, one character of an unspaced one, a number, a symbol, or a
// phrase of the lexicon.
type word struct {
	text       string // lower case, with width and script folded
	key        uint64 // equal for words that count as the same
	sense      *sense // nil outside the lexicon
	start, end int    // bytes of the question
	class      class
	pause      bool // punctuation comes before it
	opening    bool // it starts a sentence
	vague      bool // it is a "one" or a 一, which is as often an article or a pronoun
	echoed     bool // it was the verb of a Chinese yes-or-no form
	name       bool // it has a capital that its position does not explain
}

func (w *word) content() bool { return w.class < manner }

// han reports whether w is in Chinese characters, or another unspaced script.
func (w *word) han() bool {
	r, _ := utf8.DecodeRuneInString(w.text)
	return unspaced(r)
}

// character reports whether w is one such character alone.
func (w *word) character() bool { return w.han() && utf8.RuneCountInString(w.text) == 1 }

// bulk is how much content w holds. A Chinese character is about half a word.
func (w *word) bulk() float32 {
	switch {
	case !w.content():
		return 0
	case w.character():
		return 0.5
	}
	return 1
}

// narrow maps full-width forms and typographic apostrophes to ASCII.
func narrow(r rune) rune {
	switch {
	case r >= '！' && r <= '～':
		return r - '！' + '!'
	case r == '’':
		return '\''
	}
	return r
}

// unspaced reports whether r belongs to a script written without spaces between words.
func unspaced(r rune) bool {
	return r >= 0xe00 && (r == 'ー' || unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana,
		unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar))
}

func isLetter(r rune) bool {
	return (unicode.IsLetter(r) || r >= 0x300 && unicode.IsMark(r)) && !unspaced(r)
}

// A scanner cuts a text into words.
type scanner struct {
	text string
	pos  int
}

// peek returns the nth character ahead, or 0 beyond the end.
func (s *scanner) peek(n int) rune {
	for _, r := range s.text[s.pos:] {
		if n == 0 {
			return narrow(r)
		}
		n--
	}
	return 0
}

func (s *scanner) advance() {
	_, size := utf8.DecodeRuneInString(s.text[s.pos:])
	s.pos += size
}

func (s *scanner) skip(while func(rune) bool) {
	for s.pos < len(s.text) && while(s.peek(0)) {
		s.advance()
	}
}

func scan(text string) []word {
	s := scanner{text: text}
	words := make([]word, 0, len(text)/4+1)
	pause, opening := false, true
	for s.pos < len(text) {
		w := word{start: s.pos, pause: pause, opening: opening}
		before, _ := utf8.DecodeLastRuneInString(text[:s.pos])
		before = narrow(before)
		switch r := s.peek(0); {
		case unspaced(r):
			s.advance()
			w.text = text[w.start:s.pos]
			if plain, ok := simplified()[r]; ok {
				w.text = string(plain)
			}
		case unicode.IsDigit(r) || r == '.' && unicode.IsDigit(s.peek(1)) && (w.start == 0 || before == ' '):
			w.class, w.text = number, s.number()
		case isLetter(r) || r == '_' || s.atFlag(before):
			s.letters(&w, before)
		case s.atSymbol(before, words):
			s.advance()
			if w.class, w.text = symbol, string(r); r == '-' || r == '–' {
				w.text = "−"
			}
		default:
			s.advance()
			opening = opening || strings.ContainsRune(".?!:\n。", r)
			pause = pause || opening && len(words) > 0 || strings.ContainsRune(",;、", r)
			continue
		}
		w.end = s.pos
		words = append(words, w)
		pause, opening = false, false
	}
	return words
}

// number reads digits, less their thousands separators and ordinal ending.
func (s *scanner) number() string {
	start := s.pos
	for {
		s.advance()
		s.skip(unicode.IsDigit)
		decimals := s.peek(0) == '.' && unicode.IsDigit(s.peek(1))
		thousands := s.peek(0) == ',' && unicode.IsDigit(s.peek(1)) && unicode.IsDigit(s.peek(2)) &&
			unicode.IsDigit(s.peek(3)) && !unicode.IsDigit(s.peek(4))
		if !decimals && !thousands {
			break
		}
	}
	digits := strings.ReplaceAll(strings.Map(narrow, s.text[start:s.pos]), ",", "")
	for _, ending := range [...]string{"st", "nd", "rd", "th"} {
		if strings.HasPrefix(s.text[s.pos:], ending) && !isLetter(s.peek(2)) {
			s.pos += len(ending)
			break
		}
	}
	return digits
}

// atFlag reports whether a command-line option starts here.
func (s *scanner) atFlag(before rune) bool {
	return before == ' ' && s.peek(0) == '-' && (isLetter(s.peek(1)) || s.peek(1) == '-' && isLetter(s.peek(2)))
}

// letters reads a word, or an identifier such as os.path, max_len, --force, C++ or the x of x86.
func (s *scanner) letters(w *word, before rune) {
	if s.peek(0) == '-' || s.peek(0) == '_' {
		w.class = identifier
		s.skip(func(r rune) bool { return r == '-' || r == '_' })
	}
	for {
		s.skip(isLetter)
		r := s.peek(0)
		if r == '_' || strings.ContainsRune("./@\\", r) && isLetter(s.peek(1)) {
			w.class = identifier
		} else if r != '\'' || !isLetter(s.peek(1)) {
			break
		}
		s.advance()
	}
	if s.pos-w.start == 1 && (s.peek(0) == '#' || s.peek(0) == '+' && s.peek(1) == '+') {
		w.class = identifier
		s.skip(func(r rune) bool { return r == '#' || r == '+' })
	}
	if unicode.IsDigit(before) || unicode.IsDigit(s.peek(0)) {
		w.class = identifier
	}
	written := norm.NFC.String(strings.Map(narrow, s.text[w.start:s.pos]))
	w.text = strings.ToLower(written)
	if w.text != written {
		_, first := utf8.DecodeRuneInString(written)
		w.name = !w.opening || strings.ContainsFunc(written[first:], unicode.IsUpper)
	}
	// Letters and Roman numerals that label things: vitamin D, plan A, Henry VIII.
	if len(w.text) == 1 && s.peek(0) != '-' && (!strings.Contains("aeiouy", w.text) || w.name && w.text != "i") ||
		len(w.text) > 1 && strings.Trim(w.text, "ivx") == "" {
		w.class = identifier
	}
	if strings.HasSuffix(w.text, "n't") {
		w.text = "not"
	} else if root, ending, ok := strings.Cut(w.text, "'"); ok && len(ending) <= 2 {
		w.text = root
	}
}

// atSymbol reports whether the next character bears meaning, as against punctuation.
func (s *scanner) atSymbol(before rune, words []word) bool {
	switch r := s.peek(0); r {
	case '-', '–':
		// A hyphen or a dash, unless it stands among numbers and variables.
		if len(words) == 0 || !unicode.IsLetter(before) || unspaced(before) {
			if unicode.IsDigit(s.peek(1)) {
				return true
			}
		}
		if len(words) == 0 || isLetter(s.peek(1)) && isLetter(s.peek(2)) {
			return false
		}
		last := words[len(words)-1]
		return last.class == number || len(last.text) == 1 && !unicode.IsDigit(s.peek(1))
	case '!':
		return unicode.IsDigit(before) || s.peek(1) == '='
	case '`', '~':
		return false
	case '%', '&', '*', '/', '\\', '@', '‰':
		return true
	default:
		return unicode.IsSymbol(r) || unicode.IsNumber(r)
	}
}
