package router_test

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/router"
)

func fiftyStreamsShareOneCall(t trial) {
	t.bothWays(router.Config{}, func(g *rig) {
		held, release := gate(t)
		const text = "First and then the rest."
		g.up.always(sim.Reply{Text: text, Gate: held})
		// begin returns once the first word has come, while the upstream holds back the rest.
		begin := func(ctx context.Context) *http.Response {
			res, err := g.post(ctx, chat("hi", streamed))
			g.ok(err)
			body, seen := bufio.NewReader(res.Body), ""
			for !strings.Contains(seen, "First") {
				line, err := body.ReadString('\n')
				g.ok(err)
				seen += line
			}
			res.Body = struct {
				io.Reader
				io.Closer
			}{io.MultiReader(strings.NewReader(seen), body), res.Body}
			return res
		}
		ctx, hangUp := context.WithCancel(t.Context())
		first := begin(ctx)
		defer first.Body.Close()
		var others []*http.Response
		for range 49 {
			others = append(others, begin(t.Context()))
		}
		hangUp()
		time.Sleep(20 * time.Millisecond) // for the hang-up to arrive
		release()
		ids := map[string]bool{}
		for _, res := range others {
			r := g.read(res, nil)
			if ids[r.heard.responseID] = true; r.err != nil || r.text() != text || r.outcome != "joined" {
				t.Fatalf("%s: %q, %v", r.outcome, r.text(), r.err)
			}
		}
		g.want("exact", chat("hi"))
		g.wantCalls(1)
		if _, output := g.up.Billed(); len(ids) != 49 || g.Stats().Tokens.Output != output || g.Stats().TokensSaved.Output != 50*output {
			t.Errorf("%d ids, %+v", len(ids), g.Stats())
		}
	})
}

func aBurstOfMixedFormsMakesOneCall(t trial) {
	g := t.rig(router.Config{Semantic: remembering(t)})
	g.up.always(sim.Reply{Text: "The one answer.", FirstToken: 20 * time.Millisecond})
	for round, q := range []string{question, reworded} {
		var callers sync.WaitGroup
		for i := range 40 {
			callers.Go(func() {
				if r := g.send(chat(q, object{"stream": i%2 == 0})); r.err != nil || r.text() != "The one answer." {
					t.Errorf("round %d: %s, %v", round, r.raw, r.err)
				}
			})
		}
		callers.Wait()
		g.wantCalls(1)
	}
}

func theCallEndsWhenItsLastCallerLeaves(t trial) {
	t.bothWays(router.Config{}, func(g *rig) {
		held, _ := gate(t)
		g.up.always(sim.Reply{Gate: held})
		res, err := g.post(t.Context(), chat("hi", streamed))
		g.ok(err)
		res.Body.Close()
		r := result{id: res.Header.Get("Sooner-Id")}
		g.eventually("the decision", func() bool { return g.decision(r).ID != "" })
		if d := g.decision(r); !d.Abandoned || !d.Estimated || d.Stored || g.Stats().Failures != 0 {
			t.Errorf("got %+v", d)
		}
	})
}
