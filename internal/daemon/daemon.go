// Package daemon serves a router on a Unix socket and on TCP, and is the client of such a server.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/sooner-llm/sooner/router"
	"golang.org/x/sync/errgroup"
)

// DrainTime is how long requests in progress get to finish once the daemon is told to stop.
const DrainTime = 60 * time.Second

// A Daemon holds its listeners from before the router starts, so that a second daemon fails before
// it touches anything.
type Daemon struct {
	socket, tcp net.Listener
	token       string
	patience    patience
}

// Listen takes the socket, and the TCP address if there is one. Over TCP the token is needed.
func Listen(socket, address, token string) (*Daemon, error) {
	d := &Daemon{token: token, patience: usualPatience}
	var err error
	if d.socket, err = listenSocket(socket); err != nil {
		return nil, err
	}
	if address == "" {
		return d, nil
	}
	if d.tcp, err = net.Listen("tcp", address); err != nil {
		return nil, errors.Join(fmt.Errorf("%w (an address looks like 127.0.0.1:8080)", err), d.socket.Close())
	}
	return d, nil
}

// maxSocketPath is macOS's limit. Linux allows four bytes more.
const maxSocketPath = 103

func listenSocket(path string) (net.Listener, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() != os.ModeSocket {
		return nil, fmt.Errorf("%s exists and is not a socket: choose another with --socket", path)
	}
	// Two daemons that start together could each take the other's new socket for the stale one.
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return nil, fmt.Errorf("%w: choose another place with --socket", err)
	}
	defer lock.Close()
	if answers(path) {
		return nil, fmt.Errorf("a daemon is already serving on %s", path)
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) { // left by a daemon that was killed
		return nil, err
	}
	l, err := net.Listen("unix", path)
	if err != nil && len(path) > maxSocketPath {
		return nil, fmt.Errorf("the socket's path has %d bytes, and about %d fit: choose a shorter one with --socket", len(path), maxSocketPath)
	} else if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// TCPAddress returns where it listens on TCP, or nil.
func (d *Daemon) TCPAddress() *net.TCPAddr {
	if d.tcp == nil {
		return nil
	}
	return d.tcp.Addr().(*net.TCPAddr)
}

// Close gives up the listeners.
func (d *Daemon) Close() {
	d.socket.Close()
	if d.tcp != nil {
		d.tcp.Close()
	}
}

// Serve serves the router until ctx ends, and then drains.
func (d *Daemon) Serve(ctx context.Context, r *router.Router, log *slog.Logger) error {
	group, ctx := errgroup.WithContext(ctx)
	serve := func(l net.Listener, server *http.Server) {
		server.MaxHeaderBytes, server.ErrorLog = 64<<10, slog.NewLogLogger(log.Handler(), slog.LevelWarn)
		server.ReadHeaderTimeout, server.Handler = d.patience.header, limitBodies(d.patience, server.Handler)
		group.Go(func() error {
			if err := server.Serve(dropStalled{l, d.patience.reader}); !errors.Is(err, http.ErrServerClosed) {
				return err
			}
			return nil
		})
		group.Go(func() error {
			<-ctx.Done()
			draining, cancel := context.WithTimeout(context.Background(), DrainTime)
			defer cancel()
			if server.Shutdown(draining) != nil {
				log.Warn("cutting off the requests that are still running", "after", DrainTime)
			}
			return server.Close()
		})
	}
	handler := Handler(r)
	serve(d.socket, &http.Server{Handler: ignoreToken(d.token, handler)})
	if d.tcp != nil {
		serve(d.tcp, &http.Server{Handler: requireToken(d.token, handler), IdleTimeout: 5 * time.Minute})
	}
	return group.Wait()
}
