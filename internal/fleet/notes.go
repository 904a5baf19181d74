package fleet

import "sync"

// Share appends feedback to its journal soon, unless another node does so first.
func (n *Node) Share(note Note) { n.notes.add(note) }

// noteQueue holds the feedback that the store is not known to have.
type noteQueue struct {
	mu    sync.Mutex
	byKey map[string]string
}

func (q *noteQueue) add(notes ...Note) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.byKey == nil {
		q.byKey = map[string]string{}
	}
	for _, note := range notes {
		q.byKey[note.Key] = note.Value
	}
}

func (q *noteQueue) drop(notes []Note) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, note := range notes {
		delete(q.byKey, note.Key)
	}
}

// peek returns a batch, which stays queued in case it is lost on its way.
func (q *noteQueue) peek() (notes []Note) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for key, value := range q.byKey {
		if notes = append(notes, Note{key, value}); len(notes) == batch {
			break
		}
	}
	return notes
}
