package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/testenv"
)

// asIfLarge has Open leave the tables to be verified later.
func asIfLarge(t *testing.T) {
	was := verifyAtOpen
	verifyAtOpen = -1
	t.Cleanup(func() { verifyAtOpen = was })
}

func copyOf(t *testing.T, dir string) string {
	to := t.TempDir()
	testenv.Must(t, os.CopyFS(to, os.DirFS(dir)))
	return to
}

// overwrite changes a file in place, at the first place where it holds a text.
func overwrite(t *testing.T, path, text, with string) {
	data, err := os.ReadFile(path)
	testenv.Must(t, err)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	testenv.Must(t, err)
	defer file.Close()
	_, err = file.WriteAt([]byte(with), int64(bytes.Index(data, []byte(text))))
	testenv.Must(t, err)
}

// Whatever happens to a file, the store is either whole or reported as damaged.
func TestDamageIsReported(t *testing.T) {
	sound, rng := filled(t), rand.New(rand.NewPCG(3, 4))
	harms := map[string]func([]byte) []byte{
		"removed": func([]byte) []byte { return nil },
		"emptied": func(b []byte) []byte { return b[:0] },
		"halved":  func(b []byte) []byte { return b[:len(b)/2] },
		"zeroed":  func(b []byte) []byte { clear(b); return b },
		"flipped": func(b []byte) []byte { b[rng.IntN(len(b))] ^= 0x55; return b },
		"tail":    func(b []byte) []byte { b[len(b)-2] ^= 0x55; return b },
	}
	for _, file := range listFiles(filepath.Join(sound, "badger")) {
		for _, name := range slices.Sorted(maps.Keys(harms)) {
			t.Run(file.Name()+"/"+name, func(t *testing.T) {
				dir := copyOf(t, sound)
				path := filepath.Join(dir, "badger", file.Name())
				data, err := os.ReadFile(path)
				testenv.Must(t, err)
				testenv.Must(t, os.Remove(path))
				if data = harms[name](data); data != nil {
					testenv.Must(t, os.WriteFile(path, data, 0o600))
				}
				s, err := Open(dir, nil)
				if errors.Is(err, ErrDamaged) {
					return
				}
				testenv.Must(t, err)
				defer s.Close()
				if n, err := count(s); n != 50 || err != nil {
					t.Fatalf("opened with %d records, %v", n, err)
				}
			})
		}
	}
}

func TestDamageNeverUncoversAnOlderValue(t *testing.T) {
	asIfLarge(t)
	dir := t.TempDir()
	for _, age := range []string{"old", "new"} { // a table each, of several blocks
		s := open(t, dir)
		for i := range 100 {
			s.Put(Entries, fmt.Appendf(nil, "key %02d", i), fmt.Appendf(nil, "%s %2000s", age, ""))
		}
		testenv.Must(t, s.Close())
	}
	overwrite(t, filepath.Join(dir, "badger", "000002.sst"), "key 00", "key 0/")
	s, err := Open(dir, nil)
	if err == nil {
		defer s.Close()
		_, err = s.Get(Entries, []byte("key 00"))
	}
	wantError(t, err, ErrDamaged)
}

func TestALargeStoreOpensBeforeItIsVerified(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	testenv.Must(t, s.Commit(Invalidations, []byte("tag"), []byte("1")))
	for i := range 200 {
		s.Put(Entries, fmt.Appendf(nil, "%03d", i), fmt.Appendf(nil, "answer %03d%100000s", i, ""))
	}
	testenv.Must(t, s.Sync())
	testenv.Eventually(t, "a compaction", func() bool { return s.db.Levels()[0].NumTables < 2 })
	testenv.Must(t, s.Close())
	asIfLarge(t)

	s = open(t, dir)
	wantValue(t, s, Entries, "000", fmt.Sprintf("answer 000%100000s", ""))
	testenv.Must(t, s.Commit(Invalidations, []byte("tag"), []byte("2")))
	testenv.Eventually(t, "compaction to be allowed", func() bool {
		s.inUse.RLock()
		defer s.inUse.RUnlock()
		return s.db.Opts().NumCompactors > 0
	})
	wantValue(t, s, Invalidations, "tag", "2")
	testenv.Must(t, s.Close())

	tables, err := inspect(s.dir)
	testenv.Must(t, err)
	for _, table := range tables {
		if table.mayHold(diskKey(Entries, []byte("000"))) {
			overwrite(t, table.path, "answer 000", "A")
		}
	}
	s = open(t, dir)
	_, err = s.Get(Entries, []byte("001"))
	wantError(t, err, ErrDamaged)
	wantError(t, s.Health(), ErrDamaged)
	wantError(t, s.Commit(Invalidations, []byte("tag"), []byte("3")), ErrDamaged)
	wantError(t, s.Close(), ErrDamaged)
	_, err = Open(dir, nil) // which would serve for a moment what that invalidation was meant to stop
	wantError(t, err, ErrDamaged)
}

// A copy of an open store is what a crash would leave.
func TestADamagedLogLosesNoCommitInSilence(t *testing.T) {
	dir := filled(t)
	testenv.Must(t, open(t, dir).Commit(Invalidations, []byte("the tag"), []byte("1")))
	wantValue(t, open(t, copyOf(t, dir)), Invalidations, "the tag", "1")
	for _, harm := range []func(log string){
		func(log string) { overwrite(t, log, "the tag", "T") },
		func(log string) { testenv.Must(t, os.Truncate(log, 0)) },
	} {
		crashed := copyOf(t, dir)
		harm(filepath.Join(crashed, "badger", "00001.mem"))
		_, err := Open(crashed, nil)
		wantError(t, err, ErrDamaged)
	}
}

// The count cannot show this loss, since the log holds the latest.
func TestACutManifestAfterACrashLosesNoCommitInSilence(t *testing.T) {
	dir := filled(t)
	manifest := filepath.Join("badger", "MANIFEST")
	before, err := os.Stat(filepath.Join(dir, manifest))
	testenv.Must(t, err)
	s := open(t, dir)
	testenv.Must(t, s.Commit(Invalidations, []byte("the tag"), []byte("1")))
	testenv.Must(t, s.Close())
	s = open(t, dir)
	testenv.Must(t, s.Commit(Totals, []byte("later"), nil))
	crashed := copyOf(t, dir)
	testenv.Must(t, os.Truncate(filepath.Join(crashed, manifest), before.Size()+3))
	_, err = Open(crashed, nil)
	wantError(t, err, ErrDamaged)

	compacting := copyOf(t, dir)
	testenv.Must(t, os.WriteFile(filepath.Join(compacting, "badger", "000009.sst"), make([]byte, 4096), 0o600))
	wantValue(t, open(t, compacting), Invalidations, "the tag", "1")
}

// Badger removes its log before it stops compacting.
func TestAKillDuringCloseIsNoDamage(t *testing.T) {
	dir := filled(t)
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "badger", "000002.sst"), make([]byte, 4096), 0o600))
	if n, err := count(open(t, dir)); n != 50 || err != nil {
		t.Fatalf("found %d records, %v", n, err)
	}
}

func TestDamageWhileOpenHaltsTheStore(t *testing.T) {
	sound := filled(t)
	harms := map[string]func(dir string){
		"value":     func(dir string) { overwrite(t, filepath.Join(dir, "000001.sst"), "answer 17", "A") },
		"table cut": func(dir string) { testenv.Must(t, os.Truncate(filepath.Join(dir, "000001.sst"), 0)) },
		"log cut":   func(dir string) { testenv.Must(t, os.Truncate(filepath.Join(dir, "00001.mem"), 0)) },
	}
	uses := map[string]func(*Store) error{
		"get":    func(s *Store) error { _, err := s.Get(Entries, []byte("17")); return err },
		"scan":   func(s *Store) error { _, err := count(s); return err },
		"commit": func(s *Store) error { return s.Commit(Invalidations, []byte("tag"), nil) },
	}
	for harmName, harm := range harms {
		for useName, use := range uses {
			if harmName == "log cut" && useName != "commit" {
				continue // nothing reads the log
			}
			t.Run(harmName+"/"+useName, func(t *testing.T) {
				dir := copyOf(t, sound)
				testenv.Must(t, filepath.Walk(dir, func(path string, _ fs.FileInfo, _ error) error { // file times are coarse
					return os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour))
				}))
				s := open(t, dir)
				harm(s.dir)
				wantError(t, use(s), ErrDamaged)
				wantError(t, s.Health(), ErrDamaged)
				wantError(t, s.Close(), ErrDamaged)
			})
		}
	}
}
