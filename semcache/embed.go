package semcache

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/sooner-llm/sooner/internal/hnsw"
)

// Embedder turns a text into a vector. It must be safe for concurrent use.
type Embedder interface {
	// Name identifies the exact weights. Vectors made under different names are
	// never compared.
	Name() string
	// Embed returns a vector of the same size for every text. The cache
	// normalises a copy of it.
	Embed(ctx context.Context, text string) ([]float32, error)
}

// ErrTooLong means that the embedder would not read the whole text. Cutting it
// short would make questions that differ only near the end look the same.
var ErrTooLong = errors.New("the question is too long for the embedder")

const (
	// otherMaxBytes limits the text for any embedder but a Model. How much those
	// read is unknown, and servers truncate without a word. Prose of this length
	// fits in 256 tokens, and any text in 512.
	otherMaxBytes = 500
	// otherSlots calls of such an embedder run at once: they mostly wait on a network.
	otherSlots = 32

	// maxDim is twice the widest embedding in common use.
	maxDim = 8192

	// probeDeadline allows for a server that loads its model on the first call.
	probeDeadline = 30 * time.Second
	// Two vectors more similar than this count as one in the self-check.
	sameVector = 0.99
)

// probes have nothing in common but their length, that of a usual question.
var probes = [...]string{
	"How do I reset the password of my account if I no longer have my old phone?",
	"Give me a recipe for lentil soup with carrots, cumin and a little lemon.",
	"Which planets in the solar system have rings, and what are those made of?",
}

// embedder is an Embedder that has passed the self-check, behind its guard.
type embedder struct {
	Embedder
	model  *Model // the Embedder, if it is one
	name   string
	dim    int
	origin origin
	guard  *guard
	memo   *Memo // nil unless it is a Memo's
}

func newEmbedder(ctx context.Context, inner Embedder) (*embedder, error) {
	if memo, ok := inner.(*Memo); ok && memo != nil {
		return memo.checked, nil
	}
	model, builtIn := inner.(*Model)
	if inner == nil || builtIn && model == nil {
		return nil, errors.New("no embedder was given")
	}
	e := &embedder{Embedder: inner, model: model, name: inner.Name()}
	if e.name == "" {
		return nil, errors.New("the embedder has no name to tell its vectors from another's")
	}
	usual, err := e.selfCheck(ctx)
	if err != nil {
		return nil, fmt.Errorf("self-check of %s: %w", e.name, err)
	}
	slots := otherSlots
	if builtIn {
		// One processor is left for the requests that need no embedding.
		slots = max(1, runtime.GOMAXPROCS(0)-1)
	}
	e.origin, e.guard = originOf(e.name, e.dim), newGuard(newQueue(slots, usual, builtIn), usual)
	return e, nil
}

// selfCheck embeds the probes, and the first of them again. It learns the size
// of a vector and returns the usual time of a call.
func (e *embedder) selfCheck(ctx context.Context) (time.Duration, error) {
	var vectors [][]int8
	var times []time.Duration
	for _, text := range append(probes[:], probes[0]) {
		work, err := e.prepare(text)
		if err != nil {
			return 0, err
		}
		began, ended := time.Now(), make(chan outcome, 1)
		start(ctx, probeDeadline, work, func(o outcome) { ended <- o })
		o := <-ended
		if o.err != nil {
			return 0, o.err
		}
		e.dim = len(o.question.vector)
		vectors, times = append(vectors, o.question.quantized), append(times, time.Since(began))
	}
	for i, vector := range vectors[:len(probes)] {
		if hnsw.Cosine(vector, vectors[(i+1)%len(probes)]) > sameVector {
			return 0, errors.New("the embedder returns the same vector for unrelated texts")
		}
	}
	if hnsw.Cosine(vectors[0], vectors[len(probes)]) <= sameVector {
		return 0, errors.New("the embedder returns different vectors for the same text")
	}
	slices.Sort(times[1:]) // the first call pays for warming up
	return times[1:][len(probes)/2], nil
}

func (e *embedder) embed(ctx context.Context, text string, p priority) (*Question, error) {
	if e.memo != nil && e.memo.texts[text] != nil {
		known := e.memo.texts[text]
		meter(ctx, known.took)
		return known.question, known.err
	}
	work, err := e.prepare(text)
	if err != nil {
		return nil, err
	}
	return e.guard.run(ctx, p, work)
}

// prepare checks that the text can be read whole, before it takes up a slot.
func (e *embedder) prepare(text string) (job, error) {
	if strings.TrimSpace(text) == "" {
		return nil, errors.New("the question is empty")
	}
	if e.model == nil {
		if len(text) > otherMaxBytes {
			return nil, fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLong, len(text), otherMaxBytes)
		}
		return func(ctx context.Context) (*Question, error) {
			vector, err := e.Embed(ctx, text)
			if err != nil {
				return nil, fmt.Errorf("the embedder failed: %w", err)
			}
			return e.question(text, vector)
		}, nil
	}
	tokens, err := e.model.tokenize(text)
	if err != nil {
		return nil, err
	}
	return func(context.Context) (*Question, error) {
		encoding, err := e.model.encode(tokens)
		if err != nil {
			return nil, err
		}
		q, err := e.question(text, encoding.Vector)
		if err == nil {
			q.encoding = encoding
		}
		return q, err
	}, nil
}

// question checks and normalises what the embedder returned.
func (e *embedder) question(text string, vector []float32) (*Question, error) {
	var square float64
	for _, v := range vector {
		square += float64(v) * float64(v)
	}
	switch {
	case len(vector) == 0 || len(vector) > maxDim:
		return nil, fmt.Errorf("the embedder returned a vector of size %d, outside 1 to %d", len(vector), maxDim)
	case e.dim != 0 && len(vector) != e.dim:
		return nil, fmt.Errorf("the embedder returns vectors of varying size: %d, then %d", e.dim, len(vector))
	case math.IsNaN(square) || math.IsInf(square, 0):
		return nil, errors.New("the embedder returned a vector with NaN or infinity in it")
	case square == 0:
		return nil, errors.New("the embedder returned a vector of zeros")
	}
	unit, scale := make([]float32, len(vector)), 1/math.Sqrt(square)
	for i, v := range vector {
		unit[i] = float32(float64(v) * scale)
	}
	// The text may be a slice of a large request, which an entry must not pin.
	return &Question{text: strings.Clone(text), vector: unit, quantized: hnsw.Quantize(unit), origin: e.origin}, nil
}
