package router_test

import (
	"context"
	"testing"

	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/router"
)

// watched is a context that tells when a request has begun to wait.
type watched struct {
	context.Context
	waiting func()
}

func (w watched) Done() <-chan struct{} {
	w.waiting()
	return w.Context.Done()
}

func TestSignedReasoningIsNotShared(t *testing.T) {
	asUser := func(name string) object { return object{"metadata": object{"user_id": name}} }
	for name, c := range map[string]struct {
		config router.Config
		user   object
		key    header
	}{
		"users": {router.Config{ShareAcrossUsers: true}, asUser("b"), nil},
		"keys":  {router.Config{Tenant: "shop"}, asUser("a"), anthropicKey("another-key")},
	} {
		t.Run(name, func(t *testing.T) {
			g := rigIn(t, messagesAPI, c.config)
			g.want("direct", chat("unsigned", asUser("a")))
			g.want("exact", chat("unsigned", c.user), c.key)

			g.up.always(sim.Reply{Reasoning: "hm", Text: "Hello."})
			for _, outcome := range []string{"direct", "exact"} {
				g.want(outcome, chat("signed", asUser("a")))
				g.want(outcome, chat("signed", c.user), c.key)
			}

			held, release := gate(t)
			g.up.always(sim.Reply{Reasoning: "hm", Text: "Hello.", Gate: held})
			res, err := g.asTransport().post(t.Context(), chat("joined", asUser("a"), streamed))
			if r := g.read(g.post(watched{t.Context(), release}, chat("joined", c.user, streamed), c.key)); r.err != nil || r.outcome != "direct" {
				t.Errorf("during the first caller's call the second got %s, %v", r.outcome, r.err)
			}
			g.ok(g.read(res, err).err)
		})
	}
}
