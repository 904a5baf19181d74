package fleet

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/sooner-llm/sooner/internal/wait"
)

const (
	// leaseLife is how long the others wait for a node that has died in the middle of a call.
	leaseLife = 3 * time.Second

	// A key whose call left nothing to share, such as an answer cut at its token limit, is likely to do
	// so again. So many of those are not waited for, for so long.
	maxBarren  = 4096
	barrenLife = time.Minute
)

// A Claim is one miss's dealings with the fleet.
type Claim struct {
	node  *Node
	known Ref

	offer Lease // zero if it neither takes a lease nor waits
	work  context.Context
	suits func(terms string) bool

	awaited uint64
	pause   time.Duration
}

// NewClaim starts on a key, given the id of any entry that is of no use.
func (n *Node) NewClaim(known Ref) *Claim {
	return &Claim{node: n, known: known, pause: 5 * time.Millisecond}
}

// Contend has the claim take the key's lease, on these terms and until work is done. If another has
// the lease it waits, for as long as that one's terms suit it.
func (c *Claim) Contend(work context.Context, terms string, suits func(terms string) bool) {
	c.offer, c.work, c.suits = Lease{rand.Uint64() | 1, terms}, work, suits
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
	if found != nil {
		c.known = found.Ref
		n.adopt(*found)
		return Offered
	} else if c.offer.ID == 0 {
		return Yours
	}
	ours := err != nil || holder.ID == c.offer.ID // a claim that timed out may have arrived
	if ours {
		go n.hold(c.work, Ref{c.known.Key, c.offer.ID})
	}
	if err == nil && c.awaited != 0 && holder.ID != c.awaited {
		n.barren.Add(c.known.Key, time.Now()) // waiting for the next call would have the nodes take turns
	}
	if since, _ := n.barren.Peek(c.known.Key); ours || time.Since(since) < barrenLife || !c.suits(holder.Terms) {
		return Yours
	}
	c.awaited = holder.ID
	return Elsewhere
}

// ask keeps the deadline itself, since a client that is dialling or has a full queue may not.
func (c *Claim) ask(ctx context.Context, conn Conn) (*Entry, Lease, error) {
	ctx, cancel := context.WithTimeout(ctx, min(c.node.bound/4, patience))
	defer cancel()
	var found *Entry
	var holder Lease
	done := make(chan error, 1)
	go func() {
		var err error
		found, holder, err = conn.Claim(ctx, c.known, c.offer, leaseLife)
		done <- err
	}()
	select {
	case err := <-done:
		return found, holder, err
	case <-ctx.Done():
		return nil, Lease{}, ctx.Err()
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
