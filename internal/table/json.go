package table

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// jsonStart allows for a comment or a code fence on top, so that the error is about that line.
var jsonStart = regexp.MustCompile("^(\\s*(#|//|```).*\n)*\\s*(\\[\\s*)?\\{")

// readJSON reads objects one after another, on one line each or not, or in one array.
func readJSON(text []byte, index names, emit func(Row) error) error {
	d := jsontext.NewDecoder(bytes.NewBuffer(text))
	line, counted := 1, 0
	for {
		rest := bytes.TrimLeft(text[d.InputOffset():], " \t\r\n,")
		start := len(text) - len(rest)
		line, counted = line+bytes.Count(text[counted:start], []byte("\n")), start

		var object map[string]jsontext.Value
		var err error
		switch kind := d.PeekKind(); {
		case kind == '[' && d.StackDepth() == 0, kind == ']':
			_, err = d.ReadToken()
		case kind == '{', kind == 0:
			err = json.UnmarshalDecode(d, &object)
		default:
			err = errors.New("want an object in braces")
		}
		if errors.Is(err, io.EOF) && len(rest) == 0 {
			return nil
		} else if err != nil {
			return fmt.Errorf("line %d is not a whole JSON object: %w", line, err)
		}
		cells, err := cellsOf(object, index)
		if err != nil {
			return fmt.Errorf("line %d: %w", line, err)
		}
		if err := emit(Row{line, cells, text[start:d.InputOffset()], index}); err != nil {
			return err
		}
	}
}

func cellsOf(object map[string]jsontext.Value, index names) (map[string]string, error) {
	cells, spelt := map[string]string{}, map[string]string{}
	for key, value := range object {
		column := index.column(key)
		if column == "" {
			continue
		}
		if other := spelt[column]; other != "" {
			return nil, fmt.Errorf("%q and %q both name the field %s: rename one", min(key, other), max(key, other), column)
		}
		if spelt[column] = key; value.Kind() == 'n' {
			continue
		}
		if value.Kind() == '"' {
			value, _ = jsontext.AppendUnquote(nil, value) // the decoder has checked it
		}
		if cell := string(value); strings.TrimSpace(cell) != "" {
			cells[column] = cell
		}
	}
	if len(spelt) == 0 && len(object) > 0 {
		return nil, fmt.Errorf("it has none of the fields %s", index)
	}
	return cells, nil
}
