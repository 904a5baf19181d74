package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"
)

// StatusCancelled is the status of a call whose caller left, as in nginx.
const StatusCancelled = 499

// Error is a failure with no upstream response to pass on.
type Error struct {
	// Status is 429 for a full queue, 499 for a cancelled context, 503 for an
	// open circuit, 504 for a timeout and otherwise 502.
	Status     int
	Code       string
	Message    string // without keys, or a URL's query or userinfo
	RetryAfter time.Duration
	Report

	cause error
}

func (e *Error) Error() string { return e.Message }

// Unwrap returns the cause, whose text has not been cleaned of secrets.
func (e *Error) Unwrap() error { return e.cause }

// Reasons for which an attempt ends early.
var (
	errQueueFull = errors.New("too many calls are waiting")
	errOpen      = errors.New("it keeps failing, so calls to it are paused")
	errLost      = errors.New("another call answered first")
	errTooLarge  = errors.New("the reply is too large")
)

// timeout names one of the Timeouts. It is the reason when that one runs out.
type timeout string

const (
	connectTimeout    timeout = "connect"
	firstTokenTimeout timeout = "first_token"
	stallTimeout      timeout = "stall"
	totalTimeout      timeout = "total"
)

func (t timeout) Error() string {
	return "the " + strings.ReplaceAll(string(t), "_", "-") + " timeout ran out"
}

func (timeout) Unwrap() error { return context.DeadlineExceeded }

var urlSecrets = regexp.MustCompile(`(//)[^/\s"]*@|\?[^\s"]+`)

// newError describes a failure at e. sent holds the request's headers, if any.
func newError(e *Endpoint, cause error, sent http.Header) *Error {
	message := fmt.Sprintf("upstream %s: %v", e.name, cause)
	for _, name := range []string{"Authorization", "Api-Key", "X-Api-Key"} {
		if words := strings.Fields(sent.Get(name)); len(words) > 0 {
			message = hide(message, words[len(words)-1])
		}
	}
	err := &Error{Status: http.StatusBadGateway, Code: "upstream_failed", Message: urlSecrets.ReplaceAllString(message, "$1"), cause: cause}
	switch kind, timedOut := errors.AsType[timeout](cause); {
	case timedOut:
		err.Status, err.Code = http.StatusGatewayTimeout, string(kind)+"_timeout"
	case errors.Is(cause, context.DeadlineExceeded):
		err.Status, err.Code = http.StatusGatewayTimeout, "deadline_exceeded"
	case errors.Is(cause, context.Canceled):
		err.Status, err.Code = StatusCancelled, "cancelled"
	case errors.Is(cause, errQueueFull):
		err.Status, err.Code, err.RetryAfter = http.StatusTooManyRequests, "queue_full", time.Second
	case errors.Is(cause, errOpen):
		err.Status, err.Code, err.RetryAfter = http.StatusServiceUnavailable, "circuit_open", cooldown
	case errors.Is(cause, errTooLarge):
		err.Code = "reply_too_large"
	}
	return err
}

// hide spares placeholders such as "x", which would garble the message.
func hide(message, key string) string {
	if len(key) < 6 {
		return message
	}
	return strings.ReplaceAll(message, key, "[key]")
}
