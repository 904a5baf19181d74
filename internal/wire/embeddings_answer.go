package wire

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// Embeddings is the answer to a Batch.
type Embeddings struct {
	Model string
	Usage Usage
	// Vectors are in the order of the inputs. Each Body is its result's unknown members, each with
	// a comma after it, then a line break, then the embedding as the provider wrote it, compacted.
	Vectors []*Answer

	others, usage []byte // the answer's members besides its results, each after a comma
}

// ReadEmbeddings reads a 200 body, and keeps no reference to it. It is an error unless each of n
// inputs has one vector, all of one width. With an error it still gives the usage, if it got so far.
//
// A large batch holds more values than a document may, so results are parsed one at a time.
func ReadEmbeddings(body []byte, n int) (*Embeddings, error) {
	e := &Embeddings{}
	results, err := e.readEnvelope(body)
	if err == nil && len(results) != n {
		err = fmt.Errorf("it has %d results for %d inputs", len(results), n)
	}
	e.Vectors = make([]*Answer, n)
	for i := 0; i < n && err == nil; i++ {
		err = e.readResult(results[i], i)
	}
	if err == nil && slices.ContainsFunc(e.Vectors, func(a *Answer) bool { return vectorOf(a).Width() != vectorOf(e.Vectors[0]).Width() }) {
		err = errors.New("its vectors differ in length")
	}
	if err != nil {
		return &Embeddings{Usage: e.Usage}, fmt.Errorf("embeddings answer: %w", err)
	}
	return e, nil
}

func (e *Embeddings) readEnvelope(body []byte) (results [][]byte, err error) {
	in := jsontext.NewDecoder(bytes.NewBuffer(body))
	next := func() (raw []byte) { // as a part of body, since the decoder's own lasts only until its next read
		if err == nil {
			raw, err = in.ReadValue()
		}
		return body[int(in.InputOffset())-len(raw) : in.InputOffset()]
	}
	enter := func(bracket jsontext.Kind) bool {
		found := err == nil && in.PeekKind() == bracket
		if found {
			_, err = in.ReadToken()
		}
		return found
	}
	envelope := []byte(`{"data":[]`)
	for isObject := enter('{'); isObject && err == nil && !enter('}'); {
		if key := next(); string(key) != `"data"` || !enter('[') {
			envelope = fmt.Appendf(envelope, ",%s:%s", key, next())
			continue
		}
		for err == nil && !enter(']') {
			results = append(results, next())
		}
	}
	if err != nil || in.InputOffset() == 0 || len(bytes.TrimLeft(body[in.InputOffset():], " \t\r\n")) > 0 {
		return nil, errors.New("it is not a well-formed JSON object")
	}

	d, err := open(append(compact(envelope), '}'))
	defer d.close()
	root := d.root()
	tokens := cmp.Or(root.get("usage").get("prompt_tokens").count(), root.get("usage").get("total_tokens").count())
	e.Model, e.Usage = string(root.get("model").text()), Usage{Input: tokens, Known: tokens > 0}
	for key, v := range root.members() {
		if key.is("usage") {
			e.usage = fmt.Appendf(nil, `,"usage":%s`, v.raw())
		} else if !key.is("data") {
			e.others = fmt.Appendf(e.others, ",%s:%s", key.raw(), v.raw())
		}
	}
	if failure(root) != nil {
		err = errors.New("it reports an error") // whose text may quote an input
	}
	return results, err
}

func (e *Embeddings) readResult(result []byte, position int) error {
	d, err := open(result)
	defer d.close()
	root := d.root()
	index := float64(position) // Gemini leaves a zero out
	if given := root.get("index"); !given.isNull() {
		if index, _ = given.number(); string(given.raw()) != strconv.Itoa(given.count()) {
			index = -1
		}
	}
	switch {
	case err != nil:
		return err
	case index < 0 || index >= float64(len(e.Vectors)) || e.Vectors[int(index)] != nil:
		return errors.New("its results' indexes are not those of the inputs")
	case failure(root) != nil:
		return errors.New("a result reports an error")
	}
	var head []byte
	for key, v := range root.members() {
		if !key.is("index") && !key.is("embedding") && !key.is("object") {
			head = fmt.Appendf(head, "%s:%s,", key.raw(), compact(v.raw()))
		}
	}
	body, ok := storedVector(append(head, '\n'), root.get("embedding"))
	if !ok {
		return errors.New("a result has no vector")
	}
	e.Vectors[int(index)] = &Answer{Receipt: &noReceipt, API: EmbeddingsAPI, Body: body}
	return nil
}

// Replayed returns what stands for the provider's answer when no call was made.
func Replayed(model string) *Embeddings {
	return &Embeddings{Model: model, others: appendString([]byte(`,"object":"list","model":`), model)}
}

// Append appends the answer with other vectors in place of its own. Its usage is replaced too,
// unless tokens is 0.
func (e *Embeddings) Append(dst []byte, vectors []Vector, tokens int) []byte {
	const perResult, perAnswer = 52, 96
	size := perAnswer + len(e.others) + len(e.usage)
	for _, v := range vectors {
		size += perResult + len(v.members) + len(v.value)
	}
	dst = append(slices.Grow(dst, size), `{"data":[`...)
	for i, v := range vectors {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = strconv.AppendInt(append(dst, `{"object":"embedding","index":`...), int64(i), 10)
		dst = append(append(append(dst, ','), v.members...), `"embedding":`...)
		dst = append(append(dst, v.value...), '}')
	}
	dst = append(append(dst, ']'), e.others...)
	if tokens == 0 {
		return append(append(dst, e.usage...), '}')
	}
	return fmt.Appendf(dst, `,"usage":{"prompt_tokens":%d,"total_tokens":%[1]d}}`, tokens)
}

// Opaque is for a call whose answer the caller reads by itself. It takes any plain body.
var Opaque Dialect = opaque{Chat}

type opaque struct{ Dialect }

func (opaque) ReadAnswer([]byte) (*Answer, error) { return &Answer{Receipt: &noReceipt}, nil }
