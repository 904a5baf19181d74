// Package tokenizer turns text into the token ids that Hugging Face's tokenizers library gives,
// for the two pipelines that BERT sentence encoders use: WordPiece and SentencePiece Unigram.
package tokenizer

import (
	"slices"
	"strings"
	"sync"
	"unicode"
)

// Token is one entry of the vocabulary, found in a text.
type Token struct {
	ID int32
	// Start and End are byte offsets in the original text. Tokens share a span where normalising
	// made several characters of one. A token that stands for no text has an empty span.
	Start, End int32
	// Unknown marks text that the vocabulary lacks: the model cannot tell it from other such text.
	Unknown bool
	// Special marks the tokens that frame every text, such as [CLS] and [SEP]. The same tokens
	// spelt out in the text are not Special.
	Special bool
}

// Tokenizer is safe for concurrent use.
type Tokenizer struct {
	model          model
	unknown        int32
	before, after  []Token
	literals       []literal // longest first
	startsALiteral [256]bool
}

// model tokenizes text that holds no literal.
type model interface {
	// normalize appends the characters of text, whose offset in the whole is base.
	normalize(dst []char, text string, base int) []char
	// split appends the tokens of s.chars to s.tokens.
	split(s *scratch)
}

// literal is a token, such as [MASK], that is matched in the text before normalising.
type literal struct {
	ID         int32  `json:"id"`
	Content    string `json:"content"`
	TrimBefore bool   `json:"lstrip"`
	TrimAfter  bool   `json:"rstrip"`
	SingleWord bool   `json:"single_word"`
	Normalized bool   `json:"normalized"`
}

// char is a normalised character and the bytes of the original text that it came from.
type char struct {
	r          rune
	start, end int32
}

// scratch is the working memory of one call.
type scratch struct {
	tokens []Token
	chars  []char
	word   []char
	paths  []path
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// maxPooled is the longest text whose scratch is kept, so that one huge text pins no memory.
const maxPooled = 64 << 10

// Encode returns the tokens of text, framed by the model's special tokens, never truncated or
// padded. A byte that is not UTF-8 reads as U+FFFD. The text must be shorter than 2 GiB.
func (t *Tokenizer) Encode(text string) []Token {
	s := scratches.Get().(*scratch)
	s.tokens = append(s.tokens[:0], t.before...)
	for at := 0; at < len(text); {
		start, end, found := t.nextLiteral(text, at)
		s.chars = t.model.normalize(s.chars[:0], text[at:start], at)
		t.model.split(s)
		if found != nil {
			s.tokens = append(s.tokens, Token{ID: found.ID, Start: int32(start), End: int32(end)})
		}
		at = end
	}
	tokens := slices.Concat(s.tokens, t.after)
	for i := range tokens {
		tokens[i].Unknown = tokens[i].ID == t.unknown
	}
	if len(text) <= maxPooled {
		scratches.Put(s)
	}
	return tokens
}

// nextLiteral finds the first literal in text[from:], or else the empty span at the end of text.
func (t *Tokenizer) nextLiteral(text string, from int) (start, end int, found *literal) {
	for start = from; start < len(text); start++ {
		if !t.startsALiteral[text[start]] {
			continue
		}
		for i := range t.literals {
			l := &t.literals[i]
			if !strings.HasPrefix(text[start:], l.Content) {
				continue
			}
			end = start + len(l.Content)
			if l.TrimBefore {
				start = from + len(strings.TrimRightFunc(text[from:start], unicode.IsSpace))
			}
			if l.TrimAfter {
				end = len(text) - len(strings.TrimLeftFunc(text[end:], unicode.IsSpace))
			}
			return start, end, l
		}
	}
	return len(text), len(text), nil
}

// token is the token id that covers chars.
func token(id int32, chars []char) Token {
	return Token{ID: id, Start: chars[0].start, End: chars[len(chars)-1].end}
}
