package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sooner-llm/sooner/internal/hub"
	"github.com/sooner-llm/sooner/semcache"
)

const (
	dim = 384
	// A longer prompt is represented by its sentences alone, which is cheaper to embed.
	maxTextBytes = 200
	minSentence  = 20
)

var sentence = regexp.MustCompile(`(?:[^.?!。？！\n]|\.\S)+[.?!。？！]*`)

// loadVectors reads the file of little-endian float32 vectors, first making it
// from the prompts in the data folder if it does not exist.
func loadVectors(path, data string, count int) ([][]float32, error) {
	raw, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if raw, err = embedPrompts(data, count); err == nil {
			err = os.WriteFile(path, raw, 0o644)
		}
	}
	if err != nil {
		return nil, err
	}
	if len(raw) < 4*dim*count {
		return nil, fmt.Errorf("%s holds %d vectors, and this run needs %d", path, len(raw)/4/dim, count)
	}
	flat := make([]float32, dim*count)
	for i := range flat {
		flat[i] = math.Float32frombits(binary.LittleEndian.Uint32(raw[4*i:]))
	}
	return slices.Collect(slices.Chunk(flat, dim)), nil
}

// embedPrompts returns count distinct vectors, in random order.
func embedPrompts(data string, count int) ([]byte, error) {
	texts, err := readTexts(data)
	if err != nil {
		return nil, err
	}
	if len(texts) < count {
		return nil, fmt.Errorf("-data %q has %d distinct texts, and this run needs %d", data, len(texts), count)
	}
	log.Printf("embedding %d of %d texts", count, len(texts))
	model, err := semcache.Load(context.Background(), hub.English, nil)
	if err != nil {
		return nil, err
	}
	defer model.Close()

	var raw []byte
	seen := map[[dim]float32]bool{} // texts that differ only in case or unknown tokens share a vector
	for _, text := range texts {
		vector, err := model.Embed(context.Background(), text)
		if err != nil {
			return nil, err
		}
		if key := [dim]float32(vector); !seen[key] {
			seen[key] = true
			if raw, err = binary.Append(raw, binary.LittleEndian, vector); err != nil || len(seen) == count {
				return raw, err
			}
		}
	}
	return nil, fmt.Errorf("the texts gave %d distinct vectors, and this run needs %d", len(seen), count)
}

// readTexts returns the distinct short prompts and sentences of longer ones.
func readTexts(data string) ([]string, error) {
	files, err := filepath.Glob(filepath.Join(data, "*", "*.jsonl"))
	if err != nil {
		return nil, err
	}
	distinct := map[string]bool{}
	for _, file := range files {
		content, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		for line := range bytes.Lines(content) {
			var row struct{ Prompt, A, B string }
			if err := json.Unmarshal(line, &row); err != nil {
				return nil, fmt.Errorf("%s: %w", file, err)
			}
			for _, text := range []string{row.Prompt, row.A, row.B} {
				for _, part := range split(text) {
					distinct[part] = true
				}
			}
		}
	}
	delete(distinct, "")
	texts := slices.Sorted(maps.Keys(distinct))
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(texts), func(i, j int) { texts[i], texts[j] = texts[j], texts[i] })
	return texts, nil
}

func split(text string) (parts []string) {
	if len(text) <= maxTextBytes {
		return []string{text}
	}
	for _, s := range sentence.FindAllString(text, -1) {
		if s = strings.TrimSpace(s); minSentence <= len(s) && len(s) <= maxTextBytes {
			parts = append(parts, s)
		}
	}
	return parts
}
