package wire

import (
	"iter"
	"math"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// value is a value or a key in a document. The zero value stands for one that
// is absent, and reads as null. Asking a value for what its kind does not have
// yields nothing, so look-ups can be chained.
type value struct {
	doc *document
	i   uint32
}

func (v value) exists() bool { return v.doc != nil }

// kind returns the value's first byte: one of {["tfn, a digit or a minus.
func (v value) kind() byte {
	if v.doc == nil {
		return 'n'
	}
	return v.doc.src[v.doc.tokens[v.i].src.start]
}

func (v value) isNull() bool { return v.kind() == 'n' }
func (v value) isTrue() bool { return v.kind() == 't' }

// isEmpty reports whether v is null, "", [] or {}.
func (v value) isEmpty() bool {
	switch v.kind() {
	case '"', '[', '{':
		return len(v.canonical()) == 2
	}
	return v.isNull()
}

// span returns v's place in the source, which is zero if it is absent.
func (v value) span() span {
	if v.doc == nil {
		return span{}
	}
	return v.doc.tokens[v.i].src
}

// raw returns the source of a value that exists.
func (v value) raw() []byte {
	s := v.doc.tokens[v.i].src
	return v.doc.src[s.start:s.end]
}

// canonical returns the canonical form of a value that exists.
func (v value) canonical() []byte {
	s := v.doc.tokens[v.i].canonical
	return v.doc.canonical[s.start:s.end]
}

// text returns a string's decoded bytes, which live as long as the document.
func (v value) text() []byte {
	if v.doc == nil {
		return nil
	}
	b := v.canonical()
	if b[0] != '"' {
		return nil
	}
	return b[1 : len(b)-1 : len(b)-1]
}

func (v value) is(text string) bool { return string(v.text()) == text }

func (v value) number() (n float64, ok bool) {
	if k := v.kind(); k != '-' && k-'0' > 9 {
		return 0, false
	}
	n, _ = strconv.ParseFloat(string(v.raw()), 64) // out of range gives an infinity
	return n, true
}

// count returns a number as an int between 0 and MaxInt32.
func (v value) count() int {
	n, _ := v.number()
	return int(min(max(n, 0), math.MaxInt32))
}

// members yields an object's keys and values.
func (v value) members() iter.Seq2[value, value] {
	return func(yield func(value, value) bool) {
		if v.kind() != '{' {
			return
		}
		tokens := v.doc.tokens
		for i, end := v.i+1, tokens[v.i].next; i < end; i = tokens[i+1].next {
			if !yield(value{v.doc, i}, value{v.doc, i + 1}) {
				return
			}
		}
	}
}

// elements yields an array's positions and values.
func (v value) elements() iter.Seq2[int, value] {
	return func(yield func(int, value) bool) {
		if v.kind() != '[' {
			return
		}
		tokens := v.doc.tokens
		for n, i, end := 0, v.i+1, tokens[v.i].next; i < end; n, i = n+1, tokens[i].next {
			if !yield(n, value{v.doc, i}) {
				return
			}
		}
	}
}

func (v value) get(name string) value {
	for key, member := range v.members() {
		if key.is(name) {
			return member
		}
	}
	return value{}
}

func (v value) first() value {
	for _, element := range v.elements() {
		return element
	}
	return value{}
}

// memberValue returns the value that follows the key v.
func (v value) memberValue() value { return value{v.doc, v.i + 1} }

// endsWith reports whether element is the last in the array v.
func (v value) endsWith(element value) bool {
	return v.doc.tokens[v.i].next == v.doc.tokens[element.i].next
}

// appendString appends text as a JSON string, replacing any invalid UTF-8.
func appendString(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text)
	return dst
}

// splicer copies src to out with some spans replaced, in order.
type splicer struct {
	src, out []byte
	copied   uint32
	changed  bool
}

// cut copies up to at and skips it. What is next appended to out replaces it.
func (s *splicer) cut(at span) {
	s.out = append(s.out, s.src[s.copied:at.start]...)
	s.copied, s.changed = at.end, true
}

func (s *splicer) replace(at span, with string) {
	s.cut(at)
	s.out = append(s.out, with...)
}

func (s *splicer) finish() []byte { return append(s.out, s.src[s.copied:]...) }

// inside returns the place just after an object's or array's opening bracket.
func (v value) inside() span { return span{v.span().start + 1, v.span().start + 1} }

// atEnd returns the place just before an object's or array's closing bracket.
func (v value) atEnd() span { return span{v.span().end - 1, v.span().end - 1} }
