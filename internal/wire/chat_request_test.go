package wire

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	_ "github.com/sooner-llm/sooner/internal/testenv/seeded"
	"pgregory.net/rapid"
)

const hello = `"messages":[{"role":"user","content":"hi"}]`

func parse(t rapid.TB, body string) *Request {
	t.Helper()
	return parseIn(t, Chat, body)
}

// scope and identity join the parts with nothing between, the weakest way to hash them.
func scope(r *Request) string {
	s := string(r.Params)
	for _, turn := range r.Turns {
		s += string(turn.Canonical)
	}
	return s
}

func identity(r *Request) string { return scope(r) + string(r.Question) }

func withParams(params string) string { return "{" + params + "," + hello + "}" }
func withParts(parts string) string {
	return `{"messages":[{"role":"user","content":[` + parts + `]}]}`
}

func TestParse(t *testing.T) {
	r := parse(t, `{"model":"m","stream":true,"stream_options":{"include_usage":true},"service_tier":"flex",
		"max_tokens":9,"max_completion_tokens":7,"temperature":1,"response_format":{"type":"json_schema"},"messages":[
		{"role":"developer","content":[{"type":"text","text":"a"},{"type":"text","text":"b"}]},
		{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:image/png;base64,//AA"}},{"type":"text","text":"c"}]},
		{"role":"assistant","content":null,"tool_calls":[{"id":"c1"},{"id":"c2"}]},
		{"role":"function","content":"42"},
		{"role":"user","content":"\u4e2d\n\ud83d\ude00"}]}`)
	want := &Request{
		Model: "m", Stream: true, WantsUsage: true, ServiceTier: "flex", MaxTokens: 7, Question: []byte("中\n😀"),
		Varied: true, WantsJSON: true, HasMedia: true, HasToolTurns: true,
		Turns: []Turn{
			{Role: "system", Text: []byte("a\nb")},
			{Role: "user", Text: []byte("c")},
			{Role: "assistant", ToolCall: true, CallID: "c1"},
			{Role: "tool", Text: []byte("42")},
			{Role: "user", Text: []byte("中\n😀")},
		},
	}
	if diff := cmp.Diff(want, r, cmpopts.IgnoreUnexported(Request{}, Turn{}), cmpopts.IgnoreFields(Request{}, "Body", "Params"), cmpopts.IgnoreFields(Turn{}, "Canonical")); diff != "" {
		t.Error(diff)
	}

	// Nothing of it shows in the next request.
	model := r.Model
	r.Release()
	r = parse(t, withParams(`"model":"n"`))
	if model != "m" || r.Model != "n" || r.Stream || r.Varied || r.HasMedia || len(r.Turns) != 1 || r.MaxTokens != 0 {
		t.Errorf("after Release: %q, %+v", model, r)
	}
}

func TestParseRejects(t *testing.T) {
	for body, want := range map[string]string{
		``:                `ends too soon`,
		`[]`:              `not an object`,
		`{"messages":[]}`: `no messages`,
		`{"model":"m"}`:   `no messages`,
		`{"messages":[{"role":["content","user"]}]}`:                 `wrong type`,
		`{"messages":[{"role":"user","content":"a","role":"user"}]}`: `repeats`,
		`{"messages":[1]}`:                                           `not an object`,
		`{"messages":[{"content":"x"}]}`:                             `role`,
		`{"messages":[{"role":"user","content":7}]}`:                 `wrong type`,
		`{"messages":[{"role":"user","content":"a","Content":"b"}]}`: `only by case`,
		`{"messages":[{"role":"user","content":"\ud800"}]}`:          `UTF-8`,
		"{\"messages\":[{\"role\":\"user\",\"content\":\"\xff\"}]}":  `UTF-8`,
		withParams(`"n":1`) + "x":                                    `invalid JSON`,
		withParams(`"model":"a","mod\u0065l":"b"`):                   `repeats`,
		withParams(`"x":{"y":[{"a":1,"a":1}]}`):                      `repeats`,
		withParams(`"Stream":true`):                                  `only by case`,
		withParams(`"ſtream":true`):                                  `only by case`,
		withParams(`"stream_options":{"Include_usage":true}`):        `only by case`,
		withParams(`"stream":"true"`):                                `wrong type`,
		withParams(`"temperature":"1"`):                              `wrong type`,
		withParts(`{"type":"text","TEXT":"a"}`):                      `only by case`,
		withParts(`"bare"`):                                          `not an object`,
	} {
		if _, err := Chat.Parse([]byte(body)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", body, err, want)
		}
	}
}

func TestUncacheable(t *testing.T) {
	for body, want := range map[string]string{
		withParams(`"store":false,"audio":null,"enable_search":false,"plugins":[]`): "",
		withParams(`"model":"nousresearch/hermes","tools":[{"type":"function"}]`):   "",
		withParts(`{"type":"text","text":"https://example.com"}`):                   "",
		withParts(`{"type":"file","file":{"file_id":"file-1"}}`):                    "",
		withParams(`"store":true`):                                                  "store is true",
		withParams(`"web_search_options":{}`):                                       "web search",
		withParams(`"audio":{"voice":"alloy"}`):                                     "audio output",
		withParams(`"modalities":["text","audio"]`):                                 "audio output",
		withParams(`"data_sources":[{}]`):                                           "provider data sources",
		withParams(`"tools":[{"type":"function"},{"type":"web_search"}]`):           hostedTool,
		withParams(`"model":"gpt-4o-search-preview"`):                               "search model",
		withParams(`"model":"openai/gpt-6-luna:online"`):                            "search model",
		withParts(`{"type":"image_url","image_url":{"url":"HTTPS:\/\/a.test/b"}}`):  remoteMedia,
		withParts(`{"type":"video_url","video_url":"file:///a.mp4"}`):               remoteMedia,
		`{"messages":[{"role":"assistant","audio":{"id":"a"}}]}`:                    "audio output",
	} {
		if got := parse(t, body).Uncacheable; got != want {
			t.Errorf("%s: got %q, want %q", body, got, want)
		}
	}
}

func TestVaried(t *testing.T) {
	for params, want := range map[string]bool{
		`"temperature":0.99`: false, `"temperature":null`: false, `"temperature":2,"seed":0`: false,
		`"temperature":1.0`: true, `"temperature":1e0,"seed":null`: true,
	} {
		if got := parse(t, withParams(params)).Varied; got != want {
			t.Errorf("%s: got %v", params, got)
		}
	}
}

func TestQuestion(t *testing.T) {
	for template, isQuestion := range map[string]bool{
		`{"messages":[{"role":"user","name":"ann","content":"%s"}]}`:                       true,
		withParts(`{"type":"text","text":"%s"}`):                                           true,
		withParts(`{"type":"text","text":"%s"},{"type":"text","text":"b"}`):                false,
		withParts(`{"type":"input_audio","input_audio":{}},{"type":"text","text":"%s"}`):   false,
		`{"messages":[{"role":"tool","content":"%s"}]}`:                                    false,
		`{"messages":[{"role":"user","content":"%s"},{"role":"assistant","content":"b"}]}`: false,
	} {
		a, b := parse(t, fmt.Sprintf(template, "one")), parse(t, fmt.Sprintf(template, "two"))
		if (string(a.Question) == "one") != isQuestion || (a.Question != nil) != isQuestion || (scope(a) == scope(b)) != isQuestion || identity(a) == identity(b) {
			t.Errorf("%s: question %q, scopes %q and %q", template, a.Question, scope(a), scope(b))
		}
	}
}

func TestEndUserAndTools(t *testing.T) {
	bare := parse(t, withParams(`"user":null`))
	if bare.EndUser != nil || bare.Tools != nil {
		t.Errorf("got %q and %q, want nil", bare.EndUser, bare.Tools)
	}
	seen := map[string]bool{"": true}
	for _, params := range []string{`"user":"a"`, `"user":"b"`, `"user_id":"a"`, `"safety_identifier":"a"`, `"prompt_cache_key":"a"`} {
		r := parse(t, withParams(params))
		if seen[string(r.EndUser)] || identity(r) != identity(bare) {
			t.Errorf("%s: end user %q, identity %q", params, r.EndUser, identity(r))
		}
		seen[string(r.EndUser)] = true
	}
	const tools = `"tools":[{"type":"function"}]`
	a, b := parse(t, withParams(tools)), parse(t, withParams(tools+`,"top_p":1,"seed":1`))
	if a.Tools == nil || !bytes.Equal(a.Tools, b.Tools) || !bytes.Contains(b.Params, b.Tools) {
		t.Errorf("tools %q and %q, params %q", a.Tools, b.Tools, b.Params)
	}
}

func TestNearlyEqualRequestsDiffer(t *testing.T) {
	bodies := []string{
		`{"messages":[{"role":"system","content":"hi"}]}`,
		`{"messages":[{"role":"developer","content":"hi"}]}`,
		`{"messages":[{"role":"user","content":""}]}`,
		`{"messages":[{"role":"user","content":null}]}`,
		`{"messages":[{"role":"user","content":"hi "}]}`,
		`{"messages":[{"role":"user","content":"h"},{"role":"user","content":"i"}]}`,
		withParts(`{"type":"text","text":"h"},{"type":"text","text":"i"}`),
		withParts(`{"type":"text","text":"i"},{"type":"text","text":"h"}`),
		withParts(`{"type":"image_url","image_url":{"url":"data:,a"}}`),
		withParts(`{"type":"image_url","image_url":{"url":"data:,b"}}`),
	}
	for _, params := range []string{
		`"model":"m"`, `"cache_salt":"a"`, `"seed":9007199254740992`, `"seed":9007199254740993`, `"top_p":1`, `"top_p":1.0`,
		`"x":1`, `"x":"1"`, `"x":[1,1]`, `"x":[11]`, `"x":["a","b"]`, `"x":["a\",\"b"]`, `"x":["ab"]`, `"x1":1`, `"x":11`,
		`"x":{"a":1,"b":2}`, `"x":{"b":2,"a":1}`, `"x":{"a":1},"b":2`, `"x":{"stream":true}`, `"x":{}`,
	} {
		bodies = append(bodies, withParams(params))
	}
	seen := map[string]string{}
	for _, body := range bodies {
		id := identity(parse(t, body))
		if other, ok := seen[id]; ok {
			t.Errorf("%s and %s share an identity", body, other)
		}
		seen[id] = body
	}
}

// genRequest returns the keyed part of a request.
func genRequest(t *rapid.T) shuffled {
	var messages []any
	for range rapid.IntRange(1, 3).Draw(t, "turns") {
		var content any = genText.Draw(t, "content")
		if n := rapid.IntRange(0, 2).Draw(t, "parts"); n > 0 {
			var parts []any
			for range n {
				parts = append(parts, append(shuffled{{"type", "text"}, {"text", genText.Draw(t, "text")}}, genUnknown(t, 1)...))
			}
			content = parts
		}
		role := rapid.SampledFrom([]string{"user", "system", "developer", "assistant"}).Draw(t, "role")
		messages = append(messages, append(shuffled{{"role", role}, {"content", content}}, genUnknown(t, 1)...))
	}
	return append(shuffled{{"messages", messages}}, genUnknown(t, 2)...)
}

func TestIdentityIgnoresSpellingAndTransport(t *testing.T) {
	transport := rapid.SliceOfDistinct(rapid.SampledFrom([]pair{
		{"model", "m"}, {"stream", literal("true")}, {"stream_options", ordered{{"include_usage", literal("true")}}},
		{"metadata", ordered{{"a", "b"}}}, {"service_tier", "flex"}, {"prompt_cache_options", ordered{}},
		{"prompt_cache_retention", "24h"}, {"user", "u"},
	}), func(p pair) string { return p.key })
	rapid.Check(t, func(t *rapid.T) {
		request := genRequest(t)
		a := parse(t, spell(t, request))
		b := parse(t, spell(t, append(request, transport.Draw(t, "transport")...)))
		if identity(a) != identity(b) || scope(a) != scope(b) {
			t.Fatalf("%q\n%q", identity(a), identity(b))
		}
	})
	marked := parse(t, withParts(`{"type":"text","text":"a","prompt_cache_breakpoint":{"mode":"explicit"}}`))
	if identity(marked) != identity(parse(t, withParts(`{"text":"a","type":"text"}`))) {
		t.Error("a cache breakpoint changed the identity")
	}
}

// unencode reads one value back from canonical bytes, as JSON.
func unencode(canonical *string, question string) string {
	s := *canonical
	switch s[0] {
	case questionGap:
		*canonical = s[1:]
		return string(quote(question))
	case '"':
		end := strings.IndexByte(s, endOfString)
		*canonical = s[end+1:]
		return string(quote(s[1:end]))
	case '{', '[':
		var parts []string
		for *canonical = s[1:]; !strings.ContainsAny((*canonical)[:1], "}]"); *canonical = strings.TrimPrefix(*canonical, ",") {
			part := unencode(canonical, question)
			if s[0] == '{' {
				part += ":" + unencode(canonical, question)
			}
			parts = append(parts, part)
		}
		closer := (*canonical)[:1]
		*canonical = (*canonical)[1:]
		return s[:1] + strings.Join(parts, ",") + closer
	}
	end := strings.IndexAny(s, `,"]}`)
	*canonical = s[end:]
	return s[:end]
}

// If a request can be rebuilt from its identity, no other request shares it.
func TestIdentityLosesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := parse(t, spell(t, genRequest(t)))
		rest := identity(r)
		params := decode(t, []byte(unencode(&rest, ""))).(map[string]any)
		var messages []any
		// The question is whatever follows the turn with the gap.
		for gap := false; rest != "" && !gap; {
			after := rest
			unencode(&after, "")
			gap = slices.Contains([]byte(rest[:len(rest)-len(after)]), questionGap)
			messages = append(messages, decode(t, []byte(unencode(&rest, after))))
		}
		params["messages"] = messages
		if diff := cmp.Diff(decode(t, r.Body), any(params)); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestShortCutGivesTheSameTurn(t *testing.T) {
	for _, message := range []string{`{"role":"user","content":"a"}`, `{"content":"a","role":"developer"}`} {
		for _, last := range []bool{false, true} {
			var short, long Request
			var a, b Turn
			if err := errors.Join(short.doc.parse([]byte(message)), long.doc.parse([]byte(message)), long.readTurn(&b, long.doc.root(), last)); err != nil {
				t.Fatal(err)
			}
			if !short.readSimpleTurn(&a, short.doc.root(), last) || !cmp.Equal(a, b, cmp.AllowUnexported(Turn{})) || !bytes.Equal(short.Question, long.Question) {
				t.Errorf("%s: got %+v, want %+v", message, a, b)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, body := range benchRequests() {
		f.Add([]byte(body))
	}
	f.Add([]byte(withParts(`{"type":"text","text":"a"},{"type":"image_url","image_url":{"url":"a://b"}}`)))
	f.Fuzz(func(t *testing.T, body []byte) {
		r, err := Chat.Parse(body)
		if err != nil {
			return
		}
		defer r.Release()
		if again := parse(t, string(compact(body))); len(r.Turns) == 0 || identity(again) != identity(r) {
			t.Fatalf("spacing changed the identity of %q", body)
		}
	})
}
