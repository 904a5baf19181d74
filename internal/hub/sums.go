package hub

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// sumsFile lists a downloaded model's files, each with the checksum and size that the hub declared.
// Its own time is when they last passed.
const sumsFile = "sooner.sums"

func (f file) newHash() hash.Hash {
	if !gitHash.MatchString(f.digest) {
		return sha256.New()
	}
	h := sha1.New()
	fmt.Fprintf(h, "blob %d\x00", f.size)
	return h
}

func writeSums(dir string, files []file) error {
	var text []byte
	for _, f := range files {
		text = fmt.Appendf(text, "%s %d %q\n", f.digest, f.size, f.name)
	}
	return os.WriteFile(filepath.Join(dir, sumsFile), text, 0o600)
}

// checkDownload finds what has happened to a model's files since they came. Weights with a few
// wrong bytes would load, and make wrong vectors. It reads only files that have been written to.
func checkDownload(dir string) error {
	if err := checkFolder(dir); err != nil {
		return err
	}
	path := filepath.Join(dir, sumsFile)
	sums, err := os.Stat(path)
	if err != nil {
		return nil //nolint:nilerr // a model may have come without sums
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	began, reread := time.Now(), false
	for line := range strings.Lines(string(text)) {
		var f file
		if _, err := fmt.Sscanf(line, "%s %d %q", &f.digest, &f.size, &f.name); err != nil {
			return fmt.Errorf("%s is damaged", path)
		}
		target := filepath.Join(dir, f.name)
		if info, err := os.Stat(target); err == nil && info.Size() == f.size && !info.ModTime().After(sums.ModTime()) {
			continue
		}
		if err := f.check(target); err != nil {
			return err
		}
		reread = true
	}
	if reread {
		_ = os.Chtimes(path, began, began) // a read-only cache is read again next time
	}
	return nil
}

func (f file) check(path string) error {
	in, err := os.Open(path)
	if err != nil {
		return err
	}
	defer in.Close()
	h := f.newHash()
	if _, err := io.Copy(h, in); err != nil {
		return err
	}
	if hex.EncodeToString(h.Sum(nil)) != f.digest {
		return fmt.Errorf("%s is damaged: it no longer has the checksum that the hub declared", path)
	}
	return nil
}
