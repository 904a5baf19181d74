package prefix

import "hash/maphash"

// table holds slots back to back, so that they can be sampled, and finds them by key through
// chains of their places. That takes about 5 bytes a slot, where a Go map would take up to 90.
type table[V comparable] struct {
	slots []*slot[V]
	heads []place // a chain for each hash; their number is a power of two
	seed  maphash.Seed
}

// place is a slot's index plus one. Zero ends a chain.
type place uint32

const minChains = 64

func newTable[V comparable]() table[V] {
	return table[V]{heads: make([]place, minChains), seed: maphash.MakeSeed()}
}

func (t *table[V]) head(key Key) *place {
	return &t.heads[maphash.Comparable(t.seed, key)&uint64(len(t.heads)-1)]
}

// link returns what leads to the key's slot, or else the end of its chain.
func (t *table[V]) link(key Key) *place {
	at := t.head(key)
	for *at != 0 && t.slots[*at-1].key != key {
		at = &t.slots[*at-1].next
	}
	return at
}

// find returns the key's slot, or nil.
func (t *table[V]) find(key Key) *slot[V] {
	if at := *t.link(key); at != 0 {
		return t.slots[at-1]
	}
	return nil
}

// add takes a slot whose key is not in the table.
func (t *table[V]) add(s *slot[V]) {
	t.slots = append(t.slots, s)
	if t.chain(len(t.slots) - 1); len(t.slots) > len(t.heads) {
		t.rechain(2 * len(t.heads))
	}
}

// remove gives a slot's place to the last slot.
func (t *table[V]) remove(s *slot[V]) {
	link, last := t.link(s.key), len(t.slots)-1
	at := *link
	*link = s.next
	if moved := t.slots[last]; moved != s {
		*t.link(moved.key) = at
		t.slots[at-1] = moved
	}
	t.slots[last] = nil
	if t.slots = t.slots[:last]; len(t.heads) > minChains && last < len(t.heads)/8 {
		t.slots = append([]*slot[V](nil), t.slots...)
		t.rechain(len(t.heads) / 2)
	}
}

func (t *table[V]) chain(index int) {
	s := t.slots[index]
	head := t.head(s.key)
	s.next, *head = *head, place(index+1)
}

func (t *table[V]) rechain(chains int) {
	t.heads = make([]place, chains)
	for i := range t.slots {
		t.chain(i)
	}
}
