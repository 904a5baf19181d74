package semcache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sooner-llm/sooner/internal/encoder"
	"github.com/sooner-llm/sooner/internal/hnsw"
	"github.com/sooner-llm/sooner/internal/verify"
)

// maxReencodings bounds a look-up's calls of the encoder, each of which costs
// as much as embedding the question did.
const maxReencodings = 2

// Options govern one look-up. The zero value is balanced and accepts any entry.
type Options[V any] struct {
	Strictness Strictness
	// Threshold, if set, is the least cosine of a hit, up to 1. It replaces the
	// learned score. The firm rules, on numbers, negation and the like, still hold.
	Threshold float32
	// MinScore, if set, is the least learned score of a hit, up to 1: a finer dial than Strictness. Fitted
	// replaces the shipped score for it. Neither applies beside a Threshold, to an embedder that has no
	// score, or if Fitted is for another embedder.
	MinScore float32
	Fitted   *Fitted
	// Accept, if set, says which entries are still valid. Those it refuses do
	// not hide the ones behind them. It runs under a lock, so it must be cheap,
	// and must neither call the cache nor take a lock that is held around such a call.
	Accept func(V) bool
	// Nearest asks for the nearest valid entry even when none is similar enough
	// to verify. That is never a hit, and costs a second search.
	Nearest bool
}

// Result is the outcome of a look-up.
type Result[V any] struct {
	// Hit says that Value answers the question.
	Hit bool
	// Found says that there was a candidate. The next four fields then describe
	// the hit, or else the nearest valid entry, which was refused.
	Found      bool
	Value      V
	Question   string
	Similarity float32 // the cosine of the two questions
	Score      float32 // the verifier's confidence, from 0 to 1
	// Reason says why, for a person to read. It may quote either question.
	Reason string
	// Search and Verify are the times that the two stages took.
	Search, Verify time.Duration
}

// Lookup finds the valid entries of the scope nearest to q, and returns the
// first that passes verification. What it cannot verify in time, it refuses.
func (c *Cache[V]) Lookup(ctx context.Context, scope [32]byte, q *Question, o Options[V]) Result[V] {
	if err := c.canLookUp(q, o); err != nil {
		return Result[V]{Reason: err.Error()}
	}
	began, level := time.Now(), levels[o.Strictness]
	valid := func(e entry[V]) bool { return o.Accept == nil || o.Accept(e.value) }
	floor := cmp.Or(o.Threshold, c.verifier.Floor(level))
	if o.MinScore == 0 || o.Threshold != 0 || !c.verifier.Calibrated() || o.Fitted != nil && o.Fitted.EmbedderName() != c.embedder.name {
		o.MinScore, o.Fitted = 0, nil
	} else {
		floor = c.verifier.WeighFloor(o.Fitted.unwrap())
	}
	query := hnsw.Query[entry[V]]{Vector: q.quantized, K: verify.Candidates, Floor: floor, Accept: valid}
	matches := c.search(scope, query)
	r := Result[V]{Reason: "no similar question"}
	if len(matches) == 0 && o.Nearest {
		query.K, query.Floor = 1, -1
		for _, m := range c.search(scope, query) {
			r.Found, r.Value, r.Question, r.Similarity = true, m.Value.value, m.Value.text, m.Similarity
		}
	}
	if r.Search = time.Since(began); len(matches) == 0 {
		return r
	}

	v := verification{
		verifier: c.verifier, embedder: c.embedder, encodings: c.encodings,
		asked: q, level: level, threshold: o.Threshold, minScore: o.MinScore, fitted: o.Fitted,
	}
	for _, m := range matches {
		verdict := v.judge(ctx, &m.Value.stored, m.Similarity)
		// Verifying may take milliseconds, in which the entry may have been invalidated.
		if m.Removed() {
			c.encodings.remove(&m.Value.stored) // judge may have put them back
			continue
		}
		if !valid(m.Value) || r.Found && !verdict.Same {
			continue
		}
		r.Found, r.Value, r.Question, r.Similarity = true, m.Value.value, m.Value.text, m.Similarity
		r.Hit, r.Score, r.Reason = verdict.Same, verdict.Score, verdict.Reason
		if r.Hit {
			break
		}
	}
	r.Verify = time.Since(began) - r.Search
	return r
}

func (c *Cache[V]) canLookUp(q *Question, o Options[V]) error {
	switch {
	case o.Strictness == Off:
		return errors.New("semantic matching is off")
	case !c.owns(q):
		return errors.New("the question was not embedded by this cache's embedder")
	case !(0 <= o.Threshold && o.Threshold <= 1):
		return fmt.Errorf("threshold %v is not between 0 and 1", o.Threshold)
	case !(0 <= o.MinScore && o.MinScore <= 1):
		return fmt.Errorf("least score %v is not between 0 and 1", o.MinScore)
	}
	_, err := ParseStrictness(string(o.Strictness))
	return err
}

func (c *Cache[V]) search(scope [32]byte, q hnsw.Query[entry[V]]) []hnsw.Match[entry[V]] {
	c.mu.RLock()
	index := c.scope(scope)
	c.mu.RUnlock()
	if index == nil {
		return nil
	}
	return index.Search(q)
}

// verification judges the candidates of one look-up.
type verification struct {
	verifier  *verify.Verifier
	embedder  *embedder
	encodings *encodings
	asked     *Question
	level     verify.Level
	threshold float32
	minScore  float32
	fitted    *Fitted

	read      *verify.Question // of asked, made for the first candidate
	reencoded int
}

func (v *verification) judge(ctx context.Context, s *stored, similarity float32) (verdict verify.Verdict) {
	var err error
	if memo := v.embedder.memo; memo != nil {
		verdict, err = memo.weigh(ctx, v, s, similarity)
	} else {
		verdict, _, err = v.weigh(ctx, s, similarity)
	}
	switch {
	case err != nil:
		return verify.Verdict{Reason: "not verified: " + err.Error()}
	case v.minScore != 0:
		return verdict.At(v.minScore)
	}
	return verdict
}

// weigh is the part of judging that does not depend on the least score.
func (v *verification) weigh(ctx context.Context, s *stored, similarity float32) (verdict verify.Verdict, encoded bool, err error) {
	c := verify.Comparison{Similarity: similarity, Level: v.level, Threshold: v.threshold}
	if v.asked.encoding != nil && v.embedder.model != nil {
		c.Encodings = func() (asked, stored *encoder.Encoding) {
			stored, err = v.encoding(ctx, s)
			encoded = true
			return v.asked.encoding, stored
		}
	}
	if v.read == nil {
		v.read = verify.Read(v.asked.text)
	}
	if v.minScore != 0 {
		verdict = v.verifier.Weigh(v.read, verify.Read(s.text), c, v.fitted.unwrap())
	} else {
		verdict = v.verifier.Judge(v.read, verify.Read(s.text), c)
	}
	return verdict, encoded, err
}

// encoding returns a stored question's token vectors, computing them if need be.
func (v *verification) encoding(ctx context.Context, s *stored) (*encoder.Encoding, error) {
	if e := v.encodings.get(s); e != nil {
		return e, nil
	}
	if s.text == v.asked.text {
		return v.asked.encoding, nil
	}
	if v.reencoded == maxReencodings {
		return nil, errors.New("too many candidates to encode")
	}
	v.reencoded++
	q, err := v.embedder.embed(ctx, s.text, begunLookup)
	if err != nil {
		return nil, err
	}
	v.encodings.add(s, q.encoding)
	return q.encoding, nil
}
