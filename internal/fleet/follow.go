package fleet

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/sooner-llm/sooner/internal/wait"
	"github.com/sooner-llm/sooner/prefix"
)

const (
	// batch is the most entries, changes or notes in one round trip.
	batch = 128
	// batchBytes keeps large entries from holding up the reading of the journals, on the same connection.
	batchBytes = 1 << 20
)

// follow takes in the entries that other nodes store. It reads them all at first and after a gap,
// and otherwise those announced. It is apart from poll, which a backlog must not hold up.
func (n *Node) follow(ctx context.Context) {
	loaded := sync.OnceFunc(func() { close(n.loaded) })
	defer loaded()
	var cursor string
	var generation uint64
	for wait.Sleep(ctx, patience, n.tried) {
		if now := n.generation.Load(); now != generation {
			cursor, generation = "", now
		}
		if conn := n.conn.Load(); conn != nil && n.Current() {
			var err error
			if cursor, err = n.catchUp(ctx, *conn, cursor); err != nil {
				n.log.Debug("sooner: following the shared store", "cause", err)
			}
		}
		loaded()
		wait.Sleep(ctx, n.pace(), nil)
	}
}

// catchUp returns the cursor that it has reached, even with an error.
func (n *Node) catchUp(ctx context.Context, conn Conn, cursor string) (string, error) {
	if cursor == "" {
		return conn.Scan(ctx, func(keys []prefix.Key) error { return n.fetch(ctx, conn, keys) })
	}
	for {
		news, next, err := conn.News(ctx, cursor)
		if errors.Is(err, ErrGap) {
			return "", nil
		} else if err != nil || next == cursor {
			return cursor, err
		}
		var keys []prefix.Key
		for _, ref := range news {
			if !n.cache.Holds(ref) {
				keys = append(keys, ref.Key)
			}
		}
		if err := n.fetch(ctx, conn, keys); err != nil {
			return cursor, err
		}
		cursor = next
	}
}

func (n *Node) fetch(ctx context.Context, conn Conn, keys []prefix.Key) error {
	for count := batch / 8; len(keys) > 0; {
		count = min(count, len(keys))
		entries, err := conn.Get(ctx, keys[:count])
		if err != nil {
			return err
		}
		bytes := 1
		for _, e := range entries {
			bytes += len(e.Data)
		}
		// Sizes are not known ahead, so the next entries are taken to be like these.
		keys, count = keys[count:], min(count*batchBytes/bytes+1, batch)
		// Only a fresh reading tells an old generation's entries from those of one just begun.
		if entries = slices.DeleteFunc(entries, n.adopt); len(entries) > 0 {
			if err := n.sync(ctx, Additions{}); err != nil {
				return err
			}
			for _, old := range slices.DeleteFunc(entries, n.adopt) {
				n.Delete(old.Ref)
			}
		}
	}
	return nil
}

// adopt offers the cache an entry, unless it is of another generation.
func (n *Node) adopt(e Entry) bool {
	if e.Generation != n.generation.Load() {
		return false
	}
	epoch := n.cache.Adopt(e)
	for seen := n.adopted.Load(); seen < epoch && !n.adopted.CompareAndSwap(seen, epoch); {
		seen = n.adopted.Load()
	}
	return true
}
