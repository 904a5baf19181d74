package bench

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"sync"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json"
	"github.com/sooner-llm/sooner/internal/table"
)

type verdict int8

const (
	unknown verdict = iota
	same
	different
)

func verdictOf(isSame bool) verdict {
	if isSame {
		return same
	}
	return different
}

// A pair is two questions, in either order.
type pair struct{ a, b string }

func newPair(a, b string) pair { return pair{min(a, b), max(a, b)} }

func pairOf(m match) pair { return newPair(m.asked.question, m.stored.question) }

// turn is a pair's place in the queue for the judge. It is as good as random and the same for all
// settings, so their samples overlap and each is fair.
func (p pair) turn() uint64 { return xxhash.Sum64String(p.a + "\x00" + p.b) }

// labels holds the verdicts that a judge or a person gave. One who could not tell leaves unknown.
type labels struct {
	mu       sync.Mutex // for keep
	verdicts map[pair]verdict
	path     string
	file     *os.File
}

// openLabels reads the verdicts so far. A judge, if there is one, is left the pairs that others could not tell.
func openLabels(path, judge string) (*labels, error) {
	l := &labels{verdicts: map[pair]verdict{}, path: path}
	if info, err := os.Stat(path); path == "" || errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return l, nil
	}
	text, err := table.Open(path, "")
	if err == nil {
		err = table.Read(text, table.Columns{"a": "", "b": "", "same": "label", "by": ""}, func(row table.Row) error {
			p, cell := newPair(row.Cells["a"], row.Cells["b"]), row.Cells["same"]
			if l.verdicts[p] = unknown; p.a == "" || row.JSON == nil {
				return errors.New(`want JSON Lines with "a", "b" and "same"`)
			} else if cell == "" {
				if judge != "" && row.Cells["by"] != judge {
					delete(l.verdicts, p)
				}
				return nil
			}
			isSame, err := table.Bool(cell)
			l.verdicts[p] = verdictOf(isSame)
			return err
		})
	}
	if err != nil {
		return nil, fmt.Errorf("the verdicts in %s: %w", path, err)
	}
	return l, nil
}

// open makes sure that verdicts can be kept, before any is paid for.
func (l *labels) open() (err error) {
	if l.path != "" && l.file == nil {
		l.file, err = os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	}
	return err
}

// keep writes a verdict down at once, as a row of a file of pairs.
func (l *labels) keep(m match, v verdict, by string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.verdicts[pairOf(m)] = v; l.file == nil {
		return nil
	}
	row := struct {
		A    string `json:"a"`
		B    string `json:"b"`
		Same *bool  `json:"same"`
		By   string `json:"by"`
	}{m.stored.question, m.asked.question, nil, by}
	if v != unknown {
		row.Same = new(v == same)
	}
	line, err := json.Marshal(row)
	if err == nil {
		_, err = l.file.Write(append(line, '\n'))
	}
	return err
}

func (l *labels) close() error {
	if l.file == nil {
		return nil
	}
	return l.file.Close()
}

// catchAll has the classes whose rows share nothing but the lack of a better one.
var catchAll = map[string]bool{
	"other": true, "others": true, "misc": true, "unknown": true, "none": true, "null": true, "nan": true, "n/a": true, "#n/a": true,
	"-": true, "oos": true, "fallback": true, "其他": true, "其它": true, "未知": true, "无": true, "無": true,
}

// given is what the traffic's own labels say.
func given(m match) verdict {
	switch {
	case m.asked.same != nil:
		return verdictOf(*m.asked.same)
	case m.asked.class == m.stored.class && catchAll[m.asked.class]:
	case m.asked.class != "" && m.stored.class != "":
		return verdictOf(m.asked.class == m.stored.class)
	}
	return unknown
}

func (l *labels) of(m match) verdict { return cmp.Or(given(m), l.verdicts[pairOf(m)]) }

func (l *labels) waiting(m match) bool {
	if given(m) != unknown {
		return false
	}
	_, asked := l.verdicts[pairOf(m)]
	return !asked
}

// sample returns the verdicts that may count towards a run's wrong share. Of those bought, that is the
// ones ahead of the first gap in the queue: the rest were bought for other settings, and would make a
// loose setting look as safe as the strict one whose hits were judged.
func (l *labels) sample(matches []match) []verdict {
	gap := uint64(math.MaxUint64)
	for _, m := range matches {
		if l.waiting(m) {
			gap = min(gap, pairOf(m).turn())
		}
	}
	verdicts := make([]verdict, len(matches))
	for i, m := range matches {
		if verdicts[i] = given(m); verdicts[i] == unknown && pairOf(m).turn() < gap {
			verdicts[i] = l.verdicts[pairOf(m)]
		}
	}
	return verdicts
}
