package router

import (
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/wire"
	"github.com/sooner-llm/sooner/policy"
	"github.com/sooner-llm/sooner/prefix"
)

// maxRecording is the size at which a recording stops, so that a forgotten one cannot fill the disk.
const maxRecording = 2 << 30

// recorder appends traffic to a file, a line of JSON for each request.
type recorder struct {
	mu   sync.Mutex
	file *os.File
	size int64
	log  *slog.Logger
}

// A recording holds no header but Sooner's own controls and the API's version and betas, and so no credential.
type recording struct {
	Time     time.Time         `json:"time"`
	API      wire.API          `json:"api,omitzero"`
	Tenant   string            `json:"tenant"`
	Headers  map[string]string `json:"headers,omitempty"`
	Request  jsontext.Value    `json:"request"`
	Response jsontext.Value    `json:"response,omitzero"`
	Outcome  account.Outcome   `json:"outcome"`
	Status   int               `json:"status"`
	// The times are those of the call that made the answer, in nanoseconds.
	FirstToken int64 `json:"first_token"`
	Total      int64 `json:"total"`
}

// open switches to a file, or with "" to none. Opening the same path again follows a rotation.
func (rec *recorder) open(path string, log *slog.Logger) error {
	var file *os.File
	var size int64
	if path != "" {
		var err error
		if file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
			return fmt.Errorf("record: %w", err)
		}
		if info, err := file.Stat(); err == nil {
			size = info.Size()
		}
	}
	rec.mu.Lock()
	defer rec.mu.Unlock()
	rec.stop(nil)
	rec.file, rec.size, rec.log = file, size, log
	return nil
}

func (rec *recorder) stop(cause error) {
	if rec.file == nil {
		return
	}
	if cause = errors.Join(cause, rec.file.Close()); cause != nil {
		rec.log.Warn("sooner: recording has stopped", "cause", cause)
	}
	rec.file = nil
}

func (rec *recorder) add(x *exchange) {
	if x.send == nil || x.dialect == nil || x.d.Abandoned || !x.mayKeepText() {
		return
	}
	chain := prefix.NewChain()
	defer chain.Close()
	chain.AddString(*x.router.verdicts.salt.Load(), string(x.credential[:]), x.opt.Tenant)
	tenant := chain.Link()
	line := recording{
		Time: x.d.Time, API: x.dialect.API(), Tenant: hex.EncodeToString(tenant[:8]), Headers: x.opt.header(), Request: x.send.Body,
		Outcome: x.d.Outcome, Status: x.d.Status, FirstToken: int64(x.d.FirstToken), Total: int64(x.d.Total),
	}
	for name := range x.header {
		if x.set.kindOf(name) == featureHeader {
			line.Headers[name] = strings.Join(x.header[name], ",")
		}
	}
	if e := x.answered; e != nil {
		if policy.HoldsSecret(e.answer.Body) {
			return
		}
		line.Response, line.Total = e.answer.Body, int64(e.total)
		if line.FirstToken = int64(e.firstToken); e.firstToken == 0 {
			line.FirstToken = line.Total
		}
	}
	data, err := json.Marshal(line)
	if err != nil {
		return // an answer that is not strict JSON would keep the whole file from being read
	}

	rec.mu.Lock()
	defer rec.mu.Unlock()
	if rec.size += int64(len(data)) + 1; rec.size > maxRecording {
		rec.stop(fmt.Errorf("the file has reached %d GiB", maxRecording>>30))
	} else if rec.file != nil {
		if _, err := rec.file.Write(append(data, '\n')); err != nil {
			rec.stop(err)
		}
	}
}

// header spells the options that decide a hit as headers.
func (o *Options) header() map[string]string {
	header := map[string]string{}
	set := func(name, value string, given bool) {
		if given {
			header[name] = value
		}
	}
	set("Sooner-Tags", strings.Join(o.Tags, ","), o.Tags != nil)
	set("Sooner-Version", strings.Join(o.versions, " "), o.versions != nil)
	set("Sooner-TTL", o.TTL.String(), o.TTL != 0)
	set("Sooner-Strictness", string(o.Strictness), o.Strictness != "")
	set("Cache-Control", fmt.Sprint("max-age=", int64(o.MaxAge.Seconds())), o.MaxAge != 0)
	set("Cache-Control", "no-cache", o.NoCache)
	return header
}
