package fleet

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/sooner-llm/sooner/internal/wait"
)

// leaseLife is how long the others wait for a node that has died in the middle of a call.
const leaseLife = 3 * time.Second

// A Claim is one miss's dealings with the fleet.
type Claim struct {
	node   *Node
	known  Ref
	token  uint64 // zero if it wants no lease
	holder uint64 // of the lease that it waits on
	pause  time.Duration
	lease  func()
}

// NewClaim starts on a key, given the id of any entry that is of no use. If work is not nil the
// claim takes the key's lease when no one has it, and holds it until work is done.
func (n *Node) NewClaim(known Ref, work context.Context) *Claim { //nolint:revive // work is a lifetime, and limits no call
	c := &Claim{node: n, known: known, pause: 5 * time.Millisecond, lease: func() {}}
	if work != nil {
		c.token = rand.Uint64() | 1
		lease := Ref{known.Key, c.token}
		c.lease = func() { go n.hold(work, lease) }
	}
	return c
}

// Result is what asking the store came to.
type Result int

// The results.
const (
	// Yours means that no answer is to be had from the fleet, if only because the store failed.
	Yours Result = iota
	// Offered means that the cache was offered an entry. If that is of no use, ask again.
	Offered
	// Elsewhere means that another node is making the answer. Wait, and ask again.
	Elsewhere
)

// Ask makes one round trip, within a quarter of the bound.
func (c *Claim) Ask(ctx context.Context) Result {
	n := c.node
	conn := n.conn.Load()
	if conn == nil || !n.Current() {
		return Yours
	}
	found, holder, err := c.ask(ctx, *conn)
	switch {
	case err != nil || found == nil && holder == c.token: // a claim that timed out may have arrived
		c.lease()
		return Yours
	case found != nil:
		c.known = found.Ref
		n.adopt(*found)
		return Offered
	case c.token == 0 || c.holder != 0 && holder != c.holder:
		// One call has left nothing to share. Waiting for the next would have the nodes take turns.
		return Yours
	}
	c.holder = holder
	return Elsewhere
}

// ask keeps the deadline itself, since a client that is dialling or has a full queue may not.
func (c *Claim) ask(ctx context.Context, conn Conn) (*Entry, uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, min(c.node.bound/4, patience))
	defer cancel()
	var found *Entry
	var holder uint64
	done := make(chan error, 1)
	go func() {
		var err error
		found, holder, err = conn.Claim(ctx, c.known, c.token, leaseLife)
		done <- err
	}()
	select {
	case err := <-done:
		return found, holder, err
	case <-ctx.Done():
		return nil, 0, ctx.Err()
	}
}

// Wait pauses ahead of the next Ask, and reports whether ctx is still live.
func (c *Claim) Wait(ctx context.Context) bool {
	defer func() { c.pause = min(c.pause*3/2, 50*time.Millisecond) }()
	return wait.Sleep(ctx, c.pause, nil)
}

// hold renews a lease, and frees it through the queue, so that the answer is in the store first.
func (n *Node) hold(work context.Context, lease Ref) {
	for wait.Sleep(work, leaseLife/3, nil) {
		n.writes.add(Change{Entry{Ref: lease, Expires: time.Now().Add(leaseLife)}, ExpireLease})
	}
	n.writes.add(Change{Entry{Ref: lease}, ExpireLease})
}
