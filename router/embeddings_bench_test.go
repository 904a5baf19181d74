//go:build unix

package router_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"syscall"
	"testing"

	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/router"
)

// discard is a response that goes nowhere.
type discard struct{ header http.Header }

func (d discard) Header() http.Header       { return d.header }
func (discard) WriteHeader(int)             {}
func (discard) Write(p []byte) (int, error) { return len(p), nil }

func processNanos() int64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only on a bad argument
	return usage.Utime.Nano() + usage.Stime.Nano()
}

// BenchmarkEmbeddings is the handler's cost for vectors of 1,536 dimensions. A miss includes reading
// a ready answer from a local socket. A converted hit was stored in the other encoding.
func BenchmarkEmbeddings(b *testing.B) {
	for _, n := range []int{1, 2048} {
		request := func(encoding string) []byte {
			body, _ := json.Marshal(batchOf(numbered(n, 0), object{"encoding_format": encoding, "dimensions": 1536}))
			return body
		}
		for _, c := range []struct{ stored, asked, name, control string }{
			{"base64", "base64", "hit", ""}, {"float", "base64", "converted", ""}, {"base64", "base64", "miss", "no-cache"},
			{"float", "float", "hit", ""}, {"base64", "float", "converted", ""}, {"float", "float", "miss", "no-cache"},
		} {
			b.Run(fmt.Sprintf("%d/%s/%s", n, c.asked, c.name), func(b *testing.B) {
				answer := httptest.NewRecorder()
				new(sim.Provider).ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/v1/embeddings", bytes.NewReader(request(c.stored))))
				provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					_, _ = io.Copy(io.Discard, r.Body)
					_, _ = w.Write(answer.Body.Bytes())
				}))
				defer provider.Close()
				r, err := router.New(router.Config{Upstream: provider.URL, Semantic: exactOnly})
				if err != nil {
					b.Fatal(err)
				}
				defer r.Close()
				req := httptest.NewRequest(http.MethodPost, "/v1/embeddings", nil)
				req.Header.Set("Cache-Control", c.control)
				send := func(body []byte) (outcome string) {
					w := discard{http.Header{}}
					req.Body, req.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
					r.ServeHTTP(w, req)
					return w.header.Get("Sooner-Decision")
				}
				send(request(c.stored))
				body := request(c.asked)
				b.ReportAllocs()
				before := processNanos()
				for b.Loop() {
					if outcome := send(body); (outcome == "exact") != (c.control == "") {
						b.Fatal(outcome)
					}
				}
				b.ReportMetric(float64(processNanos()-before)/float64(b.N), "cpu-ns/op")
				if entries := r.Stats().Entries; entries != n {
					b.Fatalf("%d entries", entries)
				}
			})
		}
	}
}
