package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/sooner-llm/sooner/internal/access"
	"golang.org/x/sync/semaphore"
)

const (
	// bodyStep is the least that must arrive in patience.body. A body within it needs no room.
	bodyStep = 64 << 10
	// largestBody is the most that the router keeps of one request. It refuses a longer one unread, or
	// streams it on.
	largestBody = 100 << 20
	// bodyRoom is for all of one listener's requests in progress.
	bodyRoom = 512 << 20
)

// limitBodies bounds the memory that request bodies hold, and for how long a caller can withhold one.
func limitBodies(p patience, next http.Handler) http.Handler {
	room := semaphore.NewWeighted(bodyRoom)
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.ContentLength == 0 {
			next.ServeHTTP(w, req)
			return
		}
		b := &body{ReadCloser: req.Body, request: *req, w: w, patience: &p, room: room}
		b.request.Body = b
		defer b.end()
		switch {
		case req.ContentLength > 0 && req.ContentLength <= bodyStep:
		case strings.HasPrefix(req.URL.Path, "/v1/"): // the router knows which it streams on
			b.request = *b.request.WithContext(access.WithRoom(req.Context(), b.admit))
		case b.admit() != nil:
			w.Header().Set("Retry-After", "1")
			writeError(w, http.StatusServiceUnavailable, access.ErrNoRoom)
			return
		}
		next.ServeHTTP(w, &b.request)
	})
}

type body struct {
	io.ReadCloser
	request  http.Request // a copy, since the server needs to find its own body in the original
	w        http.ResponseWriter
	patience *patience
	room     *semaphore.Weighted

	kept   bool // in memory, and not streamed on
	read   int64
	waited time.Duration // for the current step

	mu   sync.Mutex // a transport may still be reading when the handler returns
	held int64
	over bool // the connection's deadline is the server's again
}

func (b *body) Read(p []byte) (int, error) {
	began := time.Now()
	b.expect(began.Add(b.patience.body - b.waited))
	n, err := b.ReadCloser.Read(p)
	before := b.read
	b.read += int64(n)
	switch {
	case err == io.EOF: //nolint:errorlint // readers return it bare
		b.mu.Lock()
		defer b.mu.Unlock()
		b.over = true
		b.shrink(b.read)
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = fmt.Errorf("the request's body is too slow, at under %d KiB in %v: %w", bodyStep>>10, b.patience.body, os.ErrDeadlineExceeded)
	case before/bodyStep == b.read/bodyStep:
		b.waited += time.Since(began)
	default:
		b.waited = 0
		// A body of unknown length takes all that it may need at once, or several could wait for each other.
		if b.kept && b.request.ContentLength < 0 && before < bodyStep && !b.reserve(largestBody) {
			err = access.ErrNoRoom
		}
	}
	return n, err
}

// Close reads what is left of a short body.
func (b *body) Close() error {
	b.expect(time.Now().Add(b.patience.header))
	return b.ReadCloser.Close()
}

func (b *body) expect(by time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.over {
		_ = http.NewResponseController(b.w).SetReadDeadline(by) // a closed connection fails the read
	}
}

// admit takes room for a body that is to be kept. Read does so for one of unknown length.
func (b *body) admit() error {
	if size := b.request.ContentLength; !b.kept && size > 0 && size <= largestBody && !b.reserve(size) {
		return access.ErrNoRoom
	}
	b.kept = true
	return nil
}

func (b *body) reserve(size int64) bool {
	ctx, cancel := context.WithTimeout(b.request.Context(), b.patience.room)
	defer cancel()
	if b.room.Acquire(ctx, size) != nil {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.held = size; b.over {
		b.shrink(0)
	}
	return true
}

// shrink gives back the room beyond size.
func (b *body) shrink(size int64) {
	if b.held > size {
		b.room.Release(b.held - size)
		b.held = size
	}
}

func (b *body) end() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.over { // the server reads what is left of a short body before it answers
		_ = http.NewResponseController(b.w).SetReadDeadline(time.Now().Add(b.patience.header))
	}
	b.over = true
	b.shrink(0)
}
