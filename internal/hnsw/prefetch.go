//go:build amd64 || arm64

package hnsw

import "unsafe"

// prefetch starts loading memory into the processor's cache. A walk waits
// mostly for memory, and prefetched loads wait together instead of one by one.
//
//go:noescape
func prefetch(start unsafe.Pointer, bytes int)
