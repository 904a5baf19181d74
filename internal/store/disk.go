package store

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"time"
)

// Badger writes through memory maps, where a full disk is a fatal signal and not an error. So the
// store stops well short of one.
const (
	roomToPut   = 256 << 20 // below this only Commits and Deletes are written
	roomToWrite = 128 << 20 // any write may set off a flush and compactions
	roomToClose = 32 << 20  // the memtables become tables
)

func checkRoom(dir string, need uint64) error { return new(gauge).checkRoom(dir, need) }

// A gauge allows for the rate at which the disk is filling. The compactions that a write sets off
// cannot be stopped, so the room must still be there some seconds later.
type gauge struct {
	looked time.Time
	free   uint64
	taken  float64 // in about the last second
}

const secondsAhead = 3

func (g *gauge) checkRoom(dir string, need uint64) error {
	free, err := freeSpace(dir)
	if err != nil {
		return fmt.Errorf("find the free space for %s: %w", dir, err)
	}
	g.taken = max(g.taken+float64(g.free)-float64(free), 0) * math.Exp(-time.Since(g.looked).Seconds())
	g.looked, g.free = time.Now(), free
	if free < need {
		return fmt.Errorf("%w: %s has %d MiB free and needs %d", ErrDiskFull, dir, free>>20, need>>20)
	}
	if float64(free-need) < secondsAhead*g.taken {
		return fmt.Errorf("%w: %s has %d MiB free, and that is falling fast", ErrDiskFull, dir, free>>20)
	}
	return nil
}

// Size is the space that the store takes on disk, not counting the holes in sparse files.
func (s *Store) Size() (size int64) {
	for _, file := range listFiles(s.dir) {
		size += allocated(file)
	}
	return size
}

// listFiles skips what it cannot read, since Badger deletes files at any time.
func listFiles(dir string) (files []fs.FileInfo) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		// On Windows the listing has a stale size for a file that is open.
		if info, err := os.Lstat(filepath.Join(dir, entry.Name())); err == nil && info.Mode().IsRegular() {
			files = append(files, info)
		}
	}
	return files
}
