package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand"
	"os"
	"os/exec"
	"runtime"
	"time"

	coder "github.com/coder/hnsw"
	"golang.org/x/sys/unix"

	"github.com/sooner-llm/sooner/internal/hnsw"
)

// step is one piece of work. Ids are rows of the vector file.
type step struct {
	Remove []int `json:"remove"`
	Add    []int `json:"add"`
	Search []int `json:"search"`
	Beam   int   `json:"beam"`
}

type outcome struct {
	Found   []int   `json:"found"` // for each search, an id or -1
	Seconds float64 `json:"seconds"`
	Bytes   int     `json:"bytes"` // the index's size after a step that only adds
}

type contender func(step) (outcome, error)

func cpuTime() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &t)
	return time.Duration(t.Nano())
}

func heapBytes() int {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}

// inProcess times a Go index. A panic ends the step with an error.
func inProcess(remove, add func(id int), search func(id, beam int) int) contender {
	return func(s step) (o outcome, err error) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer func() {
			if p := recover(); p != nil {
				err = fmt.Errorf("panic: %v", p)
			}
		}()
		if s.Remove == nil && s.Add != nil {
			before := heapBytes()
			defer func() { o.Bytes = heapBytes() - before }()
		}
		began := cpuTime()
		for _, id := range s.Remove {
			remove(id)
		}
		for _, id := range s.Add {
			add(id)
		}
		for _, id := range s.Search {
			o.Found = append(o.Found, search(id, s.Beam))
		}
		o.Seconds = (cpuTime() - began).Seconds()
		return o, nil
	}
}

// newSooner starts from float32 like the others, so quantising is in its times.
func newSooner(index *hnsw.Index[int], vectors [][]float32) contender {
	entries := make([]*hnsw.Entry[int], len(vectors))
	tidy := func() {
		for index.Tidy() {
		}
	}
	return inProcess(
		func(id int) { index.Remove(entries[id]); tidy() },
		func(id int) { entries[id] = index.Add(hnsw.Quantize(vectors[id]), id); tidy() },
		func(id, beam int) int {
			return index.Search(hnsw.Query[int]{Vector: hnsw.Quantize(vectors[id]), K: 1, Floor: -1, Beam: beam})[0].Value
		})
}

func newCoder(vectors [][]float32) contender {
	graph := coder.NewGraph[int]()
	graph.Rng = rand.New(rand.NewSource(1))
	return inProcess(
		func(id int) { graph.Delete(id) },
		func(id int) { graph.Add(coder.MakeNode(id, append([]float32(nil), vectors[id]...))) },
		func(id, beam int) int {
			graph.EfSearch = beam
			for _, node := range graph.Search(vectors[id], 1) {
				return node.Key
			}
			return -1
		})
}

// newHnswlib starts peer.py, which times itself. It exits when stop is closed.
func newHnswlib(python, vectorFile string, entries int, keep bool) (c contender, stop io.Closer, err error) {
	kept := ""
	if keep {
		kept = fmt.Sprintf("%s.%d.hnswlib", vectorFile, entries)
	}
	cmd := exec.Command(python, "peer.py", vectorFile, fmt.Sprint(dim), fmt.Sprint(entries), kept)
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, nil, err
	}
	steps, outcomes := json.NewEncoder(stdin), json.NewDecoder(stdout)
	return func(s step) (o outcome, err error) {
		if err = steps.Encode(s); err == nil {
			err = outcomes.Decode(&o)
		}
		return o, err
	}, stdin, cmd.Start()
}
