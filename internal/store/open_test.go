package store

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// TestMain doubles as a process that commits, and says so, until it is killed.
func TestMain(m *testing.M) {
	dir := os.Getenv("STORE_TEST_CHILD")
	if dir == "" {
		os.Exit(m.Run())
	}
	s, err := Open(dir, nil)
	for i := 0; err == nil; i++ {
		key := fmt.Append(nil, i)
		s.Put(Entries, key, bytes.Repeat(key, 100_000))
		if err = s.Commit(Invalidations, key, key); err == nil {
			_, err = fmt.Println(i)
		}
	}
	fmt.Println(err)
}

func TestCommitsSurviveAKill(t *testing.T) {
	dir := t.TempDir()
	child := exec.CommandContext(t.Context(), os.Args[0])
	child.Env = append(os.Environ(), "STORE_TEST_CHILD="+dir)
	out, err := child.StdoutPipe()
	must(t, err)
	must(t, child.Start())
	var keys []string
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if keys = append(keys, lines.Text()); len(keys) == 55 { // past the first memtable
			_, err = Open(dir, nil)
			must(t, child.Process.Kill())
		}
	}
	_ = child.Wait()
	wantError(t, err, ErrInUse)
	s := open(t, dir)
	for _, key := range keys {
		wantValue(t, s, Invalidations, key, key)
		wantValue(t, s, Entries, key, strings.Repeat(key, 100_000))
	}
}

func TestSecondOpenerInOneProcess(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	_, err := Open(dir, nil)
	wantError(t, err, ErrInUse)
	must(t, s.Commit(Totals, nil, nil))
}

// filled returns the folder of a closed store with 50 records.
func filled(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "data")
	s := open(t, dir)
	for i := range 50 {
		s.Put(Entries, fmt.Append(nil, i), fmt.Appendf(nil, "answer %d %200s", i, ""))
	}
	must(t, s.Close())
	return dir
}

func count(s *Store) (n int, err error) {
	err = s.Scan(Entries, func(_, _ []byte) error { n++; return nil })
	return n, err
}

func TestFilesArePrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("no permission bits")
	}
	must(t, filepath.Walk(filled(t), func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
}

func TestNewerFormatIsRefused(t *testing.T) {
	dir := filled(t)
	must(t, os.WriteFile(filepath.Join(dir, "FORMAT"), []byte("2\n"), 0o600))
	if _, err := Open(dir, nil); err == nil || !strings.Contains(err.Error(), "newer Sooner") {
		t.Fatalf("got %v", err)
	}
}

func TestEmptyLogsOfACrashAreHarmless(t *testing.T) {
	dir := filled(t)
	for _, name := range []string{"00007.mem", "000001.vlog", "000009.vlog", "000042.sst", "DISCARD"} {
		must(t, os.WriteFile(filepath.Join(dir, "badger", name), nil, 0o600))
	}
	if n, err := count(open(t, dir)); n != 50 || err != nil {
		t.Fatalf("found %d records, %v", n, err)
	}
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
		for _, name := range []string{"removed", "emptied", "halved", "zeroed", "flipped", "tail"} {
			t.Run(file.Name()+"/"+name, func(t *testing.T) {
				dir := t.TempDir()
				must(t, os.CopyFS(dir, os.DirFS(sound)))
				path := filepath.Join(dir, "badger", file.Name())
				data, err := os.ReadFile(path)
				must(t, err)
				must(t, os.Remove(path))
				if data = harms[name](data); data != nil {
					must(t, os.WriteFile(path, data, 0o600))
				}
				s, err := Open(dir, nil)
				if errors.Is(err, ErrDamaged) {
					return
				}
				must(t, err)
				defer s.Close()
				if n, err := count(s); n != 50 || err != nil {
					t.Fatalf("opened with %d records, %v", n, err)
				}
			})
		}
	}
}

func TestValueDamagedWhileOpenIsNotReturned(t *testing.T) {
	dir := filled(t)
	s := open(t, dir)
	path := filepath.Join(s.dir, "000001.sst")
	data, err := os.ReadFile(path)
	must(t, err)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(t, err)
	defer file.Close()
	_, err = file.WriteAt([]byte("A"), int64(bytes.Index(data, []byte("answer 17"))))
	must(t, err)

	_, err = s.Get(Entries, []byte("17"))
	wantError(t, err, ErrDamaged)
	n, err := count(s)
	wantError(t, err, ErrDamaged)
	if n != 49 {
		t.Errorf("visited %d sound records of 49", n)
	}
}
