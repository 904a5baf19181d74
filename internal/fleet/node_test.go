package fleet

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/prefix"
)

// A scripted connection stands in where a real store cannot be made to fail, or be watched, at one
// exact step. The router's tests cover the rest, with real ones.
type scripted struct {
	Conn
	data    []byte // of every entry
	trips   []int  // how many entries each round trip carried
	notes   []Note
	lossFor int // so many additions are lost
}

func (s *scripted) Dial() (Conn, error) { return s, nil }
func (s *scripted) Close()              {}

func (s *scripted) Sync(_ context.Context, _ Position, add Additions) (Update, error) {
	if add.Notes != nil && s.lossFor > 0 {
		s.lossFor--
		return Update{}, errors.New("lost")
	}
	s.notes = append(s.notes, add.Notes...)
	return Update{Position: Position{Generation: 1}}, nil
}

func (s *scripted) Write(_ context.Context, changes []Change) error {
	s.trips = append(s.trips, len(changes))
	return nil
}

func (s *scripted) Get(_ context.Context, keys []prefix.Key) ([]Entry, error) {
	s.trips = append(s.trips, len(keys))
	return slices.Repeat([]Entry{{Data: s.data}}, len(keys)), nil
}

type forgetful struct{ Cache }

func (forgetful) Begin() []Note      { return []Note{{"key", "value"}} }
func (forgetful) Apply(Update)       {}
func (forgetful) Adopt(Entry) uint64 { return 0 }

func connected(t *testing.T, s *scripted) *Node {
	n := NewNode(s, forgetful{}, time.Minute, "", slog.New(slog.DiscardHandler))
	if err := n.connect(); err != nil {
		t.Fatal(err)
	}
	return n
}

func TestFeedbackThatIsLostOnItsWayBackIsSentAgain(t *testing.T) {
	s := &scripted{lossFor: 1}
	n := connected(t, s)
	if n.Record(Additions{}) == nil {
		t.Fatal("nothing was lost")
	}
	if err := errors.Join(n.connect(), n.Record(Additions{}), n.Record(Additions{})); err != nil || len(s.notes) != 1 {
		t.Errorf("the store has %v, %v", s.notes, err)
	}
}

func TestLargeEntriesTravelInSmallBatches(t *testing.T) {
	for size, want := range map[int]int{1000: batch, batchBytes / 3: 4} {
		s := &scripted{data: make([]byte, size)}
		n := connected(t, s)
		if err := n.fetch(t.Context(), s, make([]prefix.Key, 150)); err != nil {
			t.Fatal(err)
		}
		s.trips = s.trips[1:] // the first is a guess
		for range 150 {
			n.Put(Ref{}, s.data, time.Time{})
		}
		if n.flush(t.Context()); slices.Max(s.trips) != want {
			t.Errorf("entries of %d bytes went in batches of %v", size, s.trips)
		}
	}
}
