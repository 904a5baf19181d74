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

	errChecksum = errors.New("a record fails its checksum")
)

// Store is safe for concurrent use. Get and Scan see a Put or Delete once it is written, which
// Sync waits for.
type Store struct {
	dir  string // Badger's own folder
	lock *flock.Flock
	log  *slog.Logger

	// inUse is held for reading while db is. The writer replaces both fields, once.
	inUse      sync.RWMutex
	db         *badger.DB
	unverified []*tableFile // while there are any, db does not compact

	queued, urgent chan struct{} // wake the writer: soon, and at once
	users          sync.WaitGroup
	close          func() error

	mu         sync.Mutex
	queue      []change
	queueBytes int
	overflowed bool // a Put was dropped since the writer last took the queue
	health     error
	halted     error // why the files must be left alone
	closed     bool
}

// Get returns a record's value, or nil if there is none.
func (s *Store) Get(t Table, key []byte) (value []byte, err error) {
	key = diskKey(t, key)
	err = s.view(key, func(txn *badger.Txn) error {
		item, err := txn.Get(key)
		if errors.Is(err, badger.ErrKeyNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		return item.Value(func(sealed []byte) error {
			plain, ok := unseal(item.Key(), sealed)
			if !ok {
				return s.condemn(errChecksum)
			}
			value = bytes.Clone(plain)
			return nil
		})
	})
	return value, err
}

// Scan visits a table's records in key order, until visit returns an error or the store proves
// damaged. The slices are valid only during the call, which may use the Store.
func (s *Store) Scan(t Table, visit func(key, value []byte) error) error {
	prefix := diskKey(t, nil)
	return s.view(prefix, func(txn *badger.Txn) error {
		it := txn.NewIterator(badger.IteratorOptions{Prefix: prefix})
		defer it.Close()
		for it.Rewind(); it.Valid(); it.Next() {
			key := it.Item().Key()
			err := it.Item().Value(func(sealed []byte) error {
				if value, ok := unseal(key, sealed); ok {
					return visit(key[1:], value)
				}
				return s.condemn(errChecksum)
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// view reads keys that start with prefix.
func (s *Store) view(prefix []byte, read func(*badger.Txn) error) error {
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return ErrClosed
	}
	s.users.Add(1)
	s.mu.Unlock()
	defer s.users.Done()
	s.inUse.RLock()
	defer s.inUse.RUnlock()
	if err := s.verifyFor(prefix); err != nil {
		return err
	}
	return s.use(func() error { return s.db.View(read) })
}

// use runs what touches Badger's files, unless the store has halted.
func (s *Store) use(work func() error) error {
	err := s.whyHalted()
	if err != nil {
		return err
	}
	if err = guard(work); errors.Is(err, errFault) {
		return s.condemn(err)
	}
	return err
}

func (s *Store) isClosed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closed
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
