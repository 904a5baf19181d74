package semcache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/sooner-llm/sooner/internal/encoder"
	"github.com/sooner-llm/sooner/internal/hub"
	"github.com/sooner-llm/sooner/internal/tokenizer"
)

// maxBytesPerToken is about twice what prose takes in any script. It lets a
// huge text be refused by its length alone.
const maxBytesPerToken = 24

var errClosed = errors.New("the embedding model is closed")

// Model is the built-in [Embedder]: a sentence-transformers model run in this
// process. Only a Model lets the cache compare two questions word by word, so
// give it to [New] as it is, not wrapped.
type Model struct {
	name string

	mu      sync.RWMutex     // held for reading while the mapped weights are in use
	encoder *encoder.Encoder // nil once closed
}

// Load opens a model by its Hugging Face name, or from a folder. The empty name
// is the default, multilingual model. A named model is downloaded once into the
// user's cache, with calls to progress if that is not nil.
func Load(ctx context.Context, nameOrFolder string, progress func(done, total int64)) (*Model, error) {
	dir, err := hub.Fetch(ctx, cmp.Or(nameOrFolder, hub.Default), progress)
	if err != nil {
		return nil, err
	}
	packDir, err := hub.PackDir()
	if err != nil {
		return nil, err
	}
	e, err := encoder.Open(dir, packDir)
	if err != nil {
		return nil, err
	}
	return &Model{name: e.ID(), encoder: e}, nil
}

// Name identifies the model's exact weights.
func (m *Model) Name() string { return m.name }

// Embed returns the text's vector, or [ErrTooLong].
func (m *Model) Embed(ctx context.Context, text string) ([]float32, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	tokens, err := m.tokenize(text)
	if err != nil {
		return nil, err
	}
	encoding, err := m.encode(tokens)
	if err != nil {
		return nil, err
	}
	return encoding.Vector, nil
}

// Close waits for the calls in flight and releases the weights. Later calls fail.
func (m *Model) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.encoder == nil {
		return nil
	}
	e := m.encoder
	m.encoder = nil
	return e.Close()
}

func (m *Model) tokenize(text string) ([]tokenizer.Token, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if m.encoder == nil {
		return nil, errClosed
	}
	limit := m.encoder.MaxTokens()
	if len(text) > limit*maxBytesPerToken {
		return nil, fmt.Errorf("%w: %d bytes, and it reads %d tokens", ErrTooLong, len(text), limit)
	}
	tokens := m.encoder.Tokenize(text)
	if len(tokens) > limit {
		return nil, fmt.Errorf("%w: %d tokens, and it reads %d", ErrTooLong, len(tokens), limit)
	}
	return tokens, nil
}

func (m *Model) encode(tokens []tokenizer.Token) (*encoder.Encoding, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if m.encoder == nil {
		return nil, errClosed
	}
	return new(m.encoder.Encode(tokens)), nil
}
