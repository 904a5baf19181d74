// Package probe times real calls to an upstream, on new connections and on used ones.
package probe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/upstream"
	"github.com/sooner-llm/sooner/internal/wire"
)

// A Result holds the median times of one model at one upstream.
type Result struct {
	Upstream string `json:"upstream"`
	Model    string `json:"model"`
	Cold     Times  `json:"cold"` // each on a new connection
	Warm     Times  `json:"warm"`
	Failures int    `json:"failures"`
	Error    string `json:"error,omitempty"` // the last failure's
}

// Times splits a call. FirstToken counts from its start, so it includes the three before it.
type Times struct {
	Calls           int           `json:"calls"` // that succeeded
	DNS             time.Duration `json:"dns"`
	TCP             time.Duration `json:"tcp"`
	TLS             time.Duration `json:"tls"`
	FirstToken      time.Duration `json:"first_token"`
	Generation      time.Duration `json:"generation"`
	TokensPerSecond float64       `json:"tokens_per_second"`
}

// A Subject is what to probe. Request sends it a prompt as a stream.
type Subject struct {
	Upstream, Model string
	Request         func(ctx context.Context, prompt string) (*http.Request, error)
}

// Run makes some cold and as many warm calls to each subject. The subjects take turns, so that a
// slow minute does not fall on one of them.
func Run(ctx context.Context, subjects []Subject, calls int) []Result {
	results := make([]Result, len(subjects))
	samples := make([][2][]Times, len(subjects))
	for range calls {
		for i, s := range subjects {
			transport := upstream.NewTransport()
			for warm := range 2 {
				t, err := call(ctx, transport, s)
				if err != nil {
					results[i].Failures, results[i].Error = results[i].Failures+1, err.Error()
					break // the next call would not be warm
				}
				samples[i][warm] = append(samples[i][warm], t)
			}
			transport.CloseIdleConnections()
		}
	}
	for i, s := range subjects {
		r := &results[i]
		r.Upstream, r.Model, r.Cold, r.Warm = s.Upstream, s.Model, medians(samples[i][0]), medians(samples[i][1])
	}
	return results
}

func call(ctx context.Context, transport http.RoundTripper, s Subject) (Times, error) {
	// The changing start keeps any cache on the way from answering.
	prompt := fmt.Sprintf("[%d] Write the numbers from 1 to 30, separated by spaces, and nothing else.", time.Now().UnixNano())
	began := time.Now()
	res, err := upstream.Call(ctx, upstream.Plan{
		Transport: transport, Dialect: wire.Chat, Stream: true, Timeouts: upstream.Timeouts{Total: time.Minute},
		Targets: []upstream.Target{{
			Endpoint: upstream.NewEndpoint(s.Upstream, upstream.Limits{}), Model: s.Model,
			Request: func(ctx context.Context) (*http.Request, error) { return s.Request(ctx, prompt) },
		}},
	})
	if err != nil {
		return Times{}, err
	}
	defer res.Close()
	if !res.Streamed() {
		return Times{}, fmt.Errorf("the upstream answered %d, with no stream", res.Status)
	}
	t := Times{DNS: res.DNS, TCP: res.Connect, TLS: res.TLS, FirstToken: time.Since(began)}
	for err == nil {
		_, err = res.Next()
	}
	t.Generation = time.Since(began) - t.FirstToken
	answer, incomplete := res.Answer()
	if !errors.Is(err, io.EOF) || incomplete != nil {
		return Times{}, err
	}
	// Hidden reasoning is billed as output but comes before the first token, so bound the count by
	// the text that was seen.
	tokens := res.Generated() / 4
	if answer.Usage.Known {
		tokens = min(answer.Usage.Output, res.Generated())
	}
	t.TokensPerSecond = account.Speed(tokens-1, t.Generation) // the first token ended the wait
	return t, nil
}

func medians(all []Times) Times {
	return Times{
		Calls:           len(all),
		DNS:             median(all, func(t Times) time.Duration { return t.DNS }),
		TCP:             median(all, func(t Times) time.Duration { return t.TCP }),
		TLS:             median(all, func(t Times) time.Duration { return t.TLS }),
		FirstToken:      median(all, func(t Times) time.Duration { return t.FirstToken }),
		Generation:      median(all, func(t Times) time.Duration { return t.Generation }),
		TokensPerSecond: median(all, func(t Times) float64 { return t.TokensPerSecond }),
	}
}

func median[T time.Duration | float64](all []Times, field func(Times) T) T {
	if len(all) == 0 {
		return 0
	}
	values := make([]T, len(all))
	for i, t := range all {
		values[i] = field(t)
	}
	slices.Sort(values)
	return (values[len(all)/2] + values[(len(all)-1)/2]) / 2
}
