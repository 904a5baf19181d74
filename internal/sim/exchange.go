package sim

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/sooner-llm/sooner/internal/wait"
)

// exchange is one call being answered.
type exchange struct {
	provider *Provider
	ctx      context.Context
	w        http.ResponseWriter
	call     Call
	reply    Reply
	input    int // tokens
}

// An event is one message of a stream.
type event struct {
	name      string
	data      []byte
	generated int // bytes of the answer that it is the first to carry
}

// toolCalls returns the reply's, each with an id.
func (x *exchange) toolCalls(prefix string) []ToolCall {
	calls := slices.Clone(x.reply.ToolCalls)
	for i := range calls {
		calls[i].ID = cmp.Or(calls[i].ID, fmt.Sprintf("%s_sim%d_%d", prefix, x.call.N, i))
	}
	return calls
}

// cached returns how many of the input tokens were read from the prefix cache, and written to it.
func (x *exchange) cached() (read, written int) {
	read = min(x.reply.CachedTokens, x.input)
	return read, min(x.reply.CacheWriteTokens, x.input-read)
}

func (x *exchange) plain(body any) {
	x.provider.input.Add(int64(x.input))
	x.provider.output.Add(int64(x.reply.tokens()))
	wait := x.reply.FirstToken
	if x.reply.PerToken > 0 {
		wait += x.reply.PerToken * time.Duration(max(x.reply.deltas()-1, 0))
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

func (x *exchange) stream(events []event) {
	x.provider.input.Add(int64(x.input))
	if x.reply.Cut || x.reply.Unfinished {
		events = firstHalf(events)
	}
	wait, sent := x.reply.FirstToken, 0
	for _, e := range events {
		if e.generated == 0 {
			x.write(e)
			continue
		}
		if !x.sleep(wait) {
			return
		}
		x.provider.output.Add(int64(tokens(sent+e.generated) - tokens(sent)))
		x.write(e)
		if sent == 0 && !x.passGate() {
			return
		}
		wait, sent = x.reply.PerToken, sent+e.generated
	}
	if x.reply.Cut {
		x.cut()
	}
}

// firstHalf returns the events up to the middle one of the generated deltas.
func firstHalf(events []event) []event {
	var ends []int
	for i, e := range events {
		if e.generated > 0 {
			ends = append(ends, i+1)
		}
	}
	if len(ends) == 0 {
		return events[:1]
	}
	return events[:ends[(len(ends)-1)/2]]
}

// write ignores errors, which also cancel the context that sleep checks.
func (x *exchange) write(e event) {
	if e.name != "" {
		_, _ = fmt.Fprintf(x.w, "event: %s\n", e.name)
	}
	_, _ = fmt.Fprintf(x.w, "data: %s\n\n", e.data)
	_ = http.NewResponseController(x.w).Flush()
}

func (x *exchange) cut() {
	_ = http.NewResponseController(x.w).Flush()
	panic(http.ErrAbortHandler)
}

// sleep reports whether the caller is still there after d.
func (x *exchange) sleep(d time.Duration) bool {
	if d > 0 {
		return wait.Sleep(x.ctx, d, nil)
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
