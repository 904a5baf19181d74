package encoder

import (
	"fmt"
	"slices"

	"github.com/sooner-llm/sooner/internal/kernel"
	"github.com/sooner-llm/sooner/internal/tokenizer"
)

// bert is a model's weights.
type bert struct {
	shape
	words               []byte
	positions, segments []float32
	norm                kernel.Norm
	layers              []layer
}

type layer struct {
	qkv, merge, expand, contract kernel.Weights
	attentionNorm, outputNorm    kernel.Norm
}

// sections gives out the parts of a pack in the order they are asked for. Writing a pack and
// mapping one both implement it, so layOut is the only description of the format's body.
type sections interface {
	floats(name string, dims ...int) []float32
	table(name string, rows, width int) []byte
	// linear stacks the named layers, each of the given size, into one matrix.
	linear(outputs, inputs int, names ...string) kernel.Weights
}

func layOut(s shape, from sections) bert {
	norm := func(name string) kernel.Norm {
		return kernel.Norm{
			Gain:    from.floats(name+".LayerNorm.weight", s.Width),
			Bias:    from.floats(name+".LayerNorm.bias", s.Width),
			Epsilon: s.Epsilon,
		}
	}
	m := bert{
		shape:     s,
		positions: from.floats("embeddings.position_embeddings.weight", s.Positions, s.Width),
		segments:  from.floats("embeddings.token_type_embeddings.weight", s.Segments, s.Width),
		norm:      norm("embeddings"),
	}
	for i := range s.Layers {
		at := fmt.Sprintf("encoder.layer.%d.", i)
		self := at + "attention.self."
		m.layers = append(m.layers, layer{
			qkv:           from.linear(s.Width, s.Width, self+"query", self+"key", self+"value"),
			merge:         from.linear(s.Width, s.Width, at+"attention.output.dense"),
			attentionNorm: norm(at + "attention.output"),
			expand:        from.linear(s.Inner, s.Width, at+"intermediate.dense"),
			contract:      from.linear(s.Width, s.Inner, at+"output.dense"),
			outputNorm:    norm(at + "output"),
		})
	}
	// Last, because its odd size would put what follows off the cache lines.
	m.words = from.table("embeddings.word_embeddings.weight", s.Vocabulary, s.Width)
	return m
}

// buffers is the working memory of one forward pass.
type buffers struct {
	qkv, update  []float32
	narrow, wide kernel.Activations
	scratch      kernel.Scratch
}

// forward fills x with the last layer's output for each token.
func (m *bert) forward(k kernel.Set, x []float32, tokens []tokenizer.Token, b *buffers) {
	// One spare cache line a row keeps a head's keys from all falling into the same few cache sets.
	heads := kernel.Heads{Count: m.Heads, Dim: m.Width / m.Heads, Tokens: len(tokens), Stride: 3*m.Width + 16}
	b.qkv = slices.Grow(b.qkv[:0], len(tokens)*heads.Stride)[:len(tokens)*heads.Stride]
	b.update = slices.Grow(b.update[:0], len(x))[:len(x)]

	for i, t := range tokens {
		kernel.AddRow(x[i*m.Width:], m.segments[:m.Width], m.words, int(t.ID))
	}
	k.AddNorm(x, m.positions, m.norm)

	for i := range m.layers {
		l := &m.layers[i]
		k.Quantize(&b.narrow, x, l.qkv)
		k.Linear(b.qkv, heads.Stride, &b.narrow, l.qkv)
		k.Attention(b.update, b.qkv, heads, &b.scratch)
		k.Quantize(&b.narrow, b.update, l.merge)
		k.Linear(b.update, m.Width, &b.narrow, l.merge)
		k.AddNorm(x, b.update, l.attentionNorm)

		k.Quantize(&b.narrow, x, l.expand)
		k.LinearGELU(&b.wide, &b.narrow, l.expand, l.contract, &b.scratch)
		k.Linear(b.update, m.Width, &b.wide, l.contract)
		k.AddNorm(x, b.update, l.outputNorm)
	}
}
