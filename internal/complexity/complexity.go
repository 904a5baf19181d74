// Package complexity scores how much a question needs a large model.
//
// Read separates the request in a message from wrappers and pasted material, and three linear
// functions of its features make the score. The command in train fits them.
package complexity

import (
	"math"
	"math/bits"
)

// Weights is a linear function of features.
type Weights [Inputs]float32

// Apply returns the function's value.
func (w *Weights) Apply(features []Feature) float64 {
	var sum float32
	for _, f := range features {
		sum += w[f.Index] * f.Value
	}
	return float64(sum)
}

// Model joins two kinds of evidence. Outcomes of real models are known mostly for exam questions,
// and say little about chat; labels cover chat, but are only opinions.
type Model struct {
	Hard Weights // of the request: -1 where labelled small, 1 where labelled large
	Exam Weights // of the request: -1 for chat, 1 for a question like those with known outcomes
	Gain Weights // of the whole message: how much more often the large model is right
}

const (
	worthwhileGain = 0.14 // scores 0.5; the mean in the training data is 0.16
	usualLength    = 3.4  // about 30 words, damped
)

// Score is from 0 (trivial) to 1 (hard).
func (m *Model) Score(request, whole []Feature) float64 {
	exam := logistic(6 * m.Exam.Apply(request))

	// What the model learns of topics does not carry over to new ones, and length does. So labels
	// only choose the side, length orders the questions on it, and outcomes lean towards length too.
	length := float64(whole[Length].Value) - usualLength
	side := math.Tanh(2.5 * m.Hard.Apply(request))
	chat := 1.9*side + 0.5*math.Abs(side)*min(length, 1.5)
	gain := 10*(m.Gain.Apply(whole)-worthwhileGain) + 0.4*length
	return logistic(exam*gain + (1-exam)*chat)
}

func logistic(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

// Embedding is a message's vector and the ID of the encoder that made it. The zero value is none.
type Embedding struct {
	Embedder string
	Vector   []float32
}

// Score is from 0 (trivial) to 1 (hard). It uses the embedding if there are weights for it.
func (q *Question) Score(e Embedding) float64 {
	models := shipped()
	model, known := models[e.Embedder]
	if !known || e.Embedder == "" || !q.described(e) || len(e.Vector) != dimensions {
		model, e.Vector = models[""], nil
	}
	return model.Score(q.Features(e.Vector))
}

// described reports whether e is a usable vector of the question, rather than of its wrappers.
func (q *Question) described(e Embedding) bool {
	var squares float32
	for _, x := range e.Vector {
		squares += x * x
	}
	return q.bare && squares > 0.9 && squares < 1.1
}

// Kind names the question in a few words, given which side its score fell on.
func (q *Question) Kind(hard bool) string {
	telling, otherwise := chore|fact|casual|greeting, "simple question"
	if hard {
		telling, otherwise = work|maths, "demanding question"
	}
	if found := q.request.cues & telling; found != 0 {
		return cueNames[bits.TrailingZeros32(uint32(found))]
	}
	return otherwise
}
