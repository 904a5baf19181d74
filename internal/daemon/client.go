package daemon

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"

	openai "github.com/sashabaranov/go-openai"
)

// BaseURL is where a [Client] finds the daemon. On a socket the host is a formality.
const BaseURL = "http://sooner"

// A Client talks to a daemon over its socket.
type Client struct{ *http.Client }

// NewClient returns a client of the daemon at a socket.
func NewClient(socket string) *Client {
	return &Client{&http.Client{Transport: &http.Transport{
		MaxIdleConnsPerHost: 1024,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
			if errors.Is(err, fs.ErrPermission) {
				return nil, fmt.Errorf("the socket %s is another user's: run this as the daemon's user", socket)
			} else if err != nil {
				return nil, fmt.Errorf("no daemon answers at %s: start one with `sooner serve` (%w)", socket, errors.Unwrap(err))
			}
			return conn, nil
		},
	}}}
}

// Get calls an admin endpoint, such as "stats", and decodes its answer into out.
func (c *Client) Get(ctx context.Context, name string, out any) error {
	return c.Send(ctx, http.MethodGet, name, nil, out)
}

// Post is Get for an endpoint that takes JSON. out may be nil.
func (c *Client) Post(ctx context.Context, name string, in, out any) error {
	body, err := json.Marshal(in)
	if err != nil {
		return err
	}
	return c.Send(ctx, http.MethodPost, name, bytes.NewReader(body), out)
}

// Send is Get with any method and body.
func (c *Client) Send(ctx context.Context, method, name string, body io.Reader, out any) error {
	req, err := http.NewRequestWithContext(ctx, method, BaseURL+"/sooner/"+name, body)
	if err != nil {
		return err
	}
	res, err := c.Do(req)
	if err != nil {
		return Cause(err)
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK {
		var failure openai.ErrorResponse
		if json.NewDecoder(res.Body).Decode(&failure) != nil || failure.Error == nil {
			return fmt.Errorf("the daemon answered %s", res.Status)
		}
		return errors.New(failure.Error.Message)
	}
	if out == nil {
		return nil
	}
	return json.NewDecoder(res.Body).Decode(out)
}

// Cause strips the made-up URL from a client's error.
func Cause(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}
