// Package fleet keeps one node's cache in step with a store that several nodes share.
//
// The store holds two journals, of invalidations and of feedback, and the entries. A node reads the
// journals several times within the bound, and may serve hits only while its latest reading is younger
// than that. Entries are followed on a best effort, since a missing one costs only a miss.
//
// Whenever the store may have lost an invalidation it starts a new generation, which voids every
// entry of the ones before.
package fleet

import (
	"context"
	"errors"
	"time"

	"github.com/sooner-llm/sooner/prefix"
)

// A Store says how to reach the shared store. It holds no connection, so any number of nodes can use one.
type Store interface {
	Dial() (Conn, error)
}

// A Conn is safe for concurrent use.
type Conn interface {
	// Sync appends to the journals and reads on in them, in one atomic step.
	Sync(ctx context.Context, from Position, add Additions) (Update, error)
	// Write makes the changes in order, and announces the entries that it puts.
	Write(ctx context.Context, changes []Change) error
	// Get returns the entries that exist.
	Get(ctx context.Context, keys []prefix.Key) ([]Entry, error)
	// Claim returns the key's entry, unless it has none or the one known. Failing that it returns
	// the lease on making one. If there is none the offer, unless it is zero, becomes that lease.
	Claim(ctx context.Context, known Ref, offer Lease, life time.Duration) (found *Entry, holder Lease, err error)
	// Scan visits the keys of all entries, and returns the cursor from which News has whatever it missed.
	Scan(ctx context.Context, visit func([]prefix.Key) error) (cursor string, err error)
	// News returns some of the entries announced after a cursor, or ErrGap.
	News(ctx context.Context, cursor string) (news []Ref, next string, err error)
	Close()
}

var (
	// ErrGap means that announcements since the cursor are lost.
	ErrGap = errors.New("announcements were missed")
	// ErrRefused marks an error that the store answered with, so that trying again is of no use.
	ErrRefused = errors.New("the store refused")
)

// A Position is what a node knows. A store that knows less has lost something.
type Position struct {
	Generation   uint64 // zero at first
	Epoch        uint64 // the latest that the node has seen anywhere
	Marks, Notes uint64 // the epochs up to which it has read the two journals
	Salt         string // of the feedback. The store keeps that of the first node to give it any.
}

// Additions are what a node appends to the journals.
type Additions struct {
	Targets []string
	Notes   []Note
}

// An Update is the next page of the journals: from their start, if the generation is another.
type Update struct {
	Position
	Floor    uint64 // voids every entry stamped before it, in place of the marks that were dropped
	NewMarks []Mark
	NewNotes []Note
	More     bool
}

// A Mark is an invalidation.
type Mark struct {
	Target string
	Epoch  uint64
}

// A Note is a piece of feedback. It replaces any earlier one with its key, which is at most 255 bytes.
type Note struct{ Key, Value string }

// A Ref names one entry among those that a key has had.
type Ref struct {
	Key prefix.Key
	ID  uint64
}

// An Entry is a stored answer, opaque to the store.
type Entry struct {
	Ref
	Generation uint64
	Data       []byte
	Expires    time.Time // by this node's clock
}

// A Lease stands for a call in progress. Its terms tell the other nodes whom its answer will serve.
type Lease struct {
	ID    uint64
	Terms string
}

// A Change puts an entry, or sets when an entry or a lease expires if its key still has that id.
type Change struct {
	Entry
	Kind ChangeKind
}

// ChangeKind says what a Change does.
type ChangeKind uint8

// The kinds of change. A zero time to expire deletes.
const (
	PutEntry ChangeKind = iota
	ExpireEntry
	ExpireLease
)
