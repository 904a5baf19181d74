package wire

import (
	"bytes"
	"slices"
)

// maxWidth bounds the members of a merged object and the items of a merged
// list, such as choices or tool calls. They are searched one by one.
const maxWidth = 1024

// rule says how the values that successive chunks give one field are merged.
// Under every rule an empty value yields to any other.
type rule uint8

const (
	constant rule = iota // they must agree; objects are merged key by key
	once                 // likewise, but a repeated text or array might be a further piece
	joined               // texts or arrays, end to end
	latest
	ignored
	refused
)

// shape is the rules for a field and what it contains.
type shape struct {
	rule   rule
	rename string            // its key in the plain form, if that differs
	fields map[string]*shape // other keys follow rule
	// item makes the field a list whose items are merged by the rest of the
	// shape. It returns the key of the item that an element belongs to.
	item func(list *node, position int, element value) int
}

// plainShapes holds a shape for each rule alone.
var plainShapes = [...]shape{{rule: constant}, {rule: once}, {rule: joined}, {rule: latest}, {rule: ignored}, {rule: refused}}

func (r rule) shape() *shape { return &plainShapes[r] }

func (s *shape) of(name []byte) *shape {
	if field := s.fields[string(name)]; field != nil {
		return field
	}
	return s.rule.shape()
}

// node is a value being merged: encoded JSON, or else an object or a list.
type node struct {
	name     string // as a member
	key      int    // as an item
	raw      []byte
	children []*node
	isList   bool
	filled   bool // it has more than an empty value
}

// find returns the member with this name, or nil.
func (n *node) find(name string) *node {
	for _, child := range n.children {
		if child.name == name {
			return child
		}
	}
	return nil
}

// has reports whether the member at the end of a path of names is filled.
func (n *node) has(path ...string) bool {
	for _, name := range path {
		if n = n.find(name); n == nil {
			return false
		}
	}
	return n.filled
}

// holds reports whether the member with this name is v, or both are empty.
func (n *node) holds(name string, v value) bool {
	if !n.has(name) || v.isEmpty() {
		return !n.has(name) && v.isEmpty()
	}
	return bytes.Equal(n.find(name).raw, v.raw())
}

// fallBack gives an object the member, unless it has a filled one of that name
// or, when raw is null, any.
func (n *node) fallBack(name, raw string) *node {
	child := n.find(name)
	if child == nil {
		child = &node{name: name, raw: []byte(raw)}
		n.children = append(n.children, child)
	} else if !child.filled && raw != "null" {
		child.raw = []byte(raw)
	}
	return child
}

func (n *node) appendJSON(dst []byte) []byte {
	if len(n.children) == 0 {
		if n.raw == nil {
			return append(dst, "{}"...)
		}
		return append(dst, n.raw...)
	}
	separator, closer := byte('{'), byte('}')
	if n.isList {
		separator, closer = '[', ']'
		slices.SortFunc(n.children, func(a, b *node) int { return a.key - b.key })
	}
	for _, child := range n.children {
		dst, separator = append(dst, separator), ','
		if !n.isList {
			dst = append(appendString(dst, child.name), ':')
		}
		dst = child.appendJSON(dst)
	}
	return append(dst, closer)
}

// merger merges values into nodes, and notes when it cannot do so faithfully.
type merger struct {
	size  int // bytes held, roughly
	lossy bool
}

// reserve reports whether n more bytes may be held.
func (m *merger) reserve(n int) bool {
	if m.size+n > MaxSize {
		m.lossy = true
		return false
	}
	m.size += n
	return true
}

func (m *merger) merge(n *node, v value, s *shape) {
	kind := v.kind()
	switch {
	case v.isEmpty():
		if !n.filled && (n.raw == nil || kind != 'n') {
			m.set(n, v)
		}
		return
	case s.rule == latest:
		if kind != '0' || !n.filled { // Azure's filter chunks are created at 0
			m.set(n, v)
		}
	case kind == '[' && s.item != nil && (n.isList || !n.filled):
		m.mergeItems(n, v, s)
	case kind == '{' && s.item == nil && (n.raw == nil && !n.isList || !n.filled):
		m.mergeMembers(n, v, s)
	case !n.filled:
		m.set(n, v)
	case s.rule == joined && (kind == '"' || kind == '[') && len(n.raw) > 0 && n.raw[0] == kind:
		// Pieces stay encoded, so their escapes reach later callers as they came.
		if piece := v.raw()[1:]; m.reserve(len(piece)) {
			if n.raw = n.raw[:len(n.raw)-1]; kind == '[' {
				n.raw = append(n.raw, ',')
			}
			n.raw = append(n.raw, piece...)
		}
	case !bytes.Equal(n.raw, v.raw()), s.rule != constant && (kind == '"' || kind == '['):
		m.lossy = true
	}
	n.filled = true
}

func (m *merger) set(n *node, v value) {
	if raw := v.raw(); m.reserve(len(raw) - len(n.raw)) {
		n.raw = append(n.raw[:0], raw...)
	}
}

func (m *merger) mergeMembers(n *node, object value, s *shape) {
	n.raw = nil
	for key, v := range object.members() {
		field := s.of(key.text())
		if field.rule == ignored || field.rule == refused {
			m.lossy = m.lossy || field.rule == refused && !v.isEmpty()
			continue
		}
		i := slices.IndexFunc(n.children, func(child *node) bool {
			return field.rename == "" && key.is(child.name) || field.rename != "" && field.rename == child.name
		})
		if i < 0 {
			name := field.rename
			if name == "" {
				name = string(key.text())
			}
			if i = len(n.children); !m.adopt(n, &node{name: name}) {
				continue
			}
		}
		m.merge(n.children[i], v, field)
	}
}

func (m *merger) mergeItems(n *node, array value, s *shape) {
	n.isList = true
	for position, element := range array.elements() {
		if element.kind() != '{' {
			m.lossy = true
			continue
		}
		key := s.item(n, position, element)
		i := slices.IndexFunc(n.children, func(child *node) bool { return child.key == key })
		if i < 0 {
			if i = len(n.children); !m.adopt(n, &node{key: key}) {
				continue
			}
		}
		m.mergeMembers(n.children[i], element, s)
	}
}

func (m *merger) adopt(parent, child *node) bool {
	const nodeSize = 96
	if len(parent.children) >= maxWidth || !m.reserve(nodeSize+len(child.name)) {
		m.lossy = true
		return false
	}
	parent.children = append(parent.children, child)
	return true
}
