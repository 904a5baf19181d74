package upstream

import (
	"context"
	"net/http/httptrace"
	"sync"
	"time"
)

// watch enforces all of an attempt's timeouts with one timer, and times the
// making of its connection.
type watch struct {
	cancel context.CancelCauseFunc
	trace  httptrace.ClientTrace

	mu      sync.Mutex // the trace and the timer call from other goroutines
	timer   *time.Timer
	alarm   time.Time // when the timer fires
	stopped bool

	total   time.Time
	stage   deadline // of what is being waited for now
	connect deadline // set only while a connection is being waited for

	asked, resolved, dialled, connected time.Time
}

// deadline is a time at which to give up. The zero value is none.
type deadline struct {
	at     time.Time
	reason timeout
}

// start returns a context that ends when a deadline passes.
func (w *watch) start(ctx context.Context, total time.Time, connect time.Duration) context.Context {
	ctx, w.cancel = context.WithCancelCause(ctx)
	w.trace = httptrace.ClientTrace{
		GetConn:           func(string) { w.getConn(connect) },
		DNSDone:           func(httptrace.DNSDoneInfo) { w.mark(&w.resolved) },
		TLSHandshakeStart: func() { w.mark(&w.dialled) },
		GotConn:           w.gotConn,
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	// Waking in time for the connect deadline spares moving the timer for it.
	now := time.Now()
	wait := min(total.Sub(now), connect)
	w.total, w.alarm, w.timer = total, now.Add(wait), time.AfterFunc(wait, w.check)
	return httptrace.WithClientTrace(ctx, &w.trace)
}

// stop cancels the context.
func (w *watch) stop() {
	w.mu.Lock()
	w.stopped = true
	w.timer.Stop()
	w.mu.Unlock()
	w.cancel(nil)
}

// expect replaces the current stage's deadline.
func (w *watch) expect(d deadline) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stage = d
	w.wakeBy(d.at)
}

// wakeBy only ever moves the timer earlier, so that putting a deadline off,
// as every token does, costs next to nothing.
func (w *watch) wakeBy(t time.Time) {
	if !t.IsZero() && t.Before(w.alarm) && !w.stopped {
		w.alarm = t
		w.timer.Reset(time.Until(t))
	}
}

func (w *watch) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	first := deadline{w.total, totalTimeout}
	for _, d := range []deadline{w.connect, w.stage} {
		if !d.at.IsZero() && d.at.Before(first.at) {
			first = d
		}
	}
	if left := time.Until(first.at); left <= 0 {
		w.cancel(first.reason)
	} else if !w.stopped {
		w.alarm = first.at
		w.timer.Reset(left)
	}
}

func (w *watch) getConn(limit time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.asked, w.resolved, w.dialled, w.connected = time.Now(), time.Time{}, time.Time{}, time.Time{}
	w.connect = deadline{w.asked.Add(limit), connectTimeout}
	w.wakeBy(w.connect.at)
}

// mark ignores a dial that goes on after the request took another connection.
func (w *watch) mark(step *time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if step.IsZero() && w.connected.IsZero() {
		*step = time.Now()
	}
}

func (w *watch) gotConn(conn httptrace.GotConnInfo) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.connect, w.connected = deadline{}, w.asked
	if !conn.Reused || !w.resolved.IsZero() || !w.dialled.IsZero() {
		w.connected = time.Now()
	}
}

// connecting reports whether the request never got its connection.
func (w *watch) connecting() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !w.connect.at.IsZero()
}

// setup splits the wait for a connection, which ended at end if none came.
func (w *watch) setup(end time.Time) (dns, connect, tls time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.asked.IsZero() {
		return 0, 0, 0
	}
	if !w.connected.IsZero() {
		end = w.connected
	}
	if !w.resolved.IsZero() && w.resolved.Before(end) {
		dns = w.resolved.Sub(w.asked)
	}
	if !w.dialled.IsZero() && w.dialled.Before(end) {
		tls = end.Sub(w.dialled)
	}
	return dns, end.Sub(w.asked) - dns - tls, tls
}
