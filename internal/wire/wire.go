// Package wire reads and writes the providers' APIs. No other package knows
// their JSON shapes.
package wire

import (
	"sync"
)

// Dialect is one API's request, answer and stream formats.
type Dialect interface {
	// API names the dialect in what is stored.
	API() API
	// Path is its endpoint, below a base URL that ends in /v1.
	Path() string
	// NewRequest returns the body of a plain request for a short answer. system may be "".
	NewRequest(model, system, user string) []byte
	// NewAnswer returns an answer of text alone, with unknown usage.
	NewAnswer(model, text string) *Answer
	// Parse reads a request, which keeps a reference to body. It is strict, so
	// that no provider can read the body otherwise than the cache did:
	// duplicate keys, invalid UTF-8, input past the limits, a wrong type in a
	// field that is read, and a key that differs from a known one only by
	// letter case are errors. Forward such a body uncached.
	Parse(body []byte) (*Request, error)
	// Rewrite returns the caller's bytes with only the edits spliced in, or
	// r.Body itself when they change nothing.
	Rewrite(r *Request, e Edits) []byte
	// ReadAnswer reads a plain 200 body, or a stored Answer.Body, and keeps no
	// reference to it. An error object or a body without an answer is an error.
	ReadAnswer(body []byte) (*Answer, error)
	// NewAssembler starts collecting one stream.
	NewAssembler() Assembler
	// For returns the dialect that replays to one request. Where answers repeat
	// a request's bookkeeping, that caller gets its own and not the first one's.
	For(r *Request) Dialect
	// AppendPlain replays an answer under a response id built from id.
	AppendPlain(dst []byte, a *Answer, id string) []byte
	// AppendStream replays an answer as a whole stream of events.
	AppendStream(dst []byte, a *Answer, id string, withUsage bool) []byte
	// AppendEvent relays a live event that an Assembler has seen: as it came
	// if id is "", and otherwise under a response id built from id. Unless
	// withUsage is set it drops an event of usage alone. Usage beside content
	// stays, since some providers send it there unasked.
	AppendEvent(dst []byte, e Event, id string, withUsage bool) []byte
	// AppendError appends an error body that the SDKs understand.
	AppendError(dst []byte, status int, code, message string) []byte
	// AppendErrorEvent appends the same as an event, to end a stream that failed.
	AppendErrorEvent(dst []byte, status int, code, message string) []byte
}

// The dialects.
var (
	Chat      Dialect = chat{}      // OpenAI's Chat Completions
	Responses Dialect = responses{} // OpenAI's Responses
	Messages  Dialect = messages{}  // Anthropic's Messages
)

// Request is what the cache and the router need to know of a request.
//
// Params and each Turn's Canonical delimit themselves. Hashing them in order
// gives the semantic scope, and adding Question gives the exact key. Spacing,
// string escapes and the order of the request's, messages' and content parts'
// own keys leave no trace in them; deeper order and the spelling of numbers do.
type Request struct {
	Body       []byte
	Model      string
	Stream     bool
	WantsUsage bool // a stream's caller asked for its usage

	EndUser []byte // the fields that name an end user; nil if none
	Params  []byte // every other keyed field but the model and the turns
	Tools   []byte // the part of Params that defines tools; nil if none
	Turns   []Turn // at least one
	// Question is the last turn's text if that is a user turn of one
	// non-empty text, else nil. That turn's Canonical then leaves it out.
	Question []byte

	Uncacheable  string // why, in a few words; "" if it can be cached
	Varied       bool   // an explicit temperature of 1 or more, and no seed
	WantsJSON    bool
	HasMedia     bool // a content part is not text
	HasToolTurns bool // a turn calls a tool or carries its result
	MaxTokens    int  // the output cap; 0 if none
	ServiceTier  string

	// Stateful marks a request whose answer the provider keeps, under its id.
	Stateful bool
	// Continues is the id of the kept answer or item that it builds on, and
	// Conversation that of the kept conversation that it adds to.
	Continues, Conversation string
	// Seal stands for the last signed reasoning in its turns, as in [Answer.Handles].
	Seal []byte
	// Acts marks a request that does more than answer, so that two at once do harm.
	Acts bool

	grammar *grammar
	doc     document
	buf     []byte   // backs the slices above that doc does not
	sorted  []member // a stack of objects being put in canonical order
}

var requests = sync.Pool{New: func() any { return new(Request) }}

// Release lets a later Parse reuse r. It is optional. Afterwards neither r nor
// its slices may be used, while strings taken from it stay valid.
func (r *Request) Release() {
	if len(r.Body) > maxPooled {
		return
	}
	clear(r.Turns)
	r.Body, r.doc.src = nil, nil
	requests.Put(r)
}

// Turn is one message of a conversation, or all the items of one earlier answer.
type Turn struct {
	Role      string // "system" (developer too), "user", "assistant" or "tool" (function too)
	Canonical []byte // the whole message, with its true role
	Text      []byte // its text parts, decoded, a line break between them
	CallID    string // the id of its first tool call
	ToolCall  bool

	content uint32 // the token of what a marker would follow; 0 if none
}

// Edits are the changes that Rewrite can make. The zero value makes none.
type Edits struct {
	Model      string
	AskUsage   bool     // ask a stream for its usage
	CapTokens  int      // lower or add the output cap
	TokenField string   // spell the cap "max_tokens" or "max_completion_tokens"
	Drop       []string // top-level parameters that the model refuses
	Effort     string   // set the reasoning effort
	// Marks asks for a cache marker after each of these numbers of turns, 0
	// being the tools alone, or at the nearest place before that takes one.
	// It does nothing beside Text, or if the caller has placed its own.
	Marks []int
	// Text, when set, replaces each message's texts and tool-call arguments.
	Text func(string) string
}

// Usage is the tokens that a call was billed.
type Usage struct {
	Input       int // includes CachedInput and CacheWrite
	CachedInput int
	CacheWrite  int
	LongWrite   int // the part of CacheWrite that is kept for longer, at a higher price
	Output      int
	Known       bool // the provider reported it
}

// Answer is a whole response, which serves plain and streamed callers alike.
// It is immutable, and only this package can make one.
type Answer struct {
	API   API
	Body  []byte // the plain form, compacted: what is stored
	Model string
	*Receipt
	ToolCalls bool
	Signed    bool // it holds signed or encrypted reasoning

	defect defect
	id     span // of the response id in Body
}

// Event is one server-sent event. Comments are events too.
type Event struct {
	Raw  []byte // as received, with the closing blank line
	Data []byte // its data lines, joined; nil if it has none

	// An Assembler sets the rest.
	Generated bool   // it carries content, reasoning, a refusal or a tool call
	Failed    bool   // it reports an error
	Last      bool   // it is the stream's terminator
	Binding   bool   // the provider has acted on the request, so it must not be sent again
	ID        string // as in Answer, on the event that opens a stream

	name      []byte // its "event" field
	id        span   // in Data
	usageOnly bool
	keepsID   bool // its item follows reasoning
	multiline bool
}

// Assembler merges a stream's events into the answer that a plain call would
// have returned. It is not safe for concurrent use.
type Assembler interface {
	// Add sets the event's flags and takes in its content.
	Add(e *Event)
	// Answer returns an error unless every choice finished and no event
	// failed. An answer whose stream lacked its terminator, or held something
	// that could not be merged, is a success for the caller but has a Flaw.
	Answer() (*Answer, error)
	// Generated returns the bytes of text generated so far, from which to
	// estimate the cost of a cut call.
	Generated() int
}

// Param returns the JSON text of a top-level parameter, or "" if there is none.
func (r *Request) Param(name string) string {
	if v := r.doc.root().get(name); v.exists() {
		return string(v.raw())
	}
	return ""
}
