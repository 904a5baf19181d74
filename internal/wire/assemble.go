package wire

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
)

var errUnfinished = errors.New("the stream ended before its answer did")

// assembly is what every dialect's Assembler keeps of a stream.
type assembly struct {
	merger
	doc       document
	generated int
	ended     bool // its terminator has come
	defect    defect
	err       error
}

func (a *assembly) Generated() int { return a.generated }

// terminates takes in the line at which OpenAI's SDKs stop reading, whatever has come before it.
func (a *assembly) terminates(e *Event) bool {
	if string(bytes.TrimSpace(e.Data)) == terminator && string(e.name) != "error" {
		e.Last, a.ended = true, true
	}
	return e.Last
}

// read returns an event's object, unless it has none or reports an error.
func (a *assembly) read(e *Event) (object value, ok bool) {
	data := bytes.TrimSpace(e.Data)
	switch {
	case string(e.name) == "error":
		a.fail(e, reported(data))
		return value{}, false
	case len(data) == 0:
		return value{}, false
	case a.ended || a.doc.parse(e.Data) != nil || a.doc.root().kind() != '{':
		a.lossy = true
		return value{}, false
	}
	if err := failure(a.doc.root()); err != nil {
		a.fail(e, err)
		return value{}, false
	}
	if a.doc.ambiguity() != nil {
		a.defect = max(a.defect, ambiguous)
	}
	return a.doc.root(), true
}

func reported(report []byte) error {
	return fmt.Errorf("the provider reported an error: %.200s", report)
}

func (a *assembly) fail(e *Event, err error) {
	e.Failed, a.err = true, cmp.Or(a.err, err)
}

// judge gives an answer the defects of its stream, and the stream's usage if it has lost its own.
func (a *assembly) judge(answer *Answer, usage Usage) *Answer {
	answer.defect = max(answer.defect, a.defect)
	if !a.ended {
		answer.defect = max(answer.defect, unterminated)
	}
	if a.lossy {
		answer.defect, answer.Usage = unmerged, cmp.Or(answer.Usage, usage)
	}
	return answer
}
