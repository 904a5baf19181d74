package router

import (
	"bytes"
	"errors"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/wire"
	"github.com/sooner-llm/sooner/invalidate"
	"github.com/sooner-llm/sooner/policy"
	"github.com/sooner-llm/sooner/prefix"
)

// An entry is a stored answer. Only its atomic fields change once it is in the cache.
type entry struct {
	key, scope prefix.Key
	stamp      invalidate.Stamp
	asked      time.Time     // when its request came, which orders two answers to one key
	grace      time.Duration // how long to keep it past its TTL, for stale-if-error
	question   string        // "" if the semantic layer must not serve it
	reuse      policy.Reuse
	foreign    bool // it came from the shared store
	answer     *wire.Answer
	call

	vector  atomic.Pointer[[]byte] // from disk, until the semantic layer takes it
	indexed atomic.Bool
	gone    atomic.Bool
}

// call is what it took to make an answer, and so what a hit on it saves.
type call struct {
	model             string
	tier              policy.Tier
	tokens            account.Tokens
	estimated         bool
	cost              account.Money
	firstToken, total time.Duration
}

// Memory that an entry takes beyond its text: its structs and table slots, and its place in the index.
// BenchmarkFootprint measures their sum.
const (
	entryOverhead = 560
	indexOverhead = 640
)

func (e *entry) size() int64 {
	size := entryOverhead + len(e.answer.Body)
	if e.question != "" {
		size += indexOverhead + len(e.question)
	}
	for _, tag := range e.stamp.Tags {
		size += 16 + len(tag)
	}
	return int64(size)
}

// worth weighs a hit for eviction: a second of waiting counts as a tenth of a cent, and where the
// price is unknown so do a hundred tokens of output.
func (e *entry) worth() float64 {
	dollars := e.cost.USD
	if e.cost.Unknown {
		dollars = float64(e.tokens.Input/5+e.tokens.Output) * 1e-5
	}
	return dollars + (e.total+time.Millisecond).Seconds()*1e-3
}

// record is an entry on disk, under its key: this as one line of JSON, then the answer's body. The
// store's format version covers it. Times and durations are nanoseconds.
type record struct {
	API        wire.API       `json:"api,omitzero"`
	Scope      prefix.Key     `json:"scope"`
	ID         uint64         `json:"id"`
	Epoch      uint64         `json:"epoch"`
	Tags       []string       `json:"tags,omitempty"`
	Versions   []string       `json:"versions,omitempty"`
	Asked      int64          `json:"asked"`
	Stored     int64          `json:"stored"`
	TTL        int64          `json:"ttl"`
	Grace      int64          `json:"grace,omitzero"`
	Question   string         `json:"question,omitzero"`
	Reuse      policy.Reuse   `json:"reuse,omitzero"`
	Vector     []byte         `json:"vector,omitzero"`
	Model      string         `json:"model,omitzero"`
	Tier       policy.Tier    `json:"tier,omitzero"`
	Tokens     account.Tokens `json:"tokens"`
	Estimated  bool           `json:"estimated,omitzero"`
	Cost       account.Money  `json:"cost"`
	FirstToken int64          `json:"first_token"`
	Total      int64          `json:"total"`
}

func (e *entry) marshal(vector []byte) ([]byte, error) {
	s := &e.stamp
	line, err := json.Marshal(record{
		API: e.answer.API, Scope: e.scope, ID: s.ID, Epoch: s.Epoch, Tags: s.Tags, Versions: s.Versions,
		Asked: e.asked.UnixNano(), Stored: s.Stored.UnixNano(), TTL: int64(s.TTL), Grace: int64(e.grace),
		Question: e.question, Reuse: e.reuse, Vector: vector,
		Model: e.model, Tier: e.tier, Tokens: e.tokens, Estimated: e.estimated, Cost: e.cost,
		FirstToken: int64(e.firstToken), Total: int64(e.total),
	})
	return bytes.Join([][]byte{line, e.answer.Body}, []byte{'\n'}), err
}

func unmarshalEntry(key, data []byte) (*entry, error) {
	if len(key) != len(prefix.Key{}) {
		return nil, errors.New("an entry's key has the wrong length")
	}
	line, body, _ := bytes.Cut(data, []byte{'\n'})
	var r record
	if err := json.Unmarshal(line, &r); err != nil {
		return nil, err
	}
	answer, err := wire.ReadStored(r.API, body)
	if err != nil {
		return nil, err
	}
	e := &entry{
		key: prefix.Key(key), scope: r.Scope, asked: time.Unix(0, r.Asked), grace: time.Duration(r.Grace),
		stamp:    invalidate.Stamp{ID: r.ID, Epoch: r.Epoch, Tags: r.Tags, Versions: r.Versions, Stored: time.Unix(0, r.Stored), TTL: time.Duration(r.TTL)},
		question: r.Question, reuse: r.Reuse, answer: answer.Kept(),
		call: call{r.Model, r.Tier, r.Tokens, r.Estimated, r.Cost, time.Duration(r.FirstToken), time.Duration(r.Total)},
	}
	if r.Vector != nil {
		e.vector.Store(&r.Vector)
	}
	return e, nil
}
