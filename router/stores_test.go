package router_test

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/valkeytest"
	"github.com/sooner-llm/sooner/router/valkey"
)

// cacheStores are the places where the suite keeps its caches.
var cacheStores = []struct {
	name string
	open func(*testing.T) (keep func(*rig))
}{
	{"memory", func(*testing.T) func(*rig) { return func(*rig) {} }},
	{"badger", func(*testing.T) func(*rig) { return func(g *rig) { g.config.DataDir = g.t.TempDir() } }},
	{"valkey", onOneValkey},
}

// onOneValkey starts a server, on which each rig is a fleet of its own.
func onOneValkey(t *testing.T) func(*rig) {
	server := valkeytest.Start(t)
	return func(g *rig) {
		store, err := valkey.Open(server.URL() + "?prefix=" + rand.Text())
		g.ok(err)
		g.config.Store, g.config.MaxLag = store, time.Minute // so that a busy machine does not turn the hits off
	}
}

// crash starts a new router on what a killed process would have left: the old one gets no chance to
// write what it still holds.
func (g *rig) crash() {
	if from := g.config.DataDir; from != "" {
		g.config.DataDir = g.t.TempDir()
		g.ok(filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
			to := g.config.DataDir + path[len(from):]
			if err != nil || entry.IsDir() {
				return cmp.Or(err, os.MkdirAll(to, 0o700))
			}
			data, err := os.ReadFile(path)
			g.ok(err)
			g.ok(os.WriteFile(to, bytes.TrimRight(data, "\x00"), 0o600)) // most of a mapped file is a hole
			return os.Truncate(to, int64(len(data)))
		}))
	}
	g.Router = nil
	g.restart()
}
