package policy

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/encoder"
	"github.com/sooner-llm/sooner/internal/hub"
	"github.com/sooner-llm/sooner/internal/hub/hubtest"
)

const (
	easyQuestion = "What is the capital of Portugal?"
	hardQuestion = "Design a fault-tolerant job queue for three regions, and analyze the trade-offs of your approach."
	hardChinese  = "请设计一个跨三个地域的容错任务队列，并分析方案的利弊。"
)

func classifierFor(tb testing.TB, r Routing) *Classifier {
	tb.Helper()
	c, err := NewClassifier(r)
	if err != nil {
		tb.Fatal(err)
	}
	return c
}

// dialogue makes a conversation in which the user and the assistant take turns.
func dialogue(texts ...string) (c Conversation) {
	for i, text := range texts {
		c.Turns = append(c.Turns, Turn{Role: []string{"user", "assistant"}[i%2], Text: text})
	}
	return c
}

type labelledPrompt struct {
	Prompt  string  `json:"prompt"`
	Tier    Tier    `json:"tier"`
	SmallOK float64 `json:"small_ok"`
	LargeOK float64 `json:"large_ok"`
}

func readPrompts(tb testing.TB, path string) (rows []labelledPrompt) {
	tb.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		tb.Fatal(err)
	}
	for line := range bytes.Lines(data) {
		var row labelledPrompt
		if err := json.Unmarshal(line, &row); err != nil {
			tb.Fatal(err)
		}
		rows = append(rows, row)
	}
	return rows
}

// realEmbedder returns a real encoder's ID and a function that embeds with it.
func realEmbedder(tb testing.TB, name string) (string, func(string) []float32) {
	tb.Helper()
	model := hubtest.Model(tb, name)
	packDir, err := hub.PackDir()
	if err != nil {
		tb.Fatal(err)
	}
	enc, err := encoder.Open(model, packDir)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { enc.Close() })
	return enc.ID(), func(text string) []float32 { return enc.Encode(enc.Tokenize(text)).Vector }
}

func TestHeldOutChat(t *testing.T) {
	c := classifierFor(t, Routing{})
	rows := readPrompts(t, "testdata/chat-holdout.jsonl")
	check := func(t *testing.T, id string, embed func(string) []float32) {
		right := 0
		for _, row := range rows {
			conv := dialogue(row.Prompt)
			conv.Embedder, conv.Vector = id, embed(row.Prompt)
			if c.Classify(conv).Tier == row.Tier {
				right++
			}
		}
		t.Logf("%d of %d right", right, len(rows))
		if right*10 < len(rows)*9 {
			t.Error("want 90%")
		}
	}
	t.Run("no embedding", func(t *testing.T) { check(t, "", func(string) []float32 { return nil }) })
	t.Run("default embedding", func(t *testing.T) {
		id, embed := realEmbedder(t, hub.Default)
		check(t, id, embed)
	})
}

// A change to the encoder's ID would leave its weights unused, and nothing else would notice.
func TestWeightsBelongToTheRealEncoders(t *testing.T) {
	c := classifierFor(t, Routing{})
	for _, name := range []string{hub.Default, hub.English} {
		id, embed := realEmbedder(t, name)
		conv := dialogue("Why do glaciers surge?")
		plain := c.Classify(conv)
		conv.Embedder, conv.Vector = id, embed(conv.Turns[0].Text)
		if c.Classify(conv).Score == plain.Score {
			t.Errorf("%s: its embedding is not used; retrain", name)
		}
		for what, bad := range map[string]Conversation{
			"another embedder": {Turns: conv.Turns, Embedder: "other", Vector: conv.Vector},
			"a short vector":   {Turns: conv.Turns, Embedder: id, Vector: []float32{1}},
			"not a number":     {Turns: conv.Turns, Embedder: id, Vector: append(conv.Vector[1:], float32(math.NaN()))},
		} {
			if got := c.Classify(bad); got != plain {
				t.Errorf("%s: got %+v, want it ignored", what, got)
			}
		}
	}
}

func TestPreferenceMovesTheBar(t *testing.T) {
	rows := readPrompts(t, "testdata/chat-holdout.jsonl")
	before := 0
	for _, prefer := range []Preference{Cost, Balanced, Quality} {
		c, large := classifierFor(t, Routing{Prefer: prefer}), 0
		for _, row := range rows {
			if c.Classify(dialogue(row.Prompt)).Tier == Large {
				large++
			}
		}
		if large <= before {
			t.Errorf("%s sends %d to the large model, no more than the cheaper setting", prefer, large)
		}
		before = large
		if c.Classify(dialogue("Hello!")).Tier != Small || c.Classify(dialogue(hardQuestion)).Tier != Large {
			t.Errorf("%s moves a clear case", prefer)
		}
	}
}

func TestRoutingErrors(t *testing.T) {
	for want, r := range map[string]Routing{
		"want cost, balanced or quality": {Prefer: "cheap"},
		"large_share is 30":              {LargeShare: 30},
		"large_share is NaN":             {LargeShare: math.NaN()},
		"rule 2: error parsing":          {Rules: []Rule{{"a", Small}, {"(", Small}}},
		"rule 1: match is empty":         {Rules: []Rule{{"", Small}}},
		`tier is "medium"`:               {Rules: []Rule{{"a", "medium"}}},
		"up to 500":                      {SmallExamples: make([]string, 501)},
	} {
		if _, err := NewClassifier(r); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRoutingRules(t *testing.T) {
	c := classifierFor(t, Routing{Rules: []Rule{{`(?i)\bportugal\b`, Large}, {"^Design|capital", Small}}})
	for question, want := range map[string]Choice{
		easyQuestion:                         {Tier: Large, Reason: "rule 1", Firm: true},
		hardQuestion:                         {Tier: Small, Reason: "rule 2", Firm: true},
		"<context>Portugal</context> Hello!": {Tier: Small, Reason: "greeting"},
	} {
		got := c.Classify(dialogue(question))
		if got.Score = 0; got != want {
			t.Errorf("%q: got %+v, want %+v", question, got, want)
		}
	}
	if got := c.Classify(dialogue(easyQuestion, "Lisbon. Shall I say more?", "Yes")); got.Tier != Large {
		t.Errorf("a follow-up to a ruled question: got %+v", got)
	}
}

func TestRoutingExamples(t *testing.T) {
	c := classifierFor(t, Routing{
		SmallExamples: []string{"Analyze the weekly sales report in depth, explain why it changed and evaluate the risks"},
		LargeExamples: []string{"What is the maximum dose of ibuprofen?", "布洛芬的最大剂量是多少？"},
	})
	plain := classifierFor(t, Routing{})
	for question, want := range map[string]Tier{
		"Analyze our monthly sales report in depth, explain why it changed and evaluate its risks": Small,
		"What is the maximum dose of aspirin?":                                                     Large,
		"阿司匹林的最大剂量是多少？":                                                                            Large,
	} {
		got := c.Classify(dialogue(question))
		if got.Tier != want || got.Reason != "like a "+string(want)+" example" {
			t.Errorf("%q: got %+v", question, got)
		}
	}
	for _, question := range []string{easyQuestion, hardQuestion, hardChinese} {
		if got, want := c.Classify(dialogue(question)), plain.Classify(dialogue(question)); got != want {
			t.Errorf("%q is like no example: got %+v, want %+v", question, got, want)
		}
	}

	id, embed := realEmbedder(t, hub.Default)
	reworded := dialogue("How much ibuprofen can I take?")
	reworded.Embedder, reworded.Vector = id, embed(reworded.Turns[0].Text)
	before := c.Classify(reworded)
	var wg sync.WaitGroup
	wg.Go(func() { c.Classify(reworded) })
	c.EmbedExamples(id, embed)
	wg.Wait()
	if after := c.Classify(reworded); before.Tier != Small || after.Tier != Large {
		t.Errorf("a rewording: %+v before embedding the examples, %+v after", before, after)
	}
}

func FuzzClassify(f *testing.F) {
	f.Add(hardQuestion, "Shall I?", "yes")
	f.Add("<context>", "```\"", "Translate:\n")
	f.Add("A. x\nB. y", "\xff「", "<file a>b</file>?")
	c := classifierFor(f, Routing{LargeExamples: []string{hardChinese}})
	f.Fuzz(func(t *testing.T, first, answer, second string) {
		got := c.Classify(dialogue(first, answer, second))
		if !(got.Score >= 0 && got.Score <= 1) || got.Reason == "" || (got.Tier == Large) != (got.Score >= 0.5) {
			t.Errorf("got %+v", got)
		}
	})
}

func BenchmarkClassify(b *testing.B) {
	fill := func(text string) string { return strings.Repeat(text, 1<<20/len(text)) }
	english, chinese := fill("We measured the flow at 12 sites, and it rose. "), fill("我们在十二个地点测量了流量，结果都上升了。")
	long := []string{hardQuestion}
	for range 250 {
		long = append(long, english[:4000], "Continue")
	}
	embedded := dialogue(hardQuestion)
	id, embed := realEmbedder(b, hub.Default)
	embedded.Embedder, embedded.Vector = id, embed(hardQuestion)
	c := classifierFor(b, Routing{})
	for _, bench := range []struct {
		name string
		conv Conversation
	}{
		{"question", dialogue(hardQuestion)},
		{"embedded", embedded},
		{"1MB_English", dialogue(english)},
		{"1MB_Chinese", dialogue(chinese)},
		{"1MB_markup", dialogue(fill("<td><file>a</file></td>\n"))},
		{"500_turns", dialogue(long...)},
		{"1MB_follow-ups", dialogue(slices.Repeat([]string{"Fix it:\n```\n" + english, "Done."}, 50)[:99]...)},
		{"1MB_answer", dialogue(chinese+"这是谁写的？", chinese, "好的，继续")},
	} {
		b.Run(bench.name, func(b *testing.B) {
			b.ReportAllocs()
			var times []time.Duration
			for b.Loop() {
				start := time.Now()
				c.Classify(bench.conv)
				times = append(times, time.Since(start))
			}
			slices.Sort(times) // the median ignores the runs that a busy machine interrupts
			b.ReportMetric(float64(times[len(times)/2]), "median-ns")
		})
	}
}
