package complexity

import (
	"math/bits"
	"slices"
	"strings"
)

// Link says how a message depends on the conversation before it.
type Link int

// The links.
const (
	Apart   Link = iota // it can be understood alone
	Unsure              // it follows on only if it shares its topic with the last answer
	Follows             // it refers to what was said, or is too short to stand alone
	Assents             // it tells the model to do what it proposed
)

// Link reads the message's wording for signs that it follows on.
func (q *Question) Link() Link {
	r := &q.request
	has := func(kinds cueSet) bool { return r.cues&kinds != 0 }
	asks := has(asking) || slices.ContainsFunc(r.sentences, func(s *sentence) bool { return s.end == '?' })
	switch {
	case has(newTopic), r.words > 60, q.options.words > 0, has(chore) && q.material.words > 0:
		return Apart
	case has(assent) && (r.words <= 4 || !has(fact|casual|chore)):
		return Assents
	case has(fact | casual | chore):
		if has(reference|revision) && r.words <= 7 && !has(casual) {
			return Follows
		}
		return Unsure
	case has(revision):
		return Follows
	case has(greeting) && (!asks || !has(reference)):
		return Unsure
	case r.numbers >= 2 && r.mathMarks > 0:
		return Unsure
	case has(reference), r.words <= 2, r.words <= 6 && !asks:
		return Follows
	}
	return Unsure
}

// Continues reports whether the message takes up an answer's topic, or replies to its question.
func (q *Question) Continues(answer *Question) bool {
	if q.request.cues&(asking|fact|casual|chore|greeting) == 0 && endsInQuestion(answer.Text) {
		return true
	}
	var said termSet
	for _, p := range []*part{&answer.request, &answer.material, &answer.options} {
		said.addTerms(p)
	}
	topics := q.topics()
	return len(topics) > 0 && 2*said.count(topics) >= len(topics)
}

func endsInQuestion(text string) bool {
	return strings.HasSuffix(text, "?") || strings.HasSuffix(text, "？")
}

// ProposesWork reports whether an answer speaks of more than one kind of demanding work.
func (q *Question) ProposesWork() bool {
	return bits.OnesCount32(uint32((q.request.cues|q.material.cues|q.options.cues)&work)) > 1
}

// topics returns the hashes of the words that say what the request is about.
func (q *Question) topics() (hashes []uint32) {
	for _, s := range q.request.sentences {
		for _, t := range s.terms {
			if t.topic != 0 && t.cues&(asking|address|reference|greeting) == 0 {
				hashes = append(hashes, t.topic)
			}
		}
	}
	return hashes
}
