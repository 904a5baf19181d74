package store

import (
	"bufio"
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/sooner-llm/sooner/internal/testenv"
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
	testenv.Must(t, err)
	testenv.Must(t, child.Start())
	var keys []string
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if keys = append(keys, lines.Text()); len(keys) == 55 { // past the first memtable
			_, err = Open(dir, nil)
			testenv.Must(t, child.Process.Kill())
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
	testenv.Must(t, s.Commit(Totals, nil, nil))
}

// filled returns the folder of a closed store with 50 records.
func filled(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "data")
	s := open(t, dir)
	for i := range 50 {
		s.Put(Entries, fmt.Append(nil, i), fmt.Appendf(nil, "answer %d %200s", i, ""))
	}
	testenv.Must(t, s.Close())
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
	testenv.Must(t, filepath.Walk(filled(t), func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
}

func TestNewerFormatIsRefused(t *testing.T) {
	dir := filled(t)
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "FORMAT"), []byte("2\n"), 0o600))
	if _, err := Open(dir, nil); err == nil || !strings.Contains(err.Error(), "newer Sooner") {
		t.Fatalf("got %v", err)
	}
}

func TestEmptyLogsOfACrashAreHarmless(t *testing.T) {
	dir := filled(t)
	for _, name := range []string{"00007.mem", "000001.vlog", "000009.vlog", "000042.sst", "DISCARD"} {
		testenv.Must(t, os.WriteFile(filepath.Join(dir, "badger", name), nil, 0o600))
	}
	if n, err := count(open(t, dir)); n != 50 || err != nil {
		t.Fatalf("found %d records, %v", n, err)
	}
}
