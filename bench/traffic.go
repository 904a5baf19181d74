package bench

import (
	"bytes"
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/sooner-llm/sooner/internal/table"
	"github.com/sooner-llm/sooner/internal/wire"
)

// Traffic is a file of requests, with whatever it says of their times, answers and labels.
type Traffic struct {
	name     string
	digest   uint64
	requests []*request
	timed    bool
	graded   bool // some rows say how well the small model answered
	notes    []string
}

// A request is one row, or half of a row that holds a pair.
type request struct {
	topic
	line    int
	at      time.Time
	tenant  string
	header  http.Header
	model   string
	system  string
	body    []byte // nil for a bare prompt
	dialect wire.Dialect
	acts    bool // on a conversation or a server of tools, so it is never sent again

	class   string
	opening bool  // the first of a pair, which is asked only to be stored
	same    *bool // on the second of a pair
	grade   *grade

	answer            *wire.Answer // nil if none was recorded
	lengths           [2]int       // of the small and the large model's answers, in tokens, if known
	failed            bool
	firstToken, total time.Duration
}

// A topic is a question in its setting: the tenant, system prompt, history and parameters.
type topic struct {
	setting  uint64
	question string
}

// A grade is how well each model answered, from 0 to 1.
type grade struct{ small, large float64 }

//go:embed sample.csv
var sample []byte

// Sample returns a small model-labelled morning of a shop's traffic, in English and Chinese.
func Sample() *Traffic {
	t, err := Read("the built-in sample", bytes.NewReader(sample))
	if err != nil {
		panic(err) // the file is part of the build
	}
	t.notes = append(t.notes, "The sample is made up and model-labelled. It shows the commands, and forecasts nobody's traffic.")
	return t
}

// Read reads a daemon's recording, JSON Lines of requests, OpenAI batch files, or a table of prompts or
// of pairs. docs/bench.md lists the columns. Several files are one stream, and a batch's results are
// matched with its requests.
func Read(name string, files ...io.Reader) (*Traffic, error) {
	r := reader{Traffic: &Traffic{name: name}, byID: map[string]*request{}, results: map[string]string{}, reused: map[string]bool{}, answers: map[*request]string{}}
	for i, file := range files {
		if err := table.Read(file, columns, r.add); err != nil && len(files) > 1 {
			return nil, fmt.Errorf("%s, file %d: %w", name, i+1, err)
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	if err := r.finish(); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return r.Traffic, nil
}

func (r *reader) finish() error {
	if r.requests == nil {
		return errors.New("it holds only a batch's results: give the batch's input file too")
	}
	for id, result := range r.results {
		if q := r.byID[id]; q == nil {
			return fmt.Errorf("no request has the custom_id %.40q of a result", id)
		} else if r.reused[id] {
			return fmt.Errorf("several requests have the custom_id %.40q, so its result cannot be matched: give one batch at a time", id)
		} else if err := q.readResponse(result); err != nil {
			return fmt.Errorf("the result for %.40q: %w", id, err)
		}
	}
	r.noteClasses()
	r.noteLoneSettings()
	r.noteActs()
	r.classesFromAnswers()

	// A row without a time comes with the one before it. A recording is in the order of the answers.
	last := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	if i := slices.IndexFunc(r.requests, func(q *request) bool { return !q.at.IsZero() }); i >= 0 {
		r.timed, last = true, r.requests[i].at
	}
	for _, q := range r.requests {
		last = cmp.Or(q.at, last)
		q.at, r.graded = last, r.graded || q.grade != nil
	}
	slices.SortStableFunc(r.requests, func(a, b *request) int { return a.at.Compare(b.at) })

	digest := xxhash.New()
	for _, q := range r.requests {
		fmt.Fprintln(digest, q.topic)
	}
	r.digest = digest.Sum64()
	return nil
}

// noteClasses warns that a column such as "category" is trusted, however broad it is.
func (r *reader) noteClasses() {
	classes := map[string]bool{}
	for _, q := range r.requests {
		classes[q.class] = true
	}
	if delete(classes, ""); len(classes) > 0 {
		r.notes = append(r.notes, fmt.Sprintf("A hit counts as right if both rows have the same class, of the file's %d. Classes that hold several answers hide wrong hits.", len(classes)))
	}
}

func (r *reader) noteActs() {
	if i := slices.IndexFunc(r.requests, func(q *request) bool { return q.acts }); i >= 0 {
		r.notes = append(r.notes, fmt.Sprintf("Rows that change a conversation, a container or an MCP server, or run in the background, are never sent to a real upstream. The first is on line %d.", r.requests[i].line))
	}
}

// noteLoneSettings explains traffic that can have no hit, as when a log has put an id in each request.
func (r *reader) noteLoneSettings() {
	settings := map[uint64]bool{}
	for _, q := range r.requests {
		settings[q.setting] = true
	}
	if len(settings) == len(r.requests) && len(settings) > 1 {
		r.notes = append(r.notes, `No two requests share a tenant, history and parameters, so none can hit. If a log has added fields of its own, put each request under "request".`)
	}
}

// classesFromAnswers takes rows with one answer for one class. That fits a log of canned answers, and
// not one of a model's own words, which hardly ever recur.
func (r *reader) classesFromAnswers() {
	first, shared := map[string]string{}, 0
	for _, q := range r.requests {
		if answer := r.answers[q]; answer == "" || q.class != "" {
			continue
		} else if question, seen := first[answer]; !seen {
			first[answer] = q.question
		} else if question != q.question {
			shared++
		}
	}
	switch {
	case len(first) == 0:
	case shared*10 < len(first):
		r.notes = append(r.notes, "Different prompts hardly ever have the same answer, so the answers are not taken for labels.")
	default:
		r.notes = append(r.notes, "The answers are the labels: a hit is right only if both rows have the very same answer.")
		for q, answer := range r.answers {
			q.class = cmp.Or(q.class, answer)
		}
	}
}

// bodyFor returns the request as it would be sent to a model.
func (q *request) bodyFor(model string) []byte {
	if q.body == nil {
		return wire.ChatRequest(model, q.system, q.question)
	}
	if model != q.model {
		if parsed, err := q.dialect.Parse(q.body); err == nil {
			return q.dialect.Rewrite(parsed, wire.Edits{Model: model})
		}
	}
	return q.body
}

func counted(requests []*request) (n int) {
	for _, q := range requests {
		if !q.opening {
			n++
		}
	}
	return n
}
