// Package sim is a simulated OpenAI-compatible provider, for the demo, the
// bench tool and tests.
//
// It shares no code with package wire, so that a misreading of the protocol
// in one shows up against the other.
package sim

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
)

// Provider serves Chat Completions and GET /v1/models. Its zero value works,
// and it remembers nothing of a call but its totals.
type Provider struct {
	// Reply decides each call's answer, and may run concurrently. When it is
	// nil, or its Reply has no text, reasoning, tool calls or finish reason,
	// the answer is a text that is distinct for every call.
	Reply func(Call) Reply

	calls, input, output atomic.Int64
}

// Call is one request to the provider.
type Call struct {
	N        int // counts from 1
	Path     string
	Header   http.Header
	Body     []byte
	Model    string
	Question string // the text of the last user message
	Stream   bool
}

// Reply scripts the answer to a Call.
type Reply struct {
	Text, Reasoning string
	ToolCalls       []ToolCall
	Finish          string // "stop" or "tool_calls" unless set
	CachedTokens    int

	// FirstToken is the wait before the first generated delta, and PerToken
	// before each later one. A plain reply waits for their sum.
	FirstToken, PerToken time.Duration
	// Gate, when set, holds a stream after its first generated delta, and any
	// other reply before its headers, until it is closed.
	Gate <-chan struct{}
	// Cut drops the connection half-way.
	Cut bool

	Status int // 200 unless set; any other gets an error body
	Header http.Header
	Raw    string // sent as the body, as is
}

// ToolCall is a function call in a Reply.
type ToolCall struct{ ID, Name, Arguments string }

// Count returns the number of calls so far. Listing models is not a call.
func (p *Provider) Count() int { return int(p.calls.Load()) }

// Billed returns the tokens charged so far. Errors and Raw replies are free,
// and a stream that ends early is charged for the part that was sent.
func (p *Provider) Billed() (input, output int) {
	return int(p.input.Load()), int(p.output.Load())
}

// ServeHTTP answers one request. Paths other than Chat Completions get 404,
// unless Reply gives them a Raw body or a Status.
func (p *Provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/models") {
		_, _ = io.WriteString(w, modelList)
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // the caller left
	}
	var req request
	malformed := json.Unmarshal(body, &req) != nil || len(req.Messages) == 0
	call := Call{
		N: int(p.calls.Add(1)), Path: r.URL.Path, Header: r.Header, Body: body,
		Model: req.Model, Question: req.question(), Stream: req.Stream,
	}
	var reply Reply
	if p.Reply != nil {
		reply = p.Reply(call)
	}
	if reply.Status == 0 {
		switch {
		case reply.Raw != "":
			reply.Status = http.StatusOK
		case !strings.HasSuffix(call.Path, "/chat/completions"):
			reply.Status = http.StatusNotFound
		case malformed:
			reply.Status = http.StatusBadRequest
		default:
			reply.Status = http.StatusOK
		}
	}
	if call.Stream && reply.Status == http.StatusOK {
		w.Header().Set("Content-Type", "text/event-stream")
	}
	maps.Copy(w.Header(), reply.Header)

	x := exchange{provider: p, ctx: r.Context(), w: w, call: call, reply: reply, input: req.tokens()}
	switch {
	case reply.Raw != "":
		x.send([]byte(reply.Raw), reply.FirstToken)
	case reply.Status != http.StatusOK:
		x.send(errorBody(reply.Status), reply.FirstToken)
	case call.Stream:
		x.stream(req.StreamOptions.IncludeUsage)
	default:
		x.plain()
	}
}

const modelList = `{"object":"list","data":[` +
	`{"id":"sim-small","object":"model","created":0,"owned_by":"sim"},` +
	`{"id":"sim-large","object":"model","created":0,"owned_by":"sim"}]}`

// exchange is one call being answered.
type exchange struct {
	provider *Provider
	ctx      context.Context
	w        http.ResponseWriter
	call     Call
	reply    Reply
	input    int
}

func (x *exchange) plain() {
	whole := x.message()
	body := x.envelope("chat.completion", choice{Message: &whole, Finish: x.finish()})
	body.Usage = x.usage(whole)
	x.provider.input.Add(int64(x.input))
	x.provider.output.Add(int64(body.Usage.Output))
	wait := x.reply.FirstToken
	if x.reply.PerToken > 0 {
		wait += x.reply.PerToken * time.Duration(max(len(whole.deltas())-1, 0))
	}
	x.send(encode(body), wait)
}

// send writes a body that is not generated piece by piece.
func (x *exchange) send(body []byte, wait time.Duration) {
	if !x.sleep(wait) || !x.passGate() {
		return
	}
	x.w.WriteHeader(x.reply.Status)
	if x.reply.Cut {
		_, _ = x.w.Write(body[:len(body)/2])
		x.cut()
	}
	_, _ = x.w.Write(body)
}

func (x *exchange) stream(withUsage bool) {
	const kind = "chat.completion.chunk"
	whole := x.message()
	deltas := whole.deltas()
	if x.reply.Cut {
		deltas = deltas[:(len(deltas)+1)/2]
	}
	x.provider.input.Add(int64(x.input))
	x.event(encode(x.envelope(kind, choice{Delta: &message{Role: "assistant", Content: new("")}})))
	wait, sent := x.reply.FirstToken, 0
	for i, d := range deltas {
		if !x.sleep(wait) {
			return
		}
		x.provider.output.Add(int64(tokens(sent+d.size()) - tokens(sent)))
		wait, sent = x.reply.PerToken, sent+d.size()
		x.event(encode(x.envelope(kind, choice{Delta: &d})))
		if i == 0 && !x.passGate() {
			return
		}
	}
	if x.reply.Cut {
		x.cut()
	}
	x.event(encode(x.envelope(kind, choice{Delta: &message{}, Finish: x.finish()})))
	if withUsage {
		last := x.envelope(kind)
		last.Usage = x.usage(whole)
		x.event(encode(last))
	}
	x.event([]byte("[DONE]"))
}

// event ignores write errors, which also cancel the context that sleep checks.
func (x *exchange) event(data []byte) {
	_, _ = fmt.Fprintf(x.w, "data: %s\n\n", data)
	_ = http.NewResponseController(x.w).Flush()
}

func (x *exchange) cut() {
	_ = http.NewResponseController(x.w).Flush()
	panic(http.ErrAbortHandler)
}

// sleep reports whether the caller is still there after d.
func (x *exchange) sleep(d time.Duration) bool {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-x.ctx.Done():
		}
	}
	return x.ctx.Err() == nil
}

// passGate reports whether the caller is still there once the gate is open.
func (x *exchange) passGate() bool {
	if x.reply.Gate != nil {
		select {
		case <-x.reply.Gate:
		case <-x.ctx.Done():
		}
	}
	return x.ctx.Err() == nil
}
