package policy

import (
	"fmt"
	"math"
	"regexp"
	"sync/atomic"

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

// scoreBars holds the score from which a question goes to the large model.
var scoreBars = map[Preference]float64{Cost: 0.7, Balanced: 0.5, "": 0.5, Quality: 0.3}

// UnmarshalText accepts "cost", "balanced" and "quality".
func (p *Preference) UnmarshalText(text []byte) error {
	if _, ok := scoreBars[Preference(text)]; !ok {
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
	Prefer Preference `toml:"prefer"`
	// LargeShare, if above 0, takes the place of Prefer: that share of calls, the hardest, goes to
	// the large model. Clearly easy questions never go there just to fill it.
	LargeShare float64 `toml:"large_share"`
	// Rules are tried in order, and the first that matches decides.
	Rules []Rule `toml:"rules"`
	// Questions that resemble an example move to its side. Each side takes up to 500.
	SmallExamples []string `toml:"small_examples"`
	LargeExamples []string `toml:"large_examples"`
}

// maxExamples bounds the time to classify, since a question is compared with every example.
const maxExamples = 500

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
	quota    *quota // nil without one
	rules    []compiledRule
	fitted   *complexity.Fitted // nil for the shipped score
	examples atomic.Pointer[sideExamples]
}

type compiledRule struct {
	pattern *regexp.Regexp
	tier    Tier
	reason  string
}

type sideExamples struct{ small, large complexity.Examples }

// NewClassifier returns an error that names the first setting that is wrong.
func NewClassifier(r Routing) (*Classifier, error) {
	if err := r.Prefer.UnmarshalText([]byte(r.Prefer)); err != nil {
		return nil, err
	}
	if math.IsNaN(r.LargeShare) || r.LargeShare < 0 || r.LargeShare > 1 {
		return nil, fmt.Errorf("large_share is %v: want a fraction from 0 to 1, such as 0.3", r.LargeShare)
	}
	if n := max(len(r.SmallExamples), len(r.LargeExamples)); n > maxExamples {
		return nil, fmt.Errorf("%d examples: small_examples and large_examples take up to %d each", n, maxExamples)
	}
	c := &Classifier{bar: scoreBars[r.Prefer]}
	if r.LargeShare > 0 {
		c.quota = newQuota(r.LargeShare)
	}
	for i, rule := range r.Rules {
		pattern, err := regexp.Compile(rule.Match)
		switch {
		case err != nil:
			return nil, fmt.Errorf("rule %d: %w", i+1, err)
		case rule.Match == "":
			return nil, fmt.Errorf("rule %d: match is empty", i+1)
		case rule.Tier != Small && rule.Tier != Large:
			return nil, fmt.Errorf("rule %d: tier is %q: want small or large", i+1, rule.Tier)
		}
		c.rules = append(c.rules, compiledRule{pattern, rule.Tier, fmt.Sprintf("rule %d", i+1)})
	}
	c.examples.Store(&sideExamples{complexity.NewExamples(r.SmallExamples), complexity.NewExamples(r.LargeExamples)})
	return c, nil
}

// UseFitted has it score with the weights that `sooner bench tune` wrote. Call it before any other use.
func (c *Classifier) UseFitted(weights string) (err error) {
	c.fitted, err = complexity.ParseFitted(weights)
	return err
}

// EmbedExamples lets the examples match by meaning as well as by wording. embed returns a vector of
// unit length, or nil for a text that it cannot read.
func (c *Classifier) EmbedExamples(embedder string, embed func(text string) []float32) {
	e := c.examples.Load()
	c.examples.Store(&sideExamples{e.small.Embedded(embedder, embed), e.large.Embedded(embedder, embed)})
}

// Count records a choice that led to an upstream call, for the quota.
func (c *Classifier) Count(choice Choice) {
	if c.quota != nil {
		c.quota.count(choice)
	}
}

// judge chooses a tier for one question, apart from its conversation.
func (c *Classifier) judge(q *complexity.Question, e complexity.Embedding) Choice {
	examples := c.examples.Load()
	small, large := examples.small.Likeness(q, e), examples.large.Likeness(q, e)
	own := c.fitted.Score(q, e)
	score := own + max(large-small, 0)*(1-own) - max(small-large, 0)*own

	for _, rule := range c.rules {
		if rule.pattern.MatchString(q.Text) {
			return Choice{Tier: rule.tier, Score: score, Reason: rule.reason, Firm: true}
		}
	}
	bar := c.bar
	if c.quota != nil {
		bar = c.quota.bar()
	}
	choice := Choice{Tier: Small, Score: score, Reason: q.Kind(score >= bar)}
	if score >= bar {
		choice.Tier = Large
	}
	switch {
	case (own >= bar) != (score >= bar):
		choice.Reason = "like a " + string(choice.Tier) + " example"
	case score < bar && score >= scoreBars[Balanced] && c.quota != nil:
		choice.Reason = "over the quota of large calls"
	case (score >= bar) != (score >= scoreBars[Balanced]):
		choice.Reason = "borderline question"
	}
	return choice
}
