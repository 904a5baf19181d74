package main

import (
	"context"
	"encoding/gob"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sooner-llm/sooner/internal/encoder"
	"github.com/sooner-llm/sooner/internal/hub"
)

// embedded holds one model's vectors by prompt. A prompt that is too long for it has none.
type embedded struct {
	id      string
	vectors map[string][]float32
}

// embedRows embeds the prompts that the file in cacheDir does not hold yet, and adds them to it.
func embedRows(name, cacheDir string, rows []row) (embedded, error) {
	modelDir, err := hub.Fetch(context.Background(), name, nil)
	if err != nil {
		return embedded{}, err
	}
	packDir, err := hub.PackDir()
	if err != nil {
		return embedded{}, err
	}
	enc, err := encoder.Open(modelDir, packDir)
	if err != nil {
		return embedded{}, err
	}
	defer enc.Close()

	e := embedded{enc.ID(), map[string][]float32{}}
	path := filepath.Join(cacheDir, e.id+".gob")
	if err := e.load(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return e, err
	}
	known := len(e.vectors)
	for _, r := range rows {
		if _, ok := e.vectors[r.Prompt]; !ok {
			e.vectors[r.Prompt] = enc.Encode(enc.Tokenize(r.Prompt)).Vector
		}
	}
	if len(e.vectors) == known {
		return e, nil
	}
	return e, e.save(path)
}

func (e *embedded) load(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return gob.NewDecoder(file).Decode(&e.vectors)
}

func (e *embedded) save(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(gob.NewEncoder(file).Encode(e.vectors), file.Close())
}
