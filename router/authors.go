package router

import (
	"slices"

	"github.com/cespare/xxhash/v2"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/sooner-llm/sooner/policy"
)

// authors remembers which model wrote recent routed answers, so that a conversation can stay with it.
type authors struct{ *lru.Cache[uint64, author] }

type author struct {
	model       string
	tier        policy.Tier
	calledTools bool
	replica     string // its id; "" if the answer came from the cache
}

func newAuthors() authors {
	cache, _ := lru.New[uint64, author](1 << 16) // fails only on a size below 1
	return authors{cache}
}

func (a authors) note(x *exchange, e *entry) { a.noteAt(x, e, "") }

// noteAt knows an answer by its tool call, which survives edits to the history, or else by the
// conversation that it answered. It also knows it by what only its author can read.
func (a authors) noteAt(x *exchange, e *entry, replica string) {
	by := author{e.model, e.tier, e.answer.ToolCalls, replica}
	if e.answer.Signed && e.tier != "" || x.keptAmongMany() {
		for _, handle := range e.answer.Handles() {
			a.Add(x.handleKey(handle), by)
		}
	}
	switch {
	case e.tier == "":
	case e.answer.CallID != "":
		a.Add(callKey(x, e.answer.CallID), by)
	case x.trail != nil:
		a.Add(x.trail.After(1+len(x.send.Turns)), by)
	}
}

func (a authors) ofLastAnswer(x *exchange) author {
	for i, turn := range slices.Backward(x.send.Turns) {
		if turn.Role != "assistant" {
			continue
		}
		key := x.trail.After(1 + i)
		if turn.CallID != "" {
			key = callKey(x, turn.CallID)
		}
		by, _ := a.Get(key)
		return by
	}
	return author{}
}

// callKey includes the question, since some servers number their calls from zero every time.
func callKey(x *exchange, id string) uint64 {
	return xxhash.Sum64(x.credential[:]) ^ xxhash.Sum64String(id) ^ xxhash.Sum64(x.lastText())
}
