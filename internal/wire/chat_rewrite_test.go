package wire

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

// In these bodies M stands for the messages.
var rewrites = []struct {
	body  string
	edits Edits
	want  string
}{
	{`{ "model" : "auto" , M, "x":1.50 }`, Edits{Model: `a"b`}, `{ "model" : "a\"b" , M, "x":1.50 }`},
	{`{M}`, Edits{Model: "m"}, `{M,"model":"m"}`},
	{`{"model":"\u006d",M}`, Edits{Model: "m", AskUsage: true, Drop: []string{"messages", "n"}, TokenField: oldCapField}, ""},

	{`{"stream":true,M}`, Edits{AskUsage: true}, `{"stream":true,M,"stream_options":{"include_usage":true}}`},
	{`{"stream":true,"stream_options":null,M}`, Edits{AskUsage: true}, `{"stream":true,"stream_options":{"include_usage":true},M}`},
	{`{"stream":true,"stream_options":{"x":1},M}`, Edits{AskUsage: true}, `{"stream":true,"stream_options":{"x":1,"include_usage":true},M}`},
	{`{"stream":true,"stream_options":{"include_usage":false,"x":1},M}`, Edits{AskUsage: true}, `{"stream":true,"stream_options":{"include_usage":true,"x":1},M}`},
	{`{"stream":true,"stream_options":{"include_usage":true},M}`, Edits{AskUsage: true}, ""},
	{`{"stream":true,M}`, Edits{AskUsage: true, Drop: []string{"stream_options"}}, ""},

	{`{M}`, Edits{CapTokens: 9}, `{M,"max_completion_tokens":9}`},
	{`{M}`, Edits{CapTokens: 9, TokenField: oldCapField}, `{M,"max_tokens":9}`},
	{`{"max_tokens":5,M}`, Edits{CapTokens: 9}, ""},
	{`{"max_tokens":-1,M}`, Edits{CapTokens: 9}, `{"max_tokens":9,M}`},
	{`{"max_tokens":50,M}`, Edits{CapTokens: 9, TokenField: newCapField}, `{"max_completion_tokens":9,M}`},
	{`{"max_tokens":50,M}`, Edits{TokenField: newCapField, Drop: []string{oldCapField}}, `{"max_completion_tokens":50,M}`},
	{`{"max_tokens":null,"max_completion_tokens":5,M}`, Edits{CapTokens: 9}, ""},
	{`{"max_tokens":7,"max_completion_tokens":5,M}`, Edits{TokenField: oldCapField}, `{"max_tokens":5,M}`},
	{`{"max_tokens":7,"max_completion_tokens":null,M}`, Edits{TokenField: newCapField}, `{"max_completion_tokens":7,M}`},

	{`{"a":1, "b":[2], M, "c":3, "d":4, "e":5}`, Edits{Drop: []string{"a", "b", "c", "e"}, Model: "m"}, `{M, "d":4,"model":"m"}`},

	{
		`{"messages":[{"role":"user","name":"a","content":[{"type":"text","text":"a"},{"type":"file","file":{"text":"a"}}]},` +
			`{"content":"a\n","role":"assistant","tool_calls":[{"id":"a","function":{"name":"a","arguments":"{\"a\":1}"}}]}],"x":"a"}`,
		Edits{Text: strings.ToUpper},
		`{"messages":[{"role":"user","name":"a","content":[{"type":"text","text":"A"},{"type":"file","file":{"text":"a"}}]},` +
			`{"content":"A\n","role":"assistant","tool_calls":[{"id":"a","function":{"name":"a","arguments":"{\"A\":1}"}}]}],"x":"a"}`,
	},
	{`{M}`, Edits{Text: strings.ToLower}, ""},
}

func TestRewrite(t *testing.T) {
	for _, c := range rewrites {
		r := parse(t, strings.Replace(c.body, "M", hello, 1))
		got := Chat.Rewrite(r, c.edits)
		if c.want == "" && &got[0] != &r.Body[0] || c.want != "" && string(got) != strings.Replace(c.want, "M", hello, 1) {
			t.Errorf("%s with %+v:\n got %s\nwant %s", c.body, c.edits, got, c.want)
		}
	}
}

// checkRewrite holds Rewrite to the same edits made on a decoded copy.
func checkRewrite(t rapid.TB, r *Request, drop string, limit uint8, oldSpelling bool) {
	e := Edits{Model: "routed", AskUsage: true, CapTokens: int(limit), Drop: []string{drop}, Text: strings.Clone}
	if oldSpelling {
		e.TokenField = oldCapField
	}
	after := parse(t, string(Chat.Rewrite(r, e)))
	want, got := decode(t, r.Body).(map[string]any), decode(t, after.Body).(map[string]any)
	if _, kept := got[drop]; kept && drop != "messages" {
		t.Fatalf("%q is still in %s", drop, after.Body)
	}
	switch drop {
	case "model", "messages", "stream", "stream_options", oldCapField, newCapField:
		return
	}
	if after.Model != "routed" || r.Stream && !after.WantsUsage || limit > 0 && (after.MaxTokens == 0 || after.MaxTokens > int(limit)) {
		t.Fatalf("%s with %+v became %s", r.Body, e, after.Body)
	}
	for _, edited := range []string{drop, "model", "stream_options", oldCapField, newCapField} {
		delete(want, edited)
		delete(got, edited)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatal(diff)
	}
}

func TestRewriteChangesNothingElse(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		request := genRequest(t)
		for _, key := range []string{oldCapField, newCapField} {
			if limit := rapid.SampledFrom([]literal{"", "null", "3", "500"}).Draw(t, key); limit != "" {
				request = append(request, pair{key, limit})
			}
		}
		drop := rapid.SampledFrom(request).Draw(t, "drop").key
		checkRewrite(t, parse(t, spell(t, request)), drop, rapid.Uint8().Draw(t, "cap"), rapid.Bool().Draw(t, "old"))
	})
}

func FuzzRewrite(f *testing.F) {
	for _, c := range rewrites {
		f.Add([]byte(strings.Replace(c.body, "M", hello, 1)), "a", uint8(9), false)
	}
	f.Fuzz(func(t *testing.T, body []byte, drop string, limit uint8, oldSpelling bool) {
		if r, err := Chat.Parse(body); err == nil {
			checkRewrite(t, r, drop, limit, oldSpelling)
		}
	})
}
