package prefix

import (
	"strings"
	"testing"
	"time"
)

var manual = strings.Repeat("Follow the manual. ", 500)

func trail(credential byte, parts ...string) *Trail {
	t := NewTrail(Key{credential})
	for _, part := range parts {
		t.Add([]byte(part))
	}
	return t
}

func TestWarmthIsPerPlaceCredentialAndTime(t *testing.T) {
	var w Warmth
	now := time.Unix(1e9, 0)
	w.Learn(trail(1, manual, "first"), "a", 0, now)
	next := trail(1, manual, "second")
	if sent, cached := w.Share(next, "a", now); sent < 0.99 || cached != 0 {
		t.Errorf("before any count: sent %v, cached %v", sent, cached)
	}
	for name, share := range map[string]func() (float64, float64){
		"other place":      func() (float64, float64) { return w.Share(next, "b", now) },
		"other credential": func() (float64, float64) { return w.Share(trail(2, manual), "a", now) },
		"other start":      func() (float64, float64) { return w.Share(trail(1, "x"+manual), "a", now) },
		"long idle":        func() (float64, float64) { return w.Share(next, "a", now.Add(time.Hour)) },
	} {
		if sent, _ := share(); sent != 0 {
			t.Errorf("%s: %v is warm", name, sent)
		}
	}
}

func TestWarmthLearnsFromCachedCounts(t *testing.T) {
	var w Warmth
	now, prompt := time.Unix(1e9, 0), trail(1, manual)
	w.Learn(prompt, "a", 0, now)
	now = now.Add(20 * time.Minute)
	w.Learn(prompt, "a", 1, now)
	if _, cached := w.Share(prompt, "a", now.Add(20*time.Minute)); cached < 0.99 {
		t.Errorf("a prefix that outlived 20 minutes is expected %v cached after as long again", cached)
	}
	for range 10 {
		w.Learn(prompt, "a", 0, now)
	}
	if _, cached := w.Share(prompt, "a", now); cached > 0.1 {
		t.Errorf("a place that keeps nothing is expected %v cached", cached)
	}
}

func TestChangingStartIsNoticed(t *testing.T) {
	var w Warmth
	for i, stamp := range []string{"09:00", "09:01:30", "09:02"} {
		if got := w.StartKeepsChanging(trail(1, "It is "+stamp+". "+manual, "hi")); got != (i == 2) {
			t.Errorf("prompt %d: %v", i, got)
		}
	}
	for _, question := range []string{"a", "b", "c", "d"} {
		if w.StartKeepsChanging(trail(2, manual, question)) {
			t.Error("a steady start was reported")
		}
	}
}
