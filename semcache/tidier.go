package semcache

import (
	"runtime"
	"sync"
	"time"
)

const (
	// Every search scans the entries that its scope's graph has yet to take in,
	// so adding waits while there are more than this. Restoring waits sooner,
	// which leaves room for fresh answers.
	maxBacklog        = 16_000
	maxRestoreBacklog = 8_000

	// turn is how long the tidier stays with one index before it gives way.
	turn = time.Millisecond
)

// untidy is an [hnsw.Index] of any values.
type untidy interface {
	Backlog() (added, removed int)
	Tidy() bool
}

// tidier keeps the work on graphs off the callers' path. It runs one goroutine,
// and only while there is work. The zero tidier is ready.
type tidier struct {
	mu      sync.Mutex
	waiting map[untidy]bool // nil while no goroutine runs
}

// note is called after each change to an index.
func (t *tidier) note(index untidy) {
	if added, removed := index.Backlog(); added+removed == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.waiting == nil {
		t.waiting = map[untidy]bool{}
		go t.run()
	}
	t.waiting[index] = true
}

func (t *tidier) run() {
	for {
		giveWay()
		index := t.next()
		if index == nil {
			return
		}
		for began := time.Now(); index.Tidy() && time.Since(began) < turn; {
		}
		t.note(index)
	}
}

// next takes any waiting index. With none left, the goroutine must end.
func (t *tidier) next() untidy {
	t.mu.Lock()
	defer t.mu.Unlock()
	for index := range t.waiting {
		delete(t.waiting, index)
		return index
	}
	t.waiting = nil
	return nil
}

// giveWay lets requests go first. The scheduler looks at the network only when
// a processor has nothing to run, or every 10 ms, so a sole one must fall idle.
func giveWay() {
	if runtime.GOMAXPROCS(0) == 1 {
		time.Sleep(turn / 4)
	} else {
		runtime.Gosched()
	}
}

func awaitBacklog(index untidy, most int) {
	for added, _ := index.Backlog(); added > most; added, _ = index.Backlog() {
		time.Sleep(turn)
	}
}
