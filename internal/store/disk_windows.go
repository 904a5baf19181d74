package store

import (
	"io/fs"

	"golang.org/x/sys/windows"
)

func freeSpace(dir string) (free uint64, err error) {
	path, err := windows.UTF16PtrFromString(dir)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(path, &free, nil, nil)
	}
	return free, err
}

// allocated is the length, since Badger's files are not sparse here.
func allocated(file fs.FileInfo) int64 { return file.Size() }
