package fleet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/sooner-llm/sooner/internal/wait"
	"github.com/sooner-llm/sooner/prefix"
)

// A Cache is what a Node keeps in step.
type Cache interface {
	// Begin starts a generation, and returns the feedback to give back to the store if it lacks it.
	Begin() []Note
	// Apply takes in a page of the journals.
	Apply(Update)
	// Holds reports whether it has the entry already, and Adopt offers it one.
	Holds(Ref) bool
	Adopt(Entry) (epoch uint64)
}

// A Node is one member of a fleet. It is safe for concurrent use.
type Node struct {
	store Store
	cache Cache
	bound time.Duration
	log   *slog.Logger

	conn       atomic.Pointer[Conn] // nil while there is none that works
	confirmed  atomic.Pointer[time.Time]
	trouble    atomic.Pointer[error] // why the journals could not be read
	complaint  atomic.Pointer[complaint]
	generation atomic.Uint64
	adopted    atomic.Uint64 // the latest epoch of any entry taken in

	syncing  sync.Mutex
	position Position
	emptied  time.Time // when a new generation last voided the cache

	notes  noteQueue
	writes writeQueue
	barren *lru.Cache[prefix.Key, time.Time]

	tried, loaded chan struct{}
	stop          context.CancelFunc
	running       sync.WaitGroup
}

// patience limits a step that no request for an answer waits for.
const patience = 3 * time.Second

var errConnecting = errors.New("still connecting")

// NewNode returns a node that is not yet current. Its salt serves if the store has no feedback.
func NewNode(store Store, cache Cache, bound time.Duration, salt string, log *slog.Logger) *Node {
	n := &Node{store: store, cache: cache, bound: bound, log: log, tried: make(chan struct{}), loaded: make(chan struct{})}
	n.position.Salt, n.writes.wake = salt, make(chan struct{}, 1)
	n.barren, _ = lru.New[prefix.Key, time.Time](maxBarren)
	n.trouble.Store(&errConnecting)
	return n
}

// Start begins to follow the store. So that the first requests are cached, it waits a moment for the
// first reading of the journals.
func (n *Node) Start() {
	ctx, stop := context.WithCancel(context.Background())
	n.stop = stop
	n.running.Go(func() { n.poll(ctx) })
	n.running.Go(func() { n.follow(ctx) })
	n.running.Go(func() { n.write(ctx) })
	wait.Sleep(ctx, min(n.bound, patience), n.tried)
}

// Loaded is closed once the stored entries have been read, or the first try at that has failed.
func (n *Node) Loaded() <-chan struct{} { return n.loaded }

// Close writes out what is pending, if the store can be reached.
func (n *Node) Close() {
	n.stop()
	n.running.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if n.flush(ctx); n.notes.peek() != nil {
		_ = n.sync(ctx, Additions{}) // the data folder has them too
	}
	if conn := n.conn.Swap(nil); conn != nil {
		(*conn).Close()
	}
}

// Current reports whether the node has applied every invalidation older than the bound.
func (n *Node) Current() bool {
	confirmed, now := n.confirmed.Load(), time.Now()
	// The monotonic clock stands still while a machine is suspended, and the wall clock can be set back.
	return confirmed != nil && now.Sub(*confirmed) < n.bound && now.UnixNano()-confirmed.UnixNano() < int64(n.bound)
}

// Health says what is degraded, or returns nil.
func (n *Node) Health() error {
	if !n.Current() {
		return fmt.Errorf("serving no hits, since the shared store cannot confirm that they are current: %w", n.cause())
	}
	if c := n.complaint.Load(); c != nil && time.Since(c.made) < complaintLife {
		return c.err
	}
	return nil
}

// A complaint is of trouble that leaves the node current. It stands for a time, since the next may be far off.
type complaint struct {
	err  error
	made time.Time
}

const complaintLife = 10 * time.Second

func (n *Node) complain(err error) { n.complaint.Store(&complaint{err, time.Now()}) }

func (n *Node) cause() error {
	if err := n.trouble.Load(); err != nil {
		return *err
	}
	return fmt.Errorf("no answer within %v", n.bound)
}

// pace is how often the store is read.
func (n *Node) pace() time.Duration { return min(n.bound/10, 100*time.Millisecond) }

func (n *Node) poll(ctx context.Context) {
	tried := sync.OnceFunc(func() { close(n.tried) })
	for failing := false; ; {
		err := n.connect()
		if err == nil {
			err = n.sync(ctx, Additions{})
		}
		if failed := err != nil; failed != failing && ctx.Err() == nil {
			if failing = failed; failed {
				n.log.Warn("sooner: the shared store is out of reach, so hits stop until it is back", "cause", err)
			} else {
				n.log.Info("sooner: the shared store is back")
			}
		}
		tried()
		pause := n.pace()
		if failing {
			pause = 250 * time.Millisecond
		}
		if !wait.Sleep(ctx, pause, nil) {
			return
		}
	}
}

func (n *Node) connect() error {
	if n.conn.Load() != nil {
		return nil
	}
	conn, err := n.store.Dial()
	if err != nil {
		n.trouble.Store(&err)
		return err
	}
	n.conn.Store(&conn)
	return nil
}

// Record appends to the journals, and returns once this node has applied that and all before it.
func (n *Node) Record(add Additions) error { return n.sync(context.Background(), add) }

func (n *Node) sync(ctx context.Context, add Additions) error {
	n.syncing.Lock()
	defer n.syncing.Unlock()
	conn := n.conn.Load()
	if conn == nil {
		return n.cause()
	}
	for {
		asked := time.Now()
		more, err := n.step(ctx, *conn, add)
		if err != nil {
			// A new connection finds a store that has moved, and does not wait for a dead one to time out.
			if n.trouble.Store(&err); ctx.Err() == nil && n.conn.CompareAndSwap(conn, nil) {
				go (*conn).Close()
			}
			return err
		}
		if add = (Additions{}); more {
			continue
		}
		n.trouble.Store(nil)
		n.confirmed.Store(&asked)
		if add.Notes = n.notes.peek(); add.Notes == nil {
			return nil
		}
	}
}

func (n *Node) step(ctx context.Context, conn Conn, add Additions) (more bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	n.position.Epoch = max(n.position.Epoch, n.adopted.Load())
	update, err := conn.Sync(ctx, n.position, add)
	if err != nil {
		return false, err
	}
	if update.Generation != n.position.Generation {
		if n.position.Generation != 0 {
			n.reportLoss()
		}
		n.notes.add(n.cache.Begin()...)
	}
	n.notes.drop(add.Notes)
	if n.notes.drop(update.NewNotes); n.notes.peek() != nil {
		update.Salt = n.position.Salt // the feedback that is still to be given means nothing under another
	}
	n.cache.Apply(update)
	n.position = update.Position
	n.generation.Store(update.Generation)
	return update.More, nil
}

// reportLoss logs a new generation. A run of them is a lasting fault, and would flood the log.
func (n *Node) reportLoss() {
	if time.Since(n.emptied) < complaintLife {
		n.complain(errors.New("the shared store keeps losing its journals, which empties the cache: give it more memory, or a volatile- eviction policy"))
	} else {
		n.log.Warn("sooner: the shared store may have lost invalidations, in a restart, failover or eviction, so the cache starts afresh")
	}
	n.emptied = time.Now()
}
