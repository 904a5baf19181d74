package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/gofrs/flock"
)

// format numbers the layout of the folder and the framing of records.
const format = 1

// Open opens the store in dir, creating it if need be. It checks every table file, so it takes
// time in proportion to the data. log may be nil.
func Open(dir string, log *slog.Logger) (*Store, error) {
	s := &Store{
		// Badger creates files as the umask allows, so they go in a folder that others cannot enter.
		dir:    filepath.Join(dir, "badger"),
		lock:   flock.New(filepath.Join(dir, "LOCK")),
		log:    cmp.Or(log, slog.New(slog.DiscardHandler)),
		queued: make(chan struct{}, 1),
		urgent: make(chan struct{}, 1),
	}
	if err := s.open(dir); err != nil {
		s.lock.Close()
		return nil, fmt.Errorf("open store %s: %w", dir, err)
	}
	drained := make(chan error, 1)
	go func() { drained <- (&writer{Store: s, isOwed: map[string]bool{}}).run() }()
	s.close = sync.OnceValue(func() error { return s.shutDown(drained) })
	return s, s.Sync() // the writer's first round sets Health
}

func (s *Store) open(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if locked, err := s.lock.TryLock(); err != nil {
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
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	if err := s.openBadger(); err != nil {
		return err
	}
	s.makePrivate()
	return nil
}

// checkFormat reads the format's number from path, and writes it for a new store.
func checkFormat(path string) error {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if len(data) == 0 { // a crash can leave a new file empty
		return os.WriteFile(path, fmt.Appendln(nil, format), 0o600)
	}
	found, err := strconv.Atoi(strings.TrimSpace(string(data)))
	switch {
	case err != nil || found < 1:
		return damaged(filepath.Dir(path), "FORMAT holds no version")
	case found > format:
		return fmt.Errorf("it has format %d, from a newer Sooner, and this one reads up to %d; upgrade, or choose another data folder", found, format)
	}
	return nil
}

func (s *Store) openBadger() (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged(s.dir, cause)
		}
	}()
	opts := badger.DefaultOptions(s.dir).
		WithLogger(badgerLog{s.log}).WithMetricsEnabled(false).
		WithBypassLockGuard(true).WithDetectConflicts(false). // we hold the lock, and have one writer
		WithSyncWrites(true).                                 // DB.Sync misses a memtable that has just been retired
		WithValueThreshold(1 << 20).WithValueLogFileSize(1 << 20).
		WithMemTableSize(8 << 20).WithNumMemtables(1).
		WithCompression(options.None).WithBlockCacheSize(0).
		// Few, small tables in flight keep a compaction within roomToWrite.
		WithNumCompactors(2).WithNumLevelZeroTables(2).WithNumLevelZeroTablesStall(5).
		WithBaseTableSize(4 << 20)
	opts.TableSizeMultiplier = 1
	if err := removeStubs(s.dir); err != nil {
		return err
	}
	if err = verifyTables(opts); err == nil {
		s.db, err = badger.Open(opts)
	}
	if err != nil && !refusedBySystem(err) {
		return damaged(s.dir, err)
	}
	return err
}

// Close writes what is queued and releases the folder. Later calls return the same result.
func (s *Store) Close() error { return s.close() }

func (s *Store) shutDown(drained <-chan error) error {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	signal(s.urgent)
	err := <-drained
	s.users.Wait()
	// Badger writes a table as it closes. Left open, it loses nothing: its log is synced.
	if full := checkRoom(s.dir, roomToClose); full != nil {
		return fmt.Errorf("the store stays locked until this process ends: %w", full)
	}
	err = errors.Join(err, s.db.Close())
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
