package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/testenv"
)

func open(tb testing.TB, dir string) *Store {
	tb.Helper()
	s, err := Open(dir, nil)
	testenv.Must(tb, err)
	tb.Cleanup(func() { s.Close() })
	return s
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

// wantValue takes "" for an absent record.
func wantValue(t *testing.T, s *Store, table Table, key, want string) {
	t.Helper()
	got, err := s.Get(table, []byte(key))
	if err != nil || string(got) != want || (got == nil) != (want == "") {
		t.Fatalf("Get(%q) = %.40q, %v; want %.40q", key, got, err, want)
	}
}

func awaitHealth(t *testing.T, s *Store, want error) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprint("Health() = ", want), func() bool { return errors.Is(s.Health(), want) })
}

func TestBehavesAsAnOrderedMapAcrossRestarts(t *testing.T) {
	dir, rng := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	model := map[Table]map[string]string{Entries: {}, Invalidations: {}, Totals: {}}
	tables := slices.Sorted(maps.Keys(model))
	for range 4 {
		s := open(t, dir)
		for table, want := range model {
			var keys []string
			testenv.Must(t, s.Scan(table, func(key, value []byte) error {
				keys = append(keys, string(key))
				if string(value) != want[string(key)] {
					t.Errorf("key %q holds %q, want %q", key, value, want[string(key)])
				}
				wantValue(t, s, table, string(key), string(value))
				return nil
			}))
			if !slices.Equal(keys, slices.Sorted(maps.Keys(want))) {
				t.Fatalf("table %d has the wrong keys: %q", table, keys)
			}
		}
		for range 2000 {
			table, key, value := tables[rng.IntN(3)], fmt.Append(nil, rng.IntN(200)), fmt.Append(nil, rng.Uint64())
			model[table][string(key)] = string(value)
			switch n := rng.IntN(300); {
			case n == 0:
				testenv.Must(t, s.Commit(table, key, value))
			case n < 100:
				s.Delete(table, key)
				delete(model[table], string(key))
			default:
				s.Put(table, key, value)
			}
			clear(key) // the store keeps copies
			clear(value)
		}
		testenv.Must(t, s.Close())
	}
}

func TestWritesWithoutBeingAsked(t *testing.T) {
	s := open(t, t.TempDir())
	s.Put(Entries, nil, nil)
	for range 2000 {
		if value, _ := s.Get(Entries, nil); value != nil {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
	t.Fatal("the empty record was never written")
}

func TestLimitsOnARecord(t *testing.T) {
	s := open(t, t.TempDir())
	key, value := bytes.Repeat([]byte("k"), MaxKey), bytes.Repeat([]byte("v"), MaxValue)
	for i := range 30_000 { // more than one transaction holds
		s.Delete(Feedback, []byte{byte(i), byte(i >> 8)})
	}
	testenv.Must(t, s.Commit(Entries, key, value))
	if s.Commit(Entries, key, append(value, 0)) == nil || s.Commit(Entries, append(key, 0), nil) == nil {
		t.Error("committed a record over the limits")
	}
	wantValue(t, s, Entries, string(key), string(value))
	s.Put(Entries, key, append(value, 0))
	testenv.Must(t, s.Sync())
	wantValue(t, s, Entries, string(key), "")
}

func TestFullQueueDropsPutsAndTheirOlderValues(t *testing.T) {
	s := open(t, t.TempDir())
	testenv.Must(t, s.Commit(Entries, []byte("replaced"), []byte("old")))
	testenv.Must(t, s.Commit(Entries, []byte("deleted"), []byte("old")))
	// The writer sticks on an answer that nobody reads, as it would on a slow disk.
	stuck := make(chan error)
	s.enqueue(change{done: stuck})
	s.enqueue(change{done: stuck})
	testenv.Must(t, <-stuck)
	value := make([]byte, MaxValue)
	for range maxQueue/MaxValue + 1 {
		s.Put(Entries, []byte("filler"), value)
	}
	s.Put(Entries, []byte("replaced"), value)
	s.Delete(Entries, []byte("deleted"))
	health := s.Health()
	testenv.Must(t, <-stuck)
	wantError(t, health, errBehind)
	testenv.Must(t, s.Commit(Invalidations, []byte("tag"), value))
	wantValue(t, s, Entries, "replaced", "")
	wantValue(t, s, Entries, "deleted", "")
	wantValue(t, s, Invalidations, "tag", string(value))
	awaitHealth(t, s, nil)
}

func TestCloseDuringUse(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	var wg, started sync.WaitGroup
	var committed [4]string
	for i := range committed {
		started.Add(1)
		wg.Go(func() {
			for n, err := 0, error(nil); !errors.Is(err, ErrClosed); n++ {
				s.Put(Entries, []byte{byte(i)}, nil)
				if err = s.Commit(Totals, []byte{byte(i)}, fmt.Append(nil, n)); err == nil {
					committed[i] = fmt.Sprint(n)
					err = s.Scan(Totals, func(key, _ []byte) error { _, err := s.Get(Totals, key); return err })
				}
				if n == 0 {
					started.Done()
				}
			}
		})
	}
	started.Wait()
	testenv.Must(t, s.Close())
	wg.Wait()
	wantError(t, s.Sync(), ErrClosed)
	s = open(t, dir)
	for i, want := range committed {
		wantValue(t, s, Totals, string(rune(i)), want)
	}
}

// churn replaces a set of live records ten times over, and returns the most disk it saw in use.
func churn(tb testing.TB, live, size int, scattered bool) (peak int64) {
	s := open(tb, tb.TempDir())
	key := func(i int) []byte {
		n := uint64(i)
		if scattered {
			n *= 0x9E3779B97F4A7C15
		}
		return binary.BigEndian.AppendUint64(nil, n)
	}
	value, count := make([]byte, size), live/size
	for i := range 11 * count {
		s.Put(Entries, key(i), value)
		if i >= count {
			s.Delete(Entries, key(i-count))
		}
		if i%(2<<20/size) == 0 {
			testenv.Must(tb, s.Sync())
			testenv.Must(tb, s.Health())
			peak = max(peak, s.Size())
		}
	}
	testenv.Must(tb, s.Close())
	return peak
}

func TestDiskUseIsBoundedUnderChurn(t *testing.T) {
	const live = 10 << 20
	if peak := churn(t, live, 64<<10, true); peak < live || peak > 2*live+80<<20 {
		t.Errorf("%d MiB live took up to %d MiB", live>>20, peak>>20)
	}
}

func BenchmarkTenTurnovers(b *testing.B) {
	for _, live := range []int{32 << 20, 128 << 20} {
		for _, scattered := range []bool{true, false} {
			b.Run(fmt.Sprintf("%dMiB/scattered=%t", live>>20, scattered), func(b *testing.B) {
				for b.Loop() {
					peak := float64(churn(b, live, 4<<10, scattered))
					b.ReportMetric(peak/float64(live), "peak/live")
					b.ReportMetric(peak/(1<<20), "peak-MiB")
				}
			})
		}
	}
}
