package bench

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"time"
)

// keptReplies is the file that holds a live replay's answers, each from the moment it is paid for.
type keptReplies struct {
	file    *os.File // nil if there is none
	earlier map[string]keptReply
}

type keptReply struct {
	Call       string        `json:"call"`
	Form       string        `json:"form"`
	Body       []byte        `json:"body"`
	FirstToken time.Duration `json:"first_token"`
	Total      time.Duration `json:"total"`
}

// open reads what an earlier run kept, and makes sure that more can be, before any is paid for.
func (k *keptReplies) open(path string) error {
	if path == "" {
		return nil
	}
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	k.earlier = map[string]keptReply{}
	for line := range bytes.Lines(text) {
		var r keptReply
		if json.Unmarshal(line, &r) == nil { // a line that a crash cut short is asked for again
			k.earlier[r.Call] = r
		}
	}
	k.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	return err
}

// callName holds all that makes a call the same in another run. The URL is hashed, since it may hold a key.
func callName(req *http.Request, c call) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%d %q %q %s", c.request.line, req.URL, c.model, c.request.bodyFor(c.model))))
}

func (k *keptReplies) find(req *http.Request, c call) (reply, bool) {
	r, found := k.earlier[callName(req, c)]
	return reply{status: http.StatusOK, form: r.Form, body: r.Body, timing: timing{r.FirstToken, r.Total}}, found
}

// add gives up on a failed write: the run has the answer, and to fail the call would pay for it again.
func (k *keptReplies) add(req *http.Request, c call, r reply) {
	if k.file != nil {
		line, _ := json.Marshal(keptReply{callName(req, c), r.form, r.body, r.firstToken, r.total})
		_, _ = fmt.Fprintf(k.file, "\n%s", line) // the break comes first, to end any line that was cut short
	}
}

func (k *keptReplies) close() error {
	if k.file == nil {
		return nil
	}
	return k.file.Close()
}
