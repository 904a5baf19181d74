package account

import (
	"hash/maphash"
	"slices"
	"strings"
	"unicode/utf8"
)

// The log has a shelf for each kind of decision, so that a flood of one cannot push out the others.
const (
	missShelf = iota
	semanticShelf
	repeatShelf // exact hits and joins
	otherShelf  // refusals, audits, look-ups that missed, and requests passed on unread
)

var shelfSizes = [...]int{missShelf: 4096, semanticShelf: 1024, repeatShelf: 2048, otherShelf: 512}

func (d *Decision) shelf() int {
	switch {
	case !d.counts() || d.Outcome == Refused || d.Outcome == Computed:
		return otherShelf
	case d.side() == missSide:
		return missShelf
	case d.Outcome == Semantic:
		return semanticShelf
	}
	return repeatShelf
}

const pageSize = 16

// A page is the unit in which the log is allocated and saved. A slot with no ID is empty.
type page struct {
	decisions [pageSize]Decision
	unsaved   bool
}

// A shelf is a ring of decisions.
type shelf struct {
	pages []*page
	// hashes holds that of each slot's ID. Scanning them takes microseconds, and spares every hit the
	// upkeep of a map.
	hashes []uint32
	next   int
}

func newShelves() (shelves [len(shelfSizes)]shelf) {
	for i, size := range shelfSizes {
		shelves[i] = shelf{pages: make([]*page, size/pageSize), hashes: make([]uint32, size)}
	}
	return shelves
}

var idSeed = maphash.MakeSeed()

func hashID(id string) uint32 { return uint32(maphash.String(idSeed, id)) }

// at returns a slot's decision, or nil.
func (s *shelf) at(slot int) *Decision {
	if p := s.pages[slot/pageSize]; p != nil && p.decisions[slot%pageSize].ID != "" {
		return &p.decisions[slot%pageSize]
	}
	return nil
}

func (s *shelf) put(slot int, d *Decision) *Decision {
	p := &s.pages[slot/pageSize]
	if *p == nil {
		*p = new(page)
	}
	(*p).decisions[slot%pageSize], s.hashes[slot] = *d, hashID(d.ID)
	return &(*p).decisions[slot%pageSize]
}

func (s *shelf) touch(slot int) { s.pages[slot/pageSize].unsaved = true }

// add copies a decision over the oldest, and returns the copy.
func (s *shelf) add(d *Decision) *Decision {
	kept := s.put(s.next, d)
	s.touch(s.next)
	if s.next++; s.next == len(s.hashes) {
		s.next = 0
	}
	return kept
}

// find returns the slot of an ID, or -1.
func (s *shelf) find(id string) int {
	hash := hashID(id)
	for slot, h := range s.hashes {
		if h == hash && s.at(slot) != nil && s.at(slot).ID == id {
			return slot
		}
	}
	return -1
}

// MaxSteps is how many steps the log keeps of one decision.
const MaxSteps = 128

// bound limits the memory that a logged decision holds, and unties it from its caller's.
func (d *Decision) bound() {
	const name, sentence, question = 128, 1024, 2048
	d.Model, d.Label, d.Upstream, d.Traceparent = clip(d.Model, name), clip(d.Label, name), clip(d.Upstream, name), clip(d.Traceparent, name)
	d.FailedFirst.Model = clip(d.FailedFirst.Model, name)
	d.Reason, d.Error = clip(d.Reason, sentence), clip(d.Error, sentence)
	d.Question, d.Nearest = clip(d.Question, question), clip(d.Nearest, question)
	d.Steps = slices.Clone(d.Steps[:min(len(d.Steps), MaxSteps)])
	for i := range d.Steps {
		d.Steps[i].Name = clip(d.Steps[i].Name, maxNameBytes)
	}
}

// clip cuts text to at most so many bytes, between characters.
func clip(text string, most int) string {
	if len(text) <= most {
		return text
	}
	for most > 0 && !utf8.RuneStart(text[most]) {
		most--
	}
	return strings.Clone(text[:most])
}
