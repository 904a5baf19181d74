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
	"github.com/sooner-llm/sooner/internal/kernel"
	"github.com/sooner-llm/sooner/semcache"
)

const (
	dim         = 384
	vectorBytes = 4 * dim
	maxTexts    = 112_000 // about as many as the labelled data has
	// A longer prompt is represented by its sentences alone, which is cheaper to embed.
	maxTextBytes = 200
	minSentence  = 20
)

var sentence = regexp.MustCompile(`(?:[^.?!。？！\n]|\.\S)+[.?!。？！]*`)

// loadVectors reads the file of little-endian float32 vectors, first adding to it if it is too short:
// the embeddings of up to maxTexts prompts in the data folder, and then blends of those.
func loadVectors(path, data string, count int) ([][]float32, error) {
	raw, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if len(raw) < count*vectorBytes {
		if texts := min(count, maxTexts); len(raw) < texts*vectorBytes {
			if raw, err = embedPrompts(data, texts); err != nil {
				return nil, err
			}
		}
		raw = appendBlends(raw, count)
		if err := os.WriteFile(path, raw, 0o644); err != nil {
			return nil, err
		}
	}
	return slices.Collect(slices.Chunk(floats(raw[:count*vectorBytes]), dim)), nil
}

func floats(raw []byte) []float32 {
	flat := make([]float32, len(raw)/4)
	for i := range flat {
		flat[i] = math.Float32frombits(binary.LittleEndian.Uint32(raw[4*i:]))
	}
	return flat
}

// appendBlends brings the vectors up to count. Each new one is a text's plus a lesser part of
// another's, as if a question had gained a clause. No query goes into one.
func appendBlends(raw []byte, count int) []byte {
	raw = slices.Grow(raw, count*vectorBytes-len(raw))
	for id := len(raw) / vectorBytes; id < count; id++ {
		random := rand.New(rand.NewPCG(2, uint64(id)))
		draw := func() []float32 {
			return floats(raw[(queries+random.IntN(maxTexts-queries))*vectorBytes:][:vectorBytes])
		}
		blend, other, part := draw(), draw(), 0.3+0.5*random.Float32()
		for i := range blend {
			blend[i] += part * other[i]
		}
		length := float32(math.Sqrt(float64(kernel.DotFloat(blend, blend))))
		for _, v := range blend {
			raw = binary.LittleEndian.AppendUint32(raw, math.Float32bits(v/length))
		}
	}
	return raw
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
