package store

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/dgraph-io/badger/v4"
	"github.com/sooner-llm/sooner/internal/wait"
)

const (
	// suspectFile marks a store in which damage was found, so that Open verifies it whole.
	suspectFile = "SUSPECT"
	// countFile holds the number of batches written, which each batch also stores under countKey.
	// Badger takes a damaged log or manifest for one that a crash cut short, and drops the rest without
	// a word. Then its count is behind the file's. The file needs no sync, since it may lag.
	countFile = "BATCHES"
)

// countKey is in no Table.
var countKey = []byte{0xff}

func sealCount(n uint64) []byte { return seal(countKey, binary.BigEndian.AppendUint64(nil, n)) }

func unsealCount(sealed []byte) (n uint64, ok bool) {
	if value, ok := unseal(countKey, sealed); ok && len(value) == 8 {
		return binary.BigEndian.Uint64(value), true
	}
	return 0, false
}

func readCount(dir string) (n uint64, ok bool) {
	sealed, _ := os.ReadFile(filepath.Join(dir, countFile)) // a store may have none
	return unsealCount(sealed)
}

// writeCount overwrites in place, which needs no free space.
func writeCount(dir string, n uint64) error {
	file, err := os.OpenFile(filepath.Join(dir, countFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(sealCount(n))
	return cmp.Or(err, file.Close())
}

// checkCount returns the number of batches that Badger holds, unless it has lost some.
func (s *Store) checkCount() (held uint64, err error) {
	err = s.view(countKey, func(txn *badger.Txn) error {
		item, err := txn.Get(countKey)
		if errors.Is(err, badger.ErrKeyNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		return item.Value(func(sealed []byte) error { held, _ = unsealCount(sealed); return nil })
	})
	if written, _ := readCount(s.dir); err == nil && held < written {
		return 0, damaged(s.dir, fmt.Sprintf("the last %d of %d writes are missing", written-held, written))
	}
	return held, err
}

// condemn explains a failure to read, and halts the store if that means damage.
func (s *Store) condemn(cause error) error {
	err := explain(s.dir, cause)
	if errors.Is(err, ErrDamaged) {
		_ = os.WriteFile(filepath.Join(s.dir, suspectFile), nil, 0o600) // if not, the damage is found again
		s.halt(err)
	}
	return err
}

// halt ends all reads and writes. Without writes Badger starts no compaction.
func (s *Store) halt(why error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.halted = cmp.Or(s.halted, why)
	wait.Nudge(s.urgent)
}

func (s *Store) whyHalted() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.halted
}

// explain takes a failure to read for damage, unless it says nothing about the data. Badger
// flattens what it wraps, so only the text is left to go by.
func explain(dir string, err error) error {
	refusals := []syscall.Errno{syscall.EACCES, syscall.EPERM, syscall.EROFS, syscall.ENOSPC, syscall.EMFILE, syscall.ENOMEM}
	if err == nil || errors.Is(err, ErrDamaged) || slices.ContainsFunc(refusals, func(e syscall.Errno) bool { return strings.Contains(err.Error(), e.Error()) }) {
		return err
	}
	return damaged(dir, err)
}

func damaged(dir string, cause any) error {
	return fmt.Errorf("%s: %w (%.200s)", dir, ErrDamaged, strings.Join(strings.Fields(fmt.Sprint(cause)), " "))
}
