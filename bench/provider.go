package bench

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/sooner-llm/sooner/internal/wire"
)

// What a call is taken to be where the file does not say.
const (
	usualTokens     = 300
	maxAnswerTokens = 1 << 20

	smallFirstToken, smallPerToken = 250 * time.Millisecond, 6 * time.Millisecond
	largeFirstToken, largePerToken = 600 * time.Millisecond, 15 * time.Millisecond
)

func filler(dialect wire.Dialect, tokens int) *wire.Answer {
	return dialect.NewAnswer("", strings.Repeat("bla ", tokens))
}

var usualAnswers = map[wire.Dialect]*wire.Answer{
	wire.Chat: filler(wire.Chat, usualTokens), wire.Responses: filler(wire.Responses, usualTokens), wire.Messages: filler(wire.Messages, usualTokens),
}

// A timing is how long a call took, or would have.
type timing struct{ firstToken, total time.Duration }

// A provider is one run's upstream. It answers at once, and notes how long the call would have taken.
type provider struct {
	*Bench
	small map[string]bool // the models of the routes' small tiers

	current *request
	took    timing
}

func (p *provider) RoundTrip(req *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(req.Body)
	if req.Body.Close(); err != nil {
		return nil, err
	}
	sent, err := p.current.dialect.Parse(body)
	if err != nil {
		return nil, err
	}
	defer sent.Release()
	q, r := p.current, reply{status: http.StatusOK, form: "application/json"}
	if p.Live && !q.acts {
		req = req.Clone(req.Context())
		req.Body = io.NopCloser(bytes.NewReader(body))
		r, err = p.callOnce(req, call{q, sent.Model})
	} else if answer := p.answerFor(q, sent.Model, &r.timing); q.failed {
		// A status that opens no circuit: those close by the real clock, thousands of rows later.
		r.status = http.StatusFailedDependency
		r.body = q.dialect.AppendError(nil, r.status, "recorded_failure", "the recorded call failed")
	} else if r.body = answer.Body; sent.Stream {
		r.form, r.body = "text/event-stream", q.dialect.AppendStream(nil, answer, "replay", true)
	}
	if err != nil {
		return nil, err
	}
	p.took = timing{p.took.total + r.firstToken, p.took.total + r.total} // after any failed tries
	return &http.Response{
		StatusCode: r.status, Header: http.Header{"Content-Type": {r.form}}, Request: req,
		Body: io.NopCloser(bytes.NewReader(r.body)), ContentLength: int64(len(r.body)),
	}, nil
}

// answerFor returns the recorded answer or a stand-in, and sets the time that a model would take over it.
func (p *provider) answerFor(q *request, model string, took *timing) *wire.Answer {
	answer, tokens, first, each := q.answer, q.lengths[1], largeFirstToken, largePerToken
	if p.small[model] {
		tokens, first, each = q.lengths[0], smallFirstToken, smallPerToken
	}
	switch {
	case answer != nil:
		tokens = cmp.Or(answer.Usage.Output, len(answer.Body)/4)
	case tokens > 0:
		answer = filler(q.dialect, tokens)
	default:
		answer, tokens = usualAnswers[q.dialect], usualTokens
	}
	if q.total == 0 {
		*took = timing{first, first + time.Duration(tokens)*each}
		return answer
	}
	*took = timing{cmp.Or(q.firstToken, q.total), q.total}
	if wanted, maker := p.usual[undated(model)], p.usual[q.maker()]; wanted != maker && wanted.total > 0 && maker.total > 0 {
		took.total = time.Duration(float64(took.total) * float64(wanted.total) / float64(maker.total))
		took.firstToken = min(took.total, time.Duration(float64(took.firstToken)*float64(wanted.firstToken)/float64(maker.firstToken)))
	}
	return answer
}

var modelDate = regexp.MustCompile(`-\d{4}-?\d\d-?\d\d$`)

func undated(model string) string { return modelDate.ReplaceAllString(model, "") }

// maker is the model that wrote the recorded answer.
func (q *request) maker() string {
	if q.answer == nil {
		return ""
	}
	return undated(q.answer.Model)
}

// usualTimes returns each recorded model's median times, by which a call to one is scaled to another.
func usualTimes(requests []*request) map[string]timing {
	firsts, totals := map[string][]time.Duration{}, map[string][]time.Duration{}
	for _, q := range requests {
		if model := q.maker(); model != "" && q.total > 0 {
			firsts[model], totals[model] = append(firsts[model], cmp.Or(q.firstToken, q.total)), append(totals[model], q.total)
		}
	}
	usual := map[string]timing{}
	for model := range totals {
		usual[model] = timing{percentiles(firsts[model]).P50, percentiles(totals[model]).P50}
	}
	return usual
}

type call struct {
	request *request
	model   string
}

type reply struct {
	status int
	form   string
	body   []byte
	timing
}

// callOnce makes a real call, unless an earlier run has paid for the same one.
func (b *Bench) callOnce(req *http.Request, c call) (r reply, err error) {
	if r, paid := b.paid[c]; paid {
		return r, nil
	}
	if r, kept := b.kept.find(req, c); kept {
		return r, nil
	}
	began := time.Now()
	res, err := b.transport.RoundTrip(req)
	if err != nil {
		return r, err
	}
	defer res.Body.Close()
	const maxAnswer = 64 << 20
	var whole bytes.Buffer
	r.timing, err = readTimed(c.request.dialect, res.Header, io.TeeReader(io.LimitReader(res.Body, maxAnswer), &whole), began)
	r.status, r.form, r.body = res.StatusCode, res.Header.Get("Content-Type"), whole.Bytes()
	if err == nil && r.status == http.StatusOK {
		b.paid[c] = r
		b.kept.add(req, c, r)
	}
	return r, err
}
