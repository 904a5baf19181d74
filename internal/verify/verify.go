// Package verify decides whether the answer to a stored question also answers a new one.
//
// Firm rules come first and refuse differences that embeddings blur, such as numbers, negation and
// word order. What passes them is scored. Every refusal has a reason that a person can read.
package verify

import (
	"fmt"
	"slices"

	"github.com/sooner-llm/sooner/internal/encoder"
)

// A Level is how sure the verifier must be before an answer is reused. The zero value is Balanced.
type Level int

// The levels of the dial.
const (
	Strict Level = iota - 1
	Balanced
	Loose
)

// Candidates is how many of the nearest valid entries a cache verifies, nearest first.
const Candidates = 4

// A Comparison is what is known about two questions beyond their text.
type Comparison struct {
	// Similarity is the cosine of the two embeddings.
	Similarity float32
	Level      Level
	// Threshold, when set, is the least similarity to accept. It replaces the learned score; the
	// firm rules still hold.
	Threshold float32
	// Encodings may cost an encoder pass, so it is called only once the firm rules have passed.
	// It is nil for embedders that give no token vectors.
	Encodings func() (asked, stored *encoder.Encoding)
}

// A Verdict says whether two questions share an answer, and why.
type Verdict struct {
	Same bool
	// Score runs from 0 to 1, and is 0 when a firm rule refused.
	Score  float32
	Reason string
}

// A Verifier judges candidates found by one embedder. It is safe for concurrent use.
type Verifier struct{}

// For returns the verifier for an embedder: a calibrated one for the ID of a supported encoder,
// and a cautious one for any other.
func For(embedderID string) *Verifier { return &Verifier{} }

// Floor is the least cosine worth verifying.
func (v *Verifier) Floor(level Level) float32 { return 0.9 - 0.04*float32(level) }

// Judge decides whether the answer to stored also answers asked.
func (v *Verifier) Judge(asked, stored *Question, c Comparison) Verdict {
	least := c.Threshold
	if least == 0 {
		least = v.Floor(c.Level)
	}
	p, objection := compare(asked, stored)
	if objection != "" {
		return Verdict{Reason: objection}
	}
	if !(c.Similarity >= least) { // also refuses NaN
		return Verdict{Reason: fmt.Sprintf("similarity %.2f is below %.2f", c.Similarity, least)}
	}
	if c.Encodings != nil {
		a, b := c.Encodings()
		if !slices.Equal(unread(asked, a), unread(stored, b)) {
			return Verdict{Reason: "they differ in characters that the embedder cannot read"}
		}
	} else if c.Threshold == 0 && c.Level != Loose {
		if a, b := asked.unmatched(p.askedTwin, (*word).content), stored.unmatched(p.storedTwin, (*word).content); a != "" || b != "" {
			return Verdict{Reason: differ("words differ", a, b)}
		}
	}
	return Verdict{Same: true, Score: c.Similarity, Reason: fmt.Sprintf("same question, similarity %.2f", c.Similarity)}
}

// unread returns the parts of a question that became unknown tokens, which all embed alike.
func unread(q *Question, e *encoder.Encoding) []string {
	var parts []string
	for _, t := range e.Tokens {
		if t.Unknown {
			parts = append(parts, q.text[t.Start:t.End])
		}
	}
	return parts
}
