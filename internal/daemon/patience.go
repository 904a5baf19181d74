package daemon

import (
	"errors"
	"net"
	"os"
	"time"
)

// patience is how long the daemon waits for a caller, who holds memory meanwhile. Time spent waiting
// for the upstream never counts.
type patience struct {
	header time.Duration // for a request's headers
	body   time.Duration // for each bodyStep of its body
	room   time.Duration // for other large requests to end
	reader time.Duration // for the caller to take any of the response
}

var usualPatience = patience{header: 10 * time.Second, body: time.Minute, room: 10 * time.Second, reader: 5 * time.Minute}

// dropStalled is a listener whose connections fail once their caller has stopped reading.
type dropStalled struct {
	net.Listener
	after time.Duration
}

func (l dropStalled) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	_ = conn.SetWriteDeadline(time.Now()) // a closed connection fails its first use
	return &watchedConn{conn.(halfCloser), l.after}, nil
}

// halfCloser lets the server end a refusal without a reset, which could overtake it.
type halfCloser interface {
	net.Conn
	CloseWrite() error
}

// A watchedConn moves its write deadline only when it runs into it, so most writes cost no timer. A
// stall is therefore noticed after between one and two times the limit.
type watchedConn struct {
	halfCloser
	limit time.Duration
}

func (c *watchedConn) Write(p []byte) (sent int, err error) {
	for warned := false; ; warned = true {
		n, err := c.halfCloser.Write(p[sent:])
		if sent += n; err == nil || !errors.Is(err, os.ErrDeadlineExceeded) || warned && n == 0 {
			return sent, err
		}
		if err := c.halfCloser.SetWriteDeadline(time.Now().Add(c.limit)); err != nil {
			return sent, err
		}
	}
}

// SetWriteDeadline and SetDeadline keep the server from clearing the deadline.
func (*watchedConn) SetWriteDeadline(time.Time) error { return nil }
func (c *watchedConn) SetDeadline(t time.Time) error  { return c.SetReadDeadline(t) }
