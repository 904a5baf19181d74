package encoder

import (
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sooner-llm/sooner/internal/kernel"
	"github.com/sooner-llm/sooner/internal/tokenizer"
)

func TestPooling(t *testing.T) {
	for settings, rows := range map[string]int{
		`{"pooling_mode_mean_tokens":true}`: 5,
		`{"pooling_mode":"mean"}`:           5,
		`{"pooling_mode_cls_token":true}`:   1,
		`{"pooling_mode":["cls"]}`:          1,
	} {
		m := newToy(t)
		m.write("pool/config.json", settings)
		e := m.open()
		got := e.Encode(e.Tokenize("a b k"))
		want := make([]float32, e.Dim())
		for i, v := range got.TokenVectors[:rows*e.Dim()] {
			want[i%e.Dim()] += v
		}
		square := float64(kernel.DotFloat(got.Vector, got.Vector))
		if !(cosine(got.Vector, want) > 0.99999) || math.Abs(square-1) > 1e-5 || len(got.TokenVectors) != 5*e.Dim() {
			t.Errorf("%s: cosine %v, squared length %v", settings, cosine(got.Vector, want), square)
		}
	}
}

func TestMaxTokens(t *testing.T) {
	m := newToy(t)
	for _, step := range []struct {
		file, content string
		want          int
	}{
		{"tokenizer_config.json", `{"model_max_length":1000000000000000019884624838656}`, toyShape.Positions},
		{"tokenizer_config.json", `{"model_max_length":9}`, 9},
		{"sentence_bert_config.json", `{"max_seq_length":null}`, 9},
		{"sentence_bert_config.json", `{"max_seq_length":10}`, 10},
		{"sentence_bert_config.json", `{"max_seq_length":512}`, toyShape.Positions},
	} {
		m.write(step.file, step.content)
		if got := m.open().MaxTokens(); got != step.want {
			t.Errorf("after %s: got %d, want %d", step.content, got, step.want)
		}
	}
}

func TestLowerCaseKeepsOffsets(t *testing.T) {
	m := newToy(t)
	if !m.open().Tokenize("A")[1].Unknown {
		t.Error("lowered without do_lower_case")
	}
	m.write("sentence_bert_config.json", `{"do_lower_case":true}`)
	const text = "A \u212a Ⱥ \xff İ B" // in lower case the Kelvin sign is shorter, and the next two are longer
	var ids []int32
	var spans []string
	for _, token := range m.open().Tokenize(text) {
		ids, spans = append(ids, token.ID), append(spans, text[token.Start:token.End])
	}
	if !slices.Equal(ids, []int32{1, 3, 5, 6, 7, 4, 2}) || !slices.Equal(spans, []string{"", "A", "\u212a", "Ⱥ", "İ", "B", ""}) {
		t.Errorf("got ids %v for %q", ids, spans)
	}
}

func TestEncodeRefusesWhatItCannotRead(t *testing.T) {
	e := newToy(t).open()
	long := e.Tokenize(strings.Repeat("a ", e.MaxTokens()-1))
	if e.Encode(long[1:]).Vector == nil {
		t.Error("refused MaxTokens tokens")
	}
	for _, tokens := range [][]tokenizer.Token{nil, long, {{ID: -1}}, {{ID: int32(toyShape.Vocabulary)}}} {
		if e.Encode(tokens).Vector != nil {
			t.Errorf("encoded %v", tokens)
		}
	}
	if err := e.Close(); err != nil || e.Encode(long[1:]).Vector != nil {
		t.Errorf("encoded after Close, which returned %v", err)
	}
}

func TestConcurrentEncodeAndClose(t *testing.T) {
	e := newToy(t).open()
	var started, finished sync.WaitGroup
	for n := range 8 {
		tokens := e.Tokenize(strings.Repeat("b ", n))
		want := e.Encode(tokens).Vector
		started.Add(1)
		finished.Go(func() {
			for i := 0; ; i++ {
				if i == 50 {
					started.Done()
				}
				got := e.Encode(tokens).Vector
				if got == nil {
					return
				}
				if !slices.Equal(got, want) {
					t.Errorf("another call disturbed the one with %d words", n)
				}
			}
		})
	}
	started.Wait()
	e.Close()
	finished.Wait()
}

func TestForwardDoesNotAllocate(t *testing.T) {
	e := newToy(t).open()
	tokens := e.Tokenize("a b k")
	x, b := make([]float32, len(tokens)*e.Dim()), new(buffers)
	if n := testing.AllocsPerRun(5, func() { e.pack.forward(e.kernels, x, tokens, b) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestID(t *testing.T) {
	base, _ := newToy(t).run()
	for name, c := range map[string]struct {
		change func(toy)
		same   bool
	}{
		"another folder": {func(toy) {}, true},
		"length limit":   {func(m toy) { m.write("sentence_bert_config.json", `{"max_seq_length":8}`) }, true},
		"weights":        {func(m toy) { m.write("model.safetensors", toyWeights(2, "F32")) }, false},
		"tokenizer":      {func(m toy) { m.edit("tokenizer.json", `"a"`, `"c"`) }, false},
		"pooling":        {func(m toy) { m.write("pool/config.json", `{"pooling_mode":"cls"}`) }, false},
		"case":           {func(m toy) { m.write("sentence_bert_config.json", `{"do_lower_case":true}`) }, false},
		"heads":          {func(m toy) { m.edit("config.json", `heads":2`, `heads":4`) }, false},
	} {
		m := newToy(t)
		c.change(m)
		if id, _ := m.run(); (id == base) != c.same {
			t.Errorf("%s: ID went from %s to %s", name, base, id)
		}
	}
}

func TestOpenNamesWhatItRefuses(t *testing.T) {
	for _, c := range [][4]string{
		{"config.json", `"bert"`, `"mpnet"`, `model_type is "mpnet"`},
		{"config.json", `{`, `{"hidden_act":"relu",`, "hidden_act"},
		{"config.json", `{`, `{"position_embedding_type":"relative_key",`, "relative_key"},
		{"config.json", `{`, `{"is_decoder":true,`, "is_decoder"},
		{"config.json", `{`, ``, "config.json"},
		{"config.json", `"hidden_size":64`, `"hidden_size":312`, "not a multiple of 64"},
		{"config.json", `heads":2`, `heads":0`, "num_attention_heads is 0"},
		{"config.json", `heads":2`, `heads":8`, "not a multiple of 16"},
		{"config.json", `layers":2`, `layers":2000000000`, "num_hidden_layers"},
		{"config.json", `layers":2`, `layers":3`, "encoder.layer.2.attention.self.query.weight is missing"},
		{"config.json", `"vocab_size":9`, `"vocab_size":10`, "has shape [9 64]"},
		{"config.json", `1e-12`, `0`, "layer_norm_eps"},
		{"modules.json", `]`, `,{"type":"sentence_transformers.models.Dense"}]`, "Dense"},
		{"modules.json", `sentence_transformers.models.Transformer`, `custom.Transformer`, "custom.Transformer"},
		{"modules.json", `"path":""`, `"path":"0_BERT"`, "0_BERT"},
		{"modules.json", `"pool"`, `"../pool"`, "not inside"},
		{"pool/config.json", `mean_tokens`, `max_tokens`, `"max_tokens"`},
		{"pool/config.json", `false`, `true`, `"cls_token mean_tokens"`},
		{"tokenizer.json", `WordPiece`, `BPE`, "BPE"},
		{"model.safetensors", `F32`, `I32`, `"I32"`},
		{"model.safetensors", `{`, `[`, "header"},
	} {
		m := newToy(t)
		m.edit(c[0], c[1], c[2])
		if _, err := Open(m.dir, m.packs); err == nil || !strings.Contains(err.Error(), c[3]) {
			t.Errorf("%s with %s: got %v, want an error with %s", c[0], c[2], err, c[3])
		}
	}
}
