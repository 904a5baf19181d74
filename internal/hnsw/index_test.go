package hnsw

import (
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/sooner-llm/sooner/internal/testenv"
	_ "github.com/sooner-llm/sooner/internal/testenv/seeded"
	"pgregory.net/rapid"
)

// fixture is an index beside a plain record of what it should hold.
type fixture struct {
	Index[int]
	random  *rand.Rand
	topics  [][]float32
	vectors [][]int8 // by value
	entries []*Entry[int]
}

// newFixture checks the index's structure when the test ends.
func newFixture(tb testing.TB, dim int) *fixture {
	f := &fixture{random: rand.New(rand.NewPCG(7, 7))}
	for range 40 {
		f.topics = append(f.topics, f.near(make([]float32, dim), 1))
	}
	tb.Cleanup(func() { f.check(tb) })
	return f
}

func (f *fixture) check(tb testing.TB) {
	tb.Helper()
	if err := f.Check(); err != nil {
		tb.Fatal(err)
	}
	if f.Len() != len(f.entries) {
		tb.Fatalf("Len() = %d, want %d", f.Len(), len(f.entries))
	}
}

func (f *fixture) near(centre []float32, spread float64) []float32 {
	v := slices.Clone(centre)
	for i := range v {
		v[i] += float32(spread * f.random.NormFloat64())
	}
	return v
}

// draw returns a vector from one of the topics, some tight and some loose.
func (f *fixture) draw() []int8 {
	topic := f.random.IntN(len(f.topics))
	return Quantize(f.near(f.topics[topic], []float64{0.05, 0.3, 0.8}[topic%3]))
}

func (f *fixture) add(vector []int8) {
	f.entries = append(f.entries, f.Add(vector, len(f.vectors)))
	f.vectors = append(f.vectors, vector)
	if len(f.entries) >= listBelow { // or it would drop a graph that startGraph made
		f.Tidy()
	}
	if len(f.entries) == listBelow {
		tidyAll(&f.Index)
	}
}

func tidyAll(x *Index[int]) {
	for x.Tidy() {
	}
}

func (f *fixture) resize(n int) {
	for len(f.entries) < n {
		f.add(f.draw())
	}
	for len(f.entries) > n {
		f.remove(f.random.IntN(len(f.entries)))
	}
}

func (f *fixture) remove(i int) {
	f.Remove(f.entries[i])
	f.Tidy()
	f.entries = slices.Delete(f.entries, i, i+1)
}

// startGraph skips the thousands of entries that a graph otherwise needs.
func (f *fixture) startGraph() { f.graph = newGraph[int](len(f.topics[0])) }

// want answers a query by brute force.
func (f *fixture) want(q Query[int]) (best []float32) {
	for _, e := range f.entries {
		if s := Cosine(q.Vector, f.vectors[e.Value]); s >= q.Floor && (q.Accept == nil || q.Accept(e.Value)) {
			best = append(best, s)
		}
	}
	slices.Sort(best)
	slices.Reverse(best)
	return best[:min(len(best), q.K)]
}

func (f *fixture) got(q Query[int]) (best []float32) {
	for _, m := range f.Search(q) {
		best = append(best, Cosine(q.Vector, f.vectors[m.Value]))
	}
	return best
}

// wantRecall asks for the nearest accepted entry of 100 new vectors.
func (f *fixture) wantRecall(t *testing.T, accept func(int) bool) {
	t.Helper()
	f.check(t)
	missed := 0
	for range 100 {
		// The beam is narrowed in proportion to these small graphs.
		if q := (Query[int]{Vector: f.draw(), K: 1, Floor: -1, Accept: accept, Beam: 24}); !slices.Equal(f.got(q), f.want(q)) {
			missed++
		}
	}
	if missed > 1 {
		t.Errorf("missed the nearest of %d entries in %d of 100 searches", f.Len(), missed)
	}
}

func TestSmallIndexIsExact(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		f := newFixture(t, rapid.IntRange(1, 40).Draw(r, "dim"))
		r.Repeat(map[string]func(*rapid.T){
			"resize": func(r *rapid.T) { f.resize(rapid.IntRange(0, 20).Draw(r, "size")) },
			"search": func(r *rapid.T) {
				every := rapid.IntRange(1, 3).Draw(r, "every")
				q := Query[int]{
					Vector: f.draw(),
					K:      rapid.IntRange(0, 5).Draw(r, "k"),
					Floor:  rapid.Float32Range(-1, 1).Draw(r, "floor"),
					Accept: func(v int) bool { return v%every == 0 },
				}
				if got, want := f.got(q), f.want(q); !slices.Equal(got, want) {
					r.Fatal(cmp.Diff(want, got))
				}
			},
		})
	})
}

func TestGrowsIntoAGraphAndBack(t *testing.T) {
	f := newFixture(t, 16)
	f.resize(graphAbove + 600)
	if f.graph == nil || f.graph.len != 600 {
		t.Fatal("the entries did not move to a graph one at a time")
	}
	f.wantRecall(t, nil)
	f.resize(listBelow)
	f.wantRecall(t, nil)
	f.resize(listBelow - 1)
	if f.graph != nil {
		t.Fatal("a small index kept its graph")
	}
	f.wantRecall(t, nil)
}

func TestRecallSurvivesChurn(t *testing.T) {
	f := newFixture(t, 16)
	f.startGraph()
	f.resize(1100)
	for range 3 * 1100 {
		f.remove(0) // the oldest, as a TTL would
		f.add(f.draw())
	}
	f.wantRecall(t, nil)
}

func TestRefusedEntriesHideNothing(t *testing.T) {
	f := newFixture(t, 16)
	f.startGraph()
	f.resize(3200) // enough for one widening before the scan
	for _, every := range []int{2, 20, 500, math.MaxInt} {
		f.wantRecall(t, func(v int) bool { return v%every == every-1 })
	}

	asked := 0
	f.Search(Query[int]{Vector: f.draw(), K: 1, Floor: 0.9, Accept: func(int) bool { asked++; return false }})
	if asked > f.Len()/10 {
		t.Errorf("Accept was asked about %d entries, most of them below the floor", asked)
	}
}

func TestCopiesHideNothing(t *testing.T) {
	f := newFixture(t, 16)
	f.startGraph()
	copied := [][]int8{f.draw(), f.draw()}
	for i := range 800 {
		f.add(copied[i%2])
		f.add(f.draw())
	}
	f.wantRecall(t, nil)
	f.resize(1100)
	f.wantRecall(t, nil)
	for _, e := range f.entries[:50] {
		q := Query[int]{Vector: f.vectors[e.Value], K: 1, Floor: 1, Beam: 24, Accept: func(v int) bool { return v == e.Value }}
		if m := f.Search(q); len(m) != 1 || m[0].Entry != e || m[0].Similarity != 1 {
			t.Fatalf("looking for entry %d among its copies gave %v", e.Value, m)
		}
	}
}

func TestChangesShowBeforeTheyAreTidied(t *testing.T) {
	f := newFixture(t, 16)
	f.startGraph()
	f.resize(1300)
	for i := range 100 {
		f.Remove(f.entries[i])
		f.vectors = append(f.vectors, f.draw())
		f.entries[i] = f.Add(f.vectors[len(f.vectors)-1], len(f.vectors)-1)
	}
	for _, want := range []int{100, 0} {
		if added, removed := f.Backlog(); added != want || removed != want {
			t.Errorf("%d added and %d removed entries wait, want %d of each", added, removed, want)
		}
		f.wantRecall(t, nil)
		tidyAll(&f.Index)
	}
}

func TestRemovingTwiceIsHarmless(t *testing.T) {
	f := newFixture(t, 8)
	f.resize(3)
	first := f.entries[0]
	f.remove(0)
	f.Remove(first) // its slot is now another's, which the final check finds intact
}

func TestZeroVectorIsSimilarToNothing(t *testing.T) {
	f := newFixture(t, 8)
	f.add(Quantize(make([]float32, 8)))
	if m := f.Search(Query[int]{Vector: f.draw(), K: 1}); len(m) != 1 || m[0].Similarity != 0 {
		t.Errorf("got %v, want one match of similarity 0", m)
	}
}

func TestSearchesRunBesideChanges(t *testing.T) {
	f := newFixture(t, 16)
	f.startGraph()
	f.resize(1100)
	kept, vectors := slices.Clone(f.entries[:100]), slices.Clone(f.vectors[:100])

	var wg sync.WaitGroup
	var stop atomic.Bool
	for range 2 {
		wg.Go(func() {
			for i := 0; !stop.Load(); i = (i + 1) % len(kept) {
				if m := f.Search(Query[int]{Vector: vectors[i], K: 1, Floor: 1, Beam: 24}); len(m) != 1 {
					t.Errorf("entry %d was lost while others came and went", i)
					return
				}
				runtime.Gosched()
			}
		})
	}
	wg.Go(func() {
		for !stop.Load() {
			f.Tidy()
			runtime.Gosched()
		}
	})
	f.resize(1300)
	for len(f.entries) > listBelow-50 {
		f.remove(len(kept))
	}
	stop.Store(true)
	wg.Wait()
}

func TestMemoryFollowsTheSize(t *testing.T) {
	const dim, n = 384, 2048
	f := newFixture(t, dim)
	vectors, entries := make([][]int8, n), make([]*Entry[int], n)
	for i := range vectors {
		vectors[i] = f.draw()
	}
	base := testenv.HeapBytes()
	x := Index[int]{graph: newGraph[int](dim)}
	for i, v := range vectors {
		entries[i] = x.Add(v, i)
	}
	tidyAll(&x)
	for _, size := range []int{n, 1152, 100, 0} {
		for i := x.Len() - 1; i >= size; i-- {
			x.Remove(entries[i])
			entries[i] = nil
		}
		tidyAll(&x)
		if used := testenv.HeapBytes() - base; used > 700*size+32<<10 {
			t.Errorf("%d entries take %d bytes", size, used)
		}
	}
	runtime.KeepAlive([]any{&x, vectors, entries})
}

func TestCheckFindsDamage(t *testing.T) {
	for name, damage := range map[string]func(*graph[int]){
		"one-way link": func(g *graph[int]) { g.links(0, 0).len-- },
		"stale handle": func(g *graph[int]) { g.node(3).entry.slot++ },
		"wrong vector": func(g *graph[int]) { clear(g.point(3).vector) },
		"island": func(g *graph[int]) {
			for l := g.links(5, 0); l.len > 0; {
				g.disconnect(5, l.slots[0], 0)
			}
		},
	} {
		f, x := newFixture(t, 8), Index[int]{graph: newGraph[int](8)}
		for i := range 20 {
			p := newPoint(f.draw())
			x.graph.insert(&Entry[int]{Value: i}, p, x.graph.plan(p))
		}
		if damage(x.graph); x.Check() == nil {
			t.Errorf("%s went unnoticed", name)
		}
	}
}

func BenchmarkScan(b *testing.B) {
	f := newFixture(b, 384)
	f.resize(graphAbove)
	q := Query[int]{Vector: f.draw(), K: 4, Floor: 0.7}
	for b.Loop() {
		f.Search(q)
	}
}

// BenchmarkLongestChange grows an index through the switch to a graph and empties
// it again. It reports the slowest single call, which bounds a search's wait.
// Each call counts with its best time over the runs, to leave out the machine's noise.
func BenchmarkLongestChange(b *testing.B) {
	const n = 20_000
	f := newFixture(b, 384)
	vectors, entries := make([][]int8, n), make([]*Entry[int], n)
	for i := range vectors {
		vectors[i] = f.draw()
	}
	times := slices.Repeat([]time.Duration{time.Hour}, 2*n)
	for b.Loop() {
		var x Index[int]
		for i := range times {
			began := time.Now()
			if i < n {
				entries[i] = x.Add(vectors[i], i)
			} else {
				x.Remove(entries[i-n])
			}
			x.Tidy()
			times[i] = min(times[i], time.Since(began))
		}
	}
	b.ReportMetric(float64(slices.Max(times[:n]).Microseconds()), "µs/longest-add")
	b.ReportMetric(float64(slices.Max(times[n:]).Microseconds()), "µs/longest-remove")
}
