package router

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/sooner-llm/sooner/internal/access"
)

// maxBody limits a request that Sooner reads. Providers take about half as much.
const maxBody = 100 << 20

var errTooLarge = fmt.Errorf("the request is larger than %d MiB", maxBody>>20)

func (x *exchange) readBody(req *http.Request) ([]byte, error) {
	const trusted = 4 << 20 // of a declared length, before the bytes have come
	if err := access.KeepBody(x.ctx); err != nil {
		return nil, err
	}
	switch {
	case req.Body == nil:
		return nil, nil
	case req.ContentLength > maxBody:
		return nil, errTooLarge
	case req.ContentLength > 0 && req.ContentLength <= trusted:
		x.body = slices.Grow(x.body[:0], int(req.ContentLength))[:req.ContentLength]
		_, err := io.ReadFull(req.Body, x.body)
		return x.body, err
	}
	body, err := io.ReadAll(io.LimitReader(req.Body, maxBody+1))
	if len(body) > maxBody {
		return nil, errTooLarge
	}
	return body, err
}

// refuseBody turns down a request whose body could not be read or, for the reason in code, used.
func (x *exchange) refuseBody(code string, cause error) *reply {
	switch {
	case errors.Is(cause, errTooLarge):
		return x.refuse(http.StatusRequestEntityTooLarge, "too_large", cause)
	case errors.Is(cause, access.ErrNoRoom):
		refusal := x.refuse(http.StatusServiceUnavailable, "no_room", cause)
		x.out.Del("X-Should-Retry")
		x.out.Set("Retry-After", "1")
		return refusal
	}
	return x.refuse(http.StatusBadRequest, code, cause)
}

// withBody returns a copy of a request whose body has been read.
func withBody(req *http.Request, body []byte) *http.Request {
	closeBody(req)
	out := *req
	out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	out.Body, _ = out.GetBody()
	out.ContentLength, out.TransferEncoding = int64(len(body)), nil
	if len(body) == 0 {
		out.Body = http.NoBody
	}
	return &out
}

func closeBody(req *http.Request) {
	if req.Body != nil {
		req.Body.Close()
	}
}
