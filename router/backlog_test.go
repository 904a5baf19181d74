package router_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sooner-llm/sooner/router"
)

// picky is an embedder with a content filter, which can also be down.
type picky struct {
	hashed
	down atomic.Bool
}

func (p *picky) Embed(ctx context.Context, text string) ([]float32, error) {
	if p.down.Load() || strings.Contains(text, "filtered") {
		return nil, errors.New("refused")
	}
	return p.hashed.Embed(ctx, text)
}

func TestAQuestionThatTheEmbedderRefusesDoesNotHoldUpTheOthers(t *testing.T) {
	t.Parallel()
	embedder := &picky{hashed: hashed{name: "a"}}
	g := newRig(t, router.Config{Semantic: router.Semantic{Embedder: embedder}})
	g.ok(g.Ready(t.Context()))
	embedder.down.Store(true)
	g.want("direct", chat("Is this filtered?"))
	g.want("direct", chat("Where is parcel 1?"))
	embedder.down.Store(false)
	before := embedder.calls.Load()
	g.eventually("the backlog", func() bool { return embedder.calls.Load() > before })
	g.eventually("a semantic hit", func() bool {
		res, err := g.post(t.Context(), chat("where is parcel 1"), header{"Cache-Control": "only-if-cached"})
		g.ok(err)
		defer res.Body.Close()
		return res.Header.Get("Sooner-Decision") == "semantic"
	})
	if err := g.Health(); err != nil {
		t.Error("still degraded:", err)
	}
}
