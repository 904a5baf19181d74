package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/gofrs/flock"
	"github.com/sooner-llm/sooner/internal/wait"
)

// Format numbers the layout of the folder and the framing of records.
const Format = 1

// memTableSize is half the length of a memtable's log.
const memTableSize = 8 << 20

// verifyAtOpen is the size up to which Open verifies every table, which takes some milliseconds.
// Tests lower it.
var verifyAtOpen int64 = 32 << 20

// Open opens the store in dir, creating it if need be. It does not wait for a large store to be
// verified: that goes on in the background, and each read first verifies the files that it needs.
// So any call may be the first to find damage, after which all fail. log may be nil.
func Open(dir string, log *slog.Logger) (*Store, error) {
	s := &Store{
		// Badger creates files as the umask allows, so they go in a folder that others cannot enter.
		dir:    filepath.Join(dir, "badger"),
		lock:   flock.New(filepath.Join(dir, "LOCK")),
		log:    cmp.Or(log, slog.New(slog.DiscardHandler)),
		queued: make(chan struct{}, 1),
		urgent: make(chan struct{}, 1),
	}
	w := &writer{Store: s, isOwed: map[string]bool{}, seen: map[string]fs.FileInfo{}}
	if err := w.open(dir); err != nil {
		if s.db != nil {
			_ = guard(s.db.Close) // the first error says more
		}
		s.lock.Close()
		return nil, fmt.Errorf("open store %s: %w", dir, err)
	}
	s.health = w.gauge.checkRoom(w.dir, roomToPut)
	s.users.Go(w.verifyAll)
	drained := make(chan error, 1)
	go func() { drained <- w.run() }()
	s.close = sync.OnceValue(func() error { return s.shutDown(drained) })
	wait.Nudge(s.urgent) // from its first round the writer keeps Health up to date
	return s, nil
}

func (w *writer) open(dir string) (err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if locked, err := w.lock.TryLock(); err != nil {
		return err
	} else if !locked {
		return ErrInUse
	}
	if err := checkRoom(dir, roomToWrite); err != nil {
		return err
	}
	if err := checkFormat(filepath.Join(dir, "FORMAT")); err != nil {
		return err
	}
	if err := os.MkdirAll(w.dir, 0o700); err != nil {
		return err
	}
	if err := explain(w.dir, w.openFiles()); err != nil {
		return err
	}
	if w.batches, err = w.checkCount(); err != nil {
		return err
	}
	w.makePrivate()
	return writeCount(w.dir, w.batches)
}

func (w *writer) openFiles() (err error) {
	if w.unverified, err = inspect(w.dir); err != nil {
		return err
	}
	var size int64
	for _, file := range w.unverified {
		w.seen[file.Name()], size = file.FileInfo, size+file.Size()
	}
	suspect := filepath.Join(w.dir, suspectFile)
	if _, absent := os.Stat(suspect); absent == nil || size <= verifyAtOpen {
		if err := w.verifyFor(nil); err != nil {
			return err
		}
		w.unverified = nil
		os.Remove(suspect)
	}
	return w.openBadger()
}

// checkFormat reads the format's number from path, and writes it for a new store.
func checkFormat(path string) error {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if len(data) == 0 { // a crash can leave a new file empty
		return os.WriteFile(path, fmt.Appendln(nil, Format), 0o600)
	}
	found, err := strconv.Atoi(strings.TrimSpace(string(data)))
	switch {
	case err != nil || found < 1:
		return damaged(filepath.Dir(path), "FORMAT holds no version")
	case found > Format:
		return fmt.Errorf("it has format %d, from a newer Sooner, and this one reads up to %d; upgrade, or choose another data folder", found, Format)
	}
	return nil
}

func (s *Store) openBadger() error {
	opts := badger.DefaultOptions(s.dir).
		WithLogger(badgerLog{s.log}).WithMetricsEnabled(false).
		WithBypassLockGuard(true).WithDetectConflicts(false). // we hold the lock, and have one writer
		WithSyncWrites(true).                                 // DB.Sync misses a memtable that has just been retired
		WithValueThreshold(1 << 20).WithValueLogFileSize(1 << 20).
		WithMemTableSize(memTableSize).WithNumMemtables(1).
		WithCompression(options.None).WithBlockCacheSize(0).
		WithBlockSize(32 << 10). // keeps the indexes small, which are all read at each start
		// Few, small tables in flight keep a compaction within roomToWrite.
		WithNumCompactors(2).WithNumLevelZeroTables(2).WithNumLevelZeroTablesStall(5).
		WithBaseTableSize(4 << 20)
	opts.TableSizeMultiplier = 1
	if s.unverified != nil {
		opts.NumCompactors, opts.NumLevelZeroTablesStall = 0, math.MaxInt32
	}
	return guard(func() error {
		db, err := badger.Open(opts)
		if err == nil {
			s.db = db
		}
		return err
	})
}

// startCompacting reopens Badger, which is the only way, once every table is verified and no one is
// reading.
func (w *writer) startCompacting() {
	if w.unverified == nil || !w.verified.Load() || w.gauge.checkRoom(w.dir, roomToPut) != nil || !w.inUse.TryLock() {
		return
	}
	defer w.inUse.Unlock()
	err := w.use(func() error {
		w.unverified = nil
		if err := w.db.Close(); err != nil {
			return err
		}
		return w.openBadger()
	})
	if err != nil {
		w.halt(fmt.Errorf("reopen %s: %w", w.dir, err))
	}
}

// Close writes what is queued and releases the folder. Later calls return the same result.
func (s *Store) Close() error { return s.close() }

func (s *Store) shutDown(drained <-chan error) error {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	wait.Nudge(s.urgent)
	err := <-drained
	s.users.Wait()
	// Badger writes a table as it closes. Left open, it loses nothing: its log is synced.
	if full := checkRoom(s.dir, roomToClose); full != nil {
		return fmt.Errorf("the store stays locked until this process ends: %w", full)
	}
	err = errors.Join(err, guard(s.db.Close))
	s.makePrivate()
	return errors.Join(err, s.lock.Close())
}

// makePrivate protects Badger's files even when copied out of their folder. It is a second line of
// defence, which some file systems do not offer, so errors are ignored.
func (s *Store) makePrivate() {
	_ = os.Chmod(s.dir, 0o700)
	for _, file := range listFiles(s.dir) {
		_ = os.Chmod(filepath.Join(s.dir, file.Name()), 0o600)
	}
}

// badgerLog passes on Badger's errors and warnings.
type badgerLog struct{ log *slog.Logger }

func (l badgerLog) Errorf(format string, args ...any) {
	l.log.Warn("badger: " + strings.TrimSpace(fmt.Sprintf(format, args...)))
}
func (l badgerLog) Warningf(format string, args ...any) { l.Errorf(format, args...) }
func (badgerLog) Infof(string, ...any)                  {}
func (badgerLog) Debugf(string, ...any)                 {}
