// Command index measures Sooner's vector index beside hnswlib and coder/hnsw:
// recall against a full scan, time and memory, when new and after turnover.
// See docs/index.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"os/signal"
	"slices"
	"time"

	"github.com/sooner-llm/sooner/internal/hnsw"
	"github.com/sooner-llm/sooner/internal/kernel"
)

var (
	data       = flag.String("data", "", "folder of labelled data, whose prompts are embedded")
	vectorFile = flag.String("vectors", "vectors.f32", "file that keeps the embeddings between runs")
	python     = flag.String("python", "python3", "Python with requirements.txt installed")
	entries    = flag.Int("entries", 100_000, "entries in each index")
	keep       = flag.Bool("keep", false, "keep hnswlib's index beside the vectors, and use one that was kept")
	turnovers  = flag.Int("turnovers", 10, "times that every entry is replaced")
	peerBudget = flag.Duration("peer-budget", 20*time.Second, "CPU time after which a peer's turnover is cut short")
)

const (
	queries = 2000 // the first vectors, which are never stored
	rounds  = 3    // of each search, interleaved; the fastest counts
	batch   = 1000 // entries removed, then added, at a time

	maxCoderEntries = 100_000 // enough to show its recall, and it takes gigabytes beyond
)

var beams = []int{32, 48, 64, 96, 128, 192}

// subject is an index under test. It holds a window that moves round a ring of
// vectors: the oldest entries leave, as under a TTL, and come back a lap later.
type subject struct {
	name     string
	run      contender
	beams    []int
	budget   float64 // seconds
	replaced int
}

type benchmark struct {
	vectors  [][]float32
	subjects []*subject
}

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	if *entries <= 0 || *entries%batch != 0 {
		return fmt.Errorf("-entries must be a positive multiple of %d", batch)
	}
	vectors, err := loadVectors(*vectorFile, *data, queries+*entries+max(*entries/10, batch))
	if err != nil {
		return err
	}
	hnswlib, stop, err := newHnswlib(*python, *vectorFile, *entries, *keep)
	if err != nil {
		return err
	}
	defer stop.Close()
	var index hnsw.Index[int]
	b := benchmark{vectors, []*subject{
		{name: "Sooner", run: newSooner(&index, vectors), beams: beams, budget: math.Inf(1)},
		{name: "hnswlib", run: hnswlib, beams: beams, budget: peerBudget.Seconds()},
	}}
	if *entries <= maxCoderEntries {
		b.subjects = append(b.subjects, &subject{name: "coder/hnsw", run: newCoder(vectors), beams: []int{20, 200}, budget: peerBudget.Seconds()})
	}

	fmt.Printf("%d entries, %d queries, %s kernels, CPU time on one thread\n\n", *entries, queries, kernel.Name())
	for _, s := range b.subjects {
		o, err := s.run(step{Add: b.ring(0, *entries)})
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		fmt.Printf("%-11s %4.0f µs an insertion, %d bytes an entry\n", s.name, o.Seconds*1e6/float64(*entries), o.Bytes / *entries)
	}
	b.search()
	fresh := index.Check()
	if *turnovers == 0 {
		return fresh
	}
	for _, s := range b.subjects {
		b.turnOver(s)
	}
	b.search()
	return errors.Join(fresh, index.Check())
}

// ring returns n ids from the given position on.
func (b *benchmark) ring(from, n int) []int {
	ids := make([]int, n)
	for i := range ids {
		ids[i] = queries + (from+i)%(len(b.vectors)-queries)
	}
	return ids
}

func (b *benchmark) turnOver(s *subject) {
	// This is the long part. An interrupt cuts it short, and the rest still runs.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	seconds := 0.0
	for s.replaced < *turnovers**entries && seconds < s.budget && ctx.Err() == nil {
		o, err := s.run(step{Remove: b.ring(s.replaced, batch), Add: b.ring(s.replaced+*entries, batch)})
		if err != nil {
			fmt.Printf("%-11s failed after %d replacements: %v\n", s.name, s.replaced, err)
			s.beams = nil
			return
		}
		seconds, s.replaced = seconds+o.Seconds, s.replaced+batch
		if s.replaced%*entries == 0 {
			log.Printf("%s: turnover %d", s.name, s.replaced / *entries)
		}
	}
	fmt.Printf("%-11s %4.0f µs a replacement, %.2f turnovers\n", s.name, seconds*1e6/float64(s.replaced), float64(s.replaced)/float64(*entries))
}

// score is how an index did with one beam.
type score struct {
	beam    int
	recall  string
	seconds float64
}

// search prints each subject's recall and time with each of its beams.
func (b *benchmark) search() {
	ids := make([]int, queries)
	for i := range ids {
		ids[i] = i
	}
	nearest := map[int][]int{} // by the position of the window
	scores := map[*subject][]score{}
	for round := range rounds {
		for _, s := range b.subjects {
			for i, beam := range s.beams {
				o, err := s.run(step{Search: ids, Beam: beam})
				if err != nil {
					fmt.Printf("%-11s failed to search: %v\n", s.name, err)
					s.beams = nil
					break
				}
				if nearest[s.replaced] == nil {
					nearest[s.replaced] = b.fullScan(b.ring(s.replaced, *entries))
				}
				if round == 0 {
					scores[s] = append(scores[s], score{beam, b.recall(o.Found, nearest[s.replaced]), o.Seconds})
				}
				scores[s][i].seconds = min(scores[s][i].seconds, o.Seconds)
			}
		}
	}
	fmt.Printf("\n%-11s %5s %9s %9s %9s %9s\n", "", "beam", "recall@1", "or tied", "if close", "µs")
	for _, s := range b.subjects {
		for _, score := range scores[s] {
			fmt.Printf("%-11s %5d %s %9.1f\n", s.name, score.beam, score.recall, score.seconds*1e6/queries)
		}
	}
	fmt.Println()
}

// fullScan returns the id nearest to each query, in float32.
func (b *benchmark) fullScan(ids []int) []int {
	nearest, best := make([]int, queries), slices.Repeat([]float32{-2}, queries)
	for block := range slices.Chunk(ids, 128) { // a block stays in the processor's cache
		for q, query := range b.vectors[:queries] {
			for _, id := range block {
				if similarity := kernel.DotFloat(query, b.vectors[id]); similarity > best[q] {
					nearest[q], best[q] = id, similarity
				}
			}
		}
	}
	return nearest
}

// recall formats three shares: of all queries, those that found the nearest
// vector; those that found it or one tied with it; and the latter among the
// queries whose nearest is close enough for a cache to consider.
func (b *benchmark) recall(found, nearest []int) string {
	const tie, near = 0.001, 0.8
	var exact, tied, closeTied, closeAll float64
	for q, id := range found {
		best := kernel.DotFloat(b.vectors[q], b.vectors[nearest[q]])
		good := count(id >= 0 && kernel.DotFloat(b.vectors[q], b.vectors[id]) > best-tie)
		exact += count(id == nearest[q])
		tied += good
		closeTied += good * count(best >= near)
		closeAll += count(best >= near)
	}
	return fmt.Sprintf("%9.4f %9.4f %9.4f", exact/queries, tied/queries, closeTied/closeAll)
}

func count(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
