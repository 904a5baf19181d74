package wire

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const richMessagesRequest = `{"model":"m","max_tokens":99,"metadata":{"user_id":"u"},"system":[{"type":"text","text":"rules"},{"type":"text","text":"date"}],
	"tools":[{"name":"f","input_schema":{"b":1,"a":2}},{"type":"bash_20250124","name":"bash"}],"messages":[{"role":"user","content":"go"},
	{"role":"assistant","content":[{"type":"thinking","thinking":"hm","signature":"sig"},{"type":"tool_use","id":"t1","name":"f","input":{}}]},
	{"role":"user","content":[{"type":"tool_result","tool_use_id":"t1","content":[{"type":"text","text":"42"}]}]}]}`

func TestParseMessages(t *testing.T) {
	r := parseIn(t, Messages, richMessagesRequest)
	var turns []string
	for _, turn := range r.Turns {
		turns = append(turns, turn.Role+":"+string(turn.Text)+turn.CallID)
	}
	if !slices.Equal(turns, []string{"system:rules", "system:date", "user:go", "assistant:t1", "tool:42"}) || r.Uncacheable != "" ||
		!r.HasToolTurns || r.Question != nil || string(r.Seal) != "sig" || r.MaxTokens != 99 || r.EndUser == nil || r.Tools == nil {
		t.Errorf("got %q of %+v", turns, r)
	}
}

func TestDocumentsCountAsText(t *testing.T) {
	r := parseIn(t, Messages, `{"tools":[{"type":"browser_toolset_20260801"}],"messages":[{"role":"user","content":[
		{"type":"document","source":{"type":"text","data":"https://a.example"}},{"type":"document","source":{"type":"content","content":"b"}},
		{"type":"search_result","content":[{"type":"text","text":"c"}]},{"type":"text","text":"q"}]}]}`)
	if string(r.Turns[0].Text) != "https://a.example\nb\nc\nq" || r.Uncacheable != "" || r.Question != nil {
		t.Errorf("got %q, and not cached for %q", r.Turns[0].Text, r.Uncacheable)
	}
}

func TestMessagesIdentity(t *testing.T) {
	const control = `"cache_control":{"type":"ephemeral","ttl":"1h"},`
	changed := func(from, to string) bool {
		other := strings.Replace(richMessagesRequest, from, to, 1)
		if other == richMessagesRequest {
			t.Fatalf("%s is not in the request", from)
		}
		return identity(parseIn(t, Messages, other)) != identity(parseIn(t, Messages, richMessagesRequest))
	}
	for _, at := range []string{`"model"`, `"text":"rules"`, `"name":"f"`, `"id":"t1"`, `"tool_use_id"`, `"text":"42"`} {
		if changed(at, control+at) {
			t.Errorf("a marker at %s is in the key", at)
		}
	}
	if changed(`"go"`, `[{"text":"go","type":"text"}]`) {
		t.Error("a text differs from the block that it stands for")
	}
	for from, to := range map[string]string{
		`"b":1,"a":2`: `"a":2,"b":1`, `"b":1`: control + `"b":1`, `"input":{}`: `"input":{` + control + `"a":1}`, `"sig"`: `"other"`, `99`: `98`,
		`"rules"},{"type":"text","text":"date"`: `"rulesdate"`, `"42"`: `"43"`, `"model"`: `"unheard_of":1,"model"`,
	} {
		if !changed(from, to) {
			t.Errorf("%s in place of %s is not in the key", to, from)
		}
	}
}

func TestMessagesThatCannotBeCached(t *testing.T) {
	const ask = `"messages":[{"role":"user","content":"q"}]`
	const added = `{"type":"tool_addition","tool":{"type":"tool_definition","definition":{"type":"web_search_20260318"}}}`
	for members, want := range map[string]string{
		ask + `,"max_tokens":0`:                                    "warms",
		ask + `,"container":"c"`:                                   "container",
		ask + `,"thread":{"type":"create"}`:                        "thread",
		ask + `,"mcp_servers":[{}]`:                                hostedTool,
		ask + `,"tools":[{"type":"web_search_20260318"}]`:          hostedTool,
		`"messages":[{"role":"system","content":[` + added + `]}]`: hostedTool,
		`"messages":[{"role":"assistant","content":[{"type":"compaction","tool_changes":[` + added + `]}]}]`:                                               hostedTool,
		`"messages":[{"role":"user","content":[{"type":"tool_result","content":[{"type":"image","source":{"type":"url","url":"https://a.example/b"}}]}]}]`: "remote media",
	} {
		if got := parseIn(t, Messages, "{"+members+"}").Uncacheable; !strings.Contains(got, want) {
			t.Errorf("%s: got %q", members, got)
		}
	}
}

func TestCapLeavesAMessagesRequestValid(t *testing.T) {
	for members, want := range map[string]int{`"max_tokens":9000`: 500, `"max_tokens":0`: 0, `"max_tokens":9000,"thinking":{"budget_tokens":2000}`: 2500} {
		r := parseIn(t, Messages, withParams(members))
		if got := parseIn(t, Messages, string(Messages.Rewrite(r, Edits{CapTokens: 500, TokenField: newCapField}))).MaxTokens; got != want {
			t.Errorf("%s: got %d", members, got)
		}
	}
}

const richMessage = `{"id":"msg_1","type":"message","role":"assistant","model":"m","content":[
	{"type":"thinking","thinking":"so\u00e9","signature":"c2ln\/"},{"type":"redacted_thinking","data":"ZGF0YQ=="},
	{"type":"text","text":"Hello","citations":[{"cited_text":"a"},{"cited_text":"b"}]},{"type":"tool_use","id":"t1","name":"f","input":{"b":[1.0],"a":"\""}}],
	"stop_reason":"tool_use","stop_sequence":null,"context_management":{"applied_edits":[]},"usage":{"input_tokens":10,"cache_read_input_tokens":200,
	"cache_creation_input_tokens":30,"cache_creation":{"ephemeral_5m_input_tokens":10,"ephemeral_1h_input_tokens":20},"output_tokens":7}}`

var messageStream = sse(
	`{"type":"message_start","message":{"id":"msg_1","type":"message","role":"assistant","model":"m","content":[],"stop_reason":null,"stop_sequence":null,`+
		`"usage":{"input_tokens":10,"cache_read_input_tokens":200,"cache_creation_input_tokens":30,`+
		`"cache_creation":{"ephemeral_5m_input_tokens":10,"ephemeral_1h_input_tokens":20},"output_tokens":1}}}`,
	`{"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":""}}`, `{"type":"ping"}`,
	`{"type":"content_block_delta","index":0,"delta":{"type":"thinking_delta","thinking":"so"}}`,
	`{"type":"content_block_delta","index":0,"delta":{"type":"thinking_delta","thinking":"\u00e9"}}`,
	`{"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"c2ln\/"}}`,
	`{"type":"content_block_start","index":1,"content_block":{"type":"redacted_thinking","data":"ZGF0YQ=="}}`,
	`{"type":"content_block_start","index":2,"content_block":{"type":"text","text":"","citations":null}}`,
	`{"type":"content_block_start","index":3,"content_block":{"type":"tool_use","id":"t1","name":"f","input":{}}}`,
	`{"type":"content_block_delta","index":3,"delta":{"type":"input_json_delta","partial_json":"{\"b\": [1."}}`,
	`{"type":"content_block_delta","index":2,"delta":{"type":"citations_delta","citation":{"cited_text":"a"}}}`,
	`{"type":"content_block_delta","index":2,"delta":{"type":"citations_delta","citation":{"cited_text":"b"}}}`,
	`{"type":"content_block_delta","index":2,"delta":{"type":"text_delta","text":"Hello"}}`,
	`{"type":"content_block_delta","index":3,"delta":{"type":"input_json_delta","partial_json":"0],\n\"a\": \"\\\"\"}"}}`,
	`{"type":"message_delta","delta":{"stop_reason":"tool_use","stop_sequence":null},"context_management":{"applied_edits":[]},"usage":{"input_tokens":null,"output_tokens":7}}`,
	`{"type":"message_stop"}`)

func TestAssembleMessage(t *testing.T) {
	a, events, err := assembleIn(t, Messages, messageStream)
	if err != nil {
		t.Fatal(err)
	}
	wantSameJSON(t, a.Body, []byte(richMessage))
	if a.Usage != (Usage{240, 200, 30, 20, 7, true}) || a.CallID != "t1" || a.Flaw(true) != "" || !slices.Equal(a.Handles(), []string{"c2ln/", "ZGF0YQ=="}) {
		t.Errorf("got %+v, flaw %q", a, a.Flaw(true))
	}
	if first := slices.IndexFunc(events, func(e Event) bool { return e.Generated }); first != 3 {
		t.Errorf("event %d is the first generated", first)
	}
	if replay := string(Messages.AppendStream(nil, a, "2", true)); !strings.Contains(replay, `"signature":"c2ln\/"`) {
		t.Errorf("the signature's bytes changed: %s", replay)
	}
	checkRoundTrip(t, Messages, a)
}

// LangChain takes a compaction from its delta alone.
func TestReplayCompaction(t *testing.T) {
	a := readIn(t, Messages, `{"content":[{"type":"compaction","content":"so far","signature":"s"},{"type":"text","text":"Hi"}],"stop_reason":"end_turn","usage":{"output_tokens":1}}`)
	if replay := string(Messages.AppendStream(nil, a, "2", true)); !strings.Contains(replay, `{"type":"compaction_delta","content":"so far"}`) || !a.Signed {
		t.Errorf("signed %t, replayed as %s", a.Signed, replay)
	}
	checkRoundTrip(t, Messages, a)
}

func TestFlawedMessages(t *testing.T) {
	const failed = "an error"
	for _, c := range []struct{ from, to, want string }{
		{`"stop_reason":"tool_use"`, `"stop_reason":"max_tokens"`, cutByLength},
		{`"stop_reason":"tool_use"`, `"stop_reason":"refusal"`, "refusal"},
		{`"stop_reason":"tool_use"`, `"stop_reason":"pause_turn"`, `stop reason "pause_turn"`},
		{`"stop_reason":"tool_use"`, `"stop_reason":null`, failed},
		{`{"type":"ping"}`, `{"type":"error","error":{"type":"overloaded_error"}}`, failed},
		{`{"type":"message_stop"}`, `{"type":"ping"}`, defectReasons[unterminated]},
		{`"output_tokens":7`, `"output_tokens":7,"iterations":[{"type":"fallback_message"}]`, "the provider fell back to another model"},
		{`[1.`, `[[1.`, defectReasons[unmerged]},
		{`text_delta`, `novel_delta`, defectReasons[unmerged]},
		{`"index":1`, `"index":5`, defectReasons[unmerged]},
	} {
		got := failed
		if a, _, err := assembleIn(t, Messages, strings.Replace(messageStream, c.from, c.to, 1)); err == nil {
			got = a.Flaw(false)
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", c.to, got, c.want)
		}
	}
}

func TestMessagesSurviveAStream(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := func() string { return genText.Draw(t, "text") }
		content := []any{}
		for range rapid.IntRange(0, 4).Draw(t, "blocks") {
			block := [][]pair{
				{{"type", "text"}, {"text", text()}},
				{{"type", "text"}, {"text", text()}, {"citations", []any{ordered{{"cited_text", text()}}}}},
				{{"type", "thinking"}, {"thinking", text()}, {"signature", text()}},
				{{"type", "redacted_thinking"}, {"data", text()}},
				{{"type", "tool_use"}, {"id", text()}, {"name", "f"}, {"input", ordered(genUnknown(t, 2))}},
				{{"type", "compaction"}, {"content", text()}, {"encrypted_content", text()}},
				{{"type", "novel"}, {"text", text()}},
			}[rapid.IntRange(0, 6).Draw(t, "kind")]
			content = append(content, shuffled(append(block, genUnknown(t, 1)...)))
		}
		usage := append(shuffled{{"input_tokens", literal("3")}, {"output_tokens", literal("4")}}, genUnknown(t, 1)...)
		message := shuffled{{"id", text()}, {"content", content}, {"stop_reason", "stop_sequence"}, {"stop_sequence", text()}, {"usage", usage}}
		checkRoundTrip(t, Messages, readIn(t, Messages, spell(t, append(message, genUnknown(t, 2)...))))
	})
}
