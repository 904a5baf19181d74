package semcache

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/edsrzf/mmap-go"
	"golang.org/x/sync/errgroup"

	"github.com/sooner-llm/sooner/internal/verify"
)

// A Memo is an [Embedder] for running the same texts through many caches, as tuning does. It embeds
// each once and verifies each pair once, and the caches decide as they would without it.
type Memo struct {
	Embedder
	checked *embedder
	texts   map[string]*remembered

	// Token vectors take some 30 KB a question, so they are kept in a mapped temporary file.
	file   *os.File
	mapped mmap.MMap

	mu       sync.RWMutex
	verdicts map[weighing]*weighed
}

type remembered struct {
	question *Question // nil if err is not
	err      error
	took     time.Duration
	at       int64 // in the file
}

// NewMemo embeds the texts on all cores. progress may be nil. Close the Memo after the caches that use
// it, and before e.
func NewMemo(ctx context.Context, e Embedder, texts []string, progress func(done, total int)) (*Memo, error) {
	checked, err := newEmbedder(ctx, e)
	if err != nil {
		return nil, err
	}
	m := &Memo{Embedder: e, checked: checked, texts: map[string]*remembered{}, verdicts: map[weighing]*weighed{}}
	for _, text := range texts {
		m.texts[text] = new(remembered)
	}
	if m.file, err = os.CreateTemp("", "sooner-vectors-"); err != nil {
		return nil, err
	}
	_ = os.Remove(m.file.Name()) // where an open file can be removed, even a crash leaves nothing
	if err := m.fill(ctx, progress); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	checked.memo = m
	return m, nil
}

func (m *Memo) fill(ctx context.Context, progress func(done, total int)) error {
	var done, size atomic.Int64
	group, working := errgroup.WithContext(ctx)
	if group.SetLimit(otherSlots / 4); m.checked.model != nil {
		group.SetLimit(runtime.GOMAXPROCS(0))
	}
	for text, r := range m.texts {
		if working.Err() != nil {
			break
		}
		group.Go(func() error {
			if progress != nil {
				defer func() { progress(int(done.Add(1)), len(m.texts)) }()
			}
			began := time.Now()
			work, err := m.checked.prepare(text)
			if r.err = err; err != nil {
				return nil // a cache would skip this text too
			}
			ctx, cancel := context.WithTimeout(working, probeDeadline)
			defer cancel()
			r.question, err = work(ctx)
			if r.took = time.Since(began); err != nil || r.question.encoding == nil {
				return err
			}
			return m.spill(r, &size)
		})
	}
	if err := group.Wait(); err != nil || ctx.Err() != nil || size.Load() == 0 {
		return errors.Join(err, context.Cause(ctx))
	}
	var err error
	if m.mapped, err = mmap.Map(m.file, mmap.RDONLY, 0); err != nil {
		return err
	}
	for _, r := range m.texts {
		if q, dim := r.question, m.checked.dim; q != nil {
			all := unsafe.Slice((*float32)(unsafe.Pointer(&m.mapped[r.at])), (2+len(q.encoding.Tokens))*dim)
			q.vector, q.encoding.Vector, q.encoding.TokenVectors = all[:dim:dim], all[dim:2*dim:2*dim], all[2*dim:]
		}
	}
	return nil
}

func (m *Memo) spill(r *remembered, size *atomic.Int64) error {
	q := r.question
	all := slices.Concat(q.vector, q.encoding.Vector, q.encoding.TokenVectors)
	data := unsafe.Slice((*byte)(unsafe.Pointer(&all[0])), 4*len(all))
	q.vector, q.encoding.Vector, q.encoding.TokenVectors = nil, nil, nil
	r.at = size.Add(int64(len(data))) - int64(len(data))
	if _, err := m.file.WriteAt(data, r.at); err != nil {
		return fmt.Errorf("keeping the vectors (TMPDIR names another folder): %w", err)
	}
	return nil
}

// Embed returns a text's vector, which the caller must not change.
func (m *Memo) Embed(ctx context.Context, text string) ([]float32, error) {
	q, err := m.checked.embed(ctx, text, newLookup)
	if err != nil {
		return nil, err
	}
	return q.vector, nil
}

// Close removes the temporary file.
func (m *Memo) Close() (err error) {
	if m.mapped != nil {
		err = m.mapped.Unmap()
	}
	err = errors.Join(err, m.file.Close())
	_ = os.Remove(m.file.Name()) // it is usually gone by now
	return err
}

type meterKey struct{}

// Meter returns a context under which the time that the Memo saves is added to *saved, so that a
// look-up can be timed as if there were none. Use it for one look-up at a time.
func (*Memo) Meter(ctx context.Context, saved *time.Duration) context.Context {
	return context.WithValue(ctx, meterKey{}, saved)
}

func meter(ctx context.Context, took time.Duration) {
	if saved, ok := ctx.Value(meterKey{}).(*time.Duration); ok {
		*saved += took
	}
}

// A weighing is all that a verdict depends on. A threshold's value is not, since the search applies it.
type weighing struct {
	asked, stored string
	level         verify.Level
	raw, tuned    bool
	fitted        string // a digest
}

type weighed struct {
	verdict verify.Verdict
	encoded bool // it needed the token vectors
	took    time.Duration
}

// weigh remembers v.weigh. It still asks for the token vectors, because a look-up may compute only so many.
func (m *Memo) weigh(ctx context.Context, v *verification, s *stored, similarity float32) (verify.Verdict, error) {
	key := weighing{v.asked.text, s.text, v.level, v.threshold != 0, v.minScore != 0, v.fitted.digest()}
	m.mu.RLock()
	known := m.verdicts[key]
	m.mu.RUnlock()
	if known == nil {
		began := time.Now()
		verdict, encoded, err := v.weigh(ctx, s, similarity)
		if err == nil {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.verdicts[key] = &weighed{verdict, encoded, time.Since(began)}
		}
		return verdict, err
	}
	if meter(ctx, known.took); !known.encoded {
		return known.verdict, nil
	}
	_, err := v.encoding(ctx, s)
	return known.verdict, err
}
