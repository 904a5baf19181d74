package semcache

import (
	"crypto/sha256"

	"github.com/sooner-llm/sooner/internal/verify"
)

// Fitted is the verifier's score fitted to one user's labels, for [Options].
type Fitted struct {
	weights *verify.Fitted
	sum     string
}

// ParseFitted reads the text that [Memo.Fit] returned.
func ParseFitted(text string) (*Fitted, error) {
	weights, err := verify.ParseFitted(text)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256([]byte(text))
	return &Fitted{weights, string(sum[:16])}, nil
}

// EmbedderName names the only embedder that it works with.
func (f *Fitted) EmbedderName() string { return f.weights.Embedder() }

func (f *Fitted) digest() string {
	if f == nil {
		return ""
	}
	return f.sum
}

func (f *Fitted) unwrap() *verify.Fitted {
	if f == nil {
		return nil
	}
	return f.weights
}

// Fit learns topics from groups of the Memo's texts, each of which shares an answer. Give questions that
// share theirs with no other as groups of one. It needs a supported [Model].
func (m *Memo) Fit(groups [][]string) (string, error) {
	vectors := make([][][]float32, len(groups))
	for i, group := range groups {
		for _, text := range group {
			if r := m.texts[text]; r != nil && r.question != nil {
				vectors[i] = append(vectors[i], r.question.vector)
			}
		}
	}
	weights, err := verify.For(m.checked.name).Fit(m.checked.name, vectors)
	if err != nil {
		return "", err
	}
	return weights.String(), nil
}
