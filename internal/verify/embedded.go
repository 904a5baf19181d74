package verify

import (
	"math"

	"gonum.org/v1/gonum/blas/gonum"

	"github.com/sooner-llm/sooner/internal/encoder"
	"github.com/sooner-llm/sooner/internal/kernel"
	"github.com/sooner-llm/sooner/internal/verify/scorer"
)

// An Embedded is a question whose words have vectors.
type Embedded struct {
	*Question
	vector []float32 // of the whole text
	terms  []term
	// vectors has a row for each term: what the term adds to the text's mean, at unit length. The
	// last layer mixes the topic into every token, and this takes it out again.
	vectors []float32
}

// A term is the shortest stretch that is both whole words and whole tokens: an English word, or a
// Chinese one as the tokenizer cuts it.
type term struct {
	first, end int // words
	tokens     int
	rarestID   int32   // both vocabularies are ordered by frequency, roughly
	size       float32 // of its vector, relative to the text's mean
	spread     float32 // its distance from the mean, likewise
}

var blas gonum.Implementation

// keyOf identifies a term's wording.
func (e *Embedded) keyOf(t int) (key uint64) {
	for w := e.terms[t].first; w < e.terms[t].end; w++ {
		key = extend(key, &e.words[w])
	}
	return key
}

func (e *Embedded) vectorOf(t int) []float32 { return e.vectors[t*scorer.Width:][:scorer.Width] }

func length(v []float32) float32 { return float32(math.Sqrt(float64(kernel.DotFloat(v, v)))) + 1e-6 }

// Embed joins a question with its encoding by a supported model.
func Embed(q *Question, encoding *encoder.Encoding) *Embedded {
	const width = scorer.Width
	tokens := encoding.Tokens
	row := func(t int) []float32 { return encoding.TokenVectors[t*width:][:width] }
	// The text's vector is the mean of its tokens', scaled to unit length.
	var mean float32
	for t := range tokens {
		mean += kernel.DotFloat(row(t), encoding.Vector) / float32(len(tokens))
	}
	e := &Embedded{Question: q, vector: encoding.Vector, terms: make([]term, 0, len(q.words))}
	e.vectors = make([]float32, min(len(q.words), len(tokens))*width)
	for w, t := 0, 0; w < len(q.words) && t < len(tokens); {
		if tokens[t].Special || int(tokens[t].End) <= q.words[w].start {
			t++
			continue
		}
		next := term{first: w, end: w + 1}
		vector := e.vectorOf(len(e.terms))
		for ; t < len(tokens) && !tokens[t].Special && int(tokens[t].Start) < q.words[next.end-1].end; t++ {
			blas.Saxpy(width, 1, row(t), 1, vector, 1)
			next.tokens++
			next.rarestID = max(next.rarestID, tokens[t].ID)
			for next.end < len(q.words) && q.words[next.end].start < int(tokens[t].End) {
				next.end++
			}
		}
		if w = next.end; next.tokens == 0 {
			continue // the tokenizer dropped it
		}
		sum := mean * float32(next.tokens)
		next.size = length(vector) / sum
		blas.Saxpy(width, -sum, encoding.Vector, 1, vector, 1)
		next.spread = length(vector) / sum
		blas.Sscal(width, 1/length(vector), vector, 1)
		e.terms = append(e.terms, next)
	}
	e.vectors = e.vectors[:len(e.terms)*width]
	return e
}

func (e *Embedded) showTerm(t int) string {
	return e.text[e.words[e.terms[t].first].start:e.words[e.terms[t].end-1].end]
}
