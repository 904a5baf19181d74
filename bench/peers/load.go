//go:build linux

package main

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/go-json-experiment/json"
)

// Every question names a ticket, and its answer names the same one, which is how answers are checked.
const (
	ticketWord = "ticket "
	noTicket   = "000000000"

	answerText = "The parcel of " + ticketWord + noTicket + " left our warehouse on Monday and is waiting at customs, " +
		"which usually takes three working days. You will get a message when it moves again. If nothing has " +
		"changed by Friday, reply here and we will send another at no charge."
	// The system prompt has the escapes and the non-ASCII text that slow a JSON scanner.
	rules = "Answer as the help desk of a bookshop. Quote the order's status as it stands, such as \"packed\" or " +
		"\"in transit\", and never promise a date.\nRefunds above 50 € need a manager; offer a voucher first.\n"

	short = "Where is the parcel of " + ticketWord + noTicket + "?"
	// These have about 32 tokens.
	asked     = "How can I change the delivery address of the parcel of " + ticketWord + noTicket + " before it leaves your warehouse in the north of the city?"
	reworded  = "Please, how can I change the delivery address of the parcel of " + ticketWord + noTicket + " before it leaves your warehouse in the north of the city?"
	nearby    = "How can I change the delivery date of the parcel of " + ticketWord + noTicket + " before it leaves your warehouse in the north of the city?"
	unrelated = "Please recommend three novels about sailors for the reading club of " + ticketWord + noTicket + ", none of them longer than a few hundred pages."
)

func withTicket(text []byte, ticket int) []byte {
	return bytes.ReplaceAll(text, []byte(noTicket), fmt.Appendf(nil, "%09d", ticket))
}

// A kind is what a request should come to.
type kind struct {
	name     string
	question string
	earlier  string // a question that is stored first, for the same ticket
	hit      bool   // the provider must not be called
	control  string // Cache-Control
}

var (
	exactHit    = &kind{name: "Exact hit", question: short, earlier: short, hit: true}
	uncached    = &kind{name: "Uncached", question: short, control: "no-cache, no-store"}
	unread      = &kind{name: "Unread endpoint", question: short}
	storedMiss  = &kind{name: "Miss, stored", question: short}
	semanticHit = &kind{name: "Semantic hit", question: reworded, earlier: asked, hit: true}
	farMiss     = &kind{name: "Miss, no candidate", question: unrelated, earlier: asked}
	nearMiss    = &kind{name: "Miss, a candidate refused", question: nearby, earlier: asked}
)

func (k *kind) caches() bool { return k != uncached && k != unread }

func (k *kind) reworded() bool { return k.earlier != "" && k.earlier != k.question }

// An api is a dialect. Its body takes the model, the system prompt, the question and the stream flag.
type api struct{ name, path, model, body string }

var (
	chat = &api{"Chat", "/v1/chat/completions", "gpt-6-luna",
		`{"model":%q,"messages":[{"role":"system","content":%s},{"role":"user","content":%q}],"stream":%t}`}
	responses = &api{"Responses", "/v1/responses", "gpt-6-luna",
		`{"model":%q,"store":false,"instructions":%s,"input":%q,"stream":%t}`}
	messages = &api{"Messages", "/v1/messages", "claude-haiku-5-5",
		`{"model":%q,"max_tokens":1024,"system":%s,"messages":[{"role":"user","content":%q}],"stream":%t}`}

	dialects = []*api{chat, responses, messages}
)

const unreadPath = "/v1/unread"

// A load is one row of a table.
type load struct {
	*kind
	api         *api
	stream      bool
	bytes       int // of the prompt
	connections int
	entries     int // that exact hits are spread over
}

// usual is the load that the others vary.
func usual(k *kind) load {
	return load{kind: k, api: chat, bytes: 1000, connections: 32, entries: 16}
}

func (l load) streamed() load     { l.stream = true; return l }
func (l load) in(a *api) load     { l.api = a; return l }
func (l load) sized(n int) load   { l.bytes = n; return l }
func (l load) callers(n int) load { l.connections = n; return l }
func (l load) among(n int) load   { l.entries = n; return l }

// String names the kind, and what is not usual.
func (l load) String() string {
	words, u := []string{l.name}, usual(l.kind)
	add := func(unusual bool, word string) {
		if unusual {
			words = append(words, word)
		}
	}
	add(l.api != u.api, l.api.name)
	add(l.stream, "streamed")
	add(l.bytes != u.bytes, size(l.bytes))
	add(l.connections != u.connections, fmt.Sprint(l.connections, " at once"))
	add(l.entries != u.entries, humanize.Comma(int64(l.entries))+" entries")
	return strings.Join(words, ", ")
}

func size(n int) string { return strings.ToUpper(humanize.SI(float64(n), "B")) }

func (l load) path() string {
	if l.kind == unread {
		return unreadPath
	}
	return l.api.path
}

// header has few fields, which favours the floors.
func (l load) header() http.Header {
	h := http.Header{"Authorization": {"Bearer " + apiKey}}
	if l.api == messages {
		h = http.Header{"X-Api-Key": {apiKey}, "Anthropic-Version": {"2023-06-01"}}
	}
	if h.Set("Content-Type", "application/json"); l.control != "" {
		h.Set("Cache-Control", l.control)
	}
	return h
}

func (l load) body(question string) []byte {
	system := ""
	if l.reworded() { // a scope for each ticket, or they would all be near misses of each other
		system = "This is " + ticketWord + noTicket + ". "
	}
	system += strings.Repeat(rules, l.bytes/len(rules)+1)
	quoted, _ := json.Marshal(strings.ToValidUTF8(system[:l.bytes-len(l.question)], "")) // a string always encodes
	return fmt.Appendf(nil, l.api.body, l.api.model, quoted, question, l.stream)
}
