package main

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/sooner-llm/sooner/internal/encoder"
	"github.com/sooner-llm/sooner/internal/kernel"
	"github.com/sooner-llm/sooner/internal/verify"
)

// A row is a line of a labelled file: a pair, or a request in a stream.
type row struct {
	A, B          string
	Same          bool
	Prompt, Class string
}

func readRows(path string) ([]row, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var rows []row
	for decoder := json.NewDecoder(file); ; {
		var r row
		if err := decoder.Decode(&r); errors.Is(err, io.EOF) {
			return rows, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s, row %d: %w", path, len(rows)+1, err)
		}
		rows = append(rows, r)
	}
}

// A text is a question with everything that the verifier is told about it.
type text struct {
	raw      string
	question *verify.Question
	encoding encoder.Encoding
}

func cosine(a, b *text) float32 { return kernel.DotFloat(a.encoding.Vector, b.encoding.Vector) }

// A corpus encodes texts, and keeps the encodings on disk because they take most of a run's time.
type corpus struct {
	encoder *encoder.Encoder
	dir     string
}

// read returns nil for a text that is longer than the encoder reads.
func (c *corpus) read(raw string) *text {
	tokens := c.encoder.Tokenize(raw)
	if len(tokens) > c.encoder.MaxTokens() {
		return nil
	}
	sum := sha256.Sum256([]byte(c.encoder.ID() + raw))
	path := filepath.Join(c.dir, hex.EncodeToString(sum[:16]))
	dim := c.encoder.Dim()
	values := make([]float32, (len(tokens)+1)*dim)
	data, _ := os.ReadFile(path)
	if _, err := binary.Decode(data, binary.LittleEndian, values); err != nil { // absent, or cut short
		e := c.encoder.Encode(tokens)
		values = append(e.Vector, e.TokenVectors...)
		data, _ = binary.Append(nil, binary.LittleEndian, values)
		_ = os.WriteFile(path, data, 0o600) // it only saves time
	}
	return &text{raw, verify.Read(raw), encoder.Encoding{Vector: values[:dim], Tokens: tokens, TokenVectors: values[dim:]}}
}
