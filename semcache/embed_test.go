package semcache

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func always(vector ...float32) embedFunc {
	return func(context.Context, string) ([]float32, error) { return vector, nil }
}

func taking(d time.Duration) embedFunc {
	return func(_ context.Context, text string) ([]float32, error) {
		time.Sleep(d)
		return sumOfWords(text), nil
	}
}

// hanging ignores its context, and returns only when the test ends.
func hanging(t *testing.T) embedFunc {
	return func(context.Context, string) ([]float32, error) {
		<-t.Context().Done()
		return nil, errors.New("too late")
	}
}

func panicking(context.Context, string) ([]float32, error) { panic("out of cheese") }

func TestSelfCheckRefusesBrokenEmbedders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for want, fault := range map[string]embedFunc{
			"the same vector for unrelated texts": always(1, 2, 3),
			"NaN":                                 always(1, float32(math.NaN())),
			"infinity":                            always(1, float32(math.Inf(1))),
			"zeros":                               always(0, 0),
			"size 0":                              always(),
			"size 8193":                           always(make([]float32, maxDim+1)...),
			"panicked: out of cheese":             panicking,
			"did not answer in time":              hanging(t),
			"varying size": func(_ context.Context, text string) ([]float32, error) {
				return sumOfWords(text)[:len(text)], nil
			},
			"different vectors for the same text": func(context.Context, string) ([]float32, error) {
				return sumOfWords(strings.Repeat("a", 1+rand.IntN(1e6))), nil
			},
		} {
			_, err := New[int](t.Context(), (&custom{name: "mine"}).with(fault))
			wantError(t, err, want)
			wantError(t, err, "self-check of mine")
		}
	})
	for want, e := range map[string]Embedder{"no name": &custom{}, "no embedder": nil, "was given": (*Model)(nil)} {
		_, err := New[int](t.Context(), e)
		wantError(t, err, want)
	}
}

func TestEmbedNormalisesACopy(t *testing.T) {
	e := &custom{name: "mine"}
	c := newCache(t, e)
	own := append([]float32{0x3p100, 0x4p100}, make([]float32, 382)...)
	e.with(always(own...))
	if v := embed(t, c, "hello").Vector(); v[0] != 0.6 || v[1] != 0.8 || own[0] != 0x3p100 {
		t.Errorf("got %v, and the embedder's own vector became %v", v[:2], own[:2])
	}
}

func TestTextThatCannotBeReadIsNotSent(t *testing.T) {
	e := &custom{name: "mine"}
	c := newCache(t, e)
	embed(t, c, strings.Repeat("a", otherMaxBytes))
	before := e.calls.Load()
	if _, err := c.Embed(t.Context(), strings.Repeat("a", otherMaxBytes+1)); !errors.Is(err, ErrTooLong) {
		t.Errorf("got %v, want ErrTooLong", err)
	}
	_, err := c.Embed(t.Context(), " \n")
	wantError(t, err, "empty")
	if e.calls.Load() != before || c.Health() != nil {
		t.Errorf("%d calls were made, and health is %v", e.calls.Load()-before, c.Health())
	}
}

// timeEmbed runs on synctest's clock, so its times are exact.
func timeEmbed(ctx context.Context, c *Cache[int]) (time.Duration, error) {
	began := time.Now()
	_, err := c.Embed(ctx, "hello")
	return time.Since(began), err
}

func TestDeadlineScalesWithTheEmbedder(t *testing.T) {
	for usual, want := range map[time.Duration]time.Duration{
		time.Millisecond:       time.Second,
		200 * time.Millisecond: 4 * time.Second,
		2 * time.Second:        10 * time.Second,
	} {
		synctest.Test(t, func(t *testing.T) {
			e := (&custom{name: "mine"}).with(taking(usual))
			c := newCache(t, e)
			e.with(hanging(t))
			if took, err := timeEmbed(t.Context(), c); took != want || !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("usually %v: gave up after %v with %v, want %v", usual, took, err, want)
			}
		})
	}
}

func TestFailingEmbedderRestsAndRecovers(t *testing.T) {
	for _, want := range []string{"did not answer in time", "panicked", "varying size"} {
		synctest.Test(t, func(t *testing.T) {
			e := &custom{name: "mine"}
			c := newCache(t, e)
			e.with(map[string]embedFunc{"did not answer in time": hanging(t), "panicked": panicking, "varying size": always(1)}[want])
			e.calls.Store(0)
			var total time.Duration
			for range 100 {
				took, err := timeEmbed(t.Context(), c)
				wantError(t, err, want)
				total += took
			}
			wantError(t, c.Health(), want)
			if e.calls.Load() != failuresToRest || total > failuresToRest*minDeadline {
				t.Errorf("100 requests made %d calls and waited %v", e.calls.Load(), total)
			}

			e.fault.Store(nil)
			time.Sleep(rest + time.Second)
			if _, err := timeEmbed(t.Context(), c); err != nil || c.Health() != nil {
				t.Errorf("after recovery: %v, and health is %v", err, c.Health())
			}
		})
	}
}

func TestImpatientCallersNeitherHideNorFakeAHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &custom{name: "mine"}
		c := newCache(t, e)
		giveUp := func() {
			for range 5 {
				ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
				if took, err := timeEmbed(ctx, c); took != time.Millisecond || err == nil {
					t.Errorf("returned after %v with %v", took, err)
				}
				cancel()
			}
			time.Sleep(2 * minDeadline)
		}
		e.with(taking(10 * time.Millisecond))
		if giveUp(); c.Health() != nil {
			t.Errorf("a working embedder's health is %v", c.Health())
		}
		e.with(hanging(t))
		giveUp()
		wantError(t, c.Health(), "did not answer in time")
	})
}

func TestOverloadIsShed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &custom{name: "mine"}
		c := newCache(t, e)
		e.with(taking(500 * time.Millisecond))
		var wg sync.WaitGroup
		var served, waited atomic.Int32
		for range 1000 {
			wg.Go(func() {
				switch took, err := timeEmbed(t.Context(), c); {
				case err == nil:
					served.Add(1)
				case !errors.Is(err, ErrBusy) || took > minWait:
					t.Errorf("shed after %v with %v", took, err)
				case took > 0:
					waited.Add(1)
				}
			})
		}
		wg.Wait()
		if served.Load() != otherSlots || waited.Load() > queuePerSlot*otherSlots || c.Health() != nil {
			t.Errorf("%d were served, %d waited in vain, and health is %v", served.Load(), waited.Load(), c.Health())
		}
		embed(t, c, "hello")
	})
}
