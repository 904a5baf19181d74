package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"sync"
	"unicode/utf16"
	"unicode/utf8"
)

// Limits on any one JSON text: a request, an answer or an event's data.
const (
	MaxSize   = 128 << 20 // bytes
	MaxDepth  = 256       // nested objects and arrays
	MaxValues = 4 << 20   // values and keys
)

// maxPooled is the size of the largest input whose buffers are kept for reuse.
const maxPooled = 2 << 20

// Neither byte occurs in UTF-8, so no text can imitate them.
const (
	endOfString = 0xFF
	questionGap = 0xFE
)

// document is a JSON text that was checked, indexed and put in canonical form
// in one pass. On Chinese text or tool schemas jsontext's check alone takes
// about as long as the whole of Parse (see BenchmarkParse), so it serves as the
// tests' reference instead.
//
// The canonical form drops spacing, colons and the commas between members,
// decodes strings and closes them with endOfString. It is never longer than
// the source, and two values share it only if they are the same.
type document struct {
	src       []byte
	canonical []byte
	tokens    []token  // every value and key, in order
	suspects  []uint32 // objects in which two keys look alike, and may be the same

	spaced        bool // there is white space between tokens
	loneSurrogate bool
	err           error
}

type span struct{ start, end uint32 }

type token struct {
	src, canonical span
	next           uint32 // the first token past this one's contents
}

var documents = sync.Pool{New: func() any { return new(document) }}

// open parses src into a pooled document, for the caller to close.
func open(src []byte) (*document, error) {
	d := documents.Get().(*document)
	return d, d.parse(src)
}

func (d *document) close() {
	if len(d.src) <= maxPooled {
		d.src = nil
		documents.Put(d)
	}
}

// root returns the whole text's value, which is null if it did not parse.
func (d *document) root() value {
	if d.err != nil {
		return value{}
	}
	return value{d, 0}
}

// parse checks syntax and limits. The rest is left to ambiguity.
func (d *document) parse(src []byte) error {
	*d = document{src: src, canonical: d.canonical[:0], tokens: d.tokens[:0], suspects: d.suspects[:0]}
	if len(src) > MaxSize {
		d.err = fmt.Errorf("JSON is larger than %d MiB", MaxSize>>20)
		return d.err
	}
	d.canonical = slices.Grow(d.canonical, len(src))[:len(src)]
	start := d.skipSpace(0)
	d.spaced = false
	if i, _ := d.scanValue(start, 0, 0); d.err == nil && len(bytes.TrimLeft(src[i:], " \t\r\n")) > 0 {
		d.fail(i)
	}
	return d.err
}

// The scan methods read from src[i], write from canonical[o], and return both
// new positions. An error moves i to the end, where every caller gives up.

func (d *document) fail(i int) (int, int) {
	switch {
	case d.err != nil:
	case i >= len(d.src):
		d.err = errors.New("JSON ends too soon")
	default:
		d.err = fmt.Errorf("invalid JSON at byte %d", i)
	}
	return len(d.src), 0
}

// at returns src[i], or zero, which is valid nowhere, past the end.
func (d *document) at(i int) byte {
	if uint(i) < uint(len(d.src)) {
		return d.src[i]
	}
	return 0
}

func (d *document) skipSpace(i int) int {
	for uint(i) < uint(len(d.src)) && isSpace[d.src[i]] {
		d.spaced = true
		i++
	}
	return i
}

var isSpace = [256]bool{' ': true, '\t': true, '\r': true, '\n': true}

func (d *document) scanValue(i, o, depth int) (int, int) {
	if len(d.tokens) >= MaxValues {
		d.err = fmt.Errorf("JSON has more than %d values", MaxValues)
		return d.fail(i)
	}
	switch d.at(i) {
	case '"':
		return d.scanString(i, o)
	case '{', '[':
		return d.scanContainer(i, o, depth+1)
	}
	n := scalarLength(d.src[i:])
	if n == 0 {
		return d.fail(i)
	}
	copy(d.canonical[o:], d.src[i:i+n])
	d.add(i, i+n, o, o+n)
	return i + n, o + n
}

func (d *document) add(i, iEnd, o, oEnd int) {
	d.tokens = append(d.tokens, token{})
	t := &d.tokens[len(d.tokens)-1]
	t.src.start, t.src.end = uint32(i), uint32(iEnd)
	t.canonical.start, t.canonical.end = uint32(o), uint32(oEnd)
	t.next = uint32(len(d.tokens))
}

func (d *document) scanContainer(i, o, depth int) (int, int) {
	if depth > MaxDepth {
		d.err = fmt.Errorf("JSON is nested more than %d deep", MaxDepth)
		return d.fail(i)
	}
	self, closer := len(d.tokens), byte(']')
	if d.src[i] == '{' {
		closer = '}'
	}
	d.add(i, i, o, o)
	d.canonical[o] = d.src[i]
	i, o = d.skipSpace(i+1), o+1
	var seen, seenTwice uint64 // a bit for each key, by its length and first byte
	for more := d.at(i) != closer; more; {
		if closer == '}' {
			if d.at(i) != '"' {
				return d.fail(i)
			}
			key := o
			i, o = d.scanString(i, o)
			if i = d.skipSpace(i); d.at(i) != ':' {
				return d.fail(i)
			}
			bit := uint64(1) << (uint(o-key+5*int(d.canonical[key+1])) % 64)
			seen, seenTwice = seen|bit, seenTwice|seen&bit
			i = d.skipSpace(i + 1)
		}
		i, o = d.scanValue(i, o, depth)
		i = d.skipSpace(i)
		if more = d.at(i) == ','; more {
			if closer == ']' {
				d.canonical[o] = ','
				o++
			}
			i = d.skipSpace(i + 1)
		}
	}
	if d.at(i) != closer {
		return d.fail(i)
	}
	if seenTwice != 0 {
		d.suspects = append(d.suspects, uint32(self))
	}
	d.canonical[o] = closer
	t := &d.tokens[self]
	t.src.end, t.canonical.end, t.next = uint32(i+1), uint32(o+1), uint32(len(d.tokens))
	return i + 1, o + 1
}

func (d *document) scanString(start, outStart int) (int, int) {
	src, out := d.src, d.canonical
	out[outStart] = '"'
	i, o := start+1, outStart+1
	for i < len(src) {
		// Copy eight bytes at a time, up to the first that needs a look.
		if i+8 <= len(src) {
			word := binary.LittleEndian.Uint64(src[i : i+8])
			binary.LittleEndian.PutUint64(out[o:o+8], word)
			special := specialBytes(word)
			if special == 0 {
				i, o = i+8, o+8
				continue
			}
			n := bits.TrailingZeros64(special) / 8
			i, o = i+n, o+n
		}
		switch c := src[i]; {
		case c == '"':
			out[o] = endOfString
			d.add(start, i+1, outStart, o+1)
			return i + 1, o + 1
		case c == '\\' && unescaped[d.at(i+1)] != 0:
			out[o] = unescaped[src[i+1]]
			i, o = i+2, o+1
		case c == '\\':
			i, o = d.scanRunes(i, o)
		case c < ' ':
			return d.fail(i)
		default:
			out[o] = c
			i, o = i+1, o+1
		}
	}
	return d.fail(i)
}

// specialBytes sets the top bit of the first byte of word that is a quote, a
// backslash or a control character, and of none before it.
func specialBytes(word uint64) uint64 {
	const ones = 0x0101010101010101
	// Flipping bit 1 turns a quote into 0x20, just above the control characters.
	quoteOrControl := (word ^ ones*0x02) - ones*0x21
	backslash := (word ^ ones*'\\') - ones
	return (quoteOrControl | backslash) &^ word & (ones * 0x80)
}

var unescaped = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// scanRunes decodes a run of \uXXXX escapes, as some clients write all Chinese.
func (d *document) scanRunes(i, o int) (int, int) {
	r := escapedRune(d.src[i:])
	if r < 0 {
		return d.fail(i)
	}
	for ; r >= 0; r = escapedRune(d.src[i:]) {
		i += 6
		if utf16.IsSurrogate(r) {
			if r = utf16.DecodeRune(r, escapedRune(d.src[i:])); r == utf8.RuneError {
				d.loneSurrogate = true
			} else {
				i += 6
			}
		}
		o += utf8.EncodeRune(d.canonical[o:], r)
	}
	return i, o
}

// escapedRune returns the \uXXXX that b starts with, or a negative number.
func escapedRune(b []byte) rune {
	if len(b) < 6 || b[0] != '\\' || b[1] != 'u' {
		return -1
	}
	return rune(hexDigit[b[2]])<<12 | rune(hexDigit[b[3]])<<8 | rune(hexDigit[b[4]])<<4 | rune(hexDigit[b[5]])
}

// hexDigit holds each byte's value as a digit, or -1.
var hexDigit = func() (table [256]int8) {
	for c := range table {
		table[c] = -1
		if n, err := strconv.ParseUint(string(rune(c)), 16, 8); err == nil {
			table[c] = int8(n)
		}
	}
	return table
}()

// scalarLength returns the length of the literal or number that b starts with,
// or 0.
func scalarLength(b []byte) int {
	switch {
	case len(b) >= 4 && (string(b[:4]) == "null" || string(b[:4]) == "true"):
		return 4
	case len(b) >= 5 && string(b[:5]) == "false":
		return 5
	}
	n := 0
	skip := func(either, or byte) bool {
		if n < len(b) && (b[n] == either || b[n] == or) {
			n++
			return true
		}
		return false
	}
	digits := func() bool {
		start := n
		for n < len(b) && b[n]-'0' <= 9 {
			n++
		}
		return n > start
	}
	skip('-', '-')
	if !skip('0', '0') && !digits() || skip('.', '.') && !digits() {
		return 0
	}
	if skip('e', 'E') {
		if skip('+', '-'); !digits() {
			return 0
		}
	}
	return n
}

// ambiguity reports what two JSON readers could disagree on in a parsed text.
func (d *document) ambiguity() error {
	if d.loneSurrogate || !utf8.Valid(d.src) {
		return errors.New("JSON holds invalid UTF-8")
	}
	for _, i := range d.suspects {
		var few [16][]byte
		keys := few[:0]
		for key := range (value{d, i}).members() {
			keys = append(keys, key.text())
		}
		slices.SortFunc(keys, bytes.Compare)
		for k, key := range keys[1:] {
			if bytes.Equal(keys[k], key) {
				return fmt.Errorf("JSON repeats the key %.40q", key)
			}
		}
	}
	return nil
}
