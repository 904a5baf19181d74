package wire

import (
	"errors"
	"fmt"
	"slices"
)

// A Batch is a request for embeddings. Of its Request it sets Body, Model, Params, EndUser and
// Uncacheable.
type Batch struct {
	*Request
	Inputs []Input // at least one

	list   value // the inputs' array, which is absent if there is one bare input
	base64 bool
	// opaque is set by a field or an encoding that OpenAI does not have. It may choose another type
	// of number, as output_dtype does, so the encoding is then in Params and nothing is converted.
	opaque bool
}

// An Input is one text or one array of tokens.
type Input struct {
	Canonical []byte
	Text      []byte // nil for tokens
	Tokens    int    // 0 for a text

	at span
}

// MaxInputs limits a batch that is read. OpenAI takes 2,048.
const MaxInputs = 1 << 16

var batchFields = fields{
	"model":           {treatment: unkeyed, kinds: aString},
	"input":           {treatment: unkeyed, kinds: aString + anArray},
	"encoding_format": {treatment: unkeyed, kinds: aString},
	"user":            {treatment: endUser},
	"dimensions":      {kinds: aNumber},
	"late_chunking":   {bypass: "late chunking makes each vector depend on the whole batch"}, // Jina
}

// ParseBatch is as strict as a Dialect's Parse, and keeps a reference to body too.
func ParseBatch(body []byte) (*Batch, error) {
	r := requests.Get().(*Request)
	*r = Request{Body: body, Turns: r.Turns[:0], doc: r.doc, buf: r.buf[:0], sorted: r.sorted[:0]}
	b := &Batch{Request: r}
	if err := b.read(); err != nil {
		r.Release()
		return nil, fmt.Errorf("embeddings request: %w", err)
	}
	return b, nil
}

func (b *Batch) read() error {
	if err := b.doc.parse(b.Body); err != nil {
		return err
	}
	if err := b.doc.ambiguity(); err != nil {
		return err
	}
	root := b.doc.root()
	params, err := b.sortMembers(root, batchFields)
	if err != nil {
		return err
	}
	encoding := root.get("encoding_format")
	b.Model, b.base64 = string(root.get("model").text()), encoding.is("base64")
	b.opaque = !b.base64 && !encoding.is("float") && !encoding.isNull() || slices.ContainsFunc(params, func(m member) bool {
		_, known := batchFields[string(m.key.text())]
		return !known
	})
	for i := range params {
		if b.opaque && params[i].value == encoding {
			params[i].treatment = keyed
		}
	}
	if err := b.encodeParams(params); err != nil {
		return err
	}

	input := root.get("input")
	if input.kind() != '[' || !isText(input.first()) && input.first().kind() != '[' {
		return b.add(input)
	}
	b.list = input
	for _, element := range input.elements() {
		if element.kind() != input.first().kind() { // a provider refuses the mix, and might take a part of it
			return errors.New("its inputs are of more than one kind")
		}
		if err := b.add(element); err != nil {
			return err
		}
	}
	return nil
}

func isText(v value) bool { return v.kind() == '"' }

func (b *Batch) add(v value) error {
	tokens := countNumbers(v)
	switch {
	case tokens == 0 && !isText(v):
		return errors.New("an input is neither a text nor an array of tokens")
	case len(b.Inputs) == MaxInputs:
		return fmt.Errorf("it has more than %d inputs", MaxInputs)
	}
	b.Inputs = append(b.Inputs, Input{Canonical: v.canonical(), Text: v.text(), Tokens: tokens, at: v.span()})
	return nil
}

// countNumbers returns the length of an array of numbers alone, and otherwise 0.
func countNumbers(v value) (n int) {
	for _, element := range v.elements() {
		if kind := element.kind(); kind != '-' && kind-'0' > 9 {
			return 0
		}
		n++
	}
	return n
}

// Only returns the caller's bytes with just the inputs at some positions, which must be in order.
func (b *Batch) Only(positions []int) []byte {
	if len(positions) == len(b.Inputs) {
		return b.Body
	}
	s := splicer{src: b.Body}
	s.cut(span{b.list.inside().start, b.list.atEnd().start})
	for n, i := range positions {
		if n > 0 {
			s.out = append(s.out, ',')
		}
		at := b.Inputs[i].at
		s.out = append(s.out, b.Body[at.start:at.end]...)
	}
	return s.finish()
}
