package router_test

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/valkeytest"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/router/valkey"
)

// A cacheModel is the list of what was invalidated when. Where two calls overlap it allows either order.
type cacheModel struct {
	ticks  atomic.Int64
	mu     sync.Mutex
	purges []*modelPurge
}

type modelPurge struct {
	tag          string // "" for all
	began, ended int64  // ended is zero while it runs
}

type modelEntry struct {
	answer, tag    string
	began, ended   int64
	oldest, newest time.Time // between which it was stored
}

func (m *cacheModel) purge(tag string, do func() error) error {
	m.mu.Lock()
	p := &modelPurge{tag: tag, began: m.ticks.Add(1)}
	m.purges = append(m.purges, p)
	m.mu.Unlock()
	err := do()
	m.mu.Lock()
	defer m.mu.Unlock()
	p.ended = m.ticks.Add(1)
	return err
}

// purged says what is known of an entry, for a look-up that began at a tick and has ended.
func (m *cacheModel) purged(e modelEntry, lookup int64) (surely, perhaps bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range m.purges {
		if p.tag == "" || p.tag == e.tag {
			surely = surely || p.began > e.ended && p.ended != 0 && p.ended < lookup
			perhaps = perhaps || p.ended == 0 || p.ended > e.began
		}
	}
	return surely, perhaps
}

// Each worker has its own questions. All share the tags, the clock, the index and the sweep.
func TestTheCacheAgreesWithAModelUnderConcurrentUse(t *testing.T) {
	const workers, steps, ttl = 6, 400, time.Hour
	for name, configure := range map[string]func(*testing.T, *router.Config){
		"memory": func(*testing.T, *router.Config) {},
		"badger": func(t *testing.T, c *router.Config) { c.DataDir = t.TempDir() },
		"valkey": func(t *testing.T, c *router.Config) {
			c.Store, _ = valkey.Open(valkeytest.Start(t).URL())
			c.MaxLag = time.Minute
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, _ := byMeaning()
			configure(t, &c)
			g, m := newRig(t, c), &cacheModel{}
			g.ok(g.Ready(t.Context()))
			g.awaitHealth()
			var hits, misses atomic.Int64
			query := func(worker uint64, i int) router.Query {
				return router.Query{Scope: fmt.Sprint("worker ", worker), Question: fmt.Sprint("Question ", i)}
			}
			check := func(q router.Query, e modelEntry) {
				began, earliest := m.ticks.Add(1), g.config.Now()
				answer, _, _, err := g.Lookup(t.Context(), q)
				surely, perhaps := m.purged(e, began)
				// The shared store counts a life in milliseconds, from a moment later.
				surely, perhaps = surely || earliest.Sub(e.newest) >= ttl, perhaps || g.config.Now().Sub(e.oldest) >= ttl-time.Minute
				switch {
				case err != nil, answer != "" && (surely || answer != e.answer), answer == "" && !perhaps:
					t.Errorf("%s, %s: got %q, %v; the model has %+v, surely dead: %v, perhaps: %v", q.Scope, q.Question, answer, err, e, surely, perhaps)
				case surely:
					misses.Add(1)
				case !perhaps:
					hits.Add(1)
				}
			}

			var stored [workers][8]modelEntry
			var running sync.WaitGroup
			for worker := range uint64(workers) {
				running.Go(func() {
					random := rand.New(rand.NewPCG(7, worker))
					for step := range steps {
						i, tag := random.IntN(len(stored[0])), fmt.Sprint("tag-", random.IntN(12))
						q, e := query(worker, i), &stored[worker][i]
						var err error
						switch roll := random.IntN(400); {
						case roll < 100:
							q.Tags = []string{fmt.Sprint("tag-", i)}
							fresh := modelEntry{answer: fmt.Sprint("Answer ", step), tag: q.Tags[0], began: m.ticks.Add(1), oldest: g.config.Now()}
							var refusal string
							refusal, err = g.Store(t.Context(), q, fresh.answer, "")
							fresh.ended, fresh.newest = m.ticks.Add(1), g.config.Now()
							if _, raced := m.purged(fresh, 0); refusal != "" && !raced {
								t.Error(refusal)
							}
							*e = fresh
						case roll < 106:
							err = m.purge(tag, func() error { return g.InvalidateTag(tag) })
						case roll < 107:
							err = m.purge("", g.InvalidateAll)
						case roll < 112:
							g.advance(ttl / 7)
						case roll < 120:
							g.Sweep()
						default:
							check(q, *e)
						}
						if err != nil {
							t.Error(err)
						}
					}
				})
			}
			running.Wait()
			if name != "memory" {
				g.restart()
				for worker := range stored {
					for i, e := range stored[worker] {
						check(query(uint64(worker), i), e)
					}
				}
			}
			if hits.Load() < 100 || misses.Load() < 100 {
				t.Errorf("only %d sure hits and %d sure misses", hits.Load(), misses.Load())
			}
		})
	}
}
