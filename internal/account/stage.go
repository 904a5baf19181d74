package account

import (
	"encoding/json"
	"time"
)

// A Stage is one step of the pipeline.
type Stage int

// The stages, in the order in which they run.
const (
	Identify Stage = iota
	ExactLookup
	Embed
	Classify
	Search
	Verify
	Retry // failed attempts, and the waits between them
	Queue
	DNS
	Connect
	TLS
	Wait // for the first token, or for the whole of a plain reply
	Generate
	stageCount
)

var stageNames = [stageCount]string{
	"identify", "exact", "embed", "classify", "search", "verify", "retry", "queue", "dns", "connect", "tls", "wait", "generate",
}

func (s Stage) String() string { return stageNames[s] }

// Stages holds the time spent in each stage. They add up to the decision's total.
type Stages [stageCount]time.Duration

// All yields the name and time of each stage that ran.
func (s *Stages) All(yield func(name string, took time.Duration) bool) {
	for stage, took := range s {
		if took > 0 && !yield(stageNames[stage], took) {
			return
		}
	}
}

// Lookup is the time that Sooner itself took before any call.
func (s *Stages) Lookup() time.Duration { return s.sum(Identify, Verify) }

func (s *Stages) sum(first, last Stage) (sum time.Duration) {
	for _, took := range s[first : last+1] {
		sum += took
	}
	return sum
}

// MarshalJSON writes the stages that ran, by name.
func (s Stages) MarshalJSON() ([]byte, error) {
	named := map[string]time.Duration{}
	for name, took := range s.All {
		named[name] = took
	}
	return json.Marshal(named)
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (s *Stages) UnmarshalJSON(data []byte) error {
	var named map[string]time.Duration
	err := json.Unmarshal(data, &named)
	for stage, name := range stageNames {
		s[stage] = named[name]
	}
	return err
}
