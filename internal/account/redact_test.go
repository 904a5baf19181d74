package account

import (
	"strings"
	"testing"

	_ "github.com/sooner-llm/sooner/internal/testenv/seeded"
	"github.com/sooner-llm/sooner/internal/verify"
	"pgregory.net/rapid"
)

func TestRedactionKeepsTheKindOfReason(t *testing.T) {
	for _, c := range []struct {
		outcome      Outcome
		reason, want string
	}{
		{Semantic, "same question, score 0.93", "same question, score 0.93"},
		{Direct, "numbers differ: 12, 13", "numbers differ"},
		{Small, "words differ: 北京, 上海 (score 0.31); short question", "words differ (score 0.31); short question"},
		{Large, "opposites: on, off; not for the small model: no images; fallback: the large model failed; not stored: a fallback",
			"opposites; not for the small model: no images; fallback: the large model failed; not stored: a fallback"},
		{Direct, "supplied text differs: a=1; pin=42, a=2; pin=43", "supplied text differs"},
		{Large, "supplied text differs: a=1; pin=42, a=2; pin=43; code", "supplied text differs; code"},
		{Direct, `not cached: chat request: JSON repeats the key "pin"`, "not cached: chat request"},
		{Direct, "no identical request; semantic cache skipped: bad input 'my pin'", "no identical request; semantic cache skipped"},
		{Exact, `stale: upstream east: the provider reported an error: {"input": "my pin"}`, "stale: upstream east"},
		{Direct, "a kind that is new: my pin", "a kind that is new"},
	} {
		d := Decision{Outcome: c.outcome, Reason: c.reason, Question: "q", Nearest: "n"}.Redacted()
		if d.Reason != c.want || d.Question+d.Nearest != "" || d.Redacted().Reason != c.want {
			t.Errorf("%q became %+v", c.reason, d)
		}
	}
	if d := (Decision{Error: `upstream east: the provider reported an error: "my pin"`}).Redacted(); d.Error != "upstream east: the provider reported an error" {
		t.Errorf("the error became %q", d.Error)
	}
}

// The questions are made of pieces that none of Sooner's own words holds.
func TestNothingThatTheVerifierQuotesIsLeft(t *testing.T) {
	pieces := rapid.SliceOfN(rapid.SampledFrom([]string{"Zq", "zq7", "77", "77.7", "鑫", "; ", ": ", ", ", " ", " = ", "not "}), 1, 12)
	frame := rapid.SampledFrom([]string{"What is %?", "Fix this code: `%`", `Translate "%" into French`, "%是什么？"})
	quoted := 0
	rapid.Check(t, func(t *rapid.T) {
		around := frame.Draw(t, "frame")
		question := func() *verify.Question {
			return verify.Read(strings.Replace(around, "%", strings.Join(pieces.Draw(t, "pieces"), ""), 1))
		}
		reason := verify.Conflict(question(), question())
		if strings.ContainsAny(reason, "Zz7鑫") {
			quoted++
		}
		kind, _, _ := strings.Cut(reason, ":")
		for outcome, after := range map[Outcome]string{Direct: "", Computed: "; not stored: no-store", Small: "; short question"} {
			got := Decision{Outcome: outcome, Reason: reason + after}.Redacted().Reason
			if strings.ContainsAny(got, "Zz7鑫") || !strings.HasPrefix(got, kind) || !strings.HasSuffix(got, after) {
				t.Fatalf("%q became %q", reason+after, got)
			}
		}
	})
	if quoted == 0 {
		t.Error("the verifier quoted nothing")
	}
}
