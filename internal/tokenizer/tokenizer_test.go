package tokenizer

import (
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestSpansAndFlags(t *testing.T) {
	const text = "Café  Ｘ 中𓀀"
	for kind, want := range map[string][]string{
		"wordpiece": {"special", "Café", "?Ｘ", "中", "?𓀀", "special"},
		"unigram":   {"special", "Café", "Ｘ", "中", "?𓀀", "special"},
	} {
		var got []string
		for _, token := range load(t, kind).Encode(text) {
			switch span := text[token.Start:token.End]; {
			case token.Special:
				got = append(got, "special")
			case token.Unknown:
				got = append(got, "?"+span)
			case span != "":
				got = append(got, span)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", kind, got, want)
		}
	}
}

func FuzzEncode(f *testing.F) {
	for _, seed := range []string{"a\xffb \xe4\xb8", "\xc3\u0301", "[CLS] <mask>", "👨‍👩‍👧ﬁ㍿\r\n"} {
		f.Add(seed)
	}
	tokenizers := []*Tokenizer{load(f, "wordpiece"), load(f, "unigram")}
	f.Fuzz(func(t *testing.T, text string) {
		for _, tokenizer := range tokenizers {
			tokens, last := tokenizer.Encode(text), int32(0)
			for _, token := range tokens[1 : len(tokens)-1] {
				if token.Special || token.Start < last || token.End < token.Start || int(token.End) > len(text) ||
					utf8.ValidString(text) && !utf8.ValidString(text[token.Start:token.End]) {
					t.Fatalf("bad token %+v in %+v", token, tokens)
				}
				last = token.Start
			}
		}
	})
}

const tiny = `{"added_tokens":[{"id":0,"content":"<unk>","normalized":false}],
"normalizer":{"type":"Precompiled","precompiled_charsmap":"BAAAAAAAAAA="},
"pre_tokenizer":{"type":"Sequence","pretokenizers":[{"type":"WhitespaceSplit"},{"type":"Metaspace","replacement":"▁"}]},
"post_processor":{"type":"TemplateProcessing","single":[{"Sequence":{}}]},
"model":{"type":"Unigram","unk_id":0,"vocab":[["<unk>",0],["▁a",-1.5]]}}`

func TestRefusesWhatItCannotReproduce(t *testing.T) {
	if _, err := parse([]byte(tiny)); err != nil {
		t.Fatal(err)
	}
	for _, c := range [][3]string{
		{"Unigram", "BPE", `model "BPE"`},
		{"Precompiled", "NFKC", `normalizer "NFKC"`},
		{"WhitespaceSplit", "Digits", "pre_tokenizer"},
		{"TemplateProcessing", "ByteLevel", `post_processor "ByteLevel"`},
		{`"unk_id":0`, `"unk_id":2`, "unk_id"},
		{"BAAA", "/wAA", "charsmap"},
		{"false", "true", "added token"},
	} {
		if _, err := parse([]byte(strings.Replace(tiny, c[0], c[1], 1))); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %s: %v", c[1], err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(tiny))
	f.Fuzz(func(t *testing.T, data []byte) {
		if tokenizer, err := parse(data); err == nil && len(tokenizer.Encode("a é中")) == 0 && len(tokenizer.literals) == 0 {
			t.Error("no tokens")
		}
	})
}

func BenchmarkEncode(b *testing.B) {
	const english, chinese = "I was charged a transfer fee, why is that? ", "如何修改每个月的还款日期？"
	for kind := range models {
		for name, text := range map[string]string{"en": english, "zh": chinese, "long": strings.Repeat(english+chinese, 10_000)} {
			b.Run(kind+"/"+name, func(b *testing.B) {
				t := load(b, kind)
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					t.Encode(text)
				}
			})
		}
	}
}

func BenchmarkLoad(b *testing.B) {
	data, err := os.ReadFile(modelFile(b, "unigram"))
	for b.Loop() && err == nil {
		_, err = parse(data)
	}
	if err != nil {
		b.Fatal(err)
	}
}
