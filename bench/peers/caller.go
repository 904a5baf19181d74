//go:build linux

package main

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
)

// An endpoint is where a contender takes one load. It has an address, a transport, work or an excuse.
type endpoint struct {
	process          *process // whose CPU counts
	network, address string
	host             string
	header           http.Header
	expect           map[string]string // of the answer's header
	peer             bool              // its failure is a finding, and not the end of the run
	canned           bool              // it has one answer, and stores nothing

	transport http.RoundTripper
	work      func(body []byte) error // a floor that answers nothing
	cannot    string
}

// A caller is one connection. It asks about a ticket, checks the answer, and says when its text began.
type caller struct {
	ask   func(ticket int) (firstToken time.Time, err error)
	close func() error
}

const patience = 5 * time.Minute

func (e endpoint) dial(l load, question string) (caller, error) {
	body, url := l.body(question), "http://"+cmp.Or(e.host, "localhost")+l.path()
	if e.canned && l.stream {
		url += "?stream"
	}
	req, err := http.NewRequest(http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return caller{}, err
	}
	req.Header = l.header()
	maps.Copy(req.Header, e.header)

	c, message := caller{close: func() error { return nil }}, body
	var send func() (*http.Response, error)
	if e.address == "" {
		send = func() (*http.Response, error) {
			again := *req
			again.Body = io.NopCloser(bytes.NewReader(body))
			return e.transport.RoundTrip(&again)
		}
	} else { // http.Transport would cost more than most of the servers
		var whole bytes.Buffer
		_ = req.Write(&whole) // memory to memory
		conn, err := net.Dial(e.network, e.address)
		if err != nil {
			return c, err
		}
		replies := bufio.NewReader(conn)
		c.close, message = conn.Close, whole.Bytes()
		send = func() (*http.Response, error) {
			_ = conn.SetDeadline(time.Now().Add(patience)) // a closed connection fails the write too
			if _, err := conn.Write(message); err != nil {
				return nil, err
			}
			return http.ReadResponse(replies, nil)
		}
	}

	places := ticketPlaces(message)
	checker := checker{lines: bufio.NewReaderSize(nil, 16<<10)}
	c.ask = func(ticket int) (time.Time, error) {
		if e.canned {
			ticket = 0
		}
		digits := withTicket([]byte(noTicket), ticket)
		for _, place := range places {
			copy(place, digits)
		}
		if e.work != nil {
			return time.Time{}, e.work(body)
		}
		res, err := send()
		if err != nil {
			return time.Time{}, err
		}
		defer res.Body.Close()
		for name, want := range e.expect {
			if got := res.Header.Get(name); got != want {
				return time.Time{}, fmt.Errorf("%s is %q, want %q", name, got, want)
			}
		}
		return checker.check(res, l.stream, bytes.Replace(answerBytes, []byte(noTicket), digits, 1))
	}
	return c, nil
}

var answerBytes = []byte(answerText)

// ticketPlaces lets a megabyte be sent again without being copied.
func ticketPlaces(message []byte) (places [][]byte) {
	for {
		i := bytes.Index(message, []byte(ticketWord+noTicket))
		if i < 0 {
			return places
		}
		message = message[i+len(ticketWord):]
		places = append(places, message[:len(noTicket)])
	}
}

type checker struct {
	lines *bufio.Reader
	got   bytes.Buffer
}

func (c *checker) check(res *http.Response, stream bool, want []byte) (firstToken time.Time, err error) {
	c.got.Reset()
	if stream && res.StatusCode == http.StatusOK {
		firstToken, err = c.readStream(res.Body)
	} else {
		_, err = c.got.ReadFrom(res.Body)
	}
	got := c.got.Bytes()
	if err == nil && (res.StatusCode != http.StatusOK || !bytes.Contains(got, want) || stream && len(got) != len(want)) {
		err = fmt.Errorf("%w: got %s, %.600q, want %.40q…", errWrong, res.Status, got, want)
	}
	return firstToken, err
}

// readStream joins the text of a stream in any of the dialects.
func (c *checker) readStream(body io.Reader) (firstToken time.Time, err error) {
	c.lines.Reset(body)
	for {
		line, err := c.lines.ReadSlice('\n')
		if err == io.EOF {
			return firstToken, nil
		} else if err != nil {
			return firstToken, err
		}
		if !bytes.HasPrefix(line, []byte("data: {")) {
			continue
		}
		var event struct {
			Choices []struct {
				Delta struct {
					Content string `json:"content"`
				} `json:"delta"`
			} `json:"choices"`
			Delta any `json:"delta"`
		}
		if err := json.Unmarshal(line[len("data: "):], &event); err != nil {
			return firstToken, err
		}
		text, _ := event.Delta.(string)
		if block, ok := event.Delta.(map[string]any); ok {
			text, _ = block["text"].(string)
		} else if len(event.Choices) > 0 {
			text = event.Choices[0].Delta.Content
		}
		if c.got.WriteString(text); text != "" && firstToken.IsZero() {
			firstToken = time.Now()
		}
	}
}
