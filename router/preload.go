package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/sooner-llm/sooner/internal/configfile"
	"github.com/sooner-llm/sooner/internal/table"
)

// preloadTTL is long because known answers change when their owner says so, by version or tag.
const preloadTTL = 30 * 24 * time.Hour

var preloadColumns = table.Columns{
	"question": "questions prompt query q 问题 問題 提问 提問 标准问题 標準問題",
	"answer":   "answers response reply a 答案 回答 回复 回覆 标准答案 標準答案",
	"ttl":      "lifetime 有效期",
	"tags":     "tag 标签 標籤",
}

// Preloaded is the result of [Router.Preload].
type Preloaded struct {
	Stored int `json:"stored"`
	// TTL is the life of the rows that gave none of their own.
	TTL time.Duration `json:"ttl"`
	// Skipped says why each other row was not stored, as in "line 7: not stored: the answer holds a secret".
	Skipped []string `json:"skipped,omitempty"`
}

// Preload stores known answers for [Router.Answer] and [Router.Lookup], from CSV, TSV or JSON Lines
// with the columns question and answer. q gives the scope, version, tags and lifetime, which is 30
// days unless set. A row's own ttl replaces that, and its own tags are added.
//
// The whole file is checked first: if the error is [ErrInvalid], nothing was stored.
func (r *Router) Preload(ctx context.Context, q Query, file io.Reader) (Preloaded, error) {
	q.TTL, q.Question = cmp.Or(q.TTL, preloadTTL), "?"
	result := Preloaded{TTL: q.TTL}
	if _, err := r.newQuery(ctx, q); err != nil {
		return result, err
	}
	rows, err := readKnown(q, file)
	if err != nil {
		return result, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	for _, row := range rows {
		refusal, err := r.Store(ctx, row.Query, row.answer, "")
		if err != nil {
			return result, err
		}
		if refusal == "" {
			result.Stored++
		} else {
			result.Skipped = append(result.Skipped, fmt.Sprintf("line %d: %s", row.line, refusal))
		}
		if ctx.Err() != nil {
			return result, context.Cause(ctx)
		}
	}
	return result, nil
}

type known struct {
	Query
	answer string
	line   int
}

func readKnown(q Query, file io.Reader) (rows []known, err error) {
	first := map[string]known{}
	err = table.Read(file, preloadColumns, func(row table.Row) error {
		k, err := knownFrom(q, row)
		if earlier, seen := first[k.Question]; !seen {
			first[k.Question] = k
		} else if earlier.answer != k.answer && err == nil {
			err = fmt.Errorf("line %d gives the same question another answer", earlier.line)
		}
		rows = append(rows, k)
		return err
	})
	return rows, err
}

func knownFrom(q Query, row table.Row) (k known, err error) {
	k = known{q, row.Cells["answer"], row.Line}
	k.Question = strings.TrimSpace(row.Cells["question"])
	if text := row.Cells["ttl"]; text != "" {
		if k.TTL, err = configfile.ParseDuration(text); err != nil || k.TTL == 0 {
			return k, fmt.Errorf("ttl: %w", cmp.Or(err, errors.New("it must be above zero")))
		}
	}
	var tags []string
	if text := row.Cells["tags"]; json.Unmarshal([]byte(text), &tags) != nil {
		tags = strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(",;，；、", r) })
	}
	k.Tags = slices.Concat(q.Tags, tags)
	return k, cmp.Or(
		unless(k.Question != "", `no question: the file needs the columns "question" and "answer"`),
		unless(k.answer != "", `no answer: the file needs the columns "question" and "answer"`),
		unless(max(len(k.Question), len(k.answer)) <= maxQueryText, "a question or answer is longer than %d MiB", maxQueryText>>20),
		k.check())
}
