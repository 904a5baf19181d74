// Package testenv finds the real parts that tests need, and holds the helpers that they share.
package testenv

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

// Missing ends a test that lacks a real part: a skip on a user's machine, a failure in CI.
func Missing(tb testing.TB, format string, args ...any) {
	tb.Helper()
	if os.Getenv("CI") == "true" {
		tb.Fatalf(format, args...)
	}
	tb.Skipf(format, args...)
}

// Root is the top folder of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Data returns the path of a labelled data file, such as "cache/qqp.pairs.dev.jsonl". That data
// is not ours to ship, so the test skips without it. SOONER_TEST_DATA names its folder.
func Data(tb testing.TB, name string) string {
	tb.Helper()
	dir := os.Getenv("SOONER_TEST_DATA")
	if dir == "" {
		dir = filepath.Join(Root(), "..", "shared", "data")
	}
	path := filepath.Join(dir, name)
	if _, err := os.Stat(path); err != nil {
		tb.Skipf("no labelled data (set SOONER_TEST_DATA): %v", err)
	}
	return path
}

// HeapBytes returns the size of what is live on the heap.
func HeapBytes() int {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties sync.Pool
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}
