package semcache

import (
	"fmt"

	"github.com/sooner-llm/sooner/internal/verify"
)

// Strictness is how sure the cache must be that two questions share an answer.
// The empty value means Balanced.
type Strictness string

const (
	Strict   Strictness = "strict"   // fewer hits, and fewer of them wrong
	Balanced Strictness = "balanced" // the default
	Loose    Strictness = "loose"    // more hits, and more of them wrong
	Off      Strictness = "off"      // no hits
)

var levels = map[Strictness]verify.Level{
	"":       verify.Balanced,
	Strict:   verify.Strict,
	Balanced: verify.Balanced,
	Loose:    verify.Loose,
}

// ParseStrictness checks a strictness given as text. It leaves "" empty, so a
// caller can tell a setting that was not made.
func ParseStrictness(text string) (Strictness, error) {
	s := Strictness(text)
	if _, known := levels[s]; !known && s != Off {
		return "", fmt.Errorf("unknown strictness %.40q: use strict, balanced, loose or off", text)
	}
	return s, nil
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Strictness) UnmarshalText(text []byte) error {
	parsed, err := ParseStrictness(string(text))
	if err == nil {
		*s = parsed
	}
	return err
}
