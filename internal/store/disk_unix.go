//go:build unix

package store

import (
	"io/fs"
	"syscall"
)

func freeSpace(dir string) (uint64, error) {
	var stat syscall.Statfs_t
	err := syscall.Statfs(dir, &stat)
	return uint64(max(stat.Bavail, 0)) * uint64(stat.Bsize), err //nolint:unconvert // the types differ by system
}

func allocated(file fs.FileInfo) int64 { return file.Sys().(*syscall.Stat_t).Blocks * 512 }
