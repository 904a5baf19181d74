package complexity

import (
	"math"

	"github.com/sooner-llm/sooner/internal/kernel"
)

// Examples are prompts that a user wants treated alike.
type Examples []example

type example struct {
	text      string
	topics    []uint32
	embedding Embedding
}

// NewExamples returns examples that match by wording.
func NewExamples(texts []string) Examples {
	examples := make(Examples, len(texts))
	for i, text := range texts {
		examples[i] = example{text: text, topics: Read(text).topics()}
	}
	return examples
}

// Embedded returns a copy that also matches by meaning.
func (es Examples) Embedded(embedder string, embed func(text string) []float32) Examples {
	embedded := make(Examples, len(es))
	for i, e := range es {
		e.embedding = Embedding{embedder, embed(e.text)}
		embedded[i] = e
	}
	return embedded
}

// Likeness is 0 for a question unlike all the examples, and rises to 1 for a rewording of one.
func (es Examples) Likeness(q *Question, e Embedding) (best float64) {
	if len(es) == 0 {
		return 0
	}
	var asked termSet
	asked.addTerms(&q.request)
	topics, described := len(q.topics()), q.described(e)
	for _, example := range es {
		if example.text == q.Text {
			return 1
		}
		if shared := asked.count(example.topics); shared > 0 && topics > 0 {
			cosine := float64(shared) / math.Sqrt(float64(topics*len(example.topics)))
			best = max(best, ramp(cosine, 0.25, 0.65))
		}
		if v := example.embedding; described && v.Embedder == e.Embedder && len(v.Vector) == len(e.Vector) {
			best = max(best, ramp(float64(kernel.DotFloat(v.Vector, e.Vector)), 0.45, 0.75))
		}
	}
	return best
}

// ramp rises from 0 at low to 1 at high.
func ramp(x, low, high float64) float64 {
	if !(x > low) { // or not a number
		return 0
	}
	return min((x-low)/(high-low), 1)
}
