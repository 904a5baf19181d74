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

	maxCoderEntries = 10_000 // enough to show its recall
)

var beams = []int{16, 24, 32, 48, 64, 96, 128, 192}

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
