// Package hub finds a sentence-transformers model: in a folder, in the user's cache, or on the
// Hugging Face hub, from which it is fetched once.
package hub

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

const (
	// Default reads English, both Chinese scripts and some fifty other languages.
	Default = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
	// English is a fifth of the download and half of the work.
	English = "sentence-transformers/all-MiniLM-L6-v2"
)

// essential are the files without which a folder is not a model.
var essential = []string{"config.json", "tokenizer.json", "model.safetensors"}

var modelName = regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*$`)

// Fetch returns the folder that holds a model. An existing folder is returned as it is. A name of
// the form owner/model is downloaded into the cache unless it is there and sound, in which case the
// network is not touched. Processes that fetch the same model share one download.
//
// progress may be nil. It is called on the caller's goroutine with counts of bytes, and only by
// the process that downloads.
func Fetch(ctx context.Context, nameOrFolder string, progress func(done, total int64)) (dir string, err error) {
	info, err := os.Stat(nameOrFolder)
	switch {
	case err == nil && info.IsDir():
		if err := checkFolder(nameOrFolder); err != nil {
			return "", err
		}
		return nameOrFolder, nil
	case err == nil:
		return "", fmt.Errorf("model %q is a file; name the folder that holds %s", nameOrFolder, strings.Join(essential, ", "))
	case !modelName.MatchString(nameOrFolder):
		return "", fmt.Errorf("model %q is neither a Hugging Face name (owner/model) nor a folder: %w", nameOrFolder, err)
	}
	if dir, err = fetchNamed(ctx, nameOrFolder, progress); err != nil {
		return "", fmt.Errorf("fetch model %s: %w (retry with `sooner fetch`, set HF_ENDPOINT to a mirror, "+
			"or name a folder that holds the model)", nameOrFolder, err)
	}
	return dir, nil
}

// PackDir returns the folder in the cache that holds the encoder's packed weights, creating it if
// need be.
func PackDir() (string, error) {
	dir, err := cachePath("packed")
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", cacheError(err)
	}
	return dir, nil
}

func fetchNamed(ctx context.Context, name string, progress func(done, total int64)) (string, error) {
	dir, err := cachePath("models", name)
	if err != nil {
		return "", err
	}
	flaw := checkDownload(dir)
	if flaw == nil {
		return dir, nil
	}
	if _, absent := os.Stat(dir); absent != nil {
		flaw = fmt.Errorf("it is not in %s", dir)
	}
	if offline() {
		return "", fmt.Errorf("%w, and HF_HUB_OFFLINE is set", flaw)
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return "", cacheError(err)
	}
	// No model's name holds a "~", so these neighbours of dir are never another model's.
	lock := flock.New(dir + "~lock")
	defer lock.Close()
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return "", fmt.Errorf("lock %s: %w", lock.Path(), err)
	}
	if checkDownload(dir) == nil {
		return dir, nil
	}
	repo, err := newRepo(name)
	if err != nil {
		return "", err
	}
	defer repo.client.CloseIdleConnections()
	if err := download(ctx, repo, dir+"~partial", dir, progress); err != nil {
		return "", fmt.Errorf("%w, and the download failed: %w", flaw, err)
	}
	return dir, nil
}

func checkFolder(dir string) error {
	for _, name := range essential {
		if _, err := os.Stat(filepath.Join(dir, name)); errors.Is(err, os.ErrNotExist) {
			return fmt.Errorf("model folder %s lacks %s; it needs %s", dir, name, strings.Join(essential, ", "))
		} else if err != nil {
			return err
		}
	}
	return nil
}

func cachePath(elem ...string) (string, error) {
	root := os.Getenv("SOONER_CACHE_DIR")
	if root == "" {
		user, err := os.UserCacheDir()
		if err != nil {
			return "", cacheError(err)
		}
		root = filepath.Join(user, "sooner")
	}
	return filepath.Join(root, filepath.Join(elem...)), nil
}

func cacheError(err error) error {
	return fmt.Errorf("no cache folder: %w; set SOONER_CACHE_DIR to one that can be written", err)
}

// offline reads HF_HUB_OFFLINE as Hugging Face's own client does.
func offline() bool {
	return slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(os.Getenv("HF_HUB_OFFLINE")))
}
