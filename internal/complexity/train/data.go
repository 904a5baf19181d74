package main

import (
	"bytes"
	"embed"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// chat is the source name of the model-labelled examples.
const chat = "chat"

//go:embed examples/*.txt
var exampleFiles embed.FS

// row is a prompt with either the marks that two models earned on it, or a tier as its label.
type row struct {
	Prompt  string  `json:"prompt"`
	SmallOK float64 `json:"small_ok"`
	LargeOK float64 `json:"large_ok"`
	Tier    string  `json:"tier"`
	source  string
}

func (r row) gain() float64 { return r.LargeOK - r.SmallOK }

// readSplit reads every SOURCE.SPLIT.jsonl in dir.
func readSplit(dir, split string) (rows []row, err error) {
	paths, _ := filepath.Glob(filepath.Join(dir, "*."+split+".jsonl"))
	if len(paths) == 0 {
		return nil, fmt.Errorf("no *.%s.jsonl in %s", split, dir)
	}
	for _, path := range paths {
		more, err := readRows(path)
		if err != nil {
			return nil, err
		}
		rows = append(rows, more...)
	}
	return rows, nil
}

func readRows(path string) (rows []row, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	source, _, _ := strings.Cut(filepath.Base(path), ".")
	for line := range bytes.Lines(data) {
		r := row{source: source}
		if err := json.Unmarshal(line, &r); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, len(rows)+1, err)
		}
		rows = append(rows, r)
	}
	return rows, nil
}

// examples returns the model-labelled prompts. A file's name starts with their tier.
func examples() (rows []row) {
	files, _ := exampleFiles.ReadDir("examples") // embedded, so it cannot fail
	for _, file := range files {
		data, _ := exampleFiles.ReadFile("examples/" + file.Name())
		tier, _, _ := strings.Cut(file.Name(), ".")
		for line := range strings.Lines(string(data)) {
			if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
				rows = append(rows, row{Prompt: strings.ReplaceAll(line, `\n`, "\n"), Tier: tier, source: chat})
			}
		}
	}
	return rows
}
