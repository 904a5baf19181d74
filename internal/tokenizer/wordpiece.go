package tokenizer

import (
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/unicode/rangetable"
)

// wordPiece is BERT's pipeline: BertNormalizer, BertPreTokenizer, then the longest piece first.
type wordPiece struct {
	pieces       trie
	continuation int32 // the node of the prefix, "##", that marks a piece inside a word
	unknown      int32
	maxWord      int // a word with more characters is unknown

	clean, spaceHan, stripAccents, lowercase bool
}

// The reference's character tables are older than Go's. To it a later mark or punctuation sign is
// an ordinary letter, and a later character has no decomposition.
var (
	categorized  = rangetable.Assigned("8.0.0")
	decomposable = rangetable.Assigned("9.0.0")
)

func (w *wordPiece) normalize(dst []char, text string, base int) []char {
	for i := 0; i < len(text); {
		r, n := utf8.DecodeRuneInString(text[i:])
		c := char{r, int32(base + i), int32(base + i + n)}
		switch {
		case w.clean && isControl(r):
		case r < utf8.RuneSelf:
			dst = w.appendCased(dst, c)
		case w.spaceHan && isHan(r):
			dst = append(w.appendPlain(append(dst, char{r: ' '}), c), char{r: ' '})
		default:
			dst = w.appendPlain(dst, c)
		}
		i += n
	}
	return dst
}

// appendPlain appends c without its accents and case, as far as the model wants.
func (w *wordPiece) appendPlain(dst []char, c char) []char {
	if isCommonHan(c.r) {
		return append(dst, c)
	}
	if !w.stripAccents || !unicode.Is(decomposable, c.r) {
		return w.appendCased(dst, c)
	}
	for _, c.r = range norm.NFD.String(string(c.r)) {
		if !inCategory(unicode.Mn, c.r) {
			dst = w.appendCased(dst, c)
		}
	}
	return dst
}

func (w *wordPiece) appendCased(dst []char, c char) []char {
	if w.lowercase {
		if c.r == 'İ' { // the one letter whose lower case is two characters
			return append(dst, char{'i', c.start, c.end}, char{'\u0307', c.start, c.end})
		}
		c.r = unicode.ToLower(c.r)
	}
	return append(dst, c)
}

func (w *wordPiece) split(s *scratch) {
	start := 0
	for i, c := range s.chars {
		if unicode.IsSpace(c.r) {
			s.tokens = w.appendWord(s.tokens, s.chars[start:i])
			start = i + 1
		} else if isPunctuation(c.r) {
			s.tokens = w.appendWord(w.appendWord(s.tokens, s.chars[start:i]), s.chars[i:i+1])
			start = i + 1
		}
	}
	s.tokens = w.appendWord(s.tokens, s.chars[start:])
}

// appendWord appends the pieces of word, or one unknown token if any part of it has no piece.
func (w *wordPiece) appendWord(tokens []Token, word []char) []Token {
	if len(word) > w.maxWord {
		return append(tokens, token(w.unknown, word))
	}
	before := len(tokens)
	for rest, from := word, int32(root); len(rest) > 0; from = w.continuation {
		id, n := w.longest(from, rest)
		if n == 0 {
			return append(tokens[:before], token(w.unknown, word))
		}
		tokens, rest = append(tokens, token(id, rest[:n])), rest[n:]
	}
	return tokens
}

// longest finds the longest piece below node that begins chars.
func (w *wordPiece) longest(node int32, chars []char) (id int32, length int) {
	for i, c := range chars {
		if node = w.pieces.child(node, c.r); node == root {
			break
		}
		if found := w.pieces.ids[node]; found != noPiece {
			id, length = found, i+1
		}
	}
	return id, length
}

func inCategory(category *unicode.RangeTable, r rune) bool {
	switch r { // these have changed category since
	case 0x166D, 0x111C9:
		return category == unicode.P
	case 0x1734:
		return category == unicode.Mn
	case 0x1885, 0x1886, 0xA9BD:
		return false
	}
	return unicode.Is(category, r) && unicode.Is(categorized, r)
}

func isControl(r rune) bool {
	if r < 0xA0 {
		return r < ' ' && r != '\t' && r != '\n' && r != '\r' || r >= 0x7F
	}
	return !isCommonHan(r) && (r == utf8.RuneError || inCategory(unicode.Cf, r) || unicode.Is(unicode.Co, r))
}

// isPunctuation counts ASCII's symbols too, as BERT does.
func isPunctuation(r rune) bool {
	if r < utf8.RuneSelf {
		return 'a' > r && (r > 'Z' || ':' <= r && r <= '@' || '!' <= r && r <= '/') || 'z' < r && r <= '~'
	}
	return !isCommonHan(r) && inCategory(unicode.P, r)
}

// isCommonHan reports the main block of ideographs, which need no table look-up.
func isCommonHan(r rune) bool { return 0x4E00 <= r && r <= 0x9FFF }

// isHan has the reference's ranges, which leave out the start of extension E.
func isHan(r rune) bool {
	return isCommonHan(r) || 0x3400 <= r && r <= 0x4DBF || 0xF900 <= r && r <= 0xFAFF ||
		0x20000 <= r && r <= 0x2A6DF || 0x2A700 <= r && r <= 0x2B81F ||
		0x2B920 <= r && r <= 0x2CEAF || 0x2F800 <= r && r <= 0x2FA1F
}
