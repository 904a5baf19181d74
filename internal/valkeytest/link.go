package valkeytest

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// A Link is a way to a server that can be cut. While it is, bytes vanish and no one is told.
type Link struct {
	Addr string
	cut  atomic.Bool
}

// NewLink relays connections to an address.
func NewLink(tb testing.TB, to string) *Link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	l := &Link{Addr: listener.Addr().String()}
	tb.Cleanup(func() { listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go l.relay(client, to)
		}
	}()
	return l
}

// URL reaches the server through the link.
func (l *Link) URL() string { return "valkey://" + l.Addr }

// Cut breaks or mends the link. A connection that has lost bytes stays dead.
func (l *Link) Cut(cut bool) { l.cut.Store(cut) }

func (l *Link) relay(client net.Conn, to string) {
	defer client.Close()
	server, err := net.Dial("tcp", to)
	if err != nil {
		return
	}
	var dead atomic.Bool
	var both sync.WaitGroup
	for from, to := range map[net.Conn]net.Conn{client: server, server: client} {
		both.Go(func() {
			defer to.Close()
			_, _ = io.Copy(writerFunc(func(data []byte) (int, error) { // either side may hang up
				if l.cut.Load() || dead.Load() {
					dead.Store(true)
					return len(data), nil
				}
				return to.Write(data)
			}), from)
		})
	}
	both.Wait()
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }
