package main

import (
	"cmp"
	"os"
	"slices"
	"strings"
)

// A pair is a stored question, one that is asked afterwards, and whether they share an answer.
type pair struct {
	stored, asked *text
	same          bool
	// parallel marks near misses written to the same pattern, which differ in little but the point.
	parallel bool
}

// A request is a question in a stream. Requests of one class share an answer.
type request struct {
	*text
	class string
}

// A set is labelled data: pairs, or a stream.
type set struct {
	name    string
	pairs   []pair
	stream  []request
	skipped int // rows with a text too long for the encoder
}

func (c *corpus) load(name string, rows []row) set {
	s := set{name: name}
	for _, r := range rows {
		if r.Prompt != "" {
			if t := c.read(r.Prompt); t != nil {
				s.stream = append(s.stream, request{t, r.Class})
				continue
			}
		} else if a, b := c.read(r.A), c.read(r.B); a != nil && b != nil {
			s.pairs = append(s.pairs, pair{stored: a, asked: b, same: r.Same})
			continue
		}
		s.skipped++
	}
	return s
}

// A family is a few classes that are near misses of one another, each with its wordings.
type family [][]string

func readFamilies(path string) ([]family, error) {
	data, err := os.ReadFile(path)
	families := []family{nil}
	for line := range strings.Lines(string(data)) {
		last := &families[len(families)-1]
		if line = strings.TrimSpace(line); line == "" {
			families = append(families, nil)
		} else if line[0] != '#' {
			*last = append(*last, strings.Split(line, " | "))
		}
	}
	return slices.DeleteFunc(families, func(f family) bool { return f == nil }), err
}

// pairsIn returns every pair of wordings in a family.
func (c *corpus) pairsIn(f family) []pair {
	var pairs []pair
	var seen []*text
	column := map[*text]int{}
	for _, class := range f {
		first := len(seen)
		for position, wording := range reframed(class) {
			asked := c.read(wording)
			if asked == nil {
				continue
			}
			column[asked] = position
			for i, stored := range seen {
				pairs = append(pairs, pair{stored, asked, i >= first, i < first && column[stored] == position && position < len(class)})
			}
			seen = append(seen, asked)
		}
	}
	return pairs
}

// nearest returns the k stored requests closest to t, nearest first, down to a least cosine.
func nearest(stored []request, t *text, k int, floor float32) []request {
	var near []request
	for _, r := range stored {
		if cosine(r.text, t) >= floor {
			near = append(near, r)
		}
	}
	slices.SortStableFunc(near, func(a, b request) int { return cmp.Compare(cosine(b.text, t), cosine(a.text, t)) })
	return near[:min(k, len(near))]
}
