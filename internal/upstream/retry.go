package upstream

import (
	"errors"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/sooner-llm/sooner/internal/wire"
)

const (
	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 2 * time.Second
	longWait     = 2 * time.Second  // a last resort goes before a longer wait
	maxWait      = 10 * time.Second // a longer wait is left to the caller
)

// remedy is what may help after a failed attempt.
type remedy int

const (
	tryAgain     remedy = iota // the same target later, or another now
	tryElsewhere               // another target
	giveUp                     // the request itself is at fault
)

func (a *attempt) remedy() remedy {
	if !a.started() || errors.Is(a.err, errTooLarge) {
		return tryElsewhere
	}
	if !a.replied {
		return tryAgain
	}
	r := &a.response
	advice, complaint := r.Header.Get("X-Should-Retry"), wire.ComplaintIn(r.errorText())
	switch status := r.Status; {
	case a.keyRefused(), status == http.StatusPaymentRequired, complaint == wire.NoCredit, complaint == wire.HeldElsewhere:
		return tryElsewhere
	case advice == "true":
		return tryAgain
	case status == http.StatusOK && complaint == wire.BadRequest: // a stream that had begun could not be a 400
		return giveUp
	case status == http.StatusOK, status == http.StatusRequestTimeout, status == http.StatusConflict,
		status == http.StatusTooManyRequests, status >= 500:
		if advice == "false" {
			return tryElsewhere
		}
		return tryAgain
	case status == http.StatusNotFound, status/100 == 3:
		return tryElsewhere
	}
	return giveUp
}

func (a *attempt) keyRefused() bool {
	return a.response.Status == http.StatusUnauthorized || a.response.Status == http.StatusForbidden
}

// outage reports whether a failure says that the target is down for everybody.
// An error under status 200 does not, as it often stands for one tenant's 4xx.
func (a *attempt) outage() bool {
	if status := a.response.Status; a.replied || status > http.StatusOK {
		return status >= 500 && status != http.StatusNotImplemented
	}
	return a.started() && !errors.Is(a.err, errLost) && !errors.Is(a.err, errTooLarge)
}

// pause returns how long to leave a target alone after its nth failure.
func pause(h http.Header, n int) time.Duration {
	if asked, ok := retryAfter(h); ok {
		return asked
	}
	limit := min(firstBackoff<<min(n-1, 10), maxBackoff)
	return limit/2 + rand.N(limit/2)
}

func retryAfter(h http.Header) (time.Duration, bool) {
	if d, ok := parseWait(h.Get("Retry-After-Ms"), time.Millisecond); ok {
		return d, true
	}
	if date, err := http.ParseTime(h.Get("Retry-After")); err == nil {
		return max(time.Until(date), 0), true
	}
	return parseWait(h.Get("Retry-After"), time.Second)
}

func parseWait(text string, unit time.Duration) (time.Duration, bool) {
	n, err := strconv.ParseFloat(text, 64)
	if err == nil && n >= 0 {
		return time.Duration(min(n*float64(unit), float64(time.Hour))), true
	}
	return 0, false
}
