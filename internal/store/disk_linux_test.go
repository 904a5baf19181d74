package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/sooner-llm/sooner/internal/testenv"
)

// smallDisk mounts a file system of the test's own, which needs root.
func smallDisk(t *testing.T) string {
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=300m"); err != nil {
		t.Skipf("cannot mount a small disk: %v", err)
	}
	t.Cleanup(func() { testenv.Must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}

// leaveFree plays another program that takes all but free bytes of the disk.
func leaveFree(t *testing.T, disk string, free uint64) {
	file, err := os.Create(filepath.Join(disk, "other"))
	testenv.Must(t, err)
	defer file.Close()
	have, err := freeSpace(disk)
	testenv.Must(t, err)
	testenv.Must(t, syscall.Fallocate(int(file.Fd()), 0, 0, int64(have-free)))
}

func TestDiskFillsAndEmpties(t *testing.T) {
	disk := smallDisk(t)
	dir := filepath.Join(disk, "data")
	s := open(t, dir)
	for _, key := range []string{"a", "b", "c", "d"} {
		testenv.Must(t, s.Commit(Entries, []byte(key), []byte("old")))
	}

	// The store's own writes reach the reserve: Puts stop, and the rest goes on.
	for i := 0; s.Health() == nil; i++ {
		s.Put(Decisions, fmt.Append(nil, i), make([]byte, MaxValue))
		testenv.Must(t, s.Sync())
	}
	wantError(t, s.Health(), ErrDiskFull)
	testenv.Must(t, s.Close()) // lets compactions end, so that free space holds still
	leaveFree(t, disk, roomToPut-64<<20)
	s = open(t, dir)
	wantError(t, s.Health(), ErrDiskFull)
	s.Put(Entries, []byte("a"), []byte("new"))
	s.Delete(Entries, []byte("b"))
	testenv.Must(t, s.Commit(Invalidations, []byte("tag"), []byte("1")))
	wantValue(t, s, Entries, "a", "")
	wantValue(t, s, Entries, "b", "")

	// The reserve goes too: Commits fail, and deletions wait for room.
	leaveFree(t, disk, roomToWrite-16<<20)
	s.Put(Entries, []byte("c"), []byte("new"))
	s.Delete(Entries, []byte("d"))
	wantError(t, s.Commit(Invalidations, []byte("tag"), []byte("2")), ErrDiskFull)
	wantError(t, s.Sync(), ErrDiskFull)

	testenv.Must(t, os.Remove(filepath.Join(disk, "other")))
	testenv.Must(t, syscall.Mount("", disk, "", syscall.MS_REMOUNT, "size=500m"))
	awaitHealth(t, s, nil)
	wantValue(t, s, Entries, "c", "")
	wantValue(t, s, Entries, "d", "")
	wantValue(t, s, Invalidations, "tag", "1")
	s.Put(Entries, []byte("a"), []byte("new"))
	testenv.Must(t, s.Sync())
	wantValue(t, s, Entries, "a", "new")
}

func TestPutsStopEarlyOnADiskThatIsFillingFast(t *testing.T) {
	disk := smallDisk(t)
	s := open(t, filepath.Join(disk, "data"))
	// Only a fall between two looks that are close in time counts, so a busy machine may need more.
	testenv.Eventually(t, "a warning", func() bool {
		leaveFree(t, disk, 290<<20)
		testenv.Must(t, s.Sync())
		leaveFree(t, disk, roomToPut+8<<20)
		testenv.Must(t, s.Commit(Invalidations, []byte("tag"), nil))
		testenv.Must(t, s.Sync())
		return errors.Is(s.Health(), ErrDiskFull)
	})
	awaitHealth(t, s, nil) // with no more room, once it holds still
}

func TestDiskWithNoByteFree(t *testing.T) {
	disk := smallDisk(t)
	s := open(t, filepath.Join(disk, "data"))
	testenv.Must(t, s.Commit(Entries, []byte("a"), []byte("kept")))
	leaveFree(t, disk, 0)
	wantError(t, s.Commit(Entries, []byte("b"), make([]byte, MaxValue)), ErrDiskFull)
	wantValue(t, s, Entries, "a", "kept")
	wantError(t, s.Close(), ErrDiskFull)
	_, err := Open(filepath.Join(disk, "second"), nil)
	wantError(t, err, ErrDiskFull)
}

func TestReadOnlyFolder(t *testing.T) {
	dir, want := t.TempDir(), fs.ErrPermission
	if os.Getuid() == 0 { // root ignores permissions
		dir, want = smallDisk(t), syscall.EROFS
		testenv.Must(t, syscall.Mount("", dir, "", syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))
	} else {
		testenv.Must(t, os.Chmod(dir, 0o500))
	}
	if _, err := Open(dir, nil); !errors.Is(err, want) || errors.Is(err, ErrDamaged) {
		t.Fatalf("got %v, want %v", err, want)
	}
}
