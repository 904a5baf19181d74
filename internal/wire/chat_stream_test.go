package wire

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func sse(data ...string) string { return "data: " + strings.Join(data, "\n\ndata: ") + "\n\n" }

func delta(members string) string {
	return `{"id":"c","choices":[{"index":0,"delta":{` + members + `}}]}`
}

const stop = `{"id":"c","choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}`

func assemble(t rapid.TB, stream string) (*Answer, []Event, error) {
	t.Helper()
	return assembleIn(t, Chat, stream)
}

func wantAssembled(t rapid.TB, stream, want string) {
	t.Helper()
	a, _, err := assemble(t, stream)
	if err != nil || a.defect != sound {
		t.Fatalf("%s\ngave %+v, %v", stream, a, err)
	}
	wantSameJSON(t, a.Body, []byte(want))
}

func TestAssembleMessages(t *testing.T) {
	for name, c := range map[string]struct {
		deltas []string
		want   string
	}{
		"text": {
			[]string{`"role":"assistant","content":"","refusal":null`, `"reasoning":"a"`, `"reasoning":"b","content":null`, `"content":"ha"`, `"content":"ha"`},
			`"content":"haha","reasoning":"ab","refusal":null`,
		},
		"interleaved tool calls": {
			[]string{
				`"tool_calls":[{"index":1,"id":"b","type":"function","function":{"name":"g","arguments":""}}]`,
				`"tool_calls":[{"index":0,"id":"a","type":"function","function":{"name":"f","arguments":"["}}]`,
				`"tool_calls":[{"index":1,"id":"","function":{"name":null,"arguments":"{"}},{"index":0,"function":{"arguments":"]"}}]`,
				`"tool_calls":[{"index":1,"id":"b","type":"function","function":{"name":"g","arguments":"}"}}]`,
			},
			`"content":null,"tool_calls":[{"id":"a","type":"function","function":{"name":"f","arguments":"[]"}},{"id":"b","type":"function","function":{"name":"g","arguments":"{}"}}]`,
		},
		"Gemini's calls without index": {
			[]string{
				`"tool_calls":[{"id":"a","function":{"name":"f","arguments":"["},"extra_content":{"google":{"thought_signature":"s"}}}]`,
				`"tool_calls":[{"id":"b","function":{"name":"f","arguments":"{"}}]`,
				`"tool_calls":[{"function":{"arguments":"}"}}]`,
				`"tool_calls":[{"id":"a","function":{"arguments":"]"}}]`,
				`"tool_calls":[{"id":"","function":{"name":"f","arguments":"1"}}]`,
			},
			`"content":null,"tool_calls":[{"id":"a","function":{"name":"f","arguments":"[]"},"extra_content":{"google":{"thought_signature":"s"}}},` +
				`{"id":"b","function":{"name":"f","arguments":"{}"}},{"id":"","function":{"name":"f","arguments":"1"}}]`,
		},
		"legacy function call": {
			[]string{`"function_call":{"name":"f","arguments":"{"}`, `"function_call":{"arguments":"}"}`},
			`"content":null,"function_call":{"name":"f","arguments":"{}"}`,
		},
		"reasoning blocks": {
			[]string{
				`"reasoning_details":[{"type":"reasoning.text","text":"a","index":0,"format":"f"}]`,
				`"reasoning_details":[{"type":"reasoning.text","text":"b","index":0,"format":"f"}]`,
				`"reasoning_details":[{"type":"reasoning.text","signature":"s","index":0}]`,
				`"reasoning_details":[{"type":"reasoning.text","text":"c","index":0}]`,
				`"reasoning_details":[{"type":"reasoning.encrypted","data":"d","index":0}]`,
				`"reasoning_details":[{"type":"reasoning.encrypted","data":"e","index":0}]`,
				`"reasoning_details":[]`,
			},
			`"content":null,"reasoning_details":[{"type":"reasoning.text","text":"ab","signature":"s","index":0,"format":"f"},{"type":"reasoning.text","text":"c","index":0},` +
				`{"type":"reasoning.encrypted","data":"d","index":0},{"type":"reasoning.encrypted","data":"e","index":0}]`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			var stream string
			for _, d := range c.deltas {
				stream += sse(delta(d))
			}
			wantAssembled(t, stream+sse(stop, terminator),
				`{"id":"c","object":"chat.completion","choices":[{"index":0,"finish_reason":"stop","message":{"role":"assistant",`+c.want+`}}]}`)
		})
	}
}

func TestAssembleAzure(t *testing.T) {
	const blank = `{"id":"","object":"","created":0,"model":"",`
	const full = `{"id":"c","object":"chat.completion.chunk","created":7,"model":"m",`
	verdict := func(filtered bool) string {
		return blank + fmt.Sprintf(`"choices":[{"index":0,"finish_reason":null,"content_filter_results":{"hate":{"filtered":%v}},"content_filter_offsets":{"end_offset":1}}]}`, filtered)
	}
	start := sse(blank+`"choices":[],"prompt_filter_results":[{"prompt_index":0}]}`,
		full+`"obfuscation":"xyz","choices":[{"index":0,"delta":{"content":"a"},"content_filter_results":{}}]}`,
		full+`"obfuscation":"x","choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}`)
	wantAssembled(t, start+sse(verdict(false), terminator),
		`{"id":"c","object":"chat.completion","created":7,"model":"m","prompt_filter_results":[{"prompt_index":0}],"choices":[
		{"index":0,"finish_reason":"stop","message":{"role":"assistant","content":"a"},"content_filter_results":{"hate":{"filtered":false}}}]}`)
	if a, _, err := assemble(t, start+sse(verdict(true), verdict(false), terminator)); err != nil || a.Flaw(false) != "content filter" {
		t.Errorf("a late verdict gave %+v, %v", a, err)
	}
}

func TestStreamEndings(t *testing.T) {
	const failed = "error"
	text := delta(`"content":"a"`)
	notMerged := defectReasons[unmerged]
	var wide string
	for i := range maxWidth {
		wide += fmt.Sprintf(`"x%d":1,`, i)
	}
	for stream, want := range map[string]string{
		": ping\n\n" + sse(text, `{"error":null,"choices":[]}`, stop, terminator): "",
		sse(text, stop) + "data: [DONE]":                                          "",
		sse(text, stop):                                                           defectReasons[unterminated],
		"":                                                                        failed,
		sse(terminator):                                                           failed,
		sse(text):                                                                 failed,
		sse(text, terminator):                                                     failed,
		sse(text) + "data: " + stop[:40]:                                          failed,
		sse(text, stop, `{"error":{"code":1}}`, terminator):                                                               failed,
		sse(text, stop, `{"object":"error","message":"no"}`, terminator):                                                  failed,
		sse(text, stop) + "event: error\ndata: no\n\n" + sse(terminator):                                                  failed,
		sse(text, stop, `{"choices":[{"index":1,"delta":{"content":"b"}}]}`, terminator):                                  failed,
		sse(`{"choices":[{"index":1,"delta":{},"finish_reason":"stop"}]}`, terminator):                                    failed,
		sse(text, strings.Replace(stop, "stop", "length", 1), terminator):                                                 "cut by length",
		sse(delta(`"content":"a","content":"b"`), stop, terminator):                                                       defectReasons[ambiguous],
		sse(text, "garbage", stop, terminator):                                                                            notMerged,
		sse(text, stop, terminator, text):                                                                                 notMerged,
		sse(text, delta(`"x":"ha"`), delta(`"x":"ha"`), stop, terminator):                                                 notMerged,
		sse(text, delta(`"x":{"y":1}`), delta(`"x":{"y":2}`), stop, terminator):                                           notMerged,
		sse(text, delta(`"content":[{"type":"text","text":"b"}]`), stop, terminator):                                      notMerged,
		sse(text, `{"x":1}`, `{"x":2}`, stop, terminator):                                                                 notMerged,
		sse(text, stop, strings.Replace(stop, "stop", "length", 1), terminator):                                           notMerged,
		sse(text, `{"choices":[{"index":2000000000,"delta":{}}]}`, stop, terminator):                                      notMerged,
		sse(text, delta(wide+`"y":1`), stop, terminator):                                                                  notMerged,
		sse(delta(`"tool_calls":[{"index":0,"id":"a"}]`), delta(`"tool_calls":[{"index":0,"id":"b"}]`), stop, terminator): notMerged,
	} {
		got := failed
		if a, _, err := assemble(t, stream); err == nil {
			if got = a.Flaw(false); a.Faithful() == (got == notMerged) {
				t.Errorf("%.300q: Faithful is %v", stream, a.Faithful())
			}
		}
		if got != want {
			t.Errorf("%.300q: got %q, want %q", stream, got, want)
		}
	}
}

func TestStreamPastTheSizeLimit(t *testing.T) {
	a := new(chatAssembler)
	for i, data := range []string{delta(`"content":"a"`), delta(`"content":"b"`), stop, `{"usage":{"prompt_tokens":3}}`, terminator} {
		if i == 1 {
			a.size = MaxSize
		}
		a.Add(&Event{Data: []byte(data)})
	}
	if answer, err := a.Answer(); err != nil || answer.Faithful() || strings.Contains(answer.Text(), "b") || answer.Usage.Input != 3 {
		t.Errorf("got %+v, %v", answer, err)
	}
}

func TestEventFlags(t *testing.T) {
	assembler := Chat.NewAssembler()
	for _, c := range []struct {
		data                    string
		generated, failed, last bool
		size                    int
	}{
		{data: ""},
		{data: delta(`"role":"assistant","content":"","tool_calls":[]`)},
		{data: delta(`"reasoning":"ab","reasoning_content":"ab"`), generated: true, size: 2},
		{data: delta(`"content":"\u4e2d"`), generated: true, size: 3},
		{data: delta(`"refusal":"no"`), generated: true, size: 2},
		{data: delta(`"tool_calls":[{"function":{"name":"f","arguments":"{}"}}]`), generated: true, size: 3},
		{data: stop},
		{data: `{"error":"no"}`, failed: true},
		{data: terminator, last: true},
	} {
		e, before := Event{Data: []byte(c.data)}, assembler.Generated()
		assembler.Add(&e)
		if size := assembler.Generated() - before; e.Generated != c.generated || e.Failed != c.failed || e.Last != c.last || size != c.size {
			t.Errorf("%s: got %+v and %d bytes", c.data, e, size)
		}
	}
}

func TestAppendEvent(t *testing.T) {
	const usageOnly = `{"id":"c","choices":[],"usage":{"prompt_tokens":1}}`
	const withText = `{"usage":{"prompt_tokens":1},"id":"c","choices":[{"delta":{"content":"a"}}]}`
	for _, c := range []struct {
		raw, id   string
		withUsage bool
		want      string
	}{
		{"data:{ \"id\":\"c\",\"usage\":null}\r\n\r\n", "", false, "data:{ \"id\":\"c\",\"usage\":null}\r\n\r\n"},
		{": ping\n\n", "j", false, ": ping\n\n"},
		{sse(terminator), "j", false, sse(terminator)},
		{sse(`{"x":{"id":"c"},"id":""}`), "j", false, sse(`{"x":{"id":"c"},"id":"chatcmpl-j"}`)},
		{"data: {\ndata: \"id\":\"c\"}\n\n", "j", false, sse(`{ "id":"chatcmpl-j"}`)},
		{sse(usageOnly), "", true, sse(usageOnly)},
		{sse(usageOnly), "", false, ""},
		{sse(usageOnly), "j", false, ""},
		{sse(withText), "j", false, sse(`{"usage":{"prompt_tokens":1},"id":"chatcmpl-j","choices":[{"delta":{"content":"a"}}]}`)},
		{sse(`{"id":"c","choices":[{}],"usage":{}}`), "", false, sse(`{"id":"c","choices":[{}],"usage":{}}`)},
	} {
		_, events, _ := assemble(t, c.raw)
		if got := Chat.AppendEvent([]byte("\n"), events[0], c.id, c.withUsage); string(got) != "\n"+c.want {
			t.Errorf("%q under %q: got %q, want %q", c.raw, c.id, got[1:], c.want)
		}
	}
}

func TestReplayKeepsEverything(t *testing.T) {
	a := read(t, richAnswer)
	wantAssembled(t, string(Chat.AppendStream([]byte(": x\n\n"), a, "1", true)), richAnswer)
	if stream := Chat.AppendStream(nil, a, "1", false); strings.Contains(string(stream), "usage") {
		t.Errorf("usage was not asked for:\n%s", stream)
	}
}

// genAnswer returns a plain answer, and a stream of it cut and interleaved at random.
func genAnswer(t *rapid.T) (plain, stream string) {
	pieces := func() (all string, some []string) {
		some = rapid.SliceOfN(genText, 1, 3).Draw(t, "pieces")
		return strings.Join(some, ""), some
	}
	var choices []any
	var lanes [][]shuffled // each in order, but in any order with the others
	var finishes []shuffled
	for i := range rapid.IntRange(1, 3).Draw(t, "n") {
		index := pair{"index", literal(strconv.Itoa(i))}
		inDelta := func(members ...pair) shuffled { return shuffled{index, {"delta", shuffled(members)}} }
		message := append(shuffled{{"role", "assistant"}}, genUnknown(t, 2)...)
		lanes = append(lanes, []shuffled{inDelta(message...)})
		for _, key := range []string{"content", "reasoning", "reasoning_content", "refusal"}[:rapid.IntRange(1, 4).Draw(t, "texts")] {
			all, some := pieces()
			var lane []shuffled
			for _, piece := range some {
				lane = append(lane, inDelta(pair{key, piece}))
			}
			message, lanes = append(message, pair{key, all}), append(lanes, lane)
		}
		var calls []any
		for j := range rapid.IntRange(0, 3).Draw(t, "calls") {
			inCall := func(members ...pair) shuffled {
				return inDelta(pair{"tool_calls", []any{append(shuffled{{"index", literal(strconv.Itoa(j))}}, members...)}})
			}
			head := slices.Clip(append(genUnknown(t, 2), pair{"id", fmt.Sprint("call", j)}))
			all, some := pieces()
			lane := []shuffled{inCall(append(head, pair{"function", ordered{{"name", "f"}}})...)}
			for _, piece := range some {
				lane = append(lane, inCall(pair{"function", ordered{{"arguments", piece}}}))
			}
			calls, lanes = append(calls, shuffled(append(head, pair{"function", ordered{{"name", "f"}, {"arguments", all}}}))), append(lanes, lane)
		}
		if calls != nil {
			message = append(message, pair{"tool_calls", calls})
		}
		var logprobs []any
		var lane []shuffled
		for range rapid.IntRange(1, 2).Draw(t, "logprobs") {
			entry := ordered{{"token", genText.Draw(t, "token")}}
			logprobs, lane = append(logprobs, entry), append(lane, shuffled{index, {"logprobs", ordered{{"content", []any{entry}}}}})
		}
		finish := slices.Clip(append(shuffled{index, {"finish_reason", "stop"}}, genUnknown(t, 2)...))
		lanes, finishes = append(lanes, lane), append(finishes, finish)
		choices = append(choices, append(finish, pair{"message", message}, pair{"logprobs", ordered{{"content", logprobs}}}))
	}

	envelope := slices.Clip(append(shuffled{{"id", "chatcmpl-1"}, {"model", "m"}}, genUnknown(t, 2)...))
	// One spelling, as a provider has, since repeated fields are compared as sent.
	head := strings.TrimSuffix(string(compact([]byte(spell(t, envelope)))), "}")
	send := func(choice shuffled) {
		stream += sse(head + `,"choices":[` + strings.ReplaceAll(spell(t, choice), "\r\n", "\r\ndata:") + "]}")
	}
	for len(lanes) > 0 {
		i := rapid.IntRange(0, len(lanes)-1).Draw(t, "lane")
		send(lanes[i][0])
		if lanes[i] = lanes[i][1:]; len(lanes[i]) == 0 {
			lanes = slices.Delete(lanes, i, i+1)
		}
	}
	for _, finish := range finishes {
		send(finish)
	}
	return spell(t, append(envelope, pair{"object", "chat.completion"}, pair{"choices", choices})), stream + sse(terminator)
}

func TestAnyChunkingGivesThePlainAnswer(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		plain, stream := genAnswer(t)
		wantAssembled(t, stream, plain)
		wantAssembled(t, string(Chat.AppendStream(nil, read(t, plain), "1", true)), plain)
	})
}

func FuzzAssemble(f *testing.F) {
	f.Add(string(Chat.AppendStream(nil, read(f, richAnswer), "1", true)))
	f.Add(sse(delta(`"content":"a"`), delta(`"content":"b","tool_calls":[{"id":"a"}]`), stop, terminator))
	f.Fuzz(func(t *testing.T, stream string) {
		a, events, err := assemble(t, stream)
		var relayed []byte
		for _, e := range events {
			relayed = Chat.AppendEvent(relayed, e, "j", false)
		}
		if err != nil || a.Flaw(false) != "" {
			return
		}
		if joined, _, err := assemble(t, string(relayed)); err != nil || joined.Text() != a.Text() {
			t.Fatalf("a joined caller got %q (%v)", relayed, err)
		}
	})
}
