package verify

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	_ "github.com/sooner-llm/sooner/internal/testenv/seeded"
	"pgregory.net/rapid"

	"github.com/sooner-llm/sooner/internal/encoder"
	"github.com/sooner-llm/sooner/internal/tokenizer"
	"github.com/sooner-llm/sooner/internal/verify/scorer"
)

func sentences() *rapid.Generator[[]string] {
	words := strings.Fields("how what is the my to from and of kettle boil water soup slowly large 水 怎么 煮 的 到")
	return rapid.SliceOfN(rapid.SampledFrom(words), 1, 12)
}

func TestAnyChangedNumberIsRefused(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		words := sentences().Draw(t, "words")
		at := rapid.IntRange(0, len(words)).Draw(t, "at")
		n := rapid.SliceOfNDistinct(rapid.Uint64(), 2, 2, rapid.ID).Draw(t, "numbers")
		with := func(n uint64) *Question {
			return Read(strings.Join(slices.Insert(slices.Clone(words), at, strconv.FormatUint(n, 10)), " "))
		}
		if got := Conflict(with(n[0]), with(n[1])); !strings.HasPrefix(got, "numbers differ") {
			t.Fatalf("got %q", got)
		}
	})
}

// More edits leave shorter runs in common, which must not let them through.
func TestReplacedWordsInALongQuestionAreRefused(t *testing.T) {
	stored := strings.Fields("our tenant keeps bees behind garden sheds near village ponds where herons hunt frogs among reeds during wet evenings")
	rapid.Check(t, func(t *rapid.T) {
		asked := slices.Clone(stored)
		for _, at := range rapid.SliceOfNDistinct(rapid.IntRange(0, len(stored)-1), 1, 4, rapid.ID).Draw(t, "places") {
			asked[at] = rapid.SampledFrom([]string{"violin", "copper", "saddle"}).Draw(t, "word")
		}
		if Conflict(Read(strings.Join(asked, " ")), Read(strings.Join(stored, " "))) == "" {
			t.Fatalf("no objection to %q", asked)
		}
	})
}

func TestCaseSpacingAndFinalMarksNeverConflict(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		words := sentences().Draw(t, "words")
		plain, shouted := strings.Join(words, " "), " "+strings.ToUpper(strings.Join(words, "  "))+"？"
		if got := Conflict(Read(plain), Read(shouted)); got != "" {
			t.Fatal(got)
		}
	})
}

func TestMatchIsOneToOneAndLeavesNoEqualWords(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := Read(strings.Join(sentences().Draw(t, "a"), " ")), Read(strings.Join(sentences().Draw(t, "b"), " "))
		p := match(a, b)
		for i, twin := range p.askedTwin {
			for j, back := range p.storedTwin {
				equal := a.words[i].key == b.words[j].key
				if (twin == j) != (back == i) || twin == j && !equal || twin < 0 && back < 0 && equal {
					t.Fatalf("words %d and %d: %v, %v", i, j, p.askedTwin, p.storedTwin)
				}
			}
		}
	})
}

func TestChineseNumeralsReadAsTheirValue(t *testing.T) {
	digits := strings.Split("零一二三四五六七八九", "")
	for n := 1; n < 100_000; n += 37 {
		written, gap := "", false
		for place, size := 0, 10_000; size > 0; place, size = place+1, size/10 {
			if d := n / size % 10; d == 0 {
				gap = written != ""
			} else {
				if gap {
					written += "零"
				}
				written, gap = written+digits[d]+[]string{"万", "千", "百", "十", ""}[place], false
			}
		}
		if words := Read(written).words; len(words) != 1 || words[0].text != strconv.Itoa(n) {
			t.Fatalf("%s is %d, read as %+v", written, n, words)
		}
	}
}

// byCharacter encodes a text with a token for each character, to reach the scorer without a model.
func byCharacter(text string) *encoder.Encoding {
	e := &encoder.Encoding{Vector: make([]float32, scorer.Width), Tokens: []tokenizer.Token{{Special: true}}}
	for i, r := range text {
		_, size := utf8.DecodeRuneInString(text[i:])
		e.Tokens = append(e.Tokens, tokenizer.Token{ID: r, Start: int32(i), End: int32(i + size)})
	}
	e.Vector[0] = 1
	e.TokenVectors = make([]float32, len(e.Tokens)*scorer.Width)
	for t, token := range e.Tokens {
		e.TokenVectors[t*scorer.Width]++
		e.TokenVectors[t*scorer.Width+int(token.ID)%scorer.Width]++
	}
	return e
}

func allVerifiers() []*Verifier {
	verifiers := []*Verifier{For("")}
	for id := range calibrations {
		verifiers = append(verifiers, For(id))
	}
	return verifiers
}

// checkVerdicts requires, of any two texts, a score in range and a reason fit for a header.
func checkVerdicts(t interface{ Fatalf(string, ...any) }, verifiers []*Verifier, a, b string) {
	asked, stored := Read(a), Read(b)
	c := Comparison{Similarity: 1, Encodings: func() (_, _ *encoder.Encoding) { return byCharacter(a), byCharacter(b) }}
	for _, v := range verifiers {
		got := v.Judge(asked, stored, c)
		if !(got.Score >= 0 && got.Score <= 1) || got.Reason == "" || len(got.Reason) > 400 ||
			!utf8.ValidString(got.Reason) || strings.ContainsAny(got.Reason, "\r\n\x00") {
			t.Fatalf("%q, %q: %+v", a, b, got)
		}
		if got.Same && Conflict(asked, stored) != "" {
			t.Fatalf("%q, %q: served against a firm rule", a, b)
		}
	}
}

func TestEditedJumblesGetSoundVerdicts(t *testing.T) {
	pieces := rapid.SampledFrom(append(strings.Fields(`' " “ ” : ( ) = - -- _ . , ? ! + # x a I 1 2.5 one hundred can you what did how
		not n't from to and my translate in out was is un lock é 不 没 有 了 一 十 万 个 怎么 说 吗 成 の 😀`), " ", " ", " ", " ", "\n", "\xff"))
	verifiers := allVerifiers()
	rapid.Check(t, func(t *rapid.T) {
		a := rapid.SliceOfN(pieces, 1, 14).Draw(t, "a")
		b, gap := slices.Clone(a), rapid.SampledFrom([]string{"", " "}).Draw(t, "gap")
		if at := rapid.IntRange(0, len(a)).Draw(t, "at"); at < len(a) {
			b[at] = pieces.Draw(t, "piece")
		} else {
			b = rapid.Permutation(a).Draw(t, "order")
		}
		checkVerdicts(t, verifiers, strings.Join(a, gap), strings.Join(b, gap))
	})
}

func FuzzJudge(f *testing.F) {
	f.Add("translate 'it' to French:\n  f(x) = -1,000.5e3", "把“它”译成法语，能不能？两万五")
	f.Add("don't --force c++ a.b@c 2nd", "\xff'«")
	f.Add("what eats foxes", "what do foxes eat, please")
	verifiers := allVerifiers()
	f.Fuzz(func(t *testing.T, a, b string) { checkVerdicts(t, verifiers, a, b) })
}
