package tokenizer

import (
	"errors"
	"math/bits"
	"unicode/utf8"
)

// trie maps the pieces of a vocabulary to their ids. Its edges live in one open-addressed hash
// table, which needs no sorting to build and holds no pointer for the collector to follow.
type trie struct {
	edges []uint64 // parent, character and child, fieldBits each; 0 is a free slot
	shift int      // takes a hash to a slot
	ids   []int32  // by node; noPiece where none ends
}

const (
	fieldBits = 21
	maxNodes  = 1 << fieldBits // four times what 250,000 pieces need
	root      = 0              // never a child, so it also stands for "no such edge"
	noPiece   = -1
)

func newTrie(slots int) trie {
	t := trie{ids: []int32{noPiece}}
	t.resize(slots)
	return t
}

// child follows the edge r from node, and returns root if there is none.
func (t *trie) child(node int32, r rune) int32 {
	return int32(*t.slot(edgeKey(node, r)) % maxNodes)
}

func edgeKey(node int32, r rune) uint64 { return uint64(node)<<fieldBits | uint64(r) }

// slot returns the slot that holds key, or the free one that would.
func (t *trie) slot(key uint64) *uint64 {
	for i := key * 0x9E3779B97F4A7C15 >> (t.shift & 63); ; i++ {
		if e := &t.edges[i&uint64(len(t.edges)-1)]; *e>>fieldBits == key || *e == 0 {
			return e
		}
	}
}

// walk returns the node that piece leads to, or root if there is none.
func (t *trie) walk(piece string) (node int32) {
	for _, r := range piece {
		if node = t.child(node, r); node == root {
			break
		}
	}
	return node
}

func (t *trie) add(piece []byte, id int32) error {
	if len(piece) == 0 { // matches no text
		return nil
	}
	node := int32(root)
	for len(piece) > 0 {
		r, n := utf8.DecodeRune(piece)
		piece = piece[n:]
		if len(t.ids) > len(t.edges)/8*5 {
			t.resize(2 * len(t.edges))
		}
		key := edgeKey(node, r)
		e := t.slot(key)
		if *e == 0 {
			if len(t.ids) == maxNodes {
				return errors.New("the vocabulary is too large: over two million distinct prefixes")
			}
			*e = key<<fieldBits | uint64(len(t.ids))
			t.ids = append(t.ids, noPiece)
		}
		node = int32(*e % maxNodes)
	}
	t.ids[node] = id
	return nil
}

// resize takes a power of two.
func (t *trie) resize(slots int) {
	old := t.edges
	t.edges, t.shift = make([]uint64, slots), bits.LeadingZeros64(uint64(slots-1))
	for _, e := range old {
		if e != 0 {
			*t.slot(e >> fieldBits) = e
		}
	}
}
