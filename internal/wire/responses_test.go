package wire

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const richResponsesRequest = `{"model":"m","store":false,"instructions":"rules","max_output_tokens":99,"tools":[{"type":"function","name":"f"}],"input":[
	{"role":"user","content":"go"},{"type":"reasoning","id":"rs_1","summary":[],"encrypted_content":"gAAA"},
	{"type":"message","id":"msg_1","role":"assistant","content":[{"type":"output_text","text":"Looking."}]},
	{"type":"function_call","id":"fc_1","call_id":"c1","name":"f","arguments":"{}"},{"type":"function_call","call_id":"c2","name":"f","arguments":"{}"},
	{"type":"function_call_output","call_id":"c1","output":"42"},{"role":"user","content":[{"type":"input_text","text":"and?"}]}]}`

func TestParseResponses(t *testing.T) {
	r := parseIn(t, Responses, richResponsesRequest)
	var turns []string
	for _, turn := range r.Turns {
		turns = append(turns, turn.Role+":"+string(turn.Text)+turn.CallID)
	}
	if !slices.Equal(turns, []string{"system:rules", "user:go", "assistant:Looking.c1", "tool:42", "user:and?"}) || r.Uncacheable != "" ||
		r.Stateful || !r.HasToolTurns || r.HasMedia || string(r.Question) != "and?" || string(r.Seal) != "rs_1" || r.MaxTokens != 99 {
		t.Errorf("got %q of %+v", turns, r)
	}
	for from, keyed := range map[string]bool{"msg_1": false, "fc_1": false, "rs_1": true, "gAAA": true, "c2": true, "rules": true, "42": true, "Looking": true} {
		if other := parseIn(t, Responses, strings.Replace(richResponsesRequest, from, "other", 1)); (scope(other) != scope(r)) != keyed {
			t.Errorf("%s is in the key: %t", from, !keyed)
		}
	}
}

func TestResponsesThatCannotBeCached(t *testing.T) {
	const ask = `"store":false,"input":"q"`
	for members, want := range map[string]string{
		`"input":"q"`:                                                                  "set store to false",
		`"input":"q","store":null`:                                                     "set store to false",
		ask + `,"previous_response_id":"resp_1"`:                                       "previous_response_id",
		ask + `,"conversation":{"id":"conv_1"}`:                                        "conversation",
		ask + `,"background":true`:                                                     "background",
		ask + `,"prompt":{"id":"pmpt_1"}`:                                              "stored prompt",
		ask + `,"prompt_cache_options":{"prewarm":true}`:                               "warms",
		ask + `,"prompt_cache_options":{"comparison_response_id":"resp_1"}`:            diagnostics,
		ask + `,"tools":[{"type":"web_search"}]`:                                       hostedTool,
		ask + `,"tools":[{"type":"shell"}]`:                                            hostedTool,
		`"store":false,"input":[{"id":"msg_1"}]`:                                       "refers to",
		`"store":false,"input":[{"type":"reasoning"}]`:                                 "refers to",
		`"store":false,"input":[{"type":"additional_tools","tools":[{"type":"mcp"}]}]`: hostedTool,
		`"store":false,"input":[{"type":"function_call_output","output":[{"type":"input_file","file_url":"https://a.example/b"}]}]`:         "remote media",
		`"store":false,"input":[{"type":"computer_call_output","output":{"type":"computer_screenshot","image_url":"https://a.example/b"}}]`: "remote media",
	} {
		if got := parseIn(t, Responses, "{"+members+"}").Uncacheable; !strings.Contains(got, want) {
			t.Errorf("%s: got %q", members, got)
		}
	}
}

const richResponse = `{"id":"resp_1","object":"response","status":"completed","error":null,"model":"m","service_tier":"flex","metadata":{"trace":"first"},"user":"first",
	"output":[{"type":"message","id":"msg_a","role":"assistant","status":"completed","content":[{"type":"output_text","text":"Hello","annotations":[{"a":1}]}]},
	{"type":"reasoning","id":"rs_b","summary":[{"type":"summary_text","text":"hm"}],"encrypted_content":"gAAA\/"},
	{"type":"function_call","id":"fc_c","call_id":"c1","name":"f","arguments":"{\"a\":1}","status":"completed"}],
	"usage":{"input_tokens":240,"input_tokens_details":{"cached_tokens":200,"cache_write_tokens":30,"cache_write_tokens_details":{"ttl_12h_tokens":20}},"output_tokens":7}}`

func TestReplayResponse(t *testing.T) {
	a := readIn(t, Responses, richResponse)
	if a.Usage != (Usage{240, 200, 30, 20, 7, true}) || !a.Signed || a.CallID != "c1" || a.ID != "resp_1" || a.ServiceTier != "flex" || a.Text() != "Hello" || a.Flaw(true) != "" {
		t.Errorf("got %+v", a)
	}
	// Reasoning and what follows it keep their ids, and the first caller's bookkeeping stays with that caller.
	second := Responses.For(parseIn(t, Responses, `{"input":"q","metadata":{ "trace":"second" }}`))
	want := strings.NewReplacer("resp_1", "resp_x", "msg_a", "msg_x0", `"trace":"first"`, `"trace":"second"`, `"user":"first"`, `"user":null`).Replace(string(a.Body))
	if got := string(second.AppendPlain(nil, a, "x")); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	checkRoundTrip(t, second, a)

	_, events, _ := assembleIn(t, Responses, string(Responses.AppendStream(nil, a, "x", true)))
	var order []string
	for _, e := range events {
		order = append(order, strings.TrimPrefix(string(e.name), "response."))
	}
	if want := strings.Fields(`created in_progress
		output_item.added content_part.added output_text.delta output_text.annotation.added output_text.done content_part.done output_item.done
		output_item.added reasoning_summary_part.added reasoning_summary_text.delta reasoning_summary_text.done reasoning_summary_part.done output_item.done
		output_item.added function_call_arguments.delta function_call_arguments.done output_item.done completed`); !slices.Equal(order, want) {
		t.Errorf("got the events %q", order)
	}
}

// Python's SDK raises if an item's id changes on the way.
func TestAJoinedMessageHasOneID(t *testing.T) {
	const whole = `{"type":"message","id":"msg_a","content":[]}`
	_, events, _ := assembleIn(t, Responses, sse(`{"type":"response.output_item.added","item":{"type":"message","id":"msg_a"}}`,
		`{"type":"response.output_item.done","item":`+whole+`}`, `{"type":"response.completed","response":{"output":[`+whole+`]}}`))
	for _, e := range events {
		if joined := Responses.AppendEvent(nil, e, "x", true); !strings.Contains(string(joined), `"msg_x0"`) {
			t.Errorf("got %s", joined)
		}
	}
}

func TestFlawedResponses(t *testing.T) {
	for _, c := range []struct{ from, to, want string }{
		{`"status":"completed"`, `"status":"queued"`, `status "queued"`},
		{`"status":"completed"`, `"status":"incomplete","incomplete_details":{"reason":"max_output_tokens"}`, cutByLength},
		{`"type":"output_text"`, `"type":"refusal"`, "refusal"},
		{`:1}","status"`, `:","status"`, "tool arguments are not JSON"},
	} {
		if got := readIn(t, Responses, strings.Replace(richResponse, c.from, c.to, 1)).Flaw(false); got != c.want {
			t.Errorf("%s: got %q", c.to, got)
		}
	}
	const done = `{"type":"response.output_item.done","item":{"type":"message","content":[{"type":"output_text","text":"Hello"}]}}`
	for _, end := range []string{`{"type":"response.in_progress"}`, `{"type":"error","code":"server_error"}`, `{"type":"response.failed","response":{"output":[]}}`} {
		if a, _, err := assembleIn(t, Responses, sse(done, end)); err == nil {
			t.Errorf("%s ended the answer %s", end, a.Body)
		}
	}
	if _, events, err := assembleIn(t, Responses, sse(done, terminator)); err == nil || !events[1].Last {
		t.Errorf("an early terminator would be relayed: %v", err)
	}
	if a, _, err := assembleIn(t, Responses, sse(done, `{"type":"response.completed","response":{"status":"completed","output":[]}}`)); err != nil || a.Text() != "Hello" {
		t.Errorf("an end that does not repeat the items gave %+v, %v", a, err)
	}
}

func TestResponsesSurviveAStream(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := func() string { return genText.Draw(t, "text") }
		parts := func(kind string) (list []any) {
			for range rapid.IntRange(0, 2).Draw(t, "parts") {
				list = append(list, append(shuffled{{"type", kind}, {"text", text()}}, genUnknown(t, 1)...))
			}
			return list
		}
		output := []any{}
		for range rapid.IntRange(0, 4).Draw(t, "items") {
			item := [][]pair{
				{{"type", "message"}, {"content", parts("output_text")}},
				{{"type", "reasoning"}, {"summary", parts("summary_text")}, {"content", parts("reasoning_text")}, {"encrypted_content", text()}},
				{{"type", "function_call"}, {"call_id", text()}, {"name", "f"}, {"arguments", spell(t, genJSON(t, 1))}},
				{{"type", "custom_tool_call"}, {"call_id", text()}, {"input", text()}},
				{{"type", "novel"}},
			}[rapid.IntRange(0, 4).Draw(t, "kind")]
			output = append(output, shuffled(slices.Concat(item, []pair{{"id", "it_" + text()}}, genUnknown(t, 1))))
		}
		response := shuffled{{"id", text()}, {"status", "completed"}, {"output", output}, {"usage", ordered{{"input_tokens", literal("3")}}}}
		checkRoundTrip(t, Responses, readIn(t, Responses, spell(t, append(response, genUnknown(t, 2)...))))
	})
}
