package demo

import (
	"context"
	"io"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/semcache"
)

func start(t *testing.T, c router.Config) *Demo {
	c.Semantic.Strictness = semcache.Off
	d, err := Start(c, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(d.Close)
	return d
}

func TestBustleFillsTheLogUntilItIsStopped(t *testing.T) {
	d := start(t, router.Config{})
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	telling := func(d router.Decision) bool {
		return d.Error == "" && d.Steps != nil && d.Question != "" && d.Label != "" && d.Cost.USD > 0
	}
	go func() {
		for ctx.Err() == nil && !slices.ContainsFunc(d.Router.Decisions(100, nil), telling) {
			time.Sleep(20 * time.Millisecond)
		}
		stop()
	}()
	if d.Bustle(ctx); !slices.ContainsFunc(d.Router.Decisions(100, nil), telling) {
		t.Errorf("the log holds %+v", d.Router.Decisions(100, nil))
	}
}

func TestBustleSparesARealUpstream(t *testing.T) {
	provider := &sim.Provider{}
	upstream := httptest.NewServer(provider)
	defer upstream.Close()
	ctx, stop := context.WithTimeout(t.Context(), 5*time.Second)
	defer stop()
	if start(t, router.Config{Upstream: upstream.URL + "/v1", Small: "mini", Large: "maxi"}).Bustle(ctx); provider.Count() > 0 {
		t.Errorf("it got %d calls", provider.Count())
	}
}
