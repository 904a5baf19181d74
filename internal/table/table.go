// Package table reads users' CSV, TSV and JSON Lines, as people and spreadsheets save them.
package table

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/width"
)

// Columns maps each column that a reader wants to its other spellings, with spaces between them.
// Letter case, spaces, hyphens and underscores in a name do not matter. Other columns are passed over.
type Columns map[string]string

// A Row is one record that is not empty.
type Row struct {
	// Line is where the row starts in the file, from 1.
	Line int
	// Cells holds the columns that have a value. A JSON value other than a string is its JSON text.
	Cells map[string]string
	// JSON is the row's whole object, if the file is JSON.
	JSON []byte

	index names
}

// WithoutColumns returns the row's JSON less its columns, other than those in keep.
func (r Row) WithoutColumns(keep ...string) []byte {
	var object map[string]jsontext.Value
	_ = json.Unmarshal(r.JSON, &object) // it has been read once
	maps.DeleteFunc(object, func(key string, _ jsontext.Value) bool {
		column := r.index.column(key)
		return column != "" && !slices.Contains(keep, column)
	})
	text, _ := json.Marshal(object, json.Deterministic(true))
	return text
}

// Read calls each for every row, in order. An error from each ends the reading, and is returned
// with the row's line. The text is UTF-8, or UTF-16 with a byte-order mark: see [Open] for others.
func Read(r io.Reader, columns Columns, each func(Row) error) error {
	text, err := readText(r)
	if err != nil {
		return err
	}
	rows := 0
	emit := func(row Row) error {
		if len(row.Cells) == 0 {
			return nil
		}
		rows++
		if err := each(row); err != nil {
			return fmt.Errorf("line %d: %w", row.Line, err)
		}
		return nil
	}
	switch {
	case len(bytes.TrimSpace(text)) == 0:
		return errors.New("the file is empty")
	case jsonStart.Match(text[:min(len(text), 4096)]):
		err = readJSON(text, columns.index(), emit)
	default:
		err = readDelimited(text, columns.index(), emit)
	}
	if err == nil && rows == 0 {
		err = errors.New("the file has no rows")
	}
	return err
}

// names maps folded spellings to columns.
type names map[string]string

func (c Columns) index() names {
	index := names{}
	for column, others := range c {
		for _, spelling := range append(strings.Fields(others), column) {
			index[fold(spelling)] = column
		}
	}
	return index
}

func (n names) column(spelling string) string { return n[fold(spelling)] }

func (n names) String() string {
	return strings.Join(slices.Compact(slices.Sorted(maps.Values(n))), ", ")
}

func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) || strings.ContainsRune("_-*:", r) {
			return -1
		}
		return unicode.ToLower(r)
	}, width.Fold.String(name))
}

// Bool reads a yes or a no, as English and Chinese spreadsheets write them.
func Bool(cell string) (bool, error) {
	switch fold(cell) {
	case "true", "t", "yes", "y", "1", "1.0", "same", "是", "对", "對", "真", "相同":
		return true, nil
	case "false", "f", "no", "n", "0", "0.0", "different", "否", "错", "錯", "假", "不同":
		return false, nil
	}
	return false, fmt.Errorf("%.40q is neither true nor false", cell)
}
