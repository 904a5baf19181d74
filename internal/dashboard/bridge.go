package dashboard

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"
)

// A Bridge serves the dashboard on a loopback port. Any local user or web page can reach such a port,
// so it passes on only the page's own calls, and only with its secret.
type Bridge struct {
	listener net.Listener
	server   *http.Server
	secret   string
	folder   string // of the file that OpenBrowser wrote
}

// NewBridge takes a free port, for a bridge to the daemon's handler.
func NewBridge(daemon http.Handler) (*Bridge, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	b := &Bridge{listener: listener, secret: rand.Text()}
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+Path+"{$}", Page)
	for _, call := range []string{"GET /sooner/stats", "GET /sooner/history", "GET /sooner/decisions", "GET /sooner/decisions/{id}", "POST /sooner/feedback"} {
		mux.HandleFunc(call, func(w http.ResponseWriter, req *http.Request) {
			if subtle.ConstantTimeCompare([]byte(req.Header.Get("Authorization")), []byte("Bearer "+b.secret)) != 1 {
				w.Header().Set("WWW-Authenticate", "Bearer")
				http.Error(w, "open the link that the command printed", http.StatusUnauthorized)
				return
			}
			req.Header.Del("Authorization")
			daemon.ServeHTTP(w, req)
		})
	}
	b.server = &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	return b, nil
}

// Link is the page's address with the secret, in the part that a browser sends to nobody.
func (b *Bridge) Link() string {
	return "http://" + b.listener.Addr().String() + Path + "#token=" + b.secret
}

// Serve runs until ctx ends.
func (b *Bridge) Serve(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { b.server.Close() })()
	if err := b.server.Serve(b.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Close gives up the port, and removes what OpenBrowser wrote.
func (b *Bridge) Close() {
	b.listener.Close()
	os.RemoveAll(b.folder)
}

// OpenBrowser opens the link by way of a private file, since every user can read a command's arguments.
func (b *Bridge) OpenBrowser() (err error) {
	if b.folder, err = os.MkdirTemp("", "sooner-dashboard-"); err != nil {
		return err
	}
	file := filepath.Join(b.folder, "open.html")
	if err := os.WriteFile(file, fmt.Appendf(nil, `<!doctype html><meta http-equiv="refresh" content="0;url=%s">`, b.Link()), 0o600); err != nil {
		return err
	}
	opener := exec.Command("xdg-open", file)
	switch runtime.GOOS {
	case "darwin":
		opener = exec.Command("open", file)
	case "windows":
		opener = exec.Command("rundll32", "url.dll,FileProtocolHandler", file)
	}
	if err := opener.Start(); err != nil {
		return err
	}
	return opener.Process.Release() // it may last as long as the browser does
}
