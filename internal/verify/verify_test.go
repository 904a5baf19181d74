package verify

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/encoder"
	"github.com/sooner-llm/sooner/internal/hub"
	"github.com/sooner-llm/sooner/internal/hub/hubtest"
	"github.com/sooner-llm/sooner/internal/kernel"
)

// A bench is a real embedding model and its verifier.
type bench struct {
	*Verifier
	encoder *encoder.Encoder
}

func open(tb testing.TB, model string) bench {
	tb.Helper()
	packDir, err := hub.PackDir()
	if err != nil {
		tb.Fatal(err)
	}
	e, err := encoder.Open(hubtest.Model(tb, model), packDir)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { e.Close() })
	v := For(e.ID())
	if !v.Calibrated() {
		tb.Fatalf("%s has ID %s, which has no calibration that loads", model, e.ID())
	}
	return bench{v, e}
}

func (b bench) comparison(stored, asked string) Comparison {
	s, a := b.encoder.Encode(b.encoder.Tokenize(stored)), b.encoder.Encode(b.encoder.Tokenize(asked))
	return Comparison{
		Similarity: kernel.DotFloat(a.Vector, s.Vector),
		Encodings:  func() (_, _ *encoder.Encoding) { return &a, &s },
	}
}

func (b bench) judge(stored, asked string) Verdict {
	return b.Judge(Read(asked), Read(stored), b.comparison(stored, asked))
}

// These pass every firm rule, so they test the score.
var (
	englishMisses = [][2]string{
		{"how do i descale my kettle", "how do i descale my iron"},
		{"what is the tallest building in lisbon", "what is the tallest building in porto"},
		{"write a poem for julian", "write a poem for juliana"},
		{"recipe for lasagne", "recipe for gluten-free lasagne"},
		{"write a birthday card for my uncle", "write a birthday card for my nephew"},
		{"how do I export my contacts", "how do I merge my contacts"},
	}
	englishHits = [][2]string{
		{"How do I descale my kettle?", "What's the way to descale a kettle?"},
		{"How can I delete my profile?", "how do i remove my profile"},
		{"What is the tallest building in Lisbon?", "Which building is the tallest in Lisbon?"},
		{
			"How do I raise the daily limit for cash withdrawals from a machine abroad with my debit card, when I am away from home?",
			"How can I raise the daily limit for cash withdrawals from a machine abroad with my debit card, when I am away from home?",
		},
	}
	chineseMisses = [][2]string{{"洛阳有什么景点", "沈阳有什么景点"}, {"怎么清洗空调", "怎么安装空调"}, {"感冒了吃什么药", "孕妇感冒了吃什么药"}}
	chineseHits   = [][2]string{{"怎么清洗空调", "请问如何清洗空调？"}, {"如何更換頭像？", "頭像要怎麼更換"}}
)

func (b bench) expect(t *testing.T, same bool, pairs [][2]string) {
	t.Helper()
	for _, p := range pairs {
		if objection := Conflict(Read(p[1]), Read(p[0])); objection != "" {
			t.Errorf("%q: a rule objects: %s", p, objection)
		}
		forth, back := b.judge(p[0], p[1]), b.judge(p[1], p[0])
		if forth.Same != same || forth.Reason == "" || math.Abs(float64(forth.Score-back.Score)) > 1e-4 {
			t.Errorf("%q: got %+v and, the other way round, %+v", p, forth, back)
		}
	}
}

func TestMultilingualModel(t *testing.T) {
	b := open(t, hub.Default)
	t.Run("score", func(t *testing.T) {
		b.expect(t, false, append(englishMisses, chineseMisses...))
		b.expect(t, true, append(englishHits, chineseHits...))
	})
	t.Run("reason names the words", func(t *testing.T) {
		const stored, asked = "how do I mute a group chat in Signal", "how do I leave a group chat in Signal"
		c := b.comparison(stored, asked)
		c.Level = Loose // the cosine alone refuses this pair at the other levels
		got := b.Judge(Read(asked), Read(stored), c)
		if !strings.HasPrefix(got.Reason, "words differ: mute, leave") {
			t.Errorf("got %+v", got)
		}
	})
	t.Run("nearmiss", func(t *testing.T) { b.nearMisses(t, 20) })
	t.Run("odd texts", func(t *testing.T) {
		texts := []string{"", "?", "   ", "a", "\xff\xfe", "½ ﬁ ㍿", "[SEP]", "。。。好"}
		for _, stored := range texts {
			for _, asked := range texts {
				c := b.comparison(stored, asked)
				c.Similarity = 1
				if v := b.Judge(Read(asked), Read(stored), c); !(v.Score >= 0 && v.Score <= 1) || v.Reason == "" {
					t.Errorf("%q, %q: %+v", stored, asked, v)
				}
			}
		}
	})
}

func TestEnglishModel(t *testing.T) {
	b := open(t, hub.English)
	b.expect(t, false, append(englishMisses, chineseMisses...))
	b.expect(t, true, englishHits)
	b.nearMisses(t, 10)

	// Both names are unknown tokens, so the embeddings are identical.
	stored, asked := "谁是鑫", "谁是淼"
	c := b.comparison(stored, asked)
	c.Threshold = 0.9
	if v := b.Judge(Read(asked), Read(stored), c); c.Similarity < 0.999 || v.Same || !strings.Contains(v.Reason, "cannot read") {
		t.Errorf("similarity %v, %+v", c.Similarity, v)
	}
}

// nearMisses requires that none is served, and that enough rewordings are.
func (b bench) nearMisses(t *testing.T, leastHits int) {
	data, err := os.ReadFile("testdata/nearmiss.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	hits := 0
	for line := range bytes.Lines(data) {
		var row struct {
			A, B string
			Same bool
		}
		if err := json.Unmarshal(line, &row); err != nil {
			t.Fatal(err)
		}
		if v := b.judge(row.A, row.B); v.Same && row.Same {
			hits++
		} else if v.Same {
			t.Errorf("%q was served for %q: %s", row.A, row.B, v.Reason)
		}
	}
	if hits < leastHits {
		t.Errorf("%d rewordings were served, want at least %d", hits, leastHits)
	}
}

func TestUnknownEmbedder(t *testing.T) {
	v := For("some remote model")
	const stored = "How do I descale my kettle?"
	for _, c := range []struct {
		asked      string
		comparison Comparison
		want       bool
	}{
		{"please, how can i descale the kettle", Comparison{Similarity: 0.92}, true},
		{"please, how can i descale the kettle", Comparison{Similarity: 0.92, Level: Strict}, false},
		{"please, how can i descale the kettle", Comparison{Similarity: float32(math.NaN())}, false},
		{"How do I descale my iron?", Comparison{Similarity: 0.99}, false},
		{"How do I decalcify my kettle?", Comparison{Similarity: 0.95, Level: Loose}, true},
		{"How do I decalcify my kettle?", Comparison{Similarity: 0.7, Threshold: 0.6}, true},
		{"How do I decalcify my kettle?", Comparison{Similarity: 0.5, Threshold: 0.6}, false},
		{"How do I descale my 2 kettles?", Comparison{Similarity: 1, Threshold: 0.6}, false},
	} {
		if got := v.Judge(Read(c.asked), Read(stored), c.comparison); got.Same != c.want {
			t.Errorf("%q, %+v: got %+v", c.asked, c.comparison, got)
		}
	}
}

func TestEncodingsAreLazyAndMayFail(t *testing.T) {
	for id := range calibrations {
		calls := 0
		c := Comparison{Similarity: 1, Encodings: func() (_, _ *encoder.Encoding) { calls++; return nil, nil }}
		if v := For(id).Judge(Read("add 2 eggs"), Read("add 3 eggs"), c); v.Same || calls != 0 {
			t.Errorf("a firm refusal cost %d encodings: %+v", calls, v)
		}
		if v := For(id).Judge(Read("add the eggs"), Read("add eggs"), c); v.Same || calls != 1 {
			t.Errorf("without encodings, after %d calls: %+v", calls, v)
		}
	}
}

func BenchmarkJudge(b *testing.B) {
	m := open(b, hub.Default)
	for _, c := range []struct{ name, stored, asked string }{
		{"refused by rule", "What is 15% of 80?", "What is 15% of 90?"},
		{"8 tokens", "How do I descale my kettle?", "What's the way to descale a kettle?"},
		{"Chinese", "空调用了很久有异味，应该怎么清洗", "请问空调有异味要如何清洗？"},
		{
			"32 tokens",
			"I ordered a desk lamp from your shop a while ago and the parcel still has not arrived, so how can I find out where it is right now?",
			"A while ago I bought a desk lamp in your store, and the package has not turned up yet. How do I check where it is at the moment?",
		},
	} {
		b.Run(c.name, func(b *testing.B) {
			comparison := m.comparison(c.stored, c.asked)
			comparison.Similarity = 1
			b.ReportAllocs()
			var times []time.Duration
			for b.Loop() {
				start := time.Now()
				m.Judge(Read(c.asked), Read(c.stored), comparison)
				times = append(times, time.Since(start))
			}
			slices.Sort(times) // the mean says little on a busy machine
			b.ReportMetric(float64(times[len(times)/2].Microseconds()), "median-µs")
		})
	}
}
