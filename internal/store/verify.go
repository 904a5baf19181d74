package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"
	"github.com/dgraph-io/ristretto/v2/z"
	"github.com/sooner-llm/sooner/internal/wait"
)

// A tableFile is one of Badger's sorted files. Nothing may read one that has not been verified:
// Badger passes over a damaged block in silence, which can show an older value or hide an
// invalidation, or else panics, and on one of its own goroutines that ends the process.
type tableFile struct {
	fs.FileInfo
	path        string
	first, last []byte // keys
	newest      uint64 // the version of its last write

	mu    sync.Mutex
	sound bool
}

// openTableFile checks the two parts that Badger reads as it opens: the index and the last block.
func openTableFile(dir, name string) (*tableFile, error) {
	path := filepath.Join(dir, name)
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	file := &tableFile{FileInfo: info, path: path}
	return file, readTable(path, options.OnBlockRead, func(t *table.Table) error {
		file.first, file.last = y.ParseKey(t.Smallest()), y.ParseKey(t.Biggest())
		file.newest = t.MaxVersion()
		return nil
	})
}

// verify reads the whole file, unless it has passed before.
func (f *tableFile) verify() (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.sound {
		err = readTable(f.path, options.NoVerification, (*table.Table).VerifyChecksum)
		f.sound = err == nil
	}
	return err
}

func readTable(path string, mode options.ChecksumVerificationMode, read func(*table.Table) error) error {
	err := guard(func() error {
		file, err := z.OpenMmapFile(path, os.O_RDONLY, 0)
		if err != nil {
			return err
		}
		defer file.Fd.Close()
		defer z.Munmap(file.Data) //nolint:errcheck // it was mapped just now
		t, err := table.OpenTable(file, table.Options{ChkMode: mode})
		if err != nil {
			return err
		}
		return read(t)
	})
	if err != nil {
		return fmt.Errorf("%s: %w", filepath.Base(path), err)
	}
	return nil
}

// mayHold reports whether a key that starts with prefix could be in the file.
func (f *tableFile) mayHold(prefix []byte) bool {
	return bytes.Compare(prefix, f.last) <= 0 && bytes.Compare(f.first[:min(len(f.first), len(prefix))], prefix) <= 0
}

// verifyFor checks the files that a read of the keys under prefix depends on. For one key those are
// a few, whatever the size of the store.
func (s *Store) verifyFor(prefix []byte) error {
	for _, file := range s.unverified {
		if !file.mayHold(prefix) {
			continue
		}
		if s.isClosed() {
			return ErrClosed
		}
		if err := file.verify(); err != nil {
			return s.condemn(err)
		}
	}
	return nil
}

// verifyAll runs until every table has passed, one has failed or the store is closed.
func (w *writer) verifyAll() {
	for !w.isClosed() && w.whyHalted() == nil {
		if w.view(nil, func(*badger.Txn) error { return nil }) == nil {
			w.verified.Store(true)
			wait.Nudge(w.urgent)
			return
		}
		time.Sleep(linger) // the system may be short of descriptors or memory
	}
}

// verifyChanged checks the tables that are new, or that something has written to, since its last
// call. It comes before a write, because a write is what sets off a compaction.
func (w *writer) verifyChanged() error {
	files := listFiles(w.dir)
	isLog := func(file fs.FileInfo) bool {
		return filepath.Ext(file.Name()) == ".mem" && file.Size() == 2*memTableSize
	}
	if files != nil && !slices.ContainsFunc(files, isLog) {
		return w.condemn(errors.New("the log of recent writes has been cut or removed"))
	}
	var changed []string
	present := make(map[string]fs.FileInfo, len(w.seen))
	for _, file := range files {
		if was := w.seen[file.Name()]; was != nil && was.Size() == file.Size() && was.ModTime().Equal(file.ModTime()) {
			present[file.Name()] = was
		} else if filepath.Ext(file.Name()) == ".sst" {
			changed = append(changed, file.Name())
		}
	}
	if w.seen = present; changed == nil {
		return nil
	}
	// A table is whole from before the manifest lists it until after it no longer does.
	listed, _ := listedTables(w.dir) // if Badger is rewriting it, the next call will do
	for _, name := range changed {
		if !listed[name] {
			continue
		}
		file, err := openTableFile(w.dir, name)
		if err == nil {
			err = file.verify()
		}
		if err == nil {
			w.seen[name] = file.FileInfo
		} else if still, _ := listedTables(w.dir); still[name] {
			return w.condemn(err)
		}
	}
	return nil
}

// errFault stands for a panic inside Badger, which only damage or a failing disk is known to cause.
var errFault = errors.New("a file cannot be read")

// guard turns a panic into an error, and also the signal that a mapped file raises once it has been
// cut short or its disk has failed.
func guard(read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", errFault, cause)
		}
	}()
	return read()
}
