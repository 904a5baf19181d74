// Package store keeps opaque records on disk, in Badger, without ever making a request wait for
// the disk unless it asks to.
//
// Values live in Badger's tree and never in its value log. The log's collector learns of garbage
// only when keys are compacted, which small keys with large values put off for gigabytes; the tree
// frees space as it goes. The price is MaxValue.
package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"sync"

	"github.com/dgraph-io/badger/v4"
	"github.com/gofrs/flock"
)

// Table is a space of keys. Its number is part of the format on disk.
type Table byte

// The tables.
const (
	Entries Table = iota + 1
	Invalidations
	Feedback
	Decisions
	Totals
)

// The limits on one record, in bytes. A larger Put is dropped and a larger Commit fails.
const (
	MaxKey   = 4096
	MaxValue = 1_000_000
)

var (
	// ErrInUse means that another Store has the folder open.
	ErrInUse = errors.New("another Sooner is using this folder; stop it, or choose another data folder")
	// ErrDamaged means that the files no longer hold what was written.
	ErrDamaged = errors.New("the data on disk is damaged; delete the folder to start afresh")
	// ErrDiskFull means that too little space is free to write safely.
	ErrDiskFull = errors.New("the disk is nearly full")
	// ErrClosed means that Close has been called.
	ErrClosed = errors.New("the store is closed")
)

// Store is safe for concurrent use. Get and Scan see a Put or Delete once it is written, which
// Sync waits for.
type Store struct {
	dir  string // Badger's own folder
	db   *badger.DB
	lock *flock.Flock
	log  *slog.Logger

	queued, urgent chan struct{} // wake the writer: soon, and at once
	users          sync.WaitGroup
	close          func() error

	mu         sync.Mutex
	queue      []change
	queueBytes int
	overflowed bool // a Put was dropped since the writer last took the queue
	health     error
	closed     bool
}

// Get returns a record's value, or nil if there is none.
func (s *Store) Get(t Table, key []byte) (value []byte, err error) {
	err = s.view(func(txn *badger.Txn) error {
		item, err := txn.Get(diskKey(t, key))
		if errors.Is(err, badger.ErrKeyNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		return item.Value(func(sealed []byte) error {
			plain, ok := unseal(item.Key(), sealed)
			if !ok {
				return damaged(s.dir, "a record fails its checksum")
			}
			value = bytes.Clone(plain)
			return nil
		})
	})
	return value, err
}

// Scan visits a table's records in key order, until visit returns an error. The slices are valid
// only during the call, which may use the Store. Damaged records are passed over, and reported
// with ErrDamaged once all sound ones have been visited.
func (s *Store) Scan(t Table, visit func(key, value []byte) error) error {
	return s.view(func(txn *badger.Txn) error {
		it := txn.NewIterator(badger.IteratorOptions{Prefix: diskKey(t, nil)})
		defer it.Close()
		var damage error
		for it.Rewind(); it.Valid(); it.Next() {
			key := it.Item().Key()
			err := it.Item().Value(func(sealed []byte) error {
				if value, ok := unseal(key, sealed); ok {
					return visit(key[1:], value)
				}
				damage = damaged(s.dir, "a record fails its checksum")
				return nil
			})
			if err != nil {
				return err
			}
		}
		return damage
	})
}

func (s *Store) view(read func(*badger.Txn) error) error {
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return ErrClosed
	}
	s.users.Add(1)
	s.mu.Unlock()
	defer s.users.Done()
	return s.db.View(read)
}

func diskKey(t Table, key []byte) []byte {
	return append(append(make([]byte, 0, 1+len(key)), byte(t)), key...)
}

// seal appends a checksum of key and value. Badger has its own, but a read that fails one finds
// nothing, or an older value, and reports no error.
func seal(key, value []byte) []byte {
	sealed := append(make([]byte, 0, len(value)+crc32.Size), value...)
	return binary.LittleEndian.AppendUint32(sealed, checksum(key, value))
}

func unseal(key, sealed []byte) (value []byte, ok bool) {
	n := len(sealed) - crc32.Size
	if n < 0 {
		return nil, false
	}
	return sealed[:n:n], binary.LittleEndian.Uint32(sealed[n:]) == checksum(key, sealed[:n])
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value)
}

func damaged(dir string, cause any) error {
	return fmt.Errorf("%s: %w (%.200s)", dir, ErrDamaged, fmt.Sprint(cause))
}
