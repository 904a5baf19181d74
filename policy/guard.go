package policy

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A Guardrail keeps some text from reaching any upstream. Set Detect or Pattern.
type Guardrail struct {
	Detect      string `toml:"detect"`      // "secrets", "personal" or "urls"
	Pattern     string `toml:"pattern"`     // a regular expression
	Action      string `toml:"action"`      // "mask" (the default) or "refuse"
	Placeholder string `toml:"placeholder"` // replaces a masked match; by default its kind, as in [EMAIL]
}

// A Guard applies guardrails. It is safe for concurrent use.
type Guard struct{ checks []check }

type check struct {
	kind, placeholder string
	refuse            bool
	find              func(text string) [][]int
}

// NewGuard validates the guardrails. Without any it returns nil.
func NewGuard(rails []Guardrail) (*Guard, error) {
	if len(rails) == 0 {
		return nil, nil
	}
	g := &Guard{}
	for i, rail := range rails {
		checks, err := rail.checks()
		if err != nil {
			return nil, fmt.Errorf("guardrail %d: %w", i+1, err)
		}
		for _, c := range checks {
			c.refuse = rail.Action == "refuse"
			c.placeholder = cmp.Or(rail.Placeholder, "["+strings.ToUpper(c.kind)+"]")
			g.checks = append(g.checks, c)
		}
	}
	return g, nil
}

func (rail Guardrail) checks() ([]check, error) {
	switch {
	case rail.Action != "" && rail.Action != "mask" && rail.Action != "refuse":
		return nil, fmt.Errorf("action is %q: want mask or refuse", rail.Action)
	case (rail.Detect == "") == (rail.Pattern == ""):
		return nil, errors.New("set one of detect and pattern")
	case rail.Pattern != "":
		pattern, err := regexp.Compile(rail.Pattern)
		if err != nil {
			return nil, err
		}
		if pattern.MatchString("") {
			return nil, fmt.Errorf("pattern %q matches empty text, and so every request", rail.Pattern)
		}
		return []check{{kind: "redacted", find: matches(rail.Pattern, nil)}}, nil
	case detectors[rail.Detect] == nil:
		return nil, fmt.Errorf("detect is %q: want secrets, personal or urls", rail.Detect)
	}
	return detectors[rail.Detect], nil
}

// Apply returns the text with its matches masked, or an error that names the kind of match for
// which the request must be refused. The error never holds the match.
func (g *Guard) Apply(text string) (string, error) {
	type match struct {
		start, end  int
		placeholder string
	}
	var found []match
	for _, c := range g.checks {
		for _, span := range c.find(text) {
			if c.refuse {
				return "", fmt.Errorf("a guardrail refuses this request: it holds text of the kind %s", c.placeholder)
			}
			found = append(found, match{span[0], span[1], c.placeholder})
		}
	}
	if found == nil {
		return text, nil
	}
	slices.SortStableFunc(found, func(a, b match) int { return a.start - b.start })
	var masked strings.Builder
	done := 0
	for _, m := range found {
		if m.start >= done { // overlapping matches merge into the first
			masked.WriteString(text[done:m.start])
			masked.WriteString(m.placeholder)
		}
		done = max(done, m.end)
	}
	masked.WriteString(text[done:])
	return masked.String(), nil
}

var detectors = map[string][]check{
	"secrets": {{kind: "secret", find: func(text string) (spans [][]int) {
		findSecrets([]byte(text), func(start, end int) bool { spans = append(spans, []int{start, end}); return true })
		return spans
	}}},
	"urls": {{kind: "url", find: matches(`(?i)\b(?:(?:https?|ftp|wss?)://|www\.)[!#-&(-;=?-~]*[\w/=#]`, nil)}},
	"personal": {
		{kind: "email", find: matches(`[\w.%+-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,}`, nil)},
		// A US social security number, a mainland resident's number, a Taiwanese national id.
		{kind: "id", find: matches(`\b(?:\d{3}-\d\d-\d{4}|[1-9]\d{5}(?:19|20)\d\d[01]\d[0-3]\d{4}[\dXx]|[A-Z][12]\d{8})\b`, nil)},
		{kind: "card", find: matches(`\b(?:\d{13,19}|\d{4}[ -]\d{4}[ -]\d{4}[ -]\d{4}|\d{4}[ -]\d{6}[ -]\d{5})\b`, passesLuhn)},
		// International, North American, mainland and Taiwanese mobile forms.
		{kind: "phone", find: matches(`\+\d(?:[ ()-]{0,2}\d){7,14}\b|(?:\(\d{3}\) ?|\b\d{3}[ .-])\d{3}[ .-]\d{4}\b|\b1[3-9]\d[ -]?\d{4}[ -]?\d{4}\b|\b09\d\d-?\d{3}-?\d{3}\b`, nil)},
	},
}

func matches(pattern string, confirm func(string) bool) func(string) [][]int {
	re := regexp.MustCompile(pattern)
	return func(text string) [][]int {
		return slices.DeleteFunc(re.FindAllStringIndex(text, -1), func(span []int) bool {
			return confirm != nil && !confirm(text[span[0]:span[1]])
		})
	}
}

func passesLuhn(number string) bool {
	sum, double := 0, false
	for _, c := range slices.Backward([]byte(number)) {
		if digit := int(c - '0'); digit <= 9 {
			if double {
				digit = digit*2%10 + digit/5
			}
			sum, double = sum+digit, !double
		}
	}
	return sum%10 == 0
}
