package hub

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sooner-llm/sooner/internal/wait"
)

// attempts is how many tries in a row may fail without gaining a byte.
const attempts = 3

// retryPause is the wait between tries. Tests shorten it.
var retryPause = time.Second

// download gathers a model's files in staging, where a later call can resume them, and makes dir
// appear by one rename once all are checked.
func download(ctx context.Context, r *repo, staging, dir string, progress func(done, total int64)) error {
	d := downloader{repo: r, staging: staging}
	modules, err := d.stat(ctx, "modules.json")
	if err != nil {
		return err
	}
	if err := d.get(ctx, modules, func(int64) {}); err != nil {
		return err
	}
	names, err := poolingConfigs(d.partial(modules))
	if err != nil {
		return err
	}
	files, total := []file{modules}, modules.size
	for _, name := range slices.Concat(names, []string{"sentence_bert_config.json"}, essential) {
		f, err := d.stat(ctx, name)
		if err != nil {
			return err
		}
		files, total = append(files, f), total+f.size
	}
	var done int64
	for _, f := range files {
		err := d.get(ctx, f, func(have int64) {
			if progress != nil {
				progress(done+have, total)
			}
		})
		if err != nil {
			return err
		}
		done += f.size
	}
	return d.publish(files, dir)
}

type downloader struct {
	repo    *repo
	staging string
}

// partial is where f's bytes gather. The digest in the name keeps a resumed download from joining
// two versions of a file.
func (d downloader) partial(f file) string {
	return filepath.Join(d.staging, strings.ReplaceAll(f.name, "/", "-")+"."+f.digest)
}

func (d downloader) stat(ctx context.Context, name string) (f file, err error) {
	err = retry(ctx, func() (gained bool, err error) {
		f, err = d.repo.stat(ctx, name)
		return false, err
	})
	return f, err
}

// get completes, checks and syncs f's partial file.
func (d downloader) get(ctx context.Context, f file, progress func(have int64)) error {
	if err := os.MkdirAll(d.staging, 0o700); err != nil {
		return err
	}
	out, err := os.OpenFile(d.partial(f), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer out.Close()
	hash := f.newHash()
	have, err := io.Copy(hash, out)
	if err != nil {
		return err
	}
	progress(min(have, f.size))
	w := io.MultiWriter(out, hash, tally(func(n int) {
		have += int64(n)
		progress(have)
	}))
	err = retry(ctx, func() (gained bool, err error) {
		before := have
		if have < f.size {
			err = d.repo.copy(ctx, w, f, have)
		}
		if _, local := errors.AsType[*os.PathError](err); local {
			err = refusal{err}
		}
		return have > before, err
	})
	if err != nil {
		return err
	}
	if got := hex.EncodeToString(hash.Sum(nil)); got != f.digest {
		out.Close()
		return errors.Join(fmt.Errorf("%s has checksum %s, but the hub declared %s", f.name, got, f.digest), os.Remove(out.Name()))
	}
	return out.Sync()
}

func (d downloader) publish(files []file, dir string) error {
	whole := filepath.Join(d.staging, "model")
	for _, f := range files {
		target := filepath.Join(whole, f.name)
		if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
			return err
		}
		if err := os.Rename(d.partial(f), target); err != nil {
			return err
		}
	}
	if err := writeSums(whole, files); err != nil {
		return err
	}
	// dir exists only if something has damaged an earlier download.
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := os.Rename(whole, dir); err != nil {
		return err
	}
	return os.RemoveAll(d.staging)
}

// poolingConfigs lists the pooling settings that a modules.json refers to.
func poolingConfigs(modulesPath string) ([]string, error) {
	data, err := os.ReadFile(modulesPath)
	if err != nil {
		return nil, err
	}
	var modules []struct{ Path, Type string }
	if err := json.Unmarshal(data, &modules); err != nil {
		return nil, fmt.Errorf("modules.json: %w", err)
	}
	var names []string
	for _, m := range modules {
		if !strings.HasSuffix(m.Type, ".Pooling") {
			continue
		}
		if !filepath.IsLocal(m.Path) {
			return nil, fmt.Errorf("modules.json names %q, which is outside the model", m.Path)
		}
		names = append(names, path.Join(m.Path, "config.json"))
	}
	return names, nil
}

// retry runs try until it succeeds, is refused, or keeps failing with nothing gained.
func retry(ctx context.Context, try func() (gained bool, err error)) error {
	for failures := 1; ; failures++ {
		gained, err := try()
		if gained {
			failures = 0
		}
		if _, refused := errors.AsType[refusal](err); err == nil || refused || failures == attempts {
			return err
		}
		if !wait.Sleep(ctx, retryPause, nil) {
			return context.Cause(ctx)
		}
	}
}
