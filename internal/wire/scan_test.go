package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"pgregory.net/rapid"
)

// checkAgainstJSONText holds the scanner to jsontext's verdicts, spans and strings.
func checkAgainstJSONText(t rapid.TB, src []byte) {
	var d document
	err := d.parse(src)
	if err != nil && strings.Contains(err.Error(), "nested") {
		return // jsontext goes deeper
	}
	lenient := []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
	if want := jsontext.Value(src).IsValid(lenient...); want != (err == nil) {
		t.Fatalf("parse(%q) = %v, but jsontext says valid = %v", src, err, want)
	}
	if err != nil {
		return
	}
	strict := jsontext.Value(src).IsValid()
	if err := d.ambiguity(); strict != (err == nil) {
		t.Fatalf("ambiguity(%q) = %v, but jsontext says valid = %v", src, err, strict)
	}
	if !strict {
		return
	}
	want := jsontext.Value(bytes.Clone(src))
	if err := want.Compact(); err != nil || !bytes.Equal(compact(src), want) || d.spaced == bytes.Equal(want, d.root().raw()) {
		t.Fatalf("compact(%q) = %q, spaced = %v; want %q (%v)", src, compact(src), d.spaced, want, err)
	}
	dec := jsontext.NewDecoder(bytes.NewReader(src))
	for i := uint32(0); ; {
		tok, err := dec.ReadToken()
		if errors.Is(err, io.EOF) && int(i) == len(d.tokens) {
			return
		}
		if tok.Kind() == '}' || tok.Kind() == ']' {
			continue
		}
		v := value{&d, i}
		if !jsontext.Value(v.raw()).IsValid() || jsontext.Value(v.raw()).Kind() != tok.Kind() || tok.Kind() == '"' && !v.is(tok.String()) {
			t.Fatalf("in %q, token %d is %q with text %q; want %v", src, i, v.raw(), v.text(), tok)
		}
		i++
	}
}

var jsonFragments = []string{
	"{", "}", "[", "]", ",", ":", `"`, `"a"`, `"\u0061"`, `"a":`, " ", "\n", "\t", "\x00", "\x1f", "\x7f", "!", "#",
	"0", "1", "-", ".", "e", "E+", "01", "true", "false", "null", "nul", `\`, `\\`, `\"`, `\/`, `\x`, `\u`, `\u00e9`, `\u00G0`,
	`\ud83d`, `\ude00`, `\uFFFD`, "\xff", "\xfe", "\xed\xa0\x80", "中", "eight by", `{"a":1,"a":2}`,
}

func TestScannerAgreesWithJSONText(t *testing.T) {
	fragments := rapid.SliceOfN(rapid.SampledFrom(jsonFragments), 0, 5)
	rapid.Check(t, func(t *rapid.T) {
		valid := spell(t, genJSON(t, 3))
		checkAgainstJSONText(t, []byte(valid))
		for range 20 {
			noise := strings.Join(fragments.Draw(t, "noise"), "")
			at := rapid.IntRange(0, len(valid)).Draw(t, "at")
			for _, src := range []string{noise, `"` + noise + `"`, valid[:at], valid[:at] + noise + valid[at:]} {
				checkAgainstJSONText(t, []byte(src))
			}
		}
	})
}

func TestEveryByteAtEveryPlaceInAString(t *testing.T) {
	for c := range 256 {
		for at := 1; at < 18; at++ {
			src := []byte(`"abcdefgh ijklmnop!"`)
			src[at] = byte(c)
			checkAgainstJSONText(t, src)
		}
	}
}

func TestDuplicateKeysInWideObjects(t *testing.T) {
	for _, width := range []int{1, 15, 16, 17, 100} {
		var members string
		for i := range width {
			members += fmt.Sprintf(`"k%d":0,`, i)
		}
		for _, last := range []int{0, width - 1, width} {
			checkAgainstJSONText(t, fmt.Appendf(nil, `{%s"k%d":0}`, members, last))
		}
	}
}

func TestLimits(t *testing.T) {
	nested := func(n int) []byte { return []byte(strings.Repeat("[", n) + strings.Repeat("]", n)) }
	var d document
	if err := d.parse(nested(MaxDepth)); err != nil {
		t.Errorf("at the depth limit: %v", err)
	}
	// Starting just short of the limit saves scanning millions of values.
	full := document{src: []byte("[0,0]"), canonical: make([]byte, 5), tokens: make([]token, MaxValues-2, MaxValues)}
	if full.scanValue(0, 0, 0); full.err == nil || !strings.Contains(full.err.Error(), "values") {
		t.Errorf("past the limit on values: %v", full.err)
	}
	for want, src := range map[string][]byte{
		"nested": nested(MaxDepth + 1),
		"larger": make([]byte, MaxSize+1),
	} {
		if err := d.parse(src); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func FuzzScan(f *testing.F) {
	for _, seed := range append(jsonFragments, richAnswer) {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, src []byte) { checkAgainstJSONText(t, src) })
}
