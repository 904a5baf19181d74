package wire

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// treatment is how a request's field enters its identity. The order is that of
// the canonical encoding, which keeps each treatment's fields together.
type treatment uint8

const (
	keyed treatment = iota
	toolDefinition
	endUser
	unkeyed
)

type member struct {
	key, value value
	treatment  treatment
}

// field describes a known key. Null is accepted for every one.
type field struct {
	treatment treatment
	kinds     string // the first bytes its value may have; "" for any
	bypass    string // why a request that sets it cannot be cached
}

const (
	aString  = `"`
	aBoolean = "tf"
	aNumber  = "-0123456789"
	anArray  = "["
	anObject = "{"
)

// fields holds the known keys of one kind of object. Others are keyed.
type fields map[string]field

func (known fields) with(more fields) fields {
	maps.Copy(more, known)
	return more
}

// check returns what is known of a member, once its spelling and type are right.
func (known fields) check(key, v value) (field, error) {
	name := key.text()
	f, ok := known[string(name)]
	if !ok && slices.ContainsFunc(name, func(c byte) bool { return c-'A' <= 'Z'-'A' || c >= 0x80 }) {
		// Servers written in Go match keys in any case, and the last one wins.
		for other := range known {
			if strings.EqualFold(string(name), other) {
				return f, fmt.Errorf("the key %q differs from %q only by case", name, other)
			}
		}
	}
	if kind := v.kind(); f.kinds != "" && kind != 'n' && strings.IndexByte(f.kinds, kind) < 0 {
		return f, fmt.Errorf("%q has the wrong type", name)
	}
	return f, nil
}

func (known fields) checkAll(object value) error {
	for key, v := range object.members() {
		if _, err := known.check(key, v); err != nil {
			return err
		}
	}
	return nil
}
