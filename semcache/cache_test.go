package semcache

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sooner-llm/sooner/internal/testenv"
	_ "github.com/sooner-llm/sooner/internal/testenv/seeded"
	"pgregory.net/rapid"
)

const (
	question = "what is the daily limit for cash withdrawals from a machine abroad with my debit card"
	variant  = "What is the daily limit for cash withdrawals from a machine abroad with my debit card?"
)

func TestLookupExplainsEachMiss(t *testing.T) {
	c := newCache(t, &custom{name: "mine"})
	c.Add(here, embed(t, c, question), 1)
	if r := lookUp(t, c, variant, Options[int]{}); !r.Hit || !r.Found || r.Value != 1 || r.Question != question || r.Similarity != 1 {
		t.Fatalf("got %+v, want a hit", r)
	}
	foreign := embed(t, newCache(t, &custom{name: "other"}), variant)
	for want, r := range map[string]Result[int]{
		"is off":             lookUp(t, c, variant, Options[int]{Strictness: Off}),
		"unknown strictness": lookUp(t, c, variant, Options[int]{Strictness: "lax"}),
		"threshold 90":       lookUp(t, c, variant, Options[int]{Threshold: 90}),
		"threshold NaN":      lookUp(t, c, variant, Options[int]{Threshold: float32(math.NaN())}),
		"no similar":         lookUp(t, c, "tell me a joke", Options[int]{}),
		"no similar q":       c.Lookup(t.Context(), [32]byte{2}, embed(t, c, variant), Options[int]{}),
		"not embedded":       c.Lookup(t.Context(), here, foreign, Options[int]{}),
		"not embedded by":    c.Lookup(t.Context(), here, nil, Options[int]{}),
	} {
		if r.Hit || r.Found || !strings.Contains(r.Reason, want) {
			t.Errorf("got %+v, want a miss with %q", r, want)
		}
	}
	c.Add(here, foreign, 2)
	c.Add(here, nil, 3)
	if c.Len() != 1 {
		t.Error("a question that the cache did not embed was stored")
	}
}

func TestThresholdLeavesTheFirmRules(t *testing.T) {
	c := newCache(t, &custom{name: "mine"})
	c.Add(here, embed(t, c, "what is 15% of 80"), 1)
	c.Add(here, embed(t, c, "how do I order a spare card"), 2)
	if r := lookUp(t, c, "what is 15% of 90", Options[int]{Threshold: 0.5}); r.Hit || !r.Found || !strings.Contains(r.Reason, "90") {
		t.Errorf("got %+v, want a refusal that names the number", r)
	}
	for threshold, want := range map[float32]bool{0.5: true, 0.99: false} {
		if r := lookUp(t, c, "how do I get a spare card", Options[int]{Threshold: threshold}); r.Hit != want {
			t.Errorf("threshold %v: got %+v", threshold, r)
		}
	}
}

func TestNearestReportsADistantEntry(t *testing.T) {
	c := newCache(t, &custom{name: "mine"})
	c.Add(here, embed(t, c, "how long is your return window"), 1)
	c.Add(here, embed(t, c, "tell me a joke"), 2)
	if r := lookUp(t, c, "how long do I have to send it back", Options[int]{Nearest: true}); r.Hit || !r.Found || r.Value != 1 {
		t.Errorf("got %+v, want a miss that names entry 1", r)
	}
}

func TestInvalidEntriesHideNoValidOne(t *testing.T) {
	c := newCache(t, &custom{name: "mine"})
	for v := range 50 {
		c.Add(here, embed(t, c, question), v)
	}
	if r := lookUp(t, c, variant, Options[int]{Accept: func(v int) bool { return v == 37 }}); !r.Hit || r.Value != 37 {
		t.Errorf("got %+v, want the one valid entry", r)
	}
}

func TestEntryInvalidatedDuringVerificationIsNotServed(t *testing.T) {
	c := newCache(t, &custom{name: "mine"})
	c.Add(here, embed(t, c, question), 1)
	calls := 0
	if r := lookUp(t, c, variant, Options[int]{Accept: func(int) bool { calls++; return calls == 1 }}); r.Hit {
		t.Errorf("got %+v", r)
	}
}

func TestAgreesWithAMap(t *testing.T) {
	e := &custom{name: "mine"}
	var questions []*Question
	for _, text := range probes {
		questions = append(questions, embed(t, newCache(t, e), text))
	}
	type place struct {
		scope    byte
		question int
	}
	places := rapid.Custom(func(r *rapid.T) place {
		return place{rapid.ByteMax(2).Draw(r, "scope"), rapid.IntRange(0, len(questions)-1).Draw(r, "question")}
	})
	values := rapid.IntRange(0, 9)
	rapid.Check(t, func(r *rapid.T) {
		c, model := newCache(t, e), map[int]place{}
		r.Repeat(map[string]func(*rapid.T){
			"add": func(r *rapid.T) {
				v, p := values.Draw(r, "value"), places.Draw(r, "place")
				c.Add([32]byte{p.scope}, questions[p.question], v)
				model[v] = p
			},
			"remove": func(r *rapid.T) {
				v := values.Draw(r, "value")
				c.Remove(v)
				delete(model, v)
			},
			"look up": func(r *rapid.T) {
				p := places.Draw(r, "place")
				var want []int
				for v := range model {
					if model[v] == p {
						want = append(want, v)
					}
				}
				got := c.Lookup(t.Context(), [32]byte{p.scope}, questions[p.question], Options[int]{})
				if got.Hit != (want != nil) || got.Hit && !slices.Contains(want, got.Value) || c.Len() != len(model) {
					r.Fatalf("got %+v among %d entries, want one of %v among %d", got, c.Len(), want, len(model))
				}
			},
		})
	})
}

func TestRemovedMeansGoneUnderConcurrentUse(t *testing.T) {
	c := newCache(t, &custom{name: "mine"})
	q := embed(t, c, question)
	var wg sync.WaitGroup
	for v := range 4 {
		wg.Go(func() {
			mine := Options[int]{Accept: func(other int) bool { return other == v }}
			for range 200 {
				c.Add(here, q, v)
				stored := c.Lookup(t.Context(), here, q, mine).Hit
				c.Remove(v)
				if removed := !c.Lookup(t.Context(), here, q, mine).Hit; !stored || !removed {
					t.Errorf("found when added: %v; gone when removed: %v", stored, removed)
					return
				}
			}
		})
	}
	wg.Wait()
}

func TestRestore(t *testing.T) {
	e := &custom{name: "mine"}
	saved := embed(t, newCache(t, e), question).MarshalVector()
	c := newCache(t, e)
	before := e.calls.Load()
	if err := c.Restore(here, question, saved, 1); err != nil || e.calls.Load() != before {
		t.Fatalf("got %v after %d calls of the embedder", err, e.calls.Load()-before)
	}
	if r := lookUp(t, c, variant, Options[int]{}); !r.Hit || r.Similarity != 1 {
		t.Errorf("got %+v, want a hit", r)
	}
	if err := newCache(t, &custom{name: "other"}).Restore(here, question, saved, 1); !errors.Is(err, ErrOtherEmbedder) {
		t.Errorf("got %v, want ErrOtherEmbedder", err)
	}
	for want, data := range map[string][]byte{
		"only 0 bytes": nil,
		"format 9":     append([]byte{9}, saved[1:]...),
		"383 of 384":   saved[:len(saved)-1],
		"out of range": append(slices.Clone(saved[:len(saved)-1]), 0x80),
	} {
		wantError(t, c.Restore(here, question, data, 2), want)
	}
}

func FuzzUnmarshalVector(f *testing.F) {
	o := originOf("mine", 3)
	f.Add((&Question{origin: o, quantized: []int8{127, -127, 0}}).MarshalVector())
	f.Fuzz(func(t *testing.T, data []byte) {
		if vector, err := unmarshalVector(data, o, 3); err == nil {
			if again := (&Question{origin: o, quantized: vector}).MarshalVector(); !slices.Equal(again, data) {
				t.Errorf("%x was read, and written back as %x", data, again)
			}
		}
	})
}

func TestMemoryReturnsToItsBaseline(t *testing.T) {
	const n = 6000
	c := newCache(t, &custom{name: "mine"})
	saved := embed(t, c, question).MarshalVector()
	for _, perScope := range []int{1, 3, 100} {
		base := testenv.HeapBytes()
		for v := range n {
			var scope [32]byte
			binary.BigEndian.PutUint32(scope[:], uint32(v/perScope))
			if err := c.Restore(scope, question, saved, v); err != nil {
				t.Fatal(err)
			}
		}
		each := (testenv.HeapBytes() - base) / n
		for v := range n {
			c.Remove(v)
		}
		left := testenv.HeapBytes() - base
		report := fmt.Sprintf("%d to a scope: %d bytes an entry, and %d left after removal", perScope, each, left)
		if t.Log(report); each > 680 || left > 32<<10 {
			t.Fail()
		}
	}
}

func TestStrictnessFromText(t *testing.T) {
	for _, want := range []Strictness{"", Strict, Balanced, Loose, Off} {
		s := Loose
		if err := s.UnmarshalText([]byte(want)); err != nil || s != want {
			t.Errorf("%q gave %q, %v", want, s, err)
		}
	}
	wantError(t, new(Strictness).UnmarshalText([]byte("stirct")), `"stirct": use strict, balanced, loose or off`)
}
