//go:build linux

package main

import (
	"bytes"
	"crypto/sha256"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/sooner-llm/sooner/internal/upstream"
)

// roleVariable makes this program one of the benchmark's own servers, so that each has its own CPU time.
const roleVariable = "PEERS_ROLE"

func play(role, socket, address, providerURL string) error {
	target, err := url.Parse(providerURL)
	if err != nil {
		return err
	}
	handler := map[string]http.Handler{"provider": &provider{}, "handler": http.HandlerFunc(bare), "proxy": proxy(target)}[role]
	failed := make(chan error)
	for _, at := range [][2]string{{"unix", socket}, {"tcp", address}} {
		l, err := net.Listen(at[0], at[1])
		if err != nil {
			return err
		}
		go func() { failed <- http.Serve(l, handler) }()
	}
	return <-failed
}

// bare is the floor of a hit. It discards the body, so the query says whether to stream.
func bare(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	answer := recorded(form{path: r.URL.Path, stream: r.URL.RawQuery != ""})
	w.Header()["Content-Type"] = answer.contentType
	_, _ = w.Write(answer.body)
}

// proxy is the floor of a call: warm connections, and no buffer made for a copy.
func proxy(target *url.URL) http.Handler {
	p := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: upstream.NewTransport(),
		BufferPool: upstream.CopyBuffers,
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Unless the body is read first, ReverseProxy cuts some responses short.
		body := make([]byte, max(r.ContentLength, 0))
		_, _ = io.ReadFull(r.Body, body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		p.ServeHTTP(w, r)
	})
}

// walkAndHash is the floor of reading a body that is already in memory.
func walkAndHash(body []byte) error {
	_ = sha256.Sum256(body)
	return jsontext.NewDecoder(bytes.NewBuffer(body), jsontext.AllowDuplicateNames(true)).SkipValue()
}
