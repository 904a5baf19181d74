package router

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/wire"
)

// A reply is the pipeline's answer. Its headers are in the exchange.
type reply struct {
	status int
	body   []byte
	stream *rider
	err    error // the caller's context ended first
	unread error // the body could not be read, and is to be passed on as it is
}

const eventStream = "text/event-stream; charset=utf-8"

func jsonHeader() http.Header { return http.Header{"Content-Type": {"application/json"}} }

// replay answers from the cache.
func (x *exchange) replay(h *hit) *reply {
	x.router.authors.note(x, h.entry)
	x.serve(h)
	return x.render(h.answer, h.entry)
}

// render gives a whole answer in the form asked for, under a response id of its own.
func (x *exchange) render(answer *wire.Answer, stored *entry) *reply {
	form := "application/json"
	if x.req.Stream {
		x.rendered, form = x.dialect.For(x.req).AppendStream(x.rendered[:0], answer, x.d.ID, x.req.WantsUsage), eventStream
	} else {
		x.rendered = x.dialect.For(x.req).AppendPlain(x.rendered[:0], answer, x.d.ID)
	}
	set := x.writeHeader(&x.d, nil)
	set.add("Content-Type", form)
	if stored != nil {
		set.add("Age", strconv.Itoa(int(max(x.d.Time.Sub(stored.stamp.Stored), 0)/time.Second)))
	}
	return &reply{status: http.StatusOK, body: x.rendered}
}

// refuse turns the request down.
func (x *exchange) refuse(status int, code string, cause error) *reply {
	x.lap(account.Identify)
	d := &x.d
	d.ID, d.Outcome, d.Status = decisionID{entry: x.stamp.ID}.issue(), account.Refused, status
	d.Reason, d.Error = cause.Error(), cause.Error()
	x.record()
	header := jsonHeader()
	header["X-Should-Retry"] = []string{"false"}
	x.writeHeader(d, header)
	return &reply{status: status, body: x.errorBody(status, code, cause)}
}

func (x *exchange) errorBody(status int, code string, cause error) []byte {
	return wire.ErrorsFor(x.path, x.header).AppendError(nil, status, code, "sooner: "+cause.Error())
}

// headerSet fills a header from one array of values.
type headerSet struct {
	header http.Header
	values []string
}

func (s *headerSet) add(name, value string) {
	s.values = append(s.values, value)
	s.header[name] = slices.Clip(s.values[len(s.values)-1:])
}

// addAfter puts a value after an upstream's own.
func (s *headerSet) addAfter(upstream http.Header, name, value string) {
	if theirs := upstream[name]; theirs != nil {
		value = strings.Join(theirs, ", ") + ", " + value
	}
	s.add(name, value)
}

// writeHeader sets the response's headers: the upstream's, if any, and the view of a decision.
func (x *exchange) writeHeader(d *Decision, upstream http.Header) headerSet {
	maps.Copy(x.out, upstream)
	set := headerSet{x.out, make([]string, 0, 8)}
	set.add("Sooner-Decision", string(d.Outcome))
	set.add("Sooner-Id", d.ID)
	set.add("Sooner-Reason", headerText(d.Reason))
	if d.Complexity != nil {
		set.add("Sooner-Complexity", strconv.FormatFloat(*d.Complexity, 'f', 2, 64))
	}
	set.addAfter(upstream, "Server-Timing", serverTiming(&d.Stages))
	if d.Outcome != account.Refused {
		set.addAfter(upstream, "Cache-Status", x.cacheStatus(d))
	}
	return set
}

// cacheStatus follows RFC 9211.
func (x *exchange) cacheStatus(d *Decision) string {
	status := "sooner; fwd=miss"
	switch {
	case d.Stale:
		return "sooner; fwd=stale"
	case d.Outcome == account.Exact:
		return "sooner; hit"
	case d.Outcome == account.Semantic:
		return "sooner; hit; detail=semantic"
	case d.Outcome == account.Joined:
		return status + "; collapsed"
	case x.opt.NoCache:
		status = "sooner; fwd=request"
	case !x.mayHit:
		status = "sooner; fwd=bypass"
	}
	if d.Stored {
		status += "; stored"
	}
	return status
}

func serverTiming(stages *account.Stages) string {
	text := make([]byte, 0, 256)
	for name, took := range stages.All {
		if len(text) > 0 {
			text = append(text, ", "...)
		}
		micros := took.Microseconds()
		text = strconv.AppendInt(append(append(text, name...), ";dur="...), micros/1000, 10)
		text = append(text, '.', byte('0'+micros/100%10), byte('0'+micros/10%10), byte('0'+micros%10))
	}
	return string(text)
}

// headerText percent-encodes what a header cannot carry, since a reason may quote a question.
func headerText(reason string) string {
	const limit = 300 // characters
	unfit := func(r rune) bool { return r < ' ' || r > '~' || r == '%' }
	if len(reason) <= limit && !strings.ContainsFunc(reason, unfit) {
		return reason
	}
	var text strings.Builder
	for i, r := range []rune(reason) {
		switch {
		case i == limit:
			return text.String() + "..."
		case unfit(r):
			text.WriteString(url.PathEscape(string(r)))
		default:
			text.WriteRune(r)
		}
	}
	return text.String()
}
