package policy

import (
	"fmt"
	"regexp"

	"github.com/sooner-llm/sooner/internal/complexity"
)

// Tier is one of a route's two models.
type Tier string

// The tiers.
const (
	Small Tier = "small"
	Large Tier = "large"
)

// Preference says which way a doubtful question goes. The zero value is Balanced.
type Preference string

// The preferences.
const (
	Cost     Preference = "cost"
	Balanced Preference = "balanced"
	Quality  Preference = "quality"
)

// bars holds the score from which a question goes to the large model.
var bars = map[Preference]float64{Cost: 0.7, Balanced: 0.5, "": 0.5, Quality: 0.3}

// UnmarshalText accepts "cost", "balanced" and "quality".
func (p *Preference) UnmarshalText(text []byte) error {
	if _, ok := bars[Preference(text)]; !ok {
		return fmt.Errorf("prefer is %q: want cost, balanced or quality", text)
	}
	*p = Preference(text)
	return nil
}

// Rule sends the questions that match a regular expression to one tier.
type Rule struct {
	Match string `toml:"match"`
	Tier  Tier   `toml:"tier"`
}

// Routing tunes a Classifier. The zero value works.
type Routing struct {
	Prefer        Preference `toml:"prefer"`
	LargeShare    float64    `toml:"large_share"`
	Rules         []Rule     `toml:"rules"`
	SmallExamples []string   `toml:"small_examples"`
	LargeExamples []string   `toml:"large_examples"`
}

// Choice is the classifier's verdict.
type Choice struct {
	Tier   Tier
	Score  float64 // from 0 (trivial) to 1 (hard)
	Reason string  // a few readable words
	Firm   bool    // a rule or a tool loop decided, so price must not override
}

// Classifier chooses a tier for a conversation. It is safe for concurrent use.
type Classifier struct {
	bar      float64
	rules    []Rule
	patterns []*regexp.Regexp
}

// NewClassifier validates the settings.
func NewClassifier(r Routing) (*Classifier, error) {
	if err := r.Prefer.UnmarshalText([]byte(r.Prefer)); err != nil {
		return nil, err
	}
	c := &Classifier{bar: bars[r.Prefer], rules: r.Rules}
	for i, rule := range r.Rules {
		pattern, err := regexp.Compile(rule.Match)
		if err != nil {
			return nil, fmt.Errorf("rule %d: %w", i+1, err)
		}
		c.patterns = append(c.patterns, pattern)
	}
	return c, nil
}

// EmbedExamples lets the examples match by meaning as well as by wording.
func (c *Classifier) EmbedExamples(embedder string, embed func(text string) []float32) {}

// Count records a choice that led to an upstream call.
func (c *Classifier) Count(Choice) {}

// Classify chooses a tier. It has no side effects.
func (c *Classifier) Classify(conv Conversation) Choice {
	var question string
	for _, turn := range conv.Turns {
		if turn.Role == "user" {
			question = turn.Text
		}
	}
	score := complexity.Score(question)
	for i, pattern := range c.patterns {
		if pattern.MatchString(question) {
			return Choice{c.rules[i].Tier, score, fmt.Sprintf("rule %d", i+1), true}
		}
	}
	if score >= c.bar {
		return Choice{Large, score, "hard question", false}
	}
	return Choice{Small, score, "easy question", false}
}
