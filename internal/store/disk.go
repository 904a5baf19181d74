package store

import (
	"fmt"
	"io/fs"
	"os"
)

// Badger writes through memory maps, where a full disk is a fatal signal and not an error. So the
// store stops well short of one.
const (
	roomToPut   = 256 << 20 // below this only Commits and Deletes are written
	roomToWrite = 128 << 20 // any write may set off a flush and compactions
	roomToClose = 32 << 20  // the memtables become tables
)

func checkRoom(dir string, need uint64) error {
	free, err := freeSpace(dir)
	if err != nil {
		return fmt.Errorf("find the free space for %s: %w", dir, err)
	}
	if free < need {
		return fmt.Errorf("%w: %s has %d MiB free and needs %d", ErrDiskFull, dir, free>>20, need>>20)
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
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			files = append(files, info)
		}
	}
	return files
}
