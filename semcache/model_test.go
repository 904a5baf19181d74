package semcache

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/sooner-llm/sooner/internal/hub"
	"github.com/sooner-llm/sooner/internal/hub/hubtest"
)

// TestMain skips the example, which cannot skip itself, if its model cannot be
// had. The other tests of that model then fail in CI.
func TestMain(m *testing.M) {
	if _, err := hub.Fetch(context.Background(), hub.Default, nil); err != nil {
		_ = flag.Set("test.skip", "^Example")
	}
	m.Run()
}

func loadModel(tb testing.TB, name string) *Model {
	tb.Helper()
	m, err := Load(tb.Context(), hubtest.Model(tb, name), nil)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { m.Close() })
	return m
}

func TestDefaultModelServesRewordingsOnly(t *testing.T) {
	c := newCache(t, loadModel(t, hub.Default))
	for v, text := range []string{"How do I lock my card?", "What is 15% of 80?", "怎么重置我的密码？"} {
		c.Add(here, embed(t, c, text), v)
	}
	for text, want := range map[string]int{"How can I lock my card?": 0, "What's 15% of 80?": 1, "如何重置我的密码？": 2} {
		if r := lookUp(t, c, text, Options[int]{}); !r.Hit || r.Value != want {
			t.Errorf("%s: got %+v, want a hit on %d", text, r, want)
		}
	}
	for _, text := range []string{"How do I unlock my card?", "What is 15% of 90?", "How do I reset my password?"} {
		if r := lookUp(t, c, text, Options[int]{}); r.Hit || r.Reason == "" {
			t.Errorf("%s: got %+v, want a miss", text, r)
		}
	}
}

func TestModelNeverTruncates(t *testing.T) {
	m := loadModel(t, hub.English)
	c := newCache(t, m)
	fits := strings.Repeat("a ", m.encoder.MaxTokens()-2) // two tokens frame the text
	if _, err := m.Embed(t.Context(), fits); err != nil {
		t.Error(err)
	}
	for want, text := range map[string]string{"tokens, and": fits + "a", "bytes, and": strings.Repeat("a ", 1<<20)} {
		_, err := c.Embed(t.Context(), text)
		if wantError(t, err, want); !errors.Is(err, ErrTooLong) || c.Health() != nil {
			t.Errorf("got %v and health %v, want ErrTooLong and none", err, c.Health())
		}
	}
}

func TestTokenVectorsAreRecomputedWithinBounds(t *testing.T) {
	const stored, asked = "How do I lock my card?", "How can I lock my card?"
	c := newCache(t, loadModel(t, hub.English))
	old, q := embed(t, c, stored), embed(t, c, asked)
	// With a cancelled context nothing can be encoded, so only what is cached can hit.
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()

	c.Add(here, old, 1)
	fresh := c.Lookup(cancelled, here, q, Options[int]{})
	if !fresh.Hit {
		t.Fatalf("a recent entry: %+v", fresh)
	}
	if err := c.Restore(here, stored, old.MarshalVector(), 1); err != nil {
		t.Fatal(err)
	}
	if r := c.Lookup(cancelled, here, q, Options[int]{}); r.Hit || !strings.HasPrefix(r.Reason, "not verified") {
		t.Errorf("a restored entry that cannot be encoded: %+v", r)
	}
	for _, ctx := range []context.Context{t.Context(), cancelled} {
		if r := c.Lookup(ctx, here, q, Options[int]{}); !r.Hit || r.Score != fresh.Score {
			t.Errorf("a restored entry: got %+v, want %+v", r, fresh)
		}
	}

	c.encodings = newEncodings(3 * bytesOf(old.encoding))
	for v := range 10 {
		c.Add(here, old, v)
	}
	if n := c.encodings.cache.Len(); n != 3 {
		t.Errorf("%d encodings are kept in the room for 3", n)
	}
}

func TestReencodingsPerLookupAreBounded(t *testing.T) {
	c := newCache(t, loadModel(t, hub.English))
	v := verification{embedder: c.embedder, encodings: newEncodings(maxEncodingBytes), asked: embed(t, c, question)}
	for i, text := range probes {
		if _, err := v.encoding(t.Context(), &stored{text: text}); (err == nil) != (i < maxReencodings) {
			t.Errorf("candidate %d: %v", i, err)
		}
	}
}

func TestCloseWaitsForCallsInFlight(t *testing.T) {
	m := loadModel(t, hub.English)
	c := newCache(t, m)
	var running, stopped sync.WaitGroup
	for range 4 {
		running.Add(1)
		stopped.Go(func() {
			_, err := m.Embed(t.Context(), question)
			for running.Done(); err == nil; {
				_, err = m.Embed(t.Context(), question)
			}
			wantError(t, err, "closed")
		})
	}
	running.Wait()
	if err := m.Close(); err != nil {
		t.Error(err)
	}
	stopped.Wait()
	_, err := c.Embed(t.Context(), question)
	wantError(t, err, "closed")
}

// BenchmarkHit times the stages of a semantic hit beside the bare encoder.
func BenchmarkHit(b *testing.B) {
	const asked = "What's the daily limit for cash withdrawals from a machine abroad with my debit card?"
	m := loadModel(b, hub.Default)
	c := newCache(b, m)
	c.Add(here, embed(b, c, question), 1)
	q := embed(b, c, asked)
	for _, stage := range []struct {
		name string
		run  func() bool
	}{
		{"Model.Embed", func() bool { _, err := m.Embed(b.Context(), asked); return err == nil }},
		{"Cache.Embed", func() bool { _, err := c.Embed(b.Context(), asked); return err == nil }},
		{"Cache.Lookup", func() bool { return c.Lookup(b.Context(), here, q, Options[int]{}).Hit }},
	} {
		b.Run(fmt.Sprintf("%s/%d tokens", stage.name, len(q.encoding.Tokens)), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if !stage.run() {
					b.Fatal("failed")
				}
			}
		})
	}
}
