// Package prefix identifies requests by chains of hashes. The SHA-256 [Chain] names entries in the
// exact [Cache] and scopes in the semantic one. The cheaper [Trail] tracks which prompt prefixes
// are warm at which upstream.
package prefix

import (
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"sync"
)

// A Key is one link of a [Chain]: it stands for everything added before it.
type Key = [sha256.Size]byte

// A Chain hashes the parts of a request in order. Each part is framed by its length, so moving
// bytes from one part to the next changes the key.
type Chain struct {
	hash    hash.Hash
	pending []byte // short parts, gathered because each Write has a fixed cost
}

const gatherBytes = 256

var chains = sync.Pool{New: func() any { return &Chain{hash: sha256.New()} }}

// NewChain returns an empty chain. Close it when done.
func NewChain() *Chain { return chains.Get().(*Chain) }

// Close recycles the chain.
func (c *Chain) Close() {
	c.hash.Reset()
	c.pending = c.pending[:0]
	chains.Put(c)
}

// Add appends a part.
func (c *Chain) Add(part []byte) {
	c.pending = binary.AppendUvarint(c.pending, uint64(len(part)))
	if len(part) < gatherBytes && len(c.pending) < 16*gatherBytes {
		c.pending = append(c.pending, part...)
		return
	}
	c.flush()
	c.hash.Write(part)
}

// AddString appends each string as a part.
func (c *Chain) AddString(parts ...string) {
	for _, part := range parts {
		c.pending = append(binary.AppendUvarint(c.pending, uint64(len(part))), part...)
	}
}

// Link returns the key of the parts so far. More may be added afterwards.
func (c *Chain) Link() Key {
	c.flush()
	sum := c.hash.Sum(c.pending)
	c.pending = sum[:0]
	return Key(sum)
}

func (c *Chain) flush() {
	c.hash.Write(c.pending)
	c.pending = c.pending[:0]
}
