package wire

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

// The property tests build JSON from these, strings and []any.
type (
	literal string // a number, true, false or null
	pair    struct {
		key   string
		value any
	}
	ordered  []pair // an object whose key order means something
	shuffled []pair // one whose order does not
)

// genText favours characters that could confuse an encoding.
var genText = rapid.StringOfN(rapid.RuneFrom([]rune("ab1 \"\\/\n{}[],:\x00þÿ中😀")), 0, 12, -1)

func genJSON(t *rapid.T, depth int) any {
	switch kind := rapid.IntRange(0, 3).Draw(t, "kind"); {
	case kind == 0:
		return rapid.SampledFrom([]literal{"0", "1", "11", "1.0", "-2e+3", "9007199254740993", "true", "false", "null"}).Draw(t, "literal")
	case kind == 1 || depth == 0:
		return genText.Draw(t, "text")
	case kind == 2:
		list := []any{}
		for range rapid.IntRange(0, 3).Draw(t, "length") {
			list = append(list, genJSON(t, depth-1))
		}
		return list
	}
	return ordered(genUnknown(t, depth-1))
}

// genUnknown returns members that no API defines.
func genUnknown(t *rapid.T, depth int) []pair {
	var members []pair
	for _, key := range rapid.SliceOfNDistinct(genText, 0, 2, rapid.ID).Draw(t, "keys") {
		members = append(members, pair{"x" + key, genJSON(t, depth)})
	}
	return members
}

// spell writes v with arbitrary spacing, escapes and order of shuffled objects.
func spell(t *rapid.T, v any) string {
	space := rapid.SampledFrom([]string{"", "", " ", "\r\n\t"}).Draw(t, "space")
	var parts []string
	switch v := v.(type) {
	case literal:
		return space + string(v) + space
	case string:
		if rapid.Bool().Draw(t, "escape") {
			for _, unit := range utf16.Encode([]rune(v)) {
				parts = append(parts, fmt.Sprintf(`\u%04x`, unit))
			}
			return `"` + strings.Join(parts, "") + `"` + space
		}
		return space + string(quote(v))
	case []any:
		for _, element := range v {
			parts = append(parts, spell(t, element))
		}
		return "[" + space + strings.Join(parts, ",") + "]"
	case shuffled:
		return spell(t, ordered(rapid.Permutation(slices.Clone(v)).Draw(t, "order")))
	}
	for _, m := range v.(ordered) {
		parts = append(parts, spell(t, m.key)+":"+spell(t, m.value))
	}
	return "{" + strings.Join(parts, ",") + space + "}"
}

func decode(t rapid.TB, src []byte) (v any) {
	t.Helper()
	dec := json.NewDecoder(strings.NewReader(string(src)))
	dec.UseNumber()
	if err := dec.Decode(&v); err != nil || !json.Valid(src) {
		t.Fatalf("invalid JSON (%v): %s", err, src)
	}
	return v
}

func wantSameJSON(t rapid.TB, got, want []byte) {
	t.Helper()
	if diff := cmp.Diff(decode(t, want), decode(t, got)); diff != "" {
		t.Fatalf("-want +got:\n%s", diff)
	}
}
