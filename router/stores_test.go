package router_test

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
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
		var files []string
		g.ok(filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return cmp.Or(err, os.MkdirAll(g.config.DataDir+path[len(from):], 0o700))
			}
			files = append(files, path)
			return nil
		}))
		// The old router goes on writing, so its count of writes is copied ahead of the log that holds them.
		for _, path := range slices.Backward(files) {
			to := g.config.DataDir + path[len(from):]
			data, err := os.ReadFile(path)
			g.ok(err)
			g.ok(os.WriteFile(to, bytes.TrimRight(data, "\x00"), 0o600)) // most of a mapped file is a hole
			g.ok(os.Truncate(to, int64(len(data))))
		}
	}
	g.Router = nil
	g.restart()
}
