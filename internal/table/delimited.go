package table

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// headerWithin is how many lines may come before the header, and the header itself.
const headerWithin = 20

// noSeparator reads a file of one column, whose commas are then text.
const noSeparator = '\x1f'

var sepLine = regexp.MustCompile(`^(?i)"?sep=(.)"?\W*$`)

type header struct {
	line, end int // end is an offset in the text
	separator rune
	cells     []string
	known     int
}

// findHeader takes the line and the separator that give the most known names.
func findHeader(text []byte, index names) (best header, err error) {
	separators := []rune{noSeparator, ',', '\t', ';', '|'}
	var h header
	for line := range bytes.Lines(text) {
		if h.line, h.end = h.line+1, h.end+len(line); h.line > headerWithin {
			break
		}
		if m := sepLine.FindSubmatch(line); m != nil && h.line == 1 {
			separator, _ := utf8.DecodeRune(m[1])
			separators = []rune{separator}
		}
		for _, h.separator = range separators {
			h.cells, _ = newReader(line, h.separator).Read() // a line that is no record is no header
			h.known = 0
			for _, cell := range h.cells {
				if index.column(cell) != "" {
					h.known++
				}
			}
			if h.known > best.known {
				best = h
			}
		}
	}
	if best.known == 0 {
		return best, fmt.Errorf("no header in the first %d lines: add a line that names the columns, from among %s", headerWithin, index)
	}
	return best, nil
}

func newReader(text []byte, separator rune) *csv.Reader {
	r := csv.NewReader(bytes.NewReader(text))
	r.Comma, r.FieldsPerRecord, r.LazyQuotes, r.TrimLeadingSpace = separator, -1, true, separator != '\t'
	return r
}

func readDelimited(text []byte, index names, emit func(Row) error) error {
	h, err := findHeader(text, index)
	if err != nil {
		return err
	}
	columns := make([]string, len(h.cells))
	for i, cell := range h.cells {
		column := index.column(cell)
		if first := slices.Index(columns, column); column != "" && first >= 0 {
			return fmt.Errorf("line %d: %q and %q both name the column %s: rename one", h.line, h.cells[first], cell, column)
		}
		columns[i] = column
	}
	body := text[h.end:]
	for r := newReader(body, h.separator); ; {
		start := r.InputOffset()
		cells, err := r.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		line, _ := r.FieldPos(0)
		row := Row{Line: h.line + line, Cells: map[string]string{}}
		if swallowsLines(cells, body[start:r.InputOffset()], h.separator) {
			return fmt.Errorf(`line %d: a quote is not closed: put the cell in quotes, and double each quote inside it ("")`, row.Line)
		}
		if slices.Equal(cells, h.cells) {
			continue // files were joined
		}
		for i, cell := range cells {
			switch cell = strings.TrimSpace(cell); {
			case cell == "":
			case i >= len(columns):
				return fmt.Errorf("line %d has more cells than the header's %d: put text that holds %q in quotes", row.Line, len(columns), h.separator)
			case columns[i] != "":
				row.Cells[columns[i]] = cell
			}
		}
		if err := emit(row); err != nil {
			return err
		}
	}
}

// swallowsLines reports whether a stray quote has run a cell into the next row. Stray quotes are
// otherwise text, as in a 5" screen.
func swallowsLines(cells []string, record []byte, separator rune) bool {
	if !slices.ContainsFunc(cells, func(cell string) bool { return strings.Contains(cell, "\n") }) {
		return false
	}
	strict := newReader(record, separator)
	strict.LazyQuotes = false
	_, err := strict.Read()
	return err != nil
}
