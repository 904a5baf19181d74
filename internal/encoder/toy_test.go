package encoder

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sooner-llm/sooner/internal/kernel"
)

var toyShape = shape{Vocabulary: 9, Positions: 12, Segments: 2, Width: 64, Inner: 128, Heads: 2, Layers: 2, Epsilon: 1e-12}

// toy is the folder of a tiny model with random weights, for tests that change or damage it.
type toy struct {
	testing.TB
	dir, packs string
}

func newToy(tb testing.TB) toy {
	m := toy{tb, tb.TempDir(), filepath.Join(tb.TempDir(), "packs")}
	m.write("config.json", strings.Replace(string(must(json.Marshal(toyShape))), "{", `{"model_type":"bert",`, 1))
	m.write("modules.json", `[{"path":"","type":"sentence_transformers.models.Transformer"},
		{"path":"pool","type":"sentence_transformers.models.Pooling"}]`)
	m.write("pool/config.json", `{"pooling_mode_cls_token":false,"pooling_mode_mean_tokens":true}`)
	m.write("tokenizer.json", `{
		"normalizer":{"type":"BertNormalizer","clean_text":true,"handle_chinese_chars":true,"lowercase":false},
		"pre_tokenizer":{"type":"BertPreTokenizer"},
		"post_processor":{"type":"TemplateProcessing",
			"single":[{"SpecialToken":{"id":"[CLS]"}},{"Sequence":{"id":"A"}},{"SpecialToken":{"id":"[SEP]"}}],
			"special_tokens":{"[CLS]":{"ids":[1]},"[SEP]":{"ids":[2]}}},
		"model":{"type":"WordPiece","unk_token":"[UNK]","continuing_subword_prefix":"##","max_input_chars_per_word":100,
			"vocab":{"[UNK]":0,"[CLS]":1,"[SEP]":2,"a":3,"b":4,"k":5,"ⱥ":6,"i\u0307":7,"##a":8}}}`)
	m.write("model.safetensors", usualWeights)
	return m
}

func (m toy) write(name, content string) {
	path := filepath.Join(m.dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		m.Fatal(err)
	}
}

func (m toy) read(name string) string { return string(must(os.ReadFile(filepath.Join(m.dir, name)))) }

func (m toy) edit(name, from, to string) {
	if !strings.Contains(m.read(name), from) {
		m.Fatalf("no %q in %s", from, name)
	}
	m.write(name, strings.Replace(m.read(name), from, to, 1))
}

func (m toy) open() *Encoder { return mustOpen(m, m.dir, m.packs) }

// run opens the model, encodes a text and closes it again.
func (m toy) run() (id string, vector []float32) {
	e := m.open()
	defer e.Close()
	return e.ID(), e.Encode(e.Tokenize("a b k")).Vector
}

func (m toy) packPath() string { return must(filepath.Glob(filepath.Join(m.packs, "*.pack")))[0] }

var usualWeights = toyWeights(1, "F32")

// toyWeights is a safetensors file whose values are the same in every float type.
func toyWeights(seed uint64, dtype string) string {
	w := &toyWriter{rand.New(rand.NewPCG(seed, 0)), dtype, map[string]any{}, nil}
	layOut(toyShape, w)
	index := must(json.Marshal(w.index))
	return string(binary.LittleEndian.AppendUint64(nil, uint64(len(index)))) + string(index) + string(w.data)
}

type toyWriter struct {
	*rand.Rand
	dtype string
	index map[string]any
	data  []byte
}

func (w *toyWriter) floats(name string, dims ...int) []float32 {
	start, count := len(w.data), 1
	for _, d := range dims {
		count *= d
	}
	for range count {
		sign, exponent, fraction := w.Uint32N(2), w.Uint32N(4), w.Uint32N(128)
		bits := math.Float32bits(float32(math.Ldexp((1-2*float64(sign))*(1+float64(fraction)/128), int(exponent)-5)))
		switch w.dtype {
		case "F16":
			w.data = binary.LittleEndian.AppendUint16(w.data, uint16(sign<<15|(exponent+10)<<10|fraction<<3))
		case "BF16":
			w.data = binary.LittleEndian.AppendUint16(w.data, uint16(bits>>16))
		default:
			w.data = binary.LittleEndian.AppendUint32(w.data, bits)
		}
	}
	w.index[name] = map[string]any{"dtype": w.dtype, "shape": dims, "data_offsets": []int{start, len(w.data)}}
	return nil
}

func (w *toyWriter) table(name string, rows, width int) []byte {
	w.floats(name, rows, width)
	return nil
}

func (w *toyWriter) linear(outputs, inputs int, names ...string) kernel.Weights {
	for _, name := range names {
		w.floats(name+".weight", outputs, inputs)
		w.floats(name+".bias", outputs)
	}
	return kernel.Weights{}
}
