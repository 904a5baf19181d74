package encoder

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sooner-llm/sooner/internal/kernel"
)

// shape is the size of a BERT model, as its config.json gives it.
type shape struct {
	Vocabulary int     `json:"vocab_size"`
	Positions  int     `json:"max_position_embeddings"`
	Segments   int     `json:"type_vocab_size"`
	Width      int     `json:"hidden_size"`
	Inner      int     `json:"intermediate_size"`
	Heads      int     `json:"num_attention_heads"`
	Layers     int     `json:"num_hidden_layers"`
	Epsilon    float32 `json:"layer_norm_eps"`
}

// config is what a sentence-transformers folder says about running its model.
type config struct {
	shape
	maxTokens          int
	lowerCase, poolCLS bool
}

func readConfig(dir string) (c config, err error) {
	if c.shape, err = readShape(dir); err != nil {
		return c, err
	}
	if c.poolCLS, err = readModules(dir); err != nil {
		return c, err
	}

	// Newer folders keep the length with the tokenizer, where "no limit" is written as 1e30.
	var sentence struct {
		MaxLength float64 `json:"max_seq_length"`
		LowerCase bool    `json:"do_lower_case"`
	}
	var tokens struct {
		MaxLength float64 `json:"model_max_length"`
	}
	for name, into := range map[string]any{"sentence_bert_config.json": &sentence, "tokenizer_config.json": &tokens} {
		if err := readJSON(dir, name, into); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return c, err
		}
	}
	positions := float64(c.Positions)
	limit := min(cmp.Or(sentence.MaxLength, tokens.MaxLength, positions), positions)
	if limit < 1 {
		return c, fmt.Errorf("max_seq_length is %v", limit)
	}
	c.maxTokens, c.lowerCase = int(limit), sentence.LowerCase
	return c, nil
}

func readShape(dir string) (shape, error) {
	// The defaults are those of BertConfig in transformers.
	c := struct {
		shape
		Type       string `json:"model_type"`
		Activation string `json:"hidden_act"`
		Position   string `json:"position_embedding_type"`
		Decoder    bool   `json:"is_decoder"`
	}{shape: shape{Segments: 2, Epsilon: 1e-12}, Activation: "gelu", Position: "absolute"}
	if err := readJSON(dir, "config.json", &c); err != nil {
		return shape{}, err
	}
	for _, setting := range [][3]string{
		{"model_type", c.Type, "bert"},
		{"hidden_act", c.Activation, "gelu"},
		{"position_embedding_type", c.Position, "absolute"},
		{"is_decoder", fmt.Sprint(c.Decoder), "false"},
	} {
		if setting[1] != setting[2] {
			return shape{}, fmt.Errorf("config.json: %s is %q, and only %q is supported", setting[0], setting[1], setting[2])
		}
	}
	return c.shape, c.check()
}

func (s shape) check() error {
	for _, size := range []struct {
		name               string
		value, step, limit int
	}{
		{"vocab_size", s.Vocabulary, 1, 1 << 22},
		{"max_position_embeddings", s.Positions, 1, 1 << 16},
		{"type_vocab_size", s.Segments, 1, 1 << 8},
		{"hidden_size", s.Width, kernel.BlockLen, 1 << 13},
		{"intermediate_size", s.Inner, kernel.BlockLen, 1 << 15},
		{"num_attention_heads", s.Heads, 1, 1 << 9},
		{"num_hidden_layers", s.Layers, 1, 1 << 8},
	} {
		if size.value < 1 || size.value > size.limit {
			return fmt.Errorf("config.json: %s is %d, outside 1 to %d", size.name, size.value, size.limit)
		}
		if size.value%size.step != 0 {
			return fmt.Errorf("config.json: %s is %d, not a multiple of %d", size.name, size.value, size.step)
		}
	}
	if s.Width%(s.Heads*kernel.HeadMultiple) != 0 {
		return fmt.Errorf("config.json: hidden_size over num_attention_heads is not a multiple of %d", kernel.HeadMultiple)
	}
	if s.Epsilon <= 0 {
		return fmt.Errorf("config.json: layer_norm_eps is %g, not above zero", s.Epsilon)
	}
	return nil
}

// readModules checks that the model is a transformer followed by pooling, and reports whether that
// takes the first token rather than the mean. Normalising is optional, since Encode always does it.
func readModules(dir string) (cls bool, err error) {
	var modules []struct{ Path, Type string }
	if err := readJSON(dir, "modules.json", &modules); err != nil {
		return false, err
	}
	var kinds []string
	for _, m := range modules {
		kind := m.Type
		if strings.HasPrefix(kind, "sentence_transformers.") { // its subpackages vary by version
			kind = kind[strings.LastIndex(kind, ".")+1:]
		}
		kinds = append(kinds, kind)
	}
	supported := []string{"Transformer", "Pooling", "Normalize"}
	if !slices.Equal(kinds, supported) && !slices.Equal(kinds, supported[:2]) {
		return false, fmt.Errorf("modules.json: lists %q, and only %q is supported, the last being optional", kinds, supported)
	}
	if modules[0].Path != "" {
		return false, fmt.Errorf("modules.json: the transformer is in %q, and only the top folder is supported", modules[0].Path)
	}
	if !filepath.IsLocal(modules[1].Path) {
		return false, fmt.Errorf("modules.json: the pooling path %q is not inside the model's folder", modules[1].Path)
	}
	return readPooling(dir, filepath.Join(modules[1].Path, "config.json"))
}

func readPooling(dir, name string) (cls bool, err error) {
	var settings map[string]any
	if err := readJSON(dir, name, &settings); err != nil {
		return false, err
	}
	// Older versions write a flag for each mode, newer ones a name or a list of names.
	var modes []string
	for key, value := range settings {
		if mode, ok := strings.CutPrefix(key, "pooling_mode_"); ok && value == true {
			modes = append(modes, mode)
		}
	}
	slices.Sort(modes)
	if mode := settings["pooling_mode"]; mode != nil {
		modes = []string{strings.Trim(fmt.Sprint(mode), "[]")}
	}
	switch mode := strings.Join(modes, " "); mode {
	case "mean", "mean_tokens":
		return false, nil
	case "cls", "cls_token":
		return true, nil
	default:
		return false, fmt.Errorf("%s: pooling is %q, and only mean or cls is supported", name, mode)
	}
}

func readJSON(dir, name string, into any) error {
	data, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
