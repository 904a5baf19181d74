package router

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/sooner-llm/sooner/internal/wire"
	"github.com/sooner-llm/sooner/invalidate"
	"github.com/sooner-llm/sooner/prefix"
	"github.com/sooner-llm/sooner/semcache"
)

// A flight is one request's search for an answer, which identical requests can ride. Its upstream
// call belongs to no one caller: it runs until the answer is whole or the last rider has left.
type flight struct {
	board      *flights // nil if no one can join
	key        prefix.Key
	owner      prefix.Key // its leader's own key
	stamp      invalidate.Stamp
	strictness semcache.Strictness
	ctx        context.Context
	cancel     context.CancelFunc

	queued atomic.Bool // its call is waiting for a slot

	mu      sync.Mutex
	riders  int
	changed chan struct{} // closed at the next change; nil while no one waits
	progress
}

// progress is what a flight has to show. What it points to never changes.
type progress struct {
	head   *head
	events []wire.Event
	end    *landing
}

// A head is the start of the upstream's response.
type head struct {
	status   int
	header   http.Header
	streamed bool
	decision Decision // the leader's, so far
}

// A landing is the end of a flight. If it is empty, the riders must find their own answers.
type landing struct {
	hit  *hit   // the cache answered after all
	made *entry // the whole answer, stored or not
	body []byte // a response that was not a stream
	err  error  // why there is no whole answer
}

// flights holds the flights that can be joined.
type flights struct {
	mu    sync.Mutex
	byKey map[prefix.Key]*flight
}

// board returns a flight that the request can join, if it may and there is one. Otherwise it makes
// the request the leader of a new flight, and returns nil.
func (fs *flights) board(x *exchange, mayJoin bool) *flight {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if f := fs.byKey[x.key]; mayJoin && f != nil && f.strictness == x.strictness &&
		x.router.cache.ledger.Valid(&f.stamp, x.need, x.d.Time) && f.ride() {
		return f
	}
	f := &flight{key: x.key, owner: x.ownKey(), stamp: x.stamp, strictness: x.strictness, riders: 1}
	f.ctx, f.cancel = context.WithCancel(context.WithoutCancel(x.ctx))
	if x.mayStore && !x.set.Shadow && !x.opt.onlyIfCached && x.d.Outcome != OutcomeAudit {
		if fs.byKey == nil {
			fs.byKey = map[prefix.Key]*flight{}
		}
		f.board, fs.byKey[x.key] = fs, f
	}
	x.flight = f
	return nil
}

func (f *flight) ride() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.riders == 0 || f.end != nil {
		return false
	}
	f.riders++
	return true
}

// leave cancels the call once no one wants its answer.
func (f *flight) leave() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.riders--; f.riders == 0 && f.end == nil {
		f.cancel()
	}
}

// publish shows a change to the riders.
func (f *flight) publish(change func(*progress)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.end != nil {
		return
	}
	change(&f.progress)
	if f.changed != nil {
		close(f.changed)
		f.changed = nil
	}
}

// land ends the flight, unless it has ended. The last events arrive with it, so that no rider sees
// the end of a stream before the answer is in the cache.
func (f *flight) land(end *landing, last ...wire.Event) {
	if fs := f.board; fs != nil {
		fs.mu.Lock()
		if fs.byKey[f.key] == f {
			delete(fs.byKey, f.key)
		}
		fs.mu.Unlock()
	}
	f.publish(func(p *progress) { p.events, p.end = append(p.events, last...), end })
}

// await returns the flight's progress once it is far enough along, or has ended.
func (f *flight) await(ctx context.Context, enough func(*progress) bool) (progress, error) {
	for {
		f.mu.Lock()
		p := f.progress
		if p.end != nil || enough(&f.progress) {
			f.mu.Unlock()
			return p, nil
		}
		if f.changed == nil {
			f.changed = make(chan struct{})
		}
		changed := f.changed
		f.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return p, context.Cause(ctx)
		}
	}
}

func streaming(p *progress) bool { return p.head != nil && p.head.streamed }

func ended(*progress) bool { return false }

// abandonUnlaunched frees the riders of a flight whose leader made no call, even by a panic.
func (x *exchange) abandonUnlaunched() {
	if !x.launched {
		x.flight.land(&landing{})
		x.flight.cancel()
	}
}
