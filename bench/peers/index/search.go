package main

import (
	"fmt"
	"slices"

	"github.com/sooner-llm/sooner/internal/kernel"
)

// score is how an index did with one beam.
type score struct {
	beam    int
	recall  [3]float64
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
			fmt.Printf("%-11s %5d %9.4f %9.4f %9.4f %9.1f\n", s.name, score.beam, score.recall[0], score.recall[1], score.recall[2], score.seconds*1e6/queries)
		}
	}
	fmt.Println()
	for _, ours := range scores[b.subjects[0]] {
		if theirs, ok := secondsAt(scores[b.subjects[1]], ours.recall[0]); ok {
			fmt.Printf("beam %3d, recall@1 %.4f: hnswlib takes %.1f µs, %.2f times as long\n", ours.beam, ours.recall[0], theirs*1e6/queries, theirs/ours.seconds)
		}
	}
	fmt.Println()
}

// secondsAt returns the time for a recall, on a line between the two beams either side of it.
func secondsAt(scores []score, recall float64) (seconds float64, ok bool) {
	i := slices.IndexFunc(scores, func(s score) bool { return s.recall[0] >= recall })
	if i <= 0 {
		return 0, false
	}
	below, above := scores[i-1], scores[i]
	return below.seconds + (above.seconds-below.seconds)*(recall-below.recall[0])/(above.recall[0]-below.recall[0]), true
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

// recall returns three shares: of all queries, those that found the nearest
// vector; those that found it or one tied with it; and the latter among the
// queries whose nearest is close enough for a cache to consider.
func (b *benchmark) recall(found, nearest []int) [3]float64 {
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
	return [3]float64{exact / queries, tied / queries, closeTied / closeAll}
}

func count(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
