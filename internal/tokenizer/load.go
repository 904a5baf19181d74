package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"os"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Load reads a Hugging Face tokenizer.json. It refuses any component that it cannot reproduce.
func Load(tokenizerJSONPath string) (*Tokenizer, error) {
	data, err := os.ReadFile(tokenizerJSONPath)
	if err != nil {
		return nil, fmt.Errorf("load tokenizer: %w", err)
	}
	t, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("load tokenizer %s: %w", tokenizerJSONPath, err)
	}
	return t, nil
}

// spec is the part of tokenizer.json that decides the ids.
type spec struct {
	Literals   []literal `json:"added_tokens"`
	Normalizer struct {
		Type         string `json:"type"`
		Clean        bool   `json:"clean_text"`
		SpaceHan     bool   `json:"handle_chinese_chars"`
		StripAccents *bool  `json:"strip_accents"` // null follows Lowercase
		Lowercase    bool   `json:"lowercase"`
		CharMap      []byte `json:"precompiled_charsmap"`
	} `json:"normalizer"`
	PreTokenizer preTokenizerSpec `json:"pre_tokenizer"`
	Template     templateSpec     `json:"post_processor"`
	Model        struct {
		Type         string     `json:"type"`
		Vocabulary   vocabulary `json:"vocab"`
		UnknownPiece string     `json:"unk_token"`
		Continuation string     `json:"continuing_subword_prefix"`
		MaxWord      int        `json:"max_input_chars_per_word"`
		UnknownID    *int32     `json:"unk_id"`
		ByteFallback bool       `json:"byte_fallback"`
	} `json:"model"`
}

type preTokenizerSpec struct {
	Type        string             `json:"type"`
	Steps       []preTokenizerSpec `json:"pretokenizers"`
	Replacement string             `json:"replacement"`
	AddPrefix   *bool              `json:"add_prefix_space"`
	Prepend     string             `json:"prepend_scheme"`
	Split       *bool              `json:"split"`
}

type templateSpec struct {
	Type   string `json:"type"`
	Single []struct {
		Special *struct {
			Name string `json:"id"`
		} `json:"SpecialToken"` // nil for the text itself
	} `json:"single"`
	Specials map[string]struct {
		IDs []int32 `json:"ids"`
	} `json:"special_tokens"`
}

func parse(data []byte) (*Tokenizer, error) {
	var s spec
	// Sizing the table from the file spares most of its rebuilding.
	s.Model.Vocabulary.pieces = newTrie(8 << bits.Len(uint(min(len(data)/128, maxNodes/16))))
	if err := json.Unmarshal(data, &s, jsontext.AllowDuplicateNames(true)); err != nil {
		return nil, err
	}
	t := new(Tokenizer)
	var err error
	switch s.Model.Type {
	case "WordPiece":
		err = t.useWordPiece(&s)
	case "Unigram":
		err = t.useUnigram(&s)
	default:
		err = unsupported("model", s.Model.Type, "WordPiece or Unigram")
	}
	return t, cmp.Or(err, t.useTemplate(s.Template), t.useLiterals(s.Literals))
}

func (t *Tokenizer) useWordPiece(s *spec) error {
	n, pieces := s.Normalizer, s.Model.Vocabulary.pieces
	if n.Type != "BertNormalizer" {
		return unsupported("normalizer", n.Type, "BertNormalizer with WordPiece")
	}
	if s.PreTokenizer.Type != "BertPreTokenizer" {
		return unsupported("pre_tokenizer", s.PreTokenizer.Type, "BertPreTokenizer with WordPiece")
	}
	if t.unknown = pieces.ids[pieces.walk(s.Model.UnknownPiece)]; t.unknown == noPiece {
		return fmt.Errorf("unk_token %q is not in the vocabulary", s.Model.UnknownPiece)
	}
	continuation := pieces.walk(s.Model.Continuation)
	if continuation == root && s.Model.Continuation != "" {
		return fmt.Errorf("no piece has the continuing_subword_prefix %q", s.Model.Continuation)
	}
	if s.Model.MaxWord < 1 {
		return errors.New("max_input_chars_per_word must be positive")
	}
	t.model = &wordPiece{
		pieces: pieces, continuation: continuation, unknown: t.unknown, maxWord: s.Model.MaxWord,
		clean: n.Clean, spaceHan: n.SpaceHan, stripAccents: *cmp.Or(n.StripAccents, &n.Lowercase), lowercase: n.Lowercase,
	}
	return nil
}

func (t *Tokenizer) useUnigram(s *spec) error {
	v, unknown := s.Model.Vocabulary, s.Model.UnknownID
	switch {
	case s.Normalizer.Type != "Precompiled":
		return unsupported("normalizer", s.Normalizer.Type, "Precompiled with Unigram")
	case !s.PreTokenizer.marksEveryWord():
		return unsupported("pre_tokenizer", s.PreTokenizer.Type, "WhitespaceSplit, then a Metaspace that marks every word, with Unigram")
	case s.Model.ByteFallback:
		return errors.New("byte_fallback is not supported")
	case unknown == nil || *unknown < 0 || int(*unknown) >= len(v.scores) || int(slices.Max(v.pieces.ids)) >= len(v.scores):
		return errors.New("a Unigram model needs a scored vocabulary that holds its unk_id")
	}
	chars, err := parseCharMap(s.Normalizer.CharMap)
	t.unknown = *unknown
	t.model = &unigram{chars, v.pieces, v.scores, t.unknown, slices.Min(v.scores) - unknownPenalty}
	return err
}

func (p preTokenizerSpec) marksEveryWord() bool {
	if p.Type != "Sequence" || len(p.Steps) != 2 || p.Steps[0].Type != "WhitespaceSplit" {
		return false
	}
	m := p.Steps[1]
	return m.Type == "Metaspace" && m.Replacement == string(wordStart) && cmp.Or(m.Prepend, "always") == "always" &&
		(m.AddPrefix == nil || *m.AddPrefix) && (m.Split == nil || *m.Split)
}

func (t *Tokenizer) useTemplate(s templateSpec) error {
	if s.Type != "TemplateProcessing" {
		return unsupported("post_processor", s.Type, "TemplateProcessing")
	}
	side, texts := &t.before, 0
	for _, item := range s.Single {
		if item.Special == nil {
			side, texts = &t.after, texts+1
			continue
		}
		special, ok := s.Specials[item.Special.Name]
		if !ok {
			return fmt.Errorf("post_processor gives no id for %q", item.Special.Name)
		}
		for _, id := range special.IDs {
			*side = append(*side, Token{ID: id, Special: true})
		}
	}
	if texts != 1 {
		return errors.New("post_processor must hold the text exactly once")
	}
	return nil
}

func (t *Tokenizer) useLiterals(literals []literal) error {
	for _, l := range literals {
		if l.Content == "" || l.SingleWord || l.Normalized {
			return fmt.Errorf("added token %q is not supported: it is empty, single_word or normalized", l.Content)
		}
		t.startsALiteral[l.Content[0]] = true
	}
	slices.SortStableFunc(literals, func(a, b literal) int { return len(b.Content) - len(a.Content) })
	t.literals = literals
	return nil
}

func unsupported(component, got, want string) error {
	return fmt.Errorf("%s %q is not supported; Sooner reads %s", component, cmp.Or(got, "none"), want)
}
