package router_test

import (
	"testing"
	"time"

	"github.com/sooner-llm/sooner/router"
)

func TestAClockThatJumpsServesNothingOfUnknownAge(t *testing.T) {
	const decade = 10 * 365 * 24 * time.Hour
	for _, jump := range []time.Duration{decade, 48 * time.Hour, -time.Hour, -6 * decade} {
		g := newRig(t, router.Config{DataDir: t.TempDir(), TTL: 30 * time.Minute})
		purged := header{"Sooner-Tags": "purged"}
		g.want("direct", chat("Stored before the jump?"))
		g.want("direct", chat("Purged before the jump?"), purged)
		g.ok(g.InvalidateTag("purged"))

		g.advance(jump)
		g.want("direct", chat("Stored before the jump?"))
		g.want("exact", chat("Stored before the jump?"))
		g.want("direct", chat("Purged after the jump?"), purged)
		g.ok(g.InvalidateTag("purged"))
		g.restart()
		g.want("exact", chat("Stored before the jump?"))
		g.want("direct", chat("Purged after the jump?"), header{"Cache-Control": "no-store"})

		g.advance(-jump)
		g.restart()
		g.want("direct", chat("Stored before the jump?"))
		g.want("direct", chat("Purged before the jump?"))
		if s := g.Stats(); s.Requests != 9 || s.Degraded != nil || len(g.History(time.Hour).Points) == 0 {
			t.Errorf("after a jump of %v: %d requests, %q", jump, s.Requests, s.Degraded)
		}
	}
}
