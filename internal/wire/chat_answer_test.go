package wire

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// richAnswer has everything that a replay must keep.
const richAnswer = `{"id":"chatcmpl-1","object":"chat.completion","created":7,"model":"m","system_fingerprint":"fp","x_top":{"a":[1]},
"choices":[
 {"index":0,"x_choice":"c","finish_reason":"stop",
  "logprobs":{"content":[{"token":"你","logprob":-0.5,"bytes":[228],"top_logprobs":[]}],"refusal":null},
  "message":{"role":"assistant","content":"你好 \"you\"\n","refusal":null,"reasoning_content":"hm","x_message":[true],
   "annotations":[{"type":"url_citation","url_citation":{"start_index":0,"end_index":1,"title":"t","url":"u"}}],
   "reasoning_details":[{"type":"reasoning.text","text":"a","index":0},{"type":"reasoning.text","text":"b","index":0}]}},
 {"index":1,"finish_reason":"tool_calls","logprobs":null,
  "message":{"role":"assistant","content":null,"tool_calls":[
   {"id":"c1","type":"function","function":{"name":"f","arguments":"{\"a\":1}"},"extra_content":{"google":{"thought_signature":"s"}}},
   {"id":"c2","type":"function","function":{"name":"g","arguments":"{}"}}]}}],
"usage":{"prompt_tokens":10,"completion_tokens":5,"total_tokens":15,"prompt_tokens_details":{"cached_tokens":4,"cache_write_tokens":2}}}`

func read(t rapid.TB, body string) *Answer {
	t.Helper()
	return readIn(t, Chat, body)
}

func answerWith(message, finish string) string {
	return fmt.Sprintf(`{"choices":[{"message":{%s},"finish_reason":%s}]}`, message, finish)
}

func TestReadAnswer(t *testing.T) {
	body := []byte("\n\n" + richAnswer + "\n")
	a, err := Chat.ReadAnswer(body)
	if err != nil {
		t.Fatal(err)
	}
	clear(body)
	if a.Model != "m" || a.Usage != (Usage{10, 4, 2, 0, 5, true}) || !a.ToolCalls || !a.Signed || a.CallID != "c1" || a.Text() != "你好 \"you\"\n" || a.Flaw(false) != "" {
		t.Errorf("got %+v, text %q, flaw %q", a, a.Text(), a.Flaw(false))
	}
	wantSameJSON(t, Chat.AppendPlain(nil, a, `2"`), []byte(strings.Replace(richAnswer, "chatcmpl-1", `chatcmpl-2\"`, 1)))
	if reloaded := read(t, string(a.Body)); !bytes.Equal(reloaded.Body, a.Body) || reloaded.id != a.id {
		t.Errorf("reloaded as %s", reloaded.Body)
	}
	got := Chat.AppendPlain([]byte("x"), read(t, ` {"choices":[{"message":{}}]}`), "2")
	if string(got) != `x{"id":"chatcmpl-2","choices":[{"message":{}}]}` {
		t.Errorf("an answer without an id became %s", got)
	}
}

func TestReadAnswerRejects(t *testing.T) {
	for _, body := range []string{
		``, `<html>`, `[]`, `{}`, `{"choices":[]}`, `{"choices":[{"delta":{}}]}`, richAnswer[:200],
		`{"error":{"code":502},"choices":[{"message":{"content":"a"},"finish_reason":"stop"}]}`,
	} {
		if _, err := Chat.ReadAnswer([]byte(body)); err == nil {
			t.Errorf("accepted %s", body)
		}
	}
}

func TestUsageSpellings(t *testing.T) {
	for members, want := range map[string]Usage{
		`"usage":null`: {},
		`"usage":{"prompt_tokens":0,"completion_tokens":0}`:                                 {},
		`"usage":{"prompt_tokens":9,"completion_tokens":2,"prompt_cache_hit_tokens":6}`:     {9, 6, 0, 0, 2, true},
		`"usage":{"prompt_tokens":9,"completion_tokens":2},"timings":{"cache_n":6}`:         {9, 6, 0, 0, 2, true},
		`"timings":{"cache_n":6,"prompt_n":3,"predicted_n":2}`:                              {9, 6, 0, 0, 2, true},
		`"usage":{"prompt_tokens":9,"completion_tokens":-2,"prompt_cache_hit_tokens":1e99}`: {9, 9, 0, 0, 0, true},
	} {
		if got := read(t, `{"choices":[{"message":{}}],`+members+`}`).Usage; got != want {
			t.Errorf("%s: got %+v, want %+v", members, got, want)
		}
	}
}

func TestSigned(t *testing.T) {
	for message, want := range map[string]bool{
		`"content":"\"signature\":\"a\"","reasoning_content":"b"`:         false,
		`"reasoning_details":[{"type":"reasoning.text","signature":""}]`:  false,
		`"reasoning_details":[{"type":"reasoning.text","signature":"a"}]`: true,
		`"reasoning_details":[{"type":"reasoning.encrypted","data":"a"}]`: true,
		`"encrypted_content":"a"`: true,
	} {
		if got := read(t, answerWith(message, `"stop"`)).Signed; got != want {
			t.Errorf("%s: got %v", message, got)
		}
	}
}

func TestFlaw(t *testing.T) {
	const good = `"content":"{}"`
	call := func(arguments string) string {
		return `"tool_calls":[{"function":{"name":"f","arguments":"{}"}},{"function":{"name":"g","arguments":"` + arguments + `"}}]`
	}
	for body, want := range map[string]string{
		answerWith(good, `"stop"`):             "",
		answerWith(call("[]"), `"stop"`):       "",
		answerWith(call("[]"), `"tool_calls"`): "",
		answerWith(`"tool_calls":[{"type":"custom","custom":{"name":"f","input":"ls"}}]`, `"tool_calls"`): "",
		answerWith(good, `"length"`):                                                    "cut by length",
		answerWith(good, `"content_filter"`):                                            "content filter",
		answerWith(good, `"error"`):                                                     `finish reason "error"`,
		answerWith(good, `null`):                                                        "no finish reason",
		answerWith(good, `"tool_calls"`):                                                "tool call is missing",
		answerWith(good, `"stop","error":{"code":502}`):                                 "error in a choice",
		answerWith(`"content":" \n\u3000"`, `"stop"`):                                   "empty answer",
		answerWith(`"content":null,"reasoning":"a"`, `"stop"`):                          "empty answer",
		answerWith(good+`,"refusal":"no"`, `"stop"`):                                    "refusal",
		answerWith(`"content":"{"`, `"stop"`):                                           "answer is not JSON",
		answerWith(`"content":"\ud800"`, `"stop"`):                                      defectReasons[ambiguous],
		answerWith(call("{"), `"tool_calls"`):                                           "tool arguments are not JSON",
		answerWith(`"function_call":{"name":"f","arguments":"{"}`, `"function_call"`):   "tool arguments are not JSON",
		answerWith(`"tool_calls":[{"function":{"arguments":"{}"}}]`, `"tool_calls"`):    "tool call has no name",
		answerWith(good, `"stop","content_filter_results":{"hate":{"filtered":false}}`): "",
		answerWith(good, `"stop","content_filter_results":{"hate":{"filtered":true}}`):  "content filter",
		answerWith(good, `"stop"},{"message":{"content":"1"},"finish_reason":"length"`): "cut by length",
		`{"prompt_filter_results":[{"content_filter_results":{"jailbreak":{"filtered":true}}}],` + answerWith(good, `"stop"`)[1:]: "content filter",
	} {
		if got := read(t, body).Flaw(true); got != want {
			t.Errorf("%s: got %q, want %q", body, got, want)
		}
	}
}

func TestBodies(t *testing.T) {
	r := parse(t, string(ChatRequest("m", "be \"brief\"", "你好\n")))
	if r.Model != "m" || string(r.Turns[0].Text) != `be "brief"` || string(r.Question) != "你好\n" || len(parse(t, string(ChatRequest("m", "", "q"))).Turns) != 1 {
		t.Errorf("ChatRequest gave %s", r.Body)
	}
	a := ChatAnswer("m", "a\n\"b\"")
	if again := read(t, string(a.Body)); a.Text() != "a\n\"b\"" || a.Flaw(false) != "" || again.id != a.id || again.Model != a.Model {
		t.Errorf("ChatAnswer gave %+v", a)
	}

	const auto = `{"id":"auto","object":"model","created":0,"owned_by":"sooner"}`
	for list, want := range map[string]string{
		``:                            `{"object":"list","data":[` + auto + `]}`,
		`{"data":[ ]}`:                `{"data":[` + auto + ` ]}`,
		`{"data":[{"id":"m"}],"x":1}`: `{"data":[` + auto + `,{"id":"m"}],"x":1}`,
		`{"data":[{"id":"auto"}]}`:    `{"data":[{"id":"auto"}]}`,
	} {
		if got := AddModels([]byte(list), []string{"auto"}, false); string(got) != want {
			t.Errorf("AddModels(%s) = %s", list, got)
		}
	}

	if !RefusesUsageOption([]byte(`{"detail":[{"loc":["body","stream_options"]}]}`)) || RefusesUsageOption([]byte(`{"error":"bad model"}`)) {
		t.Error("RefusesUsageOption is wrong")
	}
	if ForPath("/openai/deployments/d/chat/completions") != Chat || ForPath("/v1/chat/completions/id") != nil {
		t.Error("ForPath is wrong")
	}
}

func FuzzReadAnswer(f *testing.F) {
	f.Add([]byte(richAnswer))
	f.Add([]byte(answerWith(`"content":"a"`, `"stop"`)))
	f.Fuzz(func(t *testing.T, body []byte) {
		a, err := Chat.ReadAnswer(body)
		if err != nil {
			return
		}
		if again := read(t, string(Chat.AppendPlain(nil, a, "1"))); again.Text() != a.Text() {
			t.Fatalf("the plain replay says %q, not %q", again.Text(), a.Text())
		}
		stream := Chat.AppendStream(nil, a, "1", true)
		if a.Flaw(false) != "" {
			return
		}
		again, _, err := assemble(t, string(stream))
		if err != nil || again.Faithful() && again.Text() != a.Text() {
			t.Fatalf("the streamed replay of %s is %s (%v)", a.Body, stream, err)
		}
	})
}
