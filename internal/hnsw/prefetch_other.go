//go:build !amd64 && !arm64

package hnsw

import "unsafe"

func prefetch(unsafe.Pointer, int) {}
