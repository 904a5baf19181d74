package verify

import "slices"

// A run is a stretch of words that both questions have: length words, from index asked in the one
// and from index stored in the other.
type run struct{ asked, stored, length int }

// A pair is two questions with their common words matched up.
type pair struct {
	asked, stored *Question
	runs          []run // in the asked question's order
	// The index of each word's twin in the other question, or -1.
	askedTwin, storedTwin []int
}

// match pairs equal words, longest runs first, so that a repeated word goes with its context.
func match(asked, stored *Question) *pair {
	a, b := asked.words, stored.words
	twins := slices.Repeat([]int{-1}, len(a)+len(b))
	p := &pair{asked: asked, stored: stored, askedTwin: twins[:len(a)], storedTwin: twins[len(a):]}
	byLength := make([][]run, min(len(a), len(b))+1)
	for i := range a {
		for j := range b {
			if a[i].key != b[j].key || i > 0 && j > 0 && a[i-1].key == b[j-1].key {
				continue
			}
			n := 1
			for i+n < len(a) && j+n < len(b) && a[i+n].key == b[j+n].key {
				n++
			}
			byLength[n] = append(byLength[n], run{i, j, n})
		}
	}
	for n := len(byLength) - 1; n > 0; n-- {
		for _, r := range byLength[n] {
			// What longer runs have left of this one waits for its turn among the shorter.
			for start, k := 0, 0; k <= n; k++ {
				if k < n && p.askedTwin[r.asked+k] < 0 && p.storedTwin[r.stored+k] < 0 {
					continue
				}
				if free := k - start; free == n {
					p.take(r)
				} else if free > 0 {
					byLength[free] = append(byLength[free], run{r.asked + start, r.stored + start, free})
				}
				start = k + 1
			}
		}
	}
	slices.SortFunc(p.runs, func(x, y run) int { return x.asked - y.asked })
	return p
}

func (p *pair) take(r run) {
	p.runs = append(p.runs, r)
	for k := range r.length {
		p.askedTwin[r.asked+k], p.storedTwin[r.stored+k] = r.stored+k, r.asked+k
	}
}

// substitutions yields the asked and the stored word wherever one word has changed in an unchanged setting.
func (p *pair) substitutions(yield func(asked, stored *word) bool) {
	for i := 1; i < len(p.runs); i++ {
		before, after := p.runs[i-1], p.runs[i]
		if after.asked == before.asked+before.length+1 && after.stored == before.stored+before.length+1 &&
			!yield(&p.asked.words[after.asked-1], &p.stored.words[after.stored-1]) {
			return
		}
	}
}

// unmatched yields the indexes of each asked word and each stored word that have no twins.
func (p *pair) unmatched(yield func(asked, stored int) bool) {
	for i := range p.askedTwin {
		for j := 0; j < len(p.storedTwin) && p.askedTwin[i] < 0; j++ {
			if p.storedTwin[j] < 0 && !yield(i, j) {
				return
			}
		}
	}
}

func (p *pair) wordsOf(r run) []word { return p.asked.words[r.asked : r.asked+r.length] }

func (p *pair) holds(r run, test func(*word) bool) bool {
	for i := range r.length {
		if test(&p.asked.words[r.asked+i]) {
			return true
		}
	}
	return false
}

func (p *pair) showRun(r run) string {
	words := p.wordsOf(r)
	return p.asked.text[words[0].start:words[r.length-1].end]
}

func substantive(w *word) bool { return w.class < negation && w.class != light }

// swappedWords finds two things that have changed places around a third, as in "Paris to Rome" and
// "Rome to Paris". Moving a phrase to the front or the end never reverses three runs.
func swappedWords(p *pair) string {
	pivot := func(w *word) bool { return substantive(w) || of(link, source, target, negation)(w) }
	for m, middle := range p.runs {
		if !p.holds(middle, pivot) {
			continue
		}
		before := slices.IndexFunc(p.runs[:m], func(r run) bool {
			return r.stored > middle.stored && p.acts(r) && p.bound(r, middle)
		})
		after := slices.IndexFunc(p.runs[m:], func(r run) bool {
			return r.stored < middle.stored && p.acts(r) && p.bound(middle, r)
		})
		if before >= 0 && after >= 0 {
			return differ("word order differs", p.showRun(p.runs[before]), p.showRun(p.runs[m+after]))
		}
	}
	return ""
}

// swappedNeighbours tells "milk chocolate" from "chocolate milk", and 牛奶 from 奶牛.
func swappedNeighbours(p *pair) string {
	for i := 1; i < len(p.runs); i++ {
		x, y := p.runs[i-1], p.runs[i]
		if x.length == 1 && y.length == 1 && y.asked == x.asked+1 && x.stored == y.stored+1 && p.holds(x, substantive) && p.holds(y, substantive) {
			return differ("word order differs", p.showRun(x), p.showRun(y))
		}
	}
	return ""
}

// acts reports whether a run could name something that has a role. Two Chinese function words in a
// row often do (成都), and an English pronoun does when its case has changed.
func (p *pair) acts(r run) bool {
	characters := 0
	for k, w := range p.wordsOf(r) {
		if substantive(&w) || w.class == person && (w.han() || w.text == "you" || w.text != p.stored.words[r.stored+k].text) {
			return true
		}
		if w.character() {
			characters++
		}
	}
	return characters == r.length && characters > 1
}

// bound reports whether it matters that two runs have changed order. It does not across an "and",
// nor when whole clauses have moved in a rewording.
func (p *pair) bound(first, second run) bool {
	end := first.asked + first.length
	if second.asked == end+1 && p.asked.words[end].class == joint {
		return false
	}
	pause := func(w word) bool { return w.pause }
	if !slices.ContainsFunc(p.asked.words[end:second.asked+1], pause) &&
		!slices.ContainsFunc(p.stored.words[second.stored+second.length:first.stored+1], pause) {
		return true
	}
	shared := 0
	for _, r := range p.runs {
		shared += r.length
	}
	return shared*5 >= 4*max(len(p.asked.words), len(p.stored.words))
}
