package complexity

import (
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	mark tokenKind = iota // one character that is no letter or digit
	word
	longWord
	han // one character of a script without spaces
	number
)

const (
	stemLetters = 6 // cutting words short is a stemmer for any language
	longLetters = 9
)

type token struct {
	kind tokenKind
	hash uint32 // of a word's stem, or the mark itself
}

func (t token) isWord() bool { return t.kind != mark }

// size is the token's share of a word, so that a question is as long in Chinese as in English.
func (t token) size() float32 {
	if t.kind == han {
		return 0.6
	}
	return 1
}

// join hashes a phrase and the word after it. The empty phrase is 0.
func join(phrase, next uint32) uint32 { return (phrase>>15 ^ phrase*31 ^ next) * 0x9E3779B1 }

// nextToken returns the token at text[at:] and where the next one starts.
func nextToken(text string, at int) (token, int) {
	r, width := utf8.DecodeRuneInString(text[at:])
	switch {
	case isDigit(r):
		for at < len(text) && (isDigit(rune(text[at])) || inNumber(text, at)) {
			at++
		}
		return token{number, '0'}, at
	case r >= 0x3040 && r <= 0x9FFF:
		return token{han, uint32(r)}, at + width
	case !isLetter(r):
		return token{mark, uint32(r)}, at + width
	}
	t := token{kind: word}
	for letters := 1; isLetter(r); letters++ {
		if letters <= stemLetters {
			t.hash = (t.hash ^ uint32(unicode.ToLower(r))) * 16777619
		} else if letters == longLetters {
			t.kind = longWord
		}
		at += width
		r, width = utf8.DecodeRuneInString(text[at:])
	}
	return t, at
}

func isDigit(r rune) bool { return r >= '0' && r <= '9' }

// inNumber reports whether text[at] is the separator in 3.14, 1,000 or 9:30.
func inNumber(text string, at int) bool {
	return (text[at] == '.' || text[at] == ',' || text[at] == ':') && at+1 < len(text) && isDigit(rune(text[at+1]))
}

func isLetter(r rune) bool {
	if r < utf8.RuneSelf {
		return r|0x20 >= 'a' && r|0x20 <= 'z'
	}
	return (r < 0x3000 || r > 0x9FFF) && unicode.IsLetter(r)
}
