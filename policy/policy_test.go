package policy

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestCost(t *testing.T) {
	mondayMorning := time.Date(2027, 1, 4, 2, 0, 0, 0, time.UTC) // 10:00 in Beijing
	own := Models{"gpt-6-sol": {Price: &Price{Input: 1, Output: 2}}, "local": {Price: &Price{}}}
	for _, c := range []struct {
		model string
		bill  Bill
		want  float64
	}{
		{"gpt-6.2-sol", Bill{Input: 100_000, CachedInput: 50_000, CacheWrite: 10_000, Output: 1000}, 0.08 + 0.005 + 0.025 + 0.01},
		{"gpt-6.2-sol-2026-12-01", Bill{Input: 1000, ServiceTier: "flex"}, 0.001},
		{"gpt-6-luna", Bill{Input: 1e6, Output: 1e6}, 0.2 + 0.75},
		{"gpt-6-astra", Bill{Output: 1e6, ServiceTier: "ultrafast", At: mondayMorning}, 300},
		{"gpt-6.2-sol", Bill{Output: 1e6, ServiceTier: "ultrafast", At: mondayMorning}, 30},
		{"gpt-6.2-sol", Bill{Output: 1e6, ServiceTier: "ultrafast", At: mondayMorning.AddDate(0, 2, 0)}, 60},
		{"claude-opus-5-20260724", Bill{Input: 1e6}, 5},
		{"claude-haiku-5-5", Bill{Input: 1e6}, 0.5},
		{"deepseek-flash", Bill{Output: 1e6, At: mondayMorning}, 1.2},
		{"deepseek-flash", Bill{Output: 1e6, At: mondayMorning.Add(12 * time.Hour)}, 0.6},
		{"gpt-6-sol", Bill{Input: 1e6, CachedInput: 5e5, Output: 1e6}, 3},
		{"local", Bill{Input: 1e6}, 0},
	} {
		if got := own.Get(c.model).Price.Cost(c.bill); math.Abs(got-c.want) > 1e-9 {
			t.Errorf("%s %+v costs %v, want %v", c.model, c.bill, got, c.want)
		}
	}
	if own.Get("unheard-of").Price != nil {
		t.Error("an unknown model has a price")
	}
}

func TestWhatModelsTake(t *testing.T) {
	for _, c := range []struct {
		model  string
		demand Demand
		params map[string]string
		lacks  string
		drop   []string
		effort string
	}{
		{model: "gpt-6.2-sol", params: map[string]string{"temperature": "0", "n": "1"}, drop: []string{"temperature", "n"}},
		{model: "gpt-6.2-sol", params: map[string]string{"n": "3"}, lacks: "parameter n"},
		{model: "gpt-6.2-sol", demand: Demand{Tools: true}, lacks: "tools it cannot call"},
		{model: "gpt-6-luna", demand: Demand{Tools: true}, params: map[string]string{"temperature": "0"}, effort: "none"},
		{model: "o3", params: map[string]string{"stop": `["x"]`}, lacks: "parameter stop"},
		{model: "gpt-4o", params: map[string]string{"reasoning_effort": `"low"`}, drop: []string{"reasoning_effort"}},
		{model: "claude-opus-5-5", params: map[string]string{"temperature": "0", "top_k": "5"}, drop: []string{"temperature", "top_k"}},
		{model: "claude-haiku-4-5", params: map[string]string{"temperature": "0"}},
		{model: "deepseek-v4-pro", demand: Demand{Images: true}, lacks: "media it cannot read"},
		{model: "gpt-4o", demand: Demand{Tokens: 200_000}, lacks: "prompt too long"},
		{model: "unknown", demand: Demand{Tokens: 200_000, Images: true, Tools: true}},
	} {
		c.demand.Param = func(name string) string { return c.params[name] }
		m := Models{}.Get(c.model)
		drop, effort := m.Translate(c.demand)
		if lacks := m.Lacks(c.demand); lacks != c.lacks || !slices.Equal(drop, c.drop) || effort != c.effort {
			t.Errorf("%s %v: lacks %q, drops %v, effort %q", c.model, c.params, lacks, drop, effort)
		}
	}
}

func TestReuseOf(t *testing.T) {
	for want, questions := range map[Reuse][]string{
		Lasting:  {"Why is the sky blue?", "How do I know it works?", "What is a random forest?", "How do I get a random number in Go?", "什么是随机森林？", "怎么修改密码？"},
		Fleeting: {"What's today's rate?", "最新新闻", "明天會下雨嗎", "LATEST iPhone?", strings.Repeat("A passage. ", 500) + "Is it open now?"},
		Never:    {"Give me a random word", "flip a coin", "Roll a die.", "随机给我一个成语", "What time is it?", "現在幾點？"},
	} {
		for _, q := range questions {
			if got := ReuseOf([]byte(q)); got != want {
				t.Errorf("%.40q: got %v, want %v", q, got, want)
			}
		}
	}
}

// Keys are put together here so that scanners do not take this file for a leak.
var fakeKey = "sk-" + strings.Repeat("aB3", 12)

func TestHoldsSecret(t *testing.T) {
	for text, want := range map[string]bool{
		"my key is " + fakeKey:                                      true,
		`{"text":"key:\n` + fakeKey + `"}`:                          true,
		"密钥是" + fakeKey:                                             true,
		"-----BEGIN " + "OPENSSH PRIVATE KEY-----\nb3BlbnNz":        true,
		"AKIA" + "ABCDEFGHIJKLMNOP":                                 true,
		"ghp_" + strings.Repeat("x", 36):                            true,
		"eyJhbGciOiJIUzI1NiJ9" + ".eyJzdWIiOiIxMjMifQ.c2lnbmF0dXJl": true,
		"postgres://app:hunter@db/prod":                             true,
		`{\"DB_PASSWORD\": \"tr0ub4dor\"}`:                          true,
		"a task-based-approach-to-risk-management-2024":             false,
		"sk-learn-compatible-estimator-wrapper":                     false,
		"api_key = os.environ['KEY']":                               false,
		"password = read_password_from_user()":                      false,
		"How do I reset my password? See https://a.b:80/c":          false,
		"-----BEGIN PUBLIC KEY-----":                                false,
	} {
		if HoldsSecret([]byte(text)) != want {
			t.Errorf("%q: want %v", text, want)
		}
	}
}

// BenchmarkHoldsSecret times prose, and text made of nothing but markers.
func BenchmarkHoldsSecret(b *testing.B) {
	for _, unit := range []string{"A ghost laughed at the task. ", "eyJ-", ".eyJ", "sk-a ", "a://", "_key", "gh ", "-----BEGIN "} {
		b.Run(unit, func(b *testing.B) {
			text := []byte(strings.Repeat(unit, 100_000/len(unit)))
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				HoldsSecret(text)
			}
		})
	}
}

func TestGuard(t *testing.T) {
	guard, err := NewGuard([]Guardrail{{Detect: "secrets"}, {Detect: "personal"}, {Detect: "urls", Placeholder: "<link>"}, {Pattern: `ACME-\d+`, Action: "refuse"}})
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{
		"Use " + fakeKey + ".":                         "Use [SECRET].",
		"Mail kim@example.com or call (415) 555-0100.": "Mail [EMAIL] or call [PHONE].",
		"电话13800138000，身份证11010519491231002X":          "电话[PHONE]，身份证[ID]",
		"4111 1111 1111 1111, not 4111 1111 1111 1112": "[CARD], not 4111 1111 1111 1112",
		"请看https://example.com/a?to=kim@example.com。":  "请看<link>。",
		"What is 15% of 80 in 2024?":                   "What is 15% of 80 in 2024?",
	} {
		if got, err := guard.Apply(text); got != want || err != nil {
			t.Errorf("%q became %q, %v", text, got, err)
		}
	}
	if _, err := guard.Apply("see ACME-77"); err == nil || strings.Contains(err.Error(), "77") {
		t.Errorf("refusal = %v", err)
	}
	for _, bad := range []Guardrail{{}, {Detect: "secret"}, {Pattern: "("}, {Pattern: "a*"}, {Detect: "urls", Action: "drop"}} {
		if _, err := NewGuard([]Guardrail{bad}); err == nil {
			t.Errorf("%+v was accepted", bad)
		}
	}
}

func FuzzGuardLeavesNoSecret(f *testing.F) {
	f.Add("a " + fakeKey + " b://c:dddd@e")
	guard, _ := NewGuard([]Guardrail{{Detect: "secrets"}, {Detect: "personal"}})
	f.Fuzz(func(t *testing.T, text string) {
		if masked, _ := guard.Apply(text + " " + fakeKey); strings.Contains(masked, " "+fakeKey) {
			t.Errorf("the key is left in %q", masked)
		}
	})
}

func TestRank(t *testing.T) {
	budget := Budget{FirstToken: time.Second}
	for name, pair := range map[string][2]Prospect{
		"up before down":           {{Preference: 1}, {Down: true}},
		"within budget first":      {{Preference: 1}, {FirstToken: 2 * time.Second}},
		"the route's order":        {{Load: 9}, {Preference: 1, Warm: 1}},
		"warm before idle":         {{Warm: 0.9, Load: 2}, {}},
		"idle before swamped":      {{}, {Warm: 0.9, Load: 20}},
		"quick before much slower": {{FirstToken: 10 * time.Millisecond}, {Warm: 0.5, FirstToken: 500 * time.Millisecond}},
	} {
		places := []Prospect{pair[1], pair[0]}
		if Rank(places, func(p Prospect) Prospect { return p }, budget); places[0] != pair[0] {
			t.Errorf("%s: got %+v first", name, places[0])
		}
	}
}

func TestSteer(t *testing.T) {
	quick, slow := Prospect{FirstToken: time.Millisecond}, Prospect{FirstToken: time.Minute}
	cold, warm := Prospect{Priced: true, Cost: 2}, Prospect{Priced: true, Cost: 1, Warm: 0.9}
	for name, c := range map[string]struct {
		choice       Choice
		small, large Prospect
		want         Tier
	}{
		"warm and cheaper":        {Choice{Tier: Small}, cold, warm, Large},
		"warm but unpriced":       {Choice{Tier: Small}, cold, Prospect{Warm: 0.9}, Small},
		"a rule stands":           {Choice{Tier: Small, Firm: true}, cold, warm, Small},
		"small is slow":           {Choice{Tier: Small}, slow, quick, Large},
		"large is slow":           {Choice{Tier: Large, Score: 0.6}, quick, slow, Small},
		"hard questions can wait": {Choice{Tier: Large, Score: 0.9}, quick, slow, Large},
		"both are slow":           {Choice{Tier: Large, Score: 0.6}, slow, slow, Large},
	} {
		if got := Steer(c.choice, c.small, c.large, Budget{FirstToken: time.Second}); got.Tier != c.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
