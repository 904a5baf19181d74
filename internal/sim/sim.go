// Package sim is a simulated provider of OpenAI's and Anthropic's APIs, for the
// demo, the bench tool and tests.
//
// It shares no code with package wire, so that a misreading of the protocol
// in one shows up against the other.
package sim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Provider serves Chat Completions, Responses, Messages, embeddings and the
// list of models. Its zero value works. It remembers its totals, and the
// responses that it was asked to store.
type Provider struct {
	// Reply decides each call's answer, and may run concurrently. When it is
	// nil, or its Reply has no text, reasoning, tool calls or finish reason,
	// the answer is a text that is distinct for every call.
	Reply func(Call) Reply

	calls, input, output atomic.Int64
	stored               sync.Map // by storedKey: a *storedResponse, or true for one of its items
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
	Inputs   []string // what is to be embedded; a token array as compact JSON
}

// Reply scripts the answer to a Call.
type Reply struct {
	Text, Reasoning string
	ToolCalls       []ToolCall
	// Finish is "stop" or "tool_calls" unless set. Those two, "length" and
	// "content_filter" are put in each API's own words.
	Finish string
	// Of the input tokens, so many were read from the prefix cache, and written to it.
	CachedTokens, CacheWriteTokens int

	// FirstToken is the wait before the first generated delta, and PerToken
	// before each later one. A plain reply waits for their sum.
	FirstToken, PerToken time.Duration
	// Gate, when set, holds a stream after its first generated delta, and any
	// other reply before its headers, until it is closed.
	Gate <-chan struct{}
	// Cut drops the connection half-way. Unfinished ends a stream there cleanly.
	Cut, Unfinished bool

	Status int // 200 unless set; any other gets an error body
	Header http.Header
	Raw    string // sent as the body, as is
}

// ToolCall is a function call in a Reply.
type ToolCall struct{ ID, Name, Arguments string }

func (r Reply) finish() string {
	if len(r.ToolCalls) > 0 {
		return cmp.Or(r.Finish, "tool_calls")
	}
	return cmp.Or(r.Finish, "stop")
}

// tokens returns how many are generated.
func (r Reply) tokens() int {
	size := len(r.Reasoning) + len(r.Text)
	for _, c := range r.ToolCalls {
		size += len(c.Name) + len(c.Arguments)
	}
	return tokens(size)
}

// deltas returns in how many pieces they are generated.
func (r Reply) deltas() int {
	n := len(words(r.Reasoning)) + len(words(r.Text))
	for _, c := range r.ToolCalls {
		n += 1 + len(words(c.Arguments))
	}
	return n
}

// Count returns the number of calls so far. Listing models is not a call.
func (p *Provider) Count() int { return int(p.calls.Load()) }

// Billed returns the tokens charged so far. Errors and Raw replies are free,
// and a stream that ends early is charged for the part that was sent.
func (p *Provider) Billed() (input, output int) {
	return int(p.input.Load()), int(p.output.Load())
}

// A request is a body in the shape of one API, and knows how that API answers.
type request interface {
	describe(*Call)
	// read notes the question and the input tokens, and refuses what the real API would.
	read(*exchange) *refusal
	whole(*exchange) any
	failure(*refusal) any
}

// A generator is a request for an answer that a model writes, and can stream.
type generator interface{ events(*exchange) []event }

// common holds the fields that every API has.
type common struct {
	Model  string `json:"model"`
	Stream bool   `json:"stream"`
}

func (c common) describe(call *Call) { call.Model, call.Stream = c.Model, c.Stream }

type refusal struct {
	status        int
	code, message string
}

func refuse(status int, format string, args ...any) *refusal {
	return &refusal{status: status, message: "simulated: " + fmt.Sprintf(format, args...)}
}

func requestAt(method, path string) request {
	switch {
	case strings.HasSuffix(path, "/chat/completions"):
		return new(chat)
	case strings.HasSuffix(path, "/responses"):
		return new(responses)
	case strings.HasSuffix(path, "/messages"):
		return new(messages)
	case strings.HasSuffix(path, "/embeddings"):
		return new(embeddings)
	case strings.Contains(path, "/responses/") && method == http.MethodGet:
		return new(retrieval)
	}
	return new(unknown)
}

// unknown is a request to a path that is not served. Its script still learns what a chat body asks.
type unknown struct{ chat }

func (r *unknown) read(x *exchange) *refusal {
	r.chat.read(x)
	return refuse(http.StatusNotFound, "Not Found")
}

// ServeHTTP answers one request. Other paths get 404, and a request that the real API would refuse
// gets its error, unless Reply gives them a Raw body or a Status.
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
	x := &exchange{provider: p, ctx: r.Context(), w: w, call: Call{N: int(p.calls.Add(1)), Path: r.URL.Path, Header: r.Header, Body: body}}
	req := requestAt(r.Method, r.URL.Path)
	err = json.Unmarshal(body, req)
	req.describe(&x.call)
	refused := req.read(x)
	if refused == nil && err != nil && len(body) > 0 {
		refused = refuse(http.StatusBadRequest, "%v", err)
	}
	if p.Reply != nil {
		x.reply = p.Reply(x.call)
	}
	x.answer(req, refused)
}

func (x *exchange) answer(req request, refused *refusal) {
	r := &x.reply
	switch {
	case r.Status != 0 && r.Status != http.StatusOK:
		refused = refuse(r.Status, "%s", http.StatusText(r.Status))
	case r.Status == http.StatusOK || r.Raw != "":
		refused = nil
	}
	r.Status = http.StatusOK
	if refused != nil {
		r.Status = refused.status
	} else if x.call.Stream {
		x.w.Header().Set("Content-Type", "text/event-stream")
	}
	maps.Copy(x.w.Header(), r.Header)

	writer, generates := req.(generator)
	if !generates {
		r.Text, r.Reasoning, r.ToolCalls = "", "", nil
	} else if r.Text == "" && r.Reasoning == "" && len(r.ToolCalls) == 0 && r.Finish == "" {
		r.Text = fmt.Sprintf("Simulated answer %d from %s to: %s", x.call.N, x.call.Model, x.call.Question)
	}
	switch {
	case r.Raw != "":
		x.send([]byte(r.Raw), r.FirstToken)
	case refused != nil:
		x.send(encode(req.failure(refused)), r.FirstToken)
	case generates && x.call.Stream:
		x.stream(writer.events(x))
	default:
		x.plain(req.whole(x))
	}
}

const modelList = `{"object":"list","data":[` +
	`{"id":"sim-small","object":"model","created":0,"owned_by":"sim"},` +
	`{"id":"sim-large","object":"model","created":0,"owned_by":"sim"}]}`
