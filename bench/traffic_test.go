package bench

import (
	"io"
	"strings"
	"testing"
	"time"
)

func read(tb testing.TB, files ...string) *Traffic {
	tb.Helper()
	var readers []io.Reader
	for _, text := range files {
		readers = append(readers, strings.NewReader(text))
	}
	t, err := Read("test", readers...)
	if err != nil {
		tb.Fatal(err)
	}
	return t
}

const (
	requestJSON = `{"model":"gpt-6-sol","messages":[{"role":"user","content":"怎么退货？"}]}`
	answerJSON  = `{"id":"x","model":"gpt-6-sol","choices":[{"index":0,"message":{"role":"assistant","content":"七天内"},"finish_reason":"stop"}],"usage":{"prompt_tokens":1000,"completion_tokens":100}}`
)

func TestEachFormatGivesTheQuestionAndItsAnswer(t *testing.T) {
	for name, files := range map[string][]string{
		"recording": {`{"time":"2027-01-02T03:04:05Z","tenant":"ab","request":` + requestJSON + `,"response":` + answerJSON + `,"total":5}`},
		"batch": {`{"id":"r","custom_id":"1","response":{"status_code":200,"body":` + answerJSON + `},"error":null}`,
			`{"custom_id":"1","method":"POST","url":"/v1/chat/completions","body":` + requestJSON + `}`},
		"bare request": {strings.TrimSuffix(requestJSON, "}") + `,"response":"七天内"}`},
		"spreadsheet":  {"\ufeff客服记录\r\n时间;问题;答案\r\n2027/1/2 3:04;怎么退货？;七天内\r\n"},
	} {
		if q := read(t, files...).requests; len(q) != 1 || q[0].question != "怎么退货？" || q[0].answer.Text() != "七天内" {
			t.Errorf("%s: got %+v", name, q[0])
		}
	}
}

func TestRecordedCredentialsAreDropped(t *testing.T) {
	q := read(t, `{"headers":{"authorization":"Bearer k","sooner-token":"t","sooner-ttl":"1m"},"request":`+requestJSON+`}`).requests[0]
	if len(q.header) != 1 || q.header.Get("Sooner-TTL") != "1m" {
		t.Errorf("got %v", q.header)
	}
}

func TestAnswersAreLabelsOnlyWhenTheyRecur(t *testing.T) {
	if q := read(t, "prompt,answer\nhi,Hello\nhey,Hello\nbye,Goodbye").requests; given(match{asked: q[1], stored: q[0]}) != same || given(match{asked: q[2], stored: q[0]}) != different {
		t.Error("canned answers are not labels")
	}
	if q := read(t, "prompt,answer\nhi,Hello\nhey,Hello there\nhi,Hello").requests; given(match{asked: q[1], stored: q[0]}) != unknown {
		t.Error("a model's own words are labels")
	}
	// A recorded hit has the stored answer whether it was right or not.
	if q := read(t, "prompt,response\nhi,Hello\nbye,Hello").requests; given(match{asked: q[1], stored: q[0]}) != unknown {
		t.Error("responses are labels")
	}
}

func TestTimes(t *testing.T) {
	want := time.Date(2027, 1, 2, 15, 4, 0, 0, time.UTC)
	for _, cell := range []string{"2027-01-02T15:04:00Z", "2027-01-02T23:04:00.000+08:00", "2027/1/2 15:04", "2027年1月2日 15:04", "2027-01-02 3:04:00 PM", "1798902240", "1798902240000"} {
		if got, err := parseTime(cell); err != nil || !got.Equal(want) {
			t.Errorf("%s: got %v, %v", cell, got, err)
		}
	}
}

func TestBadTrafficNamesTheCause(t *testing.T) {
	for text, part := range map[string]string{
		"time,prompt\n01/02/2027,hi":                              "line 2: time is \"01/02/2027\": write the year first",
		"a,b,same\nx,y,maybe":                                     `line 2: "maybe" is neither`,
		"prompt,class\nhi,x\n,y":                                  "line 3: no prompt",
		"prompt,small_ok\nhi,80":                                  "line 2: small_ok",
		`{"request":{"model":"m"}}`:                               "line 1: the request",
		`{"custom_id":"1","response":null}`:                       "give the batch's input file too",
		`{"custom_id":"1","url":"/v1/embeddings","body":{"a":1}}`: "only Chat Completions",
	} {
		if _, err := Read("test", strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("%q: got %v, want %q", text, err, part)
		}
	}
}
