package sim

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	openai "github.com/sashabaranov/go-openai"
)

var thinksAndCalls = Reply{Reasoning: "Let me see.", Text: "One moment.", ToolCalls: []ToolCall{{"c1", "f", `{"a": 1}`}}, CachedTokens: 2, CacheWriteTokens: 1}

// post returns the body of an answer, which must have the status.
func post(t *testing.T, p *Provider, status int, path, key, body string) string {
	t.Helper()
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, path, strings.NewReader(body))
	r.Header = http.Header{"Authorization": {key}, "Anthropic-Version": {"2023-06-01"}}
	if p.ServeHTTP(w, r); w.Code != status {
		t.Fatalf("%s: got %d %s, want %d", body, w.Code, w.Body, status)
	}
	return w.Body.String()
}

func field(t *testing.T, body, name string) string {
	t.Helper()
	var fields map[string]json.RawMessage
	if err := json.Unmarshal([]byte(body), &fields); err != nil {
		t.Fatal(err)
	}
	return string(fields[name])
}

func TestResponsesContinueOnlyFromWhatWasIssued(t *testing.T) {
	p := always(thinksAndCalls)
	const result = `{"type":"function_call_output","call_id":"c1","output":"done"}`
	from := func(answer string) string {
		return `{"input":[` + result + `],"previous_response_id":` + field(t, answer, "id") + `}`
	}
	stored := post(t, p, 200, "/responses", "a", `{"input":"hi"}`)
	unstored := post(t, p, 200, "/responses", "a", `{"input":"hi","store":false}`)
	post(t, p, 200, "/responses", "a", from(stored))
	post(t, p, 400, "/responses", "b", from(stored))
	post(t, p, 400, "/responses", "a", from(unstored))
	post(t, p, 400, "/responses", "a", `{"input":[`+result+`]}`)

	next := `{"input":` + strings.TrimSuffix(field(t, unstored, "output"), "]") + "," + result + `]}`
	post(t, p, 200, "/responses", "a", next)
	post(t, p, 400, "/responses", "a", strings.Replace(next, "rs_sim", "rs_other", 1))
	post(t, p, 404, "/responses", "a", strings.Replace(next, "encrypted_content", "dropped", 1))

	for id, status := range map[string]int{"resp_sim1": 200, "resp_sim2": 404} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/responses/"+id, nil)
		r.Header.Set("Authorization", "a")
		if p.ServeHTTP(w, r); w.Code != status || status == 200 && w.Body.String() != stored {
			t.Errorf("%s: %d %s", id, w.Code, w.Body)
		}
	}
}

func TestThinkingMustReturnAsItWasAndWhereItWas(t *testing.T) {
	p := always(thinksAndCalls)
	const start = `{"max_tokens":9,"messages":[{"role":"user","content":"hi"}`
	post(t, p, 401, "/messages", "", start+"]}")
	answer := post(t, p, 200, "/messages", "a", start+"]}")
	if usage := field(t, answer, "usage"); !strings.Contains(usage, `"cache_creation_input_tokens":1,"cache_read_input_tokens":2,"input_tokens":2,`) {
		t.Errorf("five input tokens are reported as %s", usage)
	}
	next := start + `,{"role":"assistant","content":` + field(t, answer, "content") + `},{"role":"user","content":[{"type":"tool_result","tool_use_id":"c1"}]}]}`
	post(t, p, 200, "/messages", "a", next)
	post(t, p, 200, "/messages", "a", strings.Replace(next, `"hi"`, `[{"type":"text","text":"hi","cache_control":{"type":"ephemeral"}}]`, 1))
	for _, change := range [][2]string{{"Let me", "Let us"}, {`"hi"`, `"hello"`}, {`_id":"c1"`, `_id":"c2"`}, {"max_tokens", "other"}} {
		post(t, p, 400, "/messages", "a", strings.Replace(next, change[0], change[1], 1))
	}
}

func TestTypedStreamsEndOnlyWhenWhole(t *testing.T) {
	for path, end := range map[string]string{"/responses": "event: response.completed\n", "/messages": "event: message_stop\n"} {
		for _, unfinished := range []bool{false, true} {
			p := always(Reply{Text: "one two three four", Unfinished: unfinished})
			got := post(t, p, 200, path, "a", `{"stream":true,"max_tokens":9,"input":"hi","messages":[{"role":"user","content":"hi"}]}`)
			if !strings.Contains(got, `" two"`) || strings.Contains(got, "three") == unfinished || strings.Contains(got, end) == unfinished {
				t.Errorf("%s, unfinished %v:\n%s", path, unfinished, got)
			}
		}
	}
}

func TestEmbeddings(t *testing.T) {
	var p Provider
	client, _ := serve(t, &p)
	for _, format := range []openai.EmbeddingEncodingFormat{"float", "base64"} {
		for _, c := range []struct {
			input any
			want  []string
		}{{"a", []string{"a"}}, {[]string{"b", "a"}, []string{"b", "a"}}, {[]int{1, 2}, []string{"[1,2]"}}, {[][]int{{3}, {1, 2}}, []string{"[3]", "[1,2]"}}} {
			got, err := client.CreateEmbeddings(t.Context(), openai.EmbeddingRequest{Model: "e", Input: c.input, Dimensions: 5, EncodingFormat: format})
			if err != nil || len(got.Data) != len(c.want) {
				t.Fatalf("%v: %+v, %v", c.input, got, err)
			}
			for i, d := range got.Data {
				if d.Index != i || len(d.Embedding) != 5 || !slices.Equal(d.Embedding, Vector("e", c.want[i], 5)) || slices.Equal(d.Embedding, Vector("e", "other", 5)) {
					t.Errorf("%v in %s: %+v", c.input, format, d)
				}
			}
		}
	}
	for _, input := range []string{`""`, `[]`, `["a",""]`, `null`} {
		post(t, &p, 400, "/embeddings", "a", fmt.Sprintf(`{"input":%s}`, input))
	}
}
