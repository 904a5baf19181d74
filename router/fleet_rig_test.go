package router_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/internal/valkeytest"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/router/valkey"
)

// A testFleet is routers that share a store and an upstream.
type testFleet struct {
	t     *testing.T
	store *valkeytest.Server
	up    *upstream
}

func newFleet(t *testing.T, settings ...string) *testFleet {
	t.Parallel()
	return &testFleet{t, valkeytest.Start(t, settings...), newUpstream(t)}
}

// join adds a node. Unless the config says otherwise, a busy machine cannot make it lag.
func (f *testFleet) join(c router.Config, url ...string) *rig {
	f.t.Helper()
	var err error
	if c.Store, err = valkey.Open(append(url, f.store.URL())[0]); err != nil {
		f.t.Fatal(err)
	}
	if c.Upstream = f.up.url; c.MaxLag == 0 {
		c.MaxLag = time.Minute
	}
	g := newRig(f.t, c)
	g.up = f.up
	g.ok(g.Ready(f.t.Context()))
	g.awaitHealth()
	return g
}

func (g *rig) awaitHealth() {
	g.t.Helper()
	g.eventually("the node to be current", func() bool { return g.Health() == nil })
}

func (g *rig) awaitEntries(n int) {
	g.t.Helper()
	g.eventually(fmt.Sprint(n, " live entries"), func() bool { return g.Sweep() == n })
}

// catchUp returns once the node has read the journals, since recording anything does that.
func (g *rig) catchUp() {
	g.t.Helper()
	g.eventually("the store to answer", func() bool { return g.InvalidateTag("nothing") == nil })
}

func (f *testFleet) awaitKeys(n int) {
	f.t.Helper()
	(&rig{t: f.t}).eventually(fmt.Sprint(n, " entries in the store"), func() bool {
		keys, _ := f.store.Do("KEYS", "*:entry:*").ToArray()
		return len(keys) == n
	})
}

// lookUps counts how often an entry has been asked of the store.
func (f *testFleet) lookUps() (n int) {
	stats, _ := f.store.Do("INFO", "commandstats").ToString()
	_, count, _ := strings.Cut(stats, "cmdstat_pttl:calls=")
	_, _ = fmt.Sscan(strings.Replace(count, ",", " ", 1), &n)
	return n
}

// holdCall starts a request whose call gets the reply only at release. Other calls get it at once.
func (f *testFleet) holdCall(g *rig, reply sim.Reply, body object, headers ...header) (release func()) {
	held, open := gate(f.t)
	var begun atomic.Bool
	f.up.play(func(sim.Call) sim.Reply {
		reply := reply
		if !begun.Swap(true) {
			reply.Gate = held
		}
		return reply
	})
	var caller sync.WaitGroup
	caller.Go(func() { g.send(body, headers...) })
	g.eventually("the call", begun.Load)
	return func() { open(); caller.Wait() }
}

// waitBehind sends a request, and releases a held call once the request is waiting for it.
func (f *testFleet) waitBehind(release func(), g *rig, body object) result {
	done, before := make(chan result, 1), f.lookUps()
	go func() { done <- g.send(body) }()
	g.eventually("a wait", func() bool { return f.lookUps() > before+1 })
	release()
	return <-done
}

func byMeaning() (router.Config, *hashed) {
	embedder := &hashed{name: "a"}
	return router.Config{Semantic: router.Semantic{Embedder: embedder}}, embedder
}

var handbook = header{"Sooner-Tags": "handbook"}
