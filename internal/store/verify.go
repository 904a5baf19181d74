package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/ristretto/v2/z"
)

// logHeader is the size of the header that starts Badger's logs.
const logHeader = 20

// removeStubs removes logs that a crash left without even a header. Badger fails on them.
func removeStubs(dir string) error {
	for _, file := range listFiles(dir) {
		if ext := filepath.Ext(file.Name()); (ext == ".mem" || ext == ".vlog") && file.Size() < logHeader {
			if err := os.Remove(filepath.Join(dir, file.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

// verifyTables reads every table in the manifest. Badger would open them on other goroutines, where
// a panic over a damaged one ends the process, and would pass over a damaged block in silence,
// which could bring back what an invalidation removed.
func verifyTables(opts badger.Options) error {
	file, err := os.Open(filepath.Join(opts.Dir, badger.ManifestFilename))
	isTable := func(file fs.FileInfo) bool { return filepath.Ext(file.Name()) == ".sst" }
	if errors.Is(err, fs.ErrNotExist) && !slices.ContainsFunc(listFiles(opts.Dir), isTable) {
		return nil // a new store
	} else if err != nil {
		return err
	}
	defer file.Close()
	manifest, _, err := badger.ReplayManifestFile(file, opts.ExternalMagicVersion, opts)
	if err != nil {
		return err
	}
	for id := range manifest.Tables {
		if err := verifyTable(table.NewFilename(id, opts.Dir), opts.BlockSize); err != nil {
			return fmt.Errorf("%s: %w", table.IDToFilename(id), err)
		}
	}
	return nil
}

func verifyTable(path string, blockSize int) error {
	file, err := z.OpenMmapFile(path, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close(-1)
	t, err := table.OpenTable(file, table.Options{BlockSize: blockSize, Compression: options.None})
	if err != nil {
		return err
	}
	return t.VerifyChecksum()
}

// refusedBySystem tells errors that say nothing about the data. Badger flattens what it wraps, so
// only the text is left to go by.
func refusedBySystem(err error) bool {
	refusals := []syscall.Errno{syscall.EACCES, syscall.EPERM, syscall.EROFS, syscall.ENOSPC, syscall.EMFILE, syscall.ENOMEM}
	return slices.ContainsFunc(refusals, func(e syscall.Errno) bool { return strings.Contains(err.Error(), e.Error()) })
}
