package verify

import (
	_ "embed"
	"slices"
	"strings"
	"sync"
)

//go:embed synonyms.txt
var synonymsText string

// longestSynonym is the most words that a wording in synonyms.txt has.
const longestSynonym = 4

// synonyms maps the fingerprint of a wording to the lines of synonyms.txt that hold it.
var synonyms = sync.OnceValue(func() map[uint64][]int {
	lines := map[uint64][]int{}
	for n, line := range strings.Split(synonymsText, "\n") {
		if line == "" || line[0] == '#' {
			continue
		}
		for wording := range strings.SplitSeq(line, ", ") {
			var fingerprint uint64
			for _, w := range classify(scan(wording)) {
				fingerprint = extend(fingerprint, &w)
			}
			lines[fingerprint] = append(lines[fingerprint], n)
		}
	}
	return lines
})

func extend(fingerprint uint64, w *word) uint64 { return fingerprint*0x9e3779b97f4a7c15 + w.key }

// A mention is a stretch of a question's words that is on a line of synonyms.txt.
type mention struct {
	line        int
	fingerprint uint64
	first, end  int
}

func mentionsIn(words []word) []mention {
	var found []mention
	for i := range words {
		var fingerprint uint64
		for j := i; j < min(i+longestSynonym, len(words)); j++ {
			fingerprint = extend(fingerprint, &words[j])
			for _, line := range synonyms()[fingerprint] {
				found = append(found, mention{line, fingerprint, i, j + 1})
			}
		}
	}
	return found
}

// synonymsIn reports, for each of q's words, whether other has a synonym of it that is not all twinned.
func (q *Question) synonymsIn(other *Question, otherTwin []int) []bool {
	synonym := make([]bool, len(q.words))
	for _, m := range q.mentions {
		found := slices.ContainsFunc(other.mentions, func(n mention) bool {
			return n.line == m.line && n.fingerprint != m.fingerprint && slices.Contains(otherTwin[n.first:n.end], -1)
		})
		for w := m.first; w < m.end; w++ {
			synonym[w] = synonym[w] || found
		}
	}
	return synonym
}
