package bench

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/pelletier/go-toml/v2/unstable"
	"github.com/sooner-llm/sooner/internal/configfile"
	"github.com/sooner-llm/sooner/internal/table"
	"github.com/sooner-llm/sooner/router"
)

// A Change sets one key of the config file.
type Change struct {
	Key   string `json:"key"`   // with dots, as in semantic.min_score
	Value string `json:"value"` // as TOML spells it
}

func (c Change) String() string {
	if strings.HasPrefix(c.Key, "fitted.") && len(c.Value) > 100 {
		return fmt.Sprintf("%s = (%s of weights)", c.Key, humanize.Bytes(uint64(len(c.Value))))
	}
	return c.Key + " = " + c.Value
}

// tunable lists what tuning sets, and what its results rest on.
func tunable(c router.Config) []Change {
	memory := strconv.FormatInt(c.MaxMemory, 10)
	if c.MaxMemory%(1<<20) == 0 {
		memory = fmt.Sprintf(`"%dMiB"`, c.MaxMemory>>20)
	}
	return []Change{
		{"small", strconv.Quote(c.Small)},
		{"large", strconv.Quote(c.Large)},
		{"ttl", strconv.Quote(durationText(c.TTL))},
		{"max_memory", memory},
		{"semantic.model", strconv.Quote(c.Semantic.Model)},
		{"semantic.url", strconv.Quote(c.Semantic.URL)},
		{"semantic.strictness", strconv.Quote(string(cmp.Or(c.Semantic.Strictness, "balanced")))},
		{"semantic.threshold", fmt.Sprint(c.Semantic.Threshold)},
		{"semantic.min_score", fmt.Sprint(c.Semantic.MinScore)},
		{"routes.auto.large_share", fmt.Sprint(c.Routes["auto"].LargeShare)},
		{"fitted.verifier", strconv.Quote(c.Fitted.Verifier)},
		{"fitted.classifier", strconv.Quote(c.Fitted.Classifier)},
	}
}

func changes(before, after router.Config) []Change {
	old := tunable(before)
	return slices.DeleteFunc(tunable(after), func(c Change) bool { return slices.Contains(old, c) })
}

// durationText drops the zero minutes and seconds.
func durationText(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

func compact(text string) string { return strings.ReplaceAll(text, " ", "") }

// CanReplace refuses a path where [Tuning.Save] would lose something: a file that is no config, or one with
// settings that are neither tuned nor in the file at from.
func CanReplace(path, from string) error {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || path == from {
		return nil // Save reports a path that cannot be written
	}
	var old, next map[string]any
	if err := configfile.Load(path, &old); err != nil {
		return fmt.Errorf("it would replace a file that is no config: %w", err)
	}
	if from != "" {
		if err := configfile.Load(from, &next); err != nil {
			return err
		}
	}
	if key := lost(old, next, ""); key != "" {
		return fmt.Errorf("%s has its own %s, which would be lost: remove the file, or start from it with --config", path, key)
	}
	return nil
}

// lost returns the first key that tuning does not set and that differs in next, or "".
func lost(old, next map[string]any, prefix string) string {
	for _, name := range slices.Sorted(maps.Keys(old)) {
		key := prefix + strings.ToLower(name)
		if inner, isTable := old[name].(map[string]any); isTable {
			nextInner, _ := next[name].(map[string]any)
			if key = lost(inner, nextInner, key+"."); key != "" {
				return key
			}
		} else if !reflect.DeepEqual(old[name], next[name]) && !slices.ContainsFunc(tunable(router.Config{}), func(c Change) bool { return c.Key == key }) {
			return key
		}
	}
	return ""
}

// Save writes the tuned settings to path, with the other settings and the comments of the file at from,
// which may be path itself or "". Readers see the old file or the new one, never a part.
func (t *Tuning) Save(path, from string) error {
	var text []byte
	var before router.Config
	if from != "" {
		file, err := table.Open(from, "")
		if err == nil {
			before, err = loadConfig(from)
		}
		if err != nil {
			return err
		}
		text, _ = io.ReadAll(file) // it is in memory
	}
	for _, c := range changes(before, t.Config) {
		text = set(text, strings.Split(c.Key, "."), c.Value)
	}

	mode := fs.FileMode(0o600) // it may hold keys
	if real, err := filepath.EvalSymlinks(path); err == nil {
		info, err := os.Stat(real)
		if err != nil || !info.Mode().IsRegular() {
			return errors.Join(fmt.Errorf("%s is not a plain file", path), err)
		}
		path, mode = real, info.Mode().Perm()
	}
	if source, err := os.Stat(from); err == nil {
		mode &= source.Mode().Perm() | 0o600 // its keys must reach no new readers
	}
	next, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(next.Name())
	_, err = next.Write(text)
	if err = errors.Join(err, next.Chmod(mode), next.Sync(), next.Close()); err != nil {
		return err
	}
	if written, err := loadConfig(next.Name()); err != nil || len(changes(written, t.Config)) > 0 {
		return errors.Join(fmt.Errorf("could not edit %s as it is laid out: make the changes by hand, from --json", from), err)
	}
	return os.Rename(next.Name(), path)
}

// loadConfig also takes the file of a daemon in a fleet.
func loadConfig(path string) (router.Config, error) {
	var file struct {
		router.Config
		configfile.Daemon
	}
	err := configfile.Load(path, &file)
	return file.Config, err
}

// set gives a key a value in a valid TOML document, and leaves every other byte as it is.
func set(text []byte, key []string, value string) []byte {
	e := editor{key: key, depth: -1}
	var parser unstable.Parser
	var current []string
	newline := "\n"
	if bytes.Contains(text, []byte("\r\n")) {
		newline = "\r\n"
	}
	if len(text) > 0 && text[len(text)-1] != '\n' {
		text = append(text, newline...)
	}
	if len(key) == 1 {
		e.depth = 0
	}
	for parser.Reset(text); parser.NextExpression(); {
		node := parser.Expression()
		if node.Kind == unstable.KeyValue {
			e.visit(text, current, node, endOfLine(text, int(node.Raw.Offset+node.Raw.Length)), false)
			continue
		}
		var end int
		if current, end = keyOf(node); e.within(current) && len(current) == len(key)-1 {
			e.offer(len(current), endOfLine(text, end), false)
		}
	}
	switch rest := strings.Join(key[max(e.depth, 0):], ".") + " = " + value; {
	case e.to > 0:
		return slices.Concat(text[:e.from], []byte(value), text[e.to:])
	case e.inline && bytes.HasPrefix(bytes.TrimSpace(text[e.at:]), []byte("}")):
		return slices.Concat(text[:e.at], []byte(" "+rest), text[e.at:])
	case e.inline:
		return slices.Concat(text[:e.at], []byte(" "+rest+","), text[e.at:])
	case e.depth >= 0:
		return slices.Concat(text[:e.at], []byte(rest+newline), text[e.at:])
	case len(text) > 0:
		text = append(text, newline...)
	}
	last := len(key) - 1
	return append(text, "["+strings.Join(key[:last], ".")+"]"+newline+key[last]+" = "+value+newline...)
}

// An editor looks for a key's value, and for the best place to add the key.
type editor struct {
	key      []string
	from, to int // of the value

	at, depth int // a place, and the length of the name of the table that it is in
	inline    bool
}

// within reports whether a table holds the key, at any depth. Letter case does not matter to the loader.
func (e *editor) within(table []string) bool {
	return len(table) <= len(e.key) && slices.EqualFunc(table, e.key[:len(table)], strings.EqualFold)
}

func (e *editor) offer(depth, at int, inline bool) {
	if depth >= e.depth {
		e.at, e.depth, e.inline = at, depth, inline
	}
}

// visit reads a key and its value. after is where a sibling could go.
func (e *editor) visit(text []byte, table []string, node *unstable.Node, after int, inline bool) {
	own, end := keyOf(node)
	full, value := slices.Concat(table, own), node.Value()
	start := len(text) - len(bytes.TrimLeft(text[end:], " \t="))
	switch {
	case e.within(full) && len(full) == len(e.key):
		e.from, e.to = start, int(node.Raw.Offset+node.Raw.Length)
	case e.within(full) && value.Kind == unstable.InlineTable:
		e.offer(len(full), start+1, true)
		for children := value.Children(); children.Next(); {
			if child := children.Node(); child.Kind == unstable.KeyValue {
				e.visit(text, full, child, start+1, true)
			}
		}
	case len(table) < len(e.key) && len(full) >= len(e.key) && e.within(full[:len(e.key)-1]):
		e.offer(len(table), after, inline)
	}
}

func keyOf(node *unstable.Node) (key []string, end int) {
	for parts := node.Key(); parts.Next(); {
		part := parts.Node()
		key, end = append(key, string(part.Data)), int(part.Raw.Offset+part.Raw.Length)
	}
	return key, end
}

func endOfLine(text []byte, from int) int { return from + bytes.IndexByte(text[from:], '\n') + 1 }
