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
	files := map[string]int{}
	for _, file := range listFiles(opts.Dir) {
		if file.Size() > 0 {
			files[filepath.Ext(file.Name())]++
		}
	}
	file, err := os.Open(filepath.Join(opts.Dir, badger.ManifestFilename))
	if errors.Is(err, fs.ErrNotExist) && files[".sst"] == 0 {
		return nil // a new store
	} else if err != nil {
		return err
	}
	defer file.Close()
	manifest, _, err := badger.ReplayManifestFile(file, opts.ExternalMagicVersion, opts)
	if err != nil {
		return err
	}
	// A crash leaves unlisted tables, but also a memtable's log. Without one the manifest was cut.
	if files[".mem"] == 0 && files[".sst"] > len(manifest.Tables) {
		return errors.New("the manifest does not list every table")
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
