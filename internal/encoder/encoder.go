// Package encoder turns text into vectors with a sentence-transformers BERT model, in int8.
package encoder

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/sooner-llm/sooner/internal/kernel"
	"github.com/sooner-llm/sooner/internal/tokenizer"
)

// Encoder is an open model. It is safe for concurrent use, and each call uses one thread.
type Encoder struct {
	config
	id        string
	tokenizer *tokenizer.Tokenizer
	kernels   kernel.Set
	buffers   sync.Pool

	mu   sync.RWMutex // keeps the pack mapped while it is being read
	pack *pack
}

// Encoding is what the model makes of one text.
type Encoding struct {
	// Vector stands for the whole text and has unit length.
	Vector []float32
	Tokens []tokenizer.Token
	// TokenVectors is the last layer's output: a row of Dim values for each token, not normalised.
	TokenVectors []float32
}

// Open loads the model in modelDir, which may be read-only. Its weights are mapped from a file in
// packDir, which is written first if it is absent, stale or damaged.
func Open(modelDir, packDir string) (*Encoder, error) {
	e, err := open(modelDir, packDir)
	if err != nil {
		return nil, fmt.Errorf("embedding model %s: %w", modelDir, err)
	}
	return e, nil
}

func open(modelDir, packDir string) (e *Encoder, err error) {
	e = &Encoder{buffers: sync.Pool{New: func() any { return new(buffers) }}}
	if e.kernels, err = kernel.Active(); err != nil {
		return nil, err
	}
	if e.config, err = readConfig(modelDir); err != nil {
		return nil, err
	}

	var loading errgroup.Group
	loading.Go(func() (err error) {
		e.tokenizer, err = tokenizer.Load(filepath.Join(modelDir, "tokenizer.json"))
		return err
	})
	var vocabulary digest
	loading.Go(func() (err error) {
		vocabulary, err = hashFile(filepath.Join(modelDir, "tokenizer.json"))
		return err
	})
	loading.Go(func() (err error) {
		e.pack, err = openPack(filepath.Join(modelDir, "model.safetensors"), packDir, e.shape)
		return err
	})
	if err := loading.Wait(); err != nil {
		e.Close()
		return nil, err
	}

	id := sha256.Sum256(fmt.Appendf(nil, "%x %x layers=%d heads=%d epsilon=%g cls=%t lower=%t",
		e.pack.source, vocabulary, e.Layers, e.Heads, e.Epsilon, e.poolCLS, e.lowerCase))
	e.id = hex.EncodeToString(id[:16])
	return e, nil
}

// ID names the exact weights, tokenizer and settings. Vectors with the same ID can be compared,
// whichever machine or kernel made them.
func (e *Encoder) ID() string { return e.id }

// Dim is the length of a vector.
func (e *Encoder) Dim() int { return e.Width }

// MaxTokens is the most tokens that the model reads, counting the special ones.
func (e *Encoder) MaxTokens() int { return e.maxTokens }

// Tokenize returns all the tokens of text, however many there are.
func (e *Encoder) Tokenize(text string) []tokenizer.Token {
	if !e.lowerCase {
		return e.tokenizer.Encode(text)
	}
	lowered, origins := lower(text)
	tokens := e.tokenizer.Encode(lowered)
	for i, t := range tokens {
		tokens[i].Start, tokens[i].End = origins[t.Start], origins[t.End]
	}
	return tokens
}

// Encode runs the model. It never truncates: the result is the zero Encoding if there are no
// tokens or more than MaxTokens, if one is not the model's, or after Close.
func (e *Encoder) Encode(tokens []tokenizer.Token) Encoding {
	foreign := func(t tokenizer.Token) bool { return t.ID < 0 || int(t.ID) >= e.Vocabulary }
	e.mu.RLock()
	defer e.mu.RUnlock()
	if e.pack == nil || len(tokens) == 0 || len(tokens) > e.maxTokens || slices.ContainsFunc(tokens, foreign) {
		return Encoding{}
	}
	b := e.buffers.Get().(*buffers)
	defer e.buffers.Put(b)

	// Two allocations, so that keeping the vector does not keep the token vectors alive.
	out := Encoding{make([]float32, e.Width), tokens, make([]float32, len(tokens)*e.Width)}
	e.pack.forward(e.kernels, out.TokenVectors, tokens, b)
	if e.poolCLS {
		unitSum(out.Vector, out.TokenVectors[:e.Width])
	} else {
		unitSum(out.Vector, out.TokenVectors)
	}
	return out
}

// unitSum sets sum, which starts at zero, to the direction of the mean of rows.
//
//go:norace
func unitSum(sum, rows []float32) {
	for ; len(rows) > 0; rows = rows[len(sum):] {
		for i, v := range rows[:len(sum)] {
			sum[i] += v
		}
	}
	scale := float32(1 / max(math.Sqrt(float64(kernel.DotFloat(sum, sum))), 1e-12))
	for i := range sum {
		sum[i] *= scale
	}
}

// Close waits for running calls to Encode and unmaps the weights.
func (e *Encoder) Close() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.pack == nil {
		return nil
	}
	p := e.pack
	e.pack = nil
	return p.mapping.Unmap()
}
