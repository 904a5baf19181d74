// Package verify decides whether the answer to a stored question also answers a new one.
//
// Firm rules come first and refuse differences that embeddings blur, such as numbers, negation and
// word order. A small trained model weighs the differences that remain. Every verdict has a reason
// that a person can read. docs/trust.md has the design and the figures.
package verify

import (
	"fmt"
	"slices"

	"github.com/sooner-llm/sooner/internal/encoder"
	"github.com/sooner-llm/sooner/internal/verify/scorer"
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
	// Score runs from 0 to 1: the learned score, or the similarity where none applies. It is 0 when
	// a rule refused.
	Score  float32
	Reason string
}

// A Verifier judges the candidates that one embedder finds. It is safe for concurrent use.
type Verifier struct {
	calibration
	model *scorer.Model // nil for an embedder without a calibration
}

// Floor is the least cosine worth verifying.
func (v *Verifier) Floor(level Level) float32 { return v.floor.at(level) }

// Judge decides whether the answer to stored also answers asked.
func (v *Verifier) Judge(asked, stored *Question, c Comparison) Verdict {
	p, objection := compare(asked, stored)
	if objection != "" {
		return Verdict{Reason: objection}
	}
	scored := c.Threshold == 0 && c.Encodings != nil && v.model != nil && v.reads(asked) && v.reads(stored)
	least := c.Threshold
	if scored {
		least = v.Floor(c.Level)
	} else if least == 0 {
		least = cautious.floor.at(c.Level)
	}
	if !(c.Similarity >= least) { // written so as to refuse NaN
		return Verdict{Reason: fmt.Sprintf("similarity %.3f is below %.3g", c.Similarity, least)}
	}
	if c.Encodings != nil {
		a, b := c.Encodings()
		if !encoded(a) || !encoded(b) {
			return Verdict{Reason: "a question could not be encoded"}
		}
		if !slices.Equal(unread(asked, a), unread(stored, b)) {
			return Verdict{Reason: "they differ in characters that the embedder cannot read"}
		}
		if scored {
			return v.score(p, Embed(asked, a), Embed(stored, b), c.Level)
		}
	}
	if c.Threshold == 0 && c.Level != Loose {
		if objection := beyondFiller(p); objection != "" {
			return Verdict{Reason: objection}
		}
	}
	return Verdict{Same: true, Score: min(c.Similarity, 1), Reason: fmt.Sprintf("same question, similarity %.2f", c.Similarity)}
}

func (v *Verifier) score(p *pair, asked, stored *Embedded, level Level) Verdict {
	differences, places := describe(p, asked, stored)
	score, worst := v.model.Score(differences)
	if score >= v.least.at(level) {
		return Verdict{Same: true, Score: score, Reason: fmt.Sprintf("same question, score %.2f", score)}
	}
	return Verdict{Score: score, Reason: fmt.Sprintf("%s (score %.2f)", places[worst].explain(asked), score)}
}

func encoded(e *encoder.Encoding) bool { return e != nil && len(e.Tokens) > 0 }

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
