package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/sooner-llm/sooner/internal/daemon"
	"github.com/sooner-llm/sooner/internal/demo"
)

// serveDemo is a daemon that keeps nothing. Its socket is its own, so that no app that expects a
// real daemon gets a simulated answer.
func serveDemo(ctx context.Context, d *demo.Demo) error {
	if err := d.Ready(ctx); ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "sooner: going on without the semantic cache:", err)
	}
	dir, err := os.MkdirTemp("", "sooner")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	socket := filepath.Join(dir, "demo.sock")
	server, err := daemon.Listen(socket, "", "")
	if err != nil {
		return err
	}
	defer server.Close()
	if withdraw, err := daemon.Announce(socket); err == nil {
		defer withdraw()
	}
	flag := ""
	if found, _ := daemon.Find(); found != socket {
		flag = " --socket " + shellWord(socket)
	}
	fmt.Printf(`Sooner is serving on %s
The upstream is SIMULATED: its answers and delays are made up. The caches and the routing are real.

In another terminal, ask this twice, and then in other words:
  sooner ask%[2]s 'How do I turn on dark mode?'
  sooner stats%[2]s
`, socket, flag)
	return server.Serve(ctx, d.Router, slog.Default())
}
