package bench

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/sooner-llm/sooner/internal/table"
	"github.com/sooner-llm/sooner/internal/wire"
)

var columns = table.Columns{
	"prompt":   "prompts question questions query text utterance 问题 問題 提问 提問 提示词 提示詞 文本",
	"class":    "category intent 类别 類別 分类 分類 意图 意圖",
	"answer":   "answers 答案 标准答案 標準答案",
	"response": "completion reply 回答 回复 回覆",
	"a":        "question1 sentence1 text1 q1 问题1 問題1 句子1",
	"b":        "question2 sentence2 text2 q2 问题2 問題2 句子2",
	"same":     "is_duplicate duplicate 相同 是否相同",
	"label":    "标签 標籤", // a pair's same, or a prompt's class
	"time":     "timestamp datetime created_at 时间 時間",
	"tenant":   "租户 租戶",
	"system":   "system_prompt",
	"model":    "模型",
	"request":  "body",

	"small_ok": "", "large_ok": "", "small_tokens": "", "large_tokens": "",
	"messages": "", "headers": "", "status": "", "first_token": "", "total": "", "custom_id": "", "url": "", "api": "",
}

var replayedHeaders = []string{"Cache-Control", "Openai-Beta", "Anthropic-Beta", "Anthropic-Version"}

// A reader turns rows into requests.
type reader struct {
	*Traffic
	byID    map[string]*request // a batch's requests
	results map[string]string   // and its results
	reused  map[string]bool     // by several requests
	answers map[*request]string
}

func (r *reader) add(row table.Row) (err error) {
	c := row.Cells
	q := &request{line: row.Line, dialect: wire.Chat, tenant: c["tenant"], model: c["model"], system: c["system"]}
	if q.at, err = parseTime(c["time"]); err != nil {
		return err
	}
	switch body := strings.TrimSpace(c["request"]); {
	case strings.HasPrefix(body, "{"):
		err = q.readRecorded([]byte(body), c)
	case c["messages"] != "" && row.JSON != nil:
		// A label left in the request would be a parameter, and keep its class from meeting any other.
		err = q.readRecorded(row.WithoutColumns("model", "messages"), c)
	case c["prompt"] != "" || body != "":
		q.ask(cmp.Or(c["prompt"], body))
	case c["a"] != "" && c["b"] != "":
		return r.addPair(q, c)
	case c["custom_id"] != "":
		r.results[c["custom_id"]] = cmp.Or(c["response"], `{"status_code":500}`)
		return nil
	default:
		return errors.New(`no prompt: a row needs "prompt", or "a" and "b", or "request"`)
	}
	if q.class = strings.ToLower(strings.TrimSpace(cmp.Or(c["class"], c["label"]))); c["answer"] != "" {
		r.answers[q] = c["answer"]
	}
	if id := c["custom_id"]; id != "" {
		_, r.reused[id] = r.byID[id]
		r.byID[id] = q
	}
	r.requests = append(r.requests, q)
	return cmp.Or(err, q.readResponse(cmp.Or(c["response"], c["answer"])), q.readGrades(c))
}

// addPair gives each pair a tenant of its own, so that b can meet only a.
func (r *reader) addPair(q *request, c map[string]string) error {
	q.tenant = "pair " + strconv.Itoa(len(r.requests))
	first := *q
	first.opening = true
	first.ask(c["a"])
	q.ask(c["b"])
	r.requests = append(r.requests, &first, q)
	if cell := cmp.Or(c["same"], c["label"]); cell != "" {
		same, err := table.Bool(cell)
		q.same = &same
		return err
	}
	return nil
}

func (q *request) ask(prompt string) {
	q.topic = topic{xxhash.Sum64String(q.tenant + "\x00" + q.system), prompt}
}

func (q *request) readRecorded(body []byte, c map[string]string) error {
	url := c["url"]
	if c["custom_id"] != "" && url != "" && wire.ForPath(url) == nil {
		return fmt.Errorf("a request to %.60q: only Chat Completions, Responses and Messages can be replayed", url)
	}
	q.dialect = cmp.Or(wire.ForPath(url), wire.API(c["api"]).Dialect(), wire.Chat) // other tools' logs may name a vendor there
	parsed, err := q.dialect.Parse(body)
	if err != nil {
		return fmt.Errorf("the request: %w", err)
	}
	setting := xxhash.New()
	_, _ = setting.WriteString(q.tenant + "\x00" + string(q.dialect.API()))
	_, _ = setting.Write(parsed.Params)
	for _, turn := range parsed.Turns {
		_, _ = setting.Write(turn.Canonical)
	}
	q.body, q.model, q.acts, q.topic = body, parsed.Model, parsed.Acts, topic{setting.Sum64(), string(parsed.Question)}

	var headers map[string]string
	if text := c["headers"]; text != "" && json.Unmarshal([]byte(text), &headers) != nil {
		return errors.New("headers must be an object of strings")
	}
	for name, value := range headers {
		// Other tools' logs may hold credentials, which must not reach a live upstream.
		if name = http.CanonicalHeaderKey(name); slices.Contains(replayedHeaders, name) || strings.HasPrefix(name, "Sooner-") && name != "Sooner-Token" {
			if q.header == nil {
				q.header = http.Header{}
			}
			q.header.Set(name, value)
		}
	}
	status, _ := strconv.Atoi(c["status"]) // other tools write words here
	q.failed = status >= http.StatusBadRequest
	for name, into := range map[string]*time.Duration{"first_token": &q.firstToken, "total": &q.total} {
		ns, err := strconv.ParseFloat(cmp.Or(c[name], "0"), 64)
		// A fraction is most likely seconds.
		if *into = time.Duration(ns); err != nil || ns != math.Trunc(ns) || ns < 0 || ns > float64(24*time.Hour) {
			return fmt.Errorf("%s is %.40q: want whole nanoseconds", name, c[name])
		}
	}
	return nil
}

// readResponse takes a response's body, a batch's wrapping of one, or an answer's text.
func (q *request) readResponse(text string) (err error) {
	var outer struct {
		Status  int            `json:"status_code"`
		Body    jsontext.Value `json:"body"`
		Error   any            `json:"error"`
		Choices jsontext.Value `json:"choices"`
		ID      string         `json:"id"`
	}
	_ = json.Unmarshal([]byte(text), &outer) // what is not such an object is text
	switch {
	case text == "":
	case outer.Status >= http.StatusBadRequest || outer.Error != nil && q.body != nil:
		q.failed = true
	case outer.Status != 0:
		q.answer, err = q.dialect.ReadAnswer(outer.Body)
	case outer.Choices != nil, outer.ID != "" && q.dialect != wire.Chat:
		q.answer, err = q.dialect.ReadAnswer([]byte(text))
	default:
		q.answer = q.dialect.NewAnswer(q.model, text)
	}
	return err
}

func (q *request) readGrades(c map[string]string) error {
	for i, name := range []string{"small_tokens", "large_tokens"} {
		n, err := strconv.ParseFloat(cmp.Or(c[name], "0"), 64)
		if err != nil || !(n >= 0 && n <= maxAnswerTokens) {
			return fmt.Errorf("%s is %.40q: want a count up to %d", name, c[name], maxAnswerTokens)
		}
		q.lengths[i] = int(n)
	}
	if c["small_ok"] == "" {
		return nil
	}
	small, smallErr := parseGrade("small_ok", c["small_ok"])
	large, largeErr := parseGrade("large_ok", cmp.Or(c["large_ok"], "1"))
	q.grade = &grade{small, large}
	return cmp.Or(smallErr, largeErr)
}

func parseGrade(name, cell string) (float64, error) {
	if yes, err := table.Bool(cell); err == nil {
		return oneIf(yes), nil
	}
	// Between 0 and 1 a comma can only be a decimal one.
	if x, err := strconv.ParseFloat(strings.Replace(cell, ",", ".", 1), 64); err == nil && x >= 0 && x <= 1 {
		return x, nil
	}
	return 0, fmt.Errorf("%s is %.40q: want true, false or a number from 0 to 1", name, cell)
}

var dateMarks = strings.NewReplacer("/", "-", "年", "-", "月", "-", "日 ", " ", "日", " ", " UTC", "Z", "T", " ")

// parseTime reads the year first, or Unix time. 01/02/2027 could be in either month, so it is refused.
func parseTime(cell string) (time.Time, error) {
	if cell == "" {
		return time.Time{}, nil
	}
	switch n, _ := strconv.ParseFloat(cell, 64); {
	case n >= 1e9 && n < 1e10:
		return time.UnixMicro(int64(n * 1e6)), nil
	case n >= 1e12 && n < 1e13:
		return time.UnixMilli(int64(n)), nil
	}
	text := strings.TrimSpace(dateMarks.Replace(cell))
	for _, clock := range []string{" 15:04:05Z07:00", " 15:04:05", " 15:04", " 15:04:05Z0700", " 15:04:05Z07", " 3:04:05 PM", " 3:04 PM", ""} {
		if at, err := time.Parse("2006-1-2"+clock, text); err == nil {
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("time is %.40q: write the year first, as in 2027-01-31 15:04:05, or give Unix seconds", cell)
}

func oneIf(yes bool) float64 {
	if yes {
		return 1
	}
	return 0
}
