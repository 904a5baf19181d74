package upstream

import (
	"net"
	"net/http"
	"time"
)

// NewTransport returns a transport that keeps its connections warm, since a
// new one costs several round trips before the first token.
func NewTransport() *http.Transport {
	// A dial outlives the request that began it. Timeouts.Connect bounds the
	// request's wait, and this bounds the dial.
	const abandonDial = time.Minute
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: abandonDial}).DialContext,
		TLSHandshakeTimeout: abandonDial,
		MaxIdleConnsPerHost: defaultConcurrency,
		IdleConnTimeout:     10 * time.Minute,
		DisableCompression:  true, // a compressor may hold tokens back
		ForceAttemptHTTP2:   true,
		// All calls share one HTTP/2 connection, so a dead one must be found early.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second, PingTimeout: 10 * time.Second},
	}
}
