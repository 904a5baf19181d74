package router

import (
	"cmp"
	"slices"

	"github.com/sooner-llm/sooner/internal/wire"
)

// usualMarkFrom is for a model unknown to Sooner in the Messages API, of which markers are a part.
const usualMarkFrom = 1024

// marksAt returns after how many turns to put the provider's cache markers. Writing to its cache costs more
// than reading the prompt does, so they cover only what the place has lately been sent.
//
// There are three at most, which is what OpenAI takes beside its own, and one fewer than Anthropic does.
func (x *exchange) marksAt(at *place) []int {
	if !x.set.MarkPrefixes {
		return nil
	}
	facts := x.set.Models.Get(at.model)
	if x.dialect != wire.Messages && !facts.TakesBreakpoints() {
		return nil
	}
	repeated := x.router.warmth.Repeated(x.trail, at.id(), x.d.Time) - 1 // the trail's first part is the tools
	if repeated < 0 {
		return nil
	}
	// Other conversations share the opening. This one's last request had a marker before the latest answer
	// that repeats, which Anthropic finds unaided only within twenty blocks.
	var opening, last int
	for i, turn := range x.send.Turns[:repeated] {
		if turn.Role == "system" && opening == i {
			opening++
		} else if turn.Role == "assistant" {
			last = i
		}
	}
	return slices.DeleteFunc([]int{opening, last, repeated}, func(turns int) bool {
		return x.tokensThrough(turns) < cmp.Or(facts.MarkFrom, usualMarkFrom) || turns == 0 && repeated > 0
	})
}
