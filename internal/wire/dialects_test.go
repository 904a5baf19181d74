package wire

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func parseIn(t rapid.TB, d Dialect, body string) *Request {
	t.Helper()
	r, err := d.Parse([]byte(body))
	if err != nil {
		t.Fatalf("%v: %s", err, body)
	}
	return r
}

func readIn(t rapid.TB, d Dialect, body string) *Answer {
	t.Helper()
	a, err := d.ReadAnswer([]byte(body))
	if err != nil {
		t.Fatalf("%v: %s", err, body)
	}
	return a
}

func assembleIn(t rapid.TB, d Dialect, stream string) (*Answer, []Event, error) {
	t.Helper()
	events, err := readEvents(strings.NewReader(stream))
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	assembler := d.NewAssembler()
	for i := range events {
		assembler.Add(&events[i])
	}
	a, err := assembler.Answer()
	return a, events, err
}

// checkRoundTrip has a good answer's stream add up to its plain form, whether it is replayed or joined live.
func checkRoundTrip(t rapid.TB, d Dialect, a *Answer) {
	t.Helper()
	back, events, err := assembleIn(t, d, string(d.AppendStream(nil, a, "2", true)))
	if err != nil || back.Flaw(false) != a.Flaw(false) || back.Usage != a.Usage || back.Signed != a.Signed || !events[len(events)-1].Last {
		t.Fatalf("%s came back as %+v, %v", a.Body, back, err)
	}
	wantSameJSON(t, back.Body, d.AppendPlain(nil, a, "2"))
	var joined []byte
	for _, e := range events {
		joined = d.AppendEvent(joined, e, "3", true)
	}
	if want := d.AppendStream(nil, a, "3", true); !bytes.Equal(joined, want) {
		t.Fatalf("joined as\n%s\nwant\n%s", joined, want)
	}
}

func TestForPath(t *testing.T) {
	for path, want := range map[string]Dialect{
		"/responses": Responses, "/openai/v1/responses": Responses, "/messages": Messages, "/anthropic/v1/messages": Messages,
		"/threads/t/messages": nil, "/chat/completions/c/messages": nil, "/messages/count_tokens": nil, "/responses/resp_1": nil,
	} {
		if got := ForPath(path); got != want {
			t.Errorf("%s: got %T", path, got)
		}
	}
}

func TestComplaints(t *testing.T) {
	for body, want := range map[string]Complaint{
		`{"error":{"type":"insufficient_quota","code":"credit_balance_exhausted"}}`:       NoCredit,
		`{"type":"response.failed","response":{"error":{"code":"insufficient_quota"}}}`:   NoCredit,
		`{"type":"error","code":"context_length_exceeded"}`:                               BadRequest,
		`{"error":{"type":"invalid_request_error","code":"previous_response_not_found"}}`: HeldElsewhere,
		`{"error":{"type":"requests","message":"not insufficient_quota"}}`:                Unclear,
		``: Unclear,
	} {
		if got := ComplaintIn([]byte(body)); got != want {
			t.Errorf("%s: got %d, want %d", body, got, want)
		}
	}
}

func TestOwnBodiesAreRead(t *testing.T) {
	for _, d := range []Dialect{Chat, Responses, Messages} {
		r := parseIn(t, d, string(d.NewRequest("m", `be "brief"`, "why?")))
		if r.Uncacheable != "" || string(r.Question) != "why?" || string(r.Turns[0].Text) != `be "brief"` {
			t.Errorf("%T: got %+v", d, r)
		}
		a, err := ReadStored(d.API(), d.AppendPlain(nil, d.NewAnswer("m", "because"), "1"))
		if err != nil || a.API != d.API() || a.Text() != "because" || a.Flaw(false) != "" {
			t.Errorf("%T: got %+v, %v", d, a, err)
		}
		if _, events, err := assembleIn(t, d, string(d.AppendErrorEvent(nil, 502, "cut", "it broke"))); err == nil || !events[0].Failed {
			t.Errorf("%T: an error event gave %v", d, err)
		}
	}
}

func TestMarks(t *testing.T) {
	const (
		control = `"cache_control":{"type":"ephemeral"}`
		point   = `"prompt_cache_breakpoint":{"mode":"explicit"}`
		ask     = `{"role":"user","content":"q"}`
	)
	for _, c := range []struct {
		dialect    Dialect
		marks      []int
		body, want string // "" for no change
	}{
		{Messages, []int{1, 2}, `{"messages":[` + ask + `,` + ask + `],"system":"s"}`,
			`{"messages":[{"role":"user","content":[{"type":"text","text":"q",` + control + `}]},` + ask + `],"system":[{"type":"text","text":"s",` + control + `}]}`},
		{Messages, []int{1, 1}, `{"system":[{"type":"text","text":"a","cache_control":null},{"type":"text","text":"now"}],"messages":[` + ask + `]}`,
			`{"system":[{"type":"text","text":"a",` + control + `},{"type":"text","text":"now"}],"messages":[` + ask + `]}`},
		{Messages, []int{1}, `{"tools":[{"name":"f"}],"messages":[{"role":"assistant","content":[{"type":"thinking","signature":"s"}]}]}`,
			`{"tools":[{"name":"f",` + control + `}],"messages":[{"role":"assistant","content":[{"type":"thinking","signature":"s"}]}]}`},
		{Messages, []int{1, 2}, `{"messages":[{"role":"assistant","content":[{"type":"mcp_tool_listing"}]},{"role":"system","clear_at":"next_user_message","content":"s"}]}`, ""},
		{Messages, []int{1}, `{` + control + `,"system":"s","messages":[` + ask + `]}`, ""},
		{Responses, []int{2}, `{"input":[{"role":"developer","content":"s"},{"role":"assistant","content":"a"},` + ask + `]}`,
			`{"input":[{"role":"developer","content":[{"type":"input_text","text":"s",` + point + `}]},{"role":"assistant","content":"a"},` + ask + `]}`},
		{Responses, []int{1}, `{"instructions":"s","input":"q"}`, ""},
		{Responses, []int{1}, `{"prompt_cache_options":{"mode":"explicit"},"input":[` + ask + `]}`, ""},
		{Chat, []int{1}, `{"messages":[{"role":"system","content":"s"},` + ask + `]}`,
			`{"messages":[{"role":"system","content":[{"type":"text","text":"s",` + point + `}]},` + ask + `]}`},
		{Chat, []int{1}, `{"messages":[` + ask + `,{"role":"user","content":[{"type":"text","text":"q",` + point + `}]}]}`, ""},
	} {
		if c.want == "" {
			c.want = c.body
		}
		if got := c.dialect.Rewrite(parseIn(t, c.dialect, c.body), Edits{Marks: c.marks}); string(got) != c.want {
			t.Errorf("got  %s\nwant %s", got, c.want)
		}
	}
}

func TestRewriteSparesWhatIsNotText(t *testing.T) {
	// Every x is to become an X, and no k a K.
	shout := func(s string) string { return strings.NewReplacer("xx", "XX", "kk", "KK").Replace(s) }
	for d, body := range map[Dialect]string{
		Messages: `{"model":"kk","system":"xx","messages":[{"role":"assistant","content":[{"type":"thinking","thinking":"kk","signature":"kk"},
			{"type":"compaction","content":"kk","signature":"kk"},{"type":"thinking","thinking":"xx","signature":""},
			{"type":"web_search_tool_result","content":[{"url":"kk","encrypted_content":"kk"}]},{"type":"tool_addition","tool":{"definition":{"$schema":"kk"}}},
			{"type":"tool_use","id":"kk","name":"kk","input":{"id":"xx","url":["xx"]}}]},{"role":"user","content":[
			{"type":"tool_result","tool_use_id":"kk","content":[{"type":"text","text":"xx"},{"type":"browser_state","tabs":[{"url":"xx"}]}]},
			{"type":"image","source":{"type":"url","url":"kk"}},
			{"type":"document","title":"xx","source":{"type":"text","data":"xx"}},{"type":"image","source":{"type":"base64","data":"kk"}}]}]}`,
		Responses: `{"instructions":"xx","previous_response_id":"kk","prompt":{"id":"kk","variables":{"name":"xx"}},"input":[
			{"type":"reasoning","id":"kk","summary":[{"text":"kk"}],"encrypted_content":"kk"},{"type":"reasoning","content":[{"text":"xx"}]},
			{"type":"local_shell_call","action":{"env":{"name":"xx"}}},{"type":"image_generation_call","result":"kk"},
			{"role":"user","content":[{"type":"input_audio","audio_url":"kk"}]},{"type":"function_call","call_id":"kk","name":"kk","arguments":"xx"},
			{"type":"function_call_output","call_id":"kk","output":"xx"},{"role":"user","content":[{"type":"input_text","text":"xx"}]}]}`,
	} {
		if got := string(d.Rewrite(parseIn(t, d, body), Edits{Text: shout, AskUsage: true, Effort: "none"})); got != strings.ReplaceAll(body, "xx", "XX") {
			t.Errorf("got %s", got)
		}
	}
}

func FuzzDialectRequests(f *testing.F) {
	f.Add(richMessagesRequest)
	f.Add(richResponsesRequest)
	f.Add(`{"temperature":1,"input":"q"}`)
	f.Fuzz(func(t *testing.T, body string) {
		for _, d := range []Dialect{Responses, Messages} {
			r, err := d.Parse([]byte(body))
			if err != nil {
				continue
			}
			if same := parseIn(t, d, string(d.Rewrite(r, Edits{Model: "other", Text: strings.Clone}))); identity(same) != identity(r) {
				t.Fatalf("another model changed the identity of %s", body)
			}
			marked := parseIn(t, d, string(d.Rewrite(r, Edits{Marks: []int{0, 1, 2, 9}})))
			if d == Messages && identity(marked) != identity(r) {
				t.Fatalf("markers changed the identity of %s", body)
			}
			if edited := parseIn(t, d, string(d.Rewrite(r, Edits{Model: "other", CapTokens: 9, Drop: []string{"temperature", "input"}}))); edited.Model != "other" || edited.Varied {
				t.Fatalf("%s became %s", body, edited.Body)
			}
		}
	})
}

func FuzzDialectAnswers(f *testing.F) {
	f.Add(richMessage)
	f.Add(richResponse)
	f.Add(messageStream)
	f.Add(string(Responses.AppendStream(nil, readIn(f, Responses, richResponse), "1", true)))
	f.Fuzz(func(t *testing.T, text string) {
		for _, d := range []Dialect{Responses, Messages} {
			a, events, err := assembleIn(t, d, text)
			for _, e := range events {
				d.AppendEvent(nil, e, "2", true)
			}
			if err != nil {
				if a, err = d.ReadAnswer([]byte(text)); err != nil {
					continue
				}
			}
			plain := readIn(t, d, string(d.AppendPlain(nil, a, "2")))
			back, _, err := assembleIn(t, d, string(d.AppendStream(nil, a, "2", true)))
			if a.Flaw(false) == "" && (err != nil || back.Text() != a.Text() || plain.Text() != a.Text() || back.Usage != a.Usage) {
				t.Fatalf("%s came back as %+v, %v", a.Body, back, err)
			}
		}
	})
}
