package store

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"
)

// logHeader is the size of the header that starts Badger's logs.
const logHeader = 20

// inspect returns the store's tables, once it has made sure that Badger can open them.
func inspect(dir string) (tables []*tableFile, err error) {
	found := map[string][]string{}
	for _, file := range listFiles(dir) {
		path, ext := filepath.Join(dir, file.Name()), filepath.Ext(file.Name())
		// Badger fails on a log that a crash left without even a header.
		if (ext == ".mem" || ext == ".vlog") && file.Size() < logHeader {
			err = errors.Join(err, os.Remove(path))
		} else if file.Size() > 0 {
			found[ext] = append(found[ext], path)
		}
	}
	if err != nil {
		return nil, err
	}
	listed, err := listedTables(dir)
	if errors.Is(err, fs.ErrNotExist) && found[".sst"] == nil {
		return nil, nil // a new store
	} else if err != nil {
		return nil, err
	}
	var newest uint64
	for name := range listed {
		file, err := openTableFile(dir, name)
		if err != nil {
			return nil, err
		}
		tables, newest = append(tables, file), max(newest, file.newest)
	}
	if len(found[".sst"]) > len(listed) && manifestIsCut(dir, found[".mem"], newest) {
		return nil, errors.New("the manifest does not list every table")
	}
	return tables, nil
}

// manifestIsCut tells tables that the manifest has lost from those that a crash left unfinished.
// Badger would delete either kind. newest is the last write in the listed tables.
func manifestIsCut(dir string, logs []string, newest uint64) bool {
	var starts []uint64
	for _, log := range logs {
		if version, ok := firstWrite(log); ok {
			starts = append(starts, version)
		}
	}
	// A log holds the latest count, so only the gap before it shows the loss.
	if starts != nil {
		return slices.Min(starts) > newest+1
	}
	_, counted := readCount(dir)
	return !counted && logs == nil
}

// firstWrite returns the version of a log's first record. Badger numbers its writes in a row.
func firstWrite(log string) (version uint64, ok bool) {
	file, err := os.Open(log)
	if err != nil {
		return 0, false // Badger will fail on it too
	}
	defer file.Close()
	// A record starts with two bytes of flags, the lengths of its key and value, and its expiry.
	record := bufio.NewReaderSize(io.NewSectionReader(file, logHeader+2, 2*MaxKey), 2*MaxKey)
	var fields [3]uint64
	for i := range fields {
		if fields[i], err = binary.ReadUvarint(record); err != nil {
			return 0, false
		}
	}
	key, err := record.Peek(int(min(fields[0], 2*MaxKey)))
	version = y.ParseTs(key)
	return version, err == nil && version > 0
}

// listedTables returns the names of the table files that make up the store.
func listedTables(dir string) (map[string]bool, error) {
	file, err := os.Open(filepath.Join(dir, badger.ManifestFilename))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	manifest, _, err := badger.ReplayManifestFile(file, 0, badger.Options{})
	names := map[string]bool{}
	for id := range manifest.Tables {
		names[table.IDToFilename(id)] = true
	}
	return names, err
}
