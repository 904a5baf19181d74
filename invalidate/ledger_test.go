package invalidate_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	_ "github.com/sooner-llm/sooner/internal/testenv/seeded"
	"github.com/sooner-llm/sooner/invalidate"
	"pgregory.net/rapid"
)

func TestMeets(t *testing.T) {
	stored := time.Unix(1e9, 0)
	s := invalidate.Stamp{Stored: stored, TTL: time.Minute, Tags: []string{"a", "b"}}
	for name, c := range map[string]struct {
		need invalidate.Need
		age  time.Duration
		want bool
	}{
		"young":               {age: 59 * time.Second, want: true},
		"expired":             {age: time.Minute},
		"older than asked":    {need: invalidate.Need{MaxAge: time.Second}, age: time.Second},
		"max age is no lease": {need: invalidate.Need{MaxAge: time.Hour}, age: 2 * time.Minute},
		"within grace":        {need: invalidate.Need{Grace: time.Hour}, age: 2 * time.Minute, want: true},
		"has the tag":         {need: invalidate.Need{Tags: []string{"b"}}, want: true},
		"lacks a tag":         {need: invalidate.Need{Tags: []string{"b", "c"}}},
		"clock set back":      {age: -time.Hour},
	} {
		if got := s.Meets(c.need, stored.Add(c.age)); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

// The model voids stamps by visiting each one, which is what the ledger avoids.
func TestLedgerAgreesWithVisitingEveryEntry(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		journal := map[invalidate.Target]uint64{}
		record := func(target invalidate.Target, epoch uint64) error { journal[target] = epoch; return nil }
		ledger := &invalidate.Ledger{Record: record}
		var stamps []invalidate.Stamp
		void := map[uint64]bool{}
		name := rapid.SampledFrom([]string{"a", "b", "all"})
		drop := func(target invalidate.Target, match func(invalidate.Stamp) bool) {
			if err := ledger.Invalidate(target); err != nil {
				t.Fatal(err)
			}
			for _, s := range stamps {
				void[s.ID] = void[s.ID] || match(s)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"stamp": func(t *rapid.T) {
				names := rapid.SliceOfN(name, 0, 2)
				stamps = append(stamps, ledger.Stamp(names.Draw(t, "tags"), names.Draw(t, "versions"), time.Hour))
			},
			"tag": func(t *rapid.T) {
				tag := name.Draw(t, "tag")
				drop(invalidate.Tag(tag), func(s invalidate.Stamp) bool { return slices.Contains(s.Tags, tag) })
			},
			"version": func(t *rapid.T) {
				v := name.Draw(t, "version")
				drop(invalidate.Version(v), func(s invalidate.Stamp) bool { return slices.Contains(s.Versions, v) })
			},
			"id": func(t *rapid.T) {
				if len(stamps) > 0 {
					id := rapid.SampledFrom(stamps).Draw(t, "stamp").ID
					drop(invalidate.ID(id), func(s invalidate.Stamp) bool { return s.ID == id })
				}
			},
			"all": func(*rapid.T) { drop(invalidate.All, func(invalidate.Stamp) bool { return true }) },
			"sweep": func(*rapid.T) {
				stamps = slices.DeleteFunc(stamps, func(s invalidate.Stamp) bool { return void[s.ID] })
				ledger.Forget(time.Now().Add(time.Hour), func(target invalidate.Target) { delete(journal, target) })
			},
			"restart": func(*rapid.T) {
				ledger = &invalidate.Ledger{Record: record}
				for target, epoch := range journal {
					ledger.Restore(target, epoch)
				}
			},
			"": func(t *rapid.T) {
				for _, s := range stamps {
					if ledger.Valid(&s, invalidate.Need{}, time.Now()) == void[s.ID] {
						t.Fatalf("stamp %+v: void should be %v", s, void[s.ID])
					}
				}
			},
		})
	})
}

func TestUnrecordedInvalidationFailsButHolds(t *testing.T) {
	full := errors.New("disk full")
	ledger := invalidate.Ledger{Record: func(invalidate.Target, uint64) error { return full }}
	s := ledger.Stamp(nil, nil, time.Hour)
	if err := ledger.Invalidate(invalidate.All); !errors.Is(err, full) {
		t.Errorf("error = %v", err)
	}
	if ledger.Admits(&s) {
		t.Error("the entry outlived the invalidation")
	}
}

func TestAnswerOlderThanAForgottenMarkIsRefused(t *testing.T) {
	var ledger invalidate.Ledger
	slow := ledger.Stamp([]string{"a"}, nil, time.Hour)
	if err := errors.Join(ledger.Invalidate(invalidate.Tag("a")), ledger.Invalidate(invalidate.Tag("b"))); err != nil {
		t.Fatal(err)
	}
	ledger.Forget(time.Now().Add(time.Hour), func(invalidate.Target) {})
	if fresh := ledger.Stamp(nil, nil, time.Hour); ledger.Admits(&slow) || !ledger.Admits(&fresh) {
		t.Error("want the slow answer refused and the fresh one admitted")
	}
}
