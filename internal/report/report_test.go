package report

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rivo/uniseg"
	"github.com/sooner-llm/sooner/internal/account"
)

const ms = time.Millisecond

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func TestWaterfall(t *testing.T) {
	var w strings.Builder
	waterfall(&w, account.Decision{
		Stages: account.Stages{account.Identify: 20 * time.Microsecond, account.Wait: 240 * ms, account.Generate: 120 * ms},
		Steps:  []account.Step{{Name: "检索", Start: -60 * ms, Took: 60 * ms}, {Name: "check", Start: 360*ms + 20*time.Microsecond, Took: 60 * ms}},
	})
	want := `
检索 (app)    60ms  ██████
identify      20µs        ▏
wait         240ms        ████████████████████████
generate     120ms                                ████████████
check (app)   60ms                                            ██████
`
	if w.String() != want[1:] {
		t.Errorf("got\n%s", &w)
	}
}

func TestExplain(t *testing.T) {
	d := account.Decision{
		Outcome: account.Small, Reason: "opposites: on, off; simple question", Model: "mini", Upstream: "east", Route: "auto",
		Question: "Turn it off\x1b[2J", Nearest: "Turn it on", Similarity: 0.93, Complexity: new(0.12),
		FirstToken: 300 * ms, Total: time.Second, UserFirstToken: 450 * ms, Calls: 2, Estimated: true, Cost: account.Money{Unknown: true},
	}
	var full, redacted strings.Builder
	_ = Explain(&full, d)
	_ = Explain(&redacted, d.Redacted())
	wantAll(t, full.String(), "a miss, sent to the small model", "opposites: on, off", "Nearest Turn it on refused, at similarity 0.93",
		"0.12", "mini at east, on the route auto", "150ms more", "unknown (an estimate), in 2 calls")
	wantAll(t, redacted.String(), "Because opposites; simple question", "log_prompts = true", "--log-prompts")
	if strings.Contains(full.String(), "\x1b") {
		t.Error("a caller's control character reached the terminal")
	}
}

func TestLatencyNamesTheCauseOrNone(t *testing.T) {
	for _, planted := range []bool{true, false} {
		books := account.NewBooks(time.Now, nil, false)
		for i := range 400 {
			d := account.Decision{ID: fmt.Sprint(i), Time: time.Now(), Outcome: account.Direct, Upstream: "东区", Total: time.Duration(100+i*37%400) * ms}
			if i%9 == 0 {
				if d.Upstream = "west"; planted {
					d.Total += time.Second
				}
			}
			d.FirstToken, d.Stages[account.Wait] = d.Total, d.Total
			books.Record(&d)
		}
		var w strings.Builder
		_ = Latency(&w, books.Latency(), account.ByUpstream)
		wantAll(t, w.String(), "all misses 400 0.0%", "upstream west 45", "20 of the last 400 calls", "lost most in wait",
			map[bool]string{true: "upstream west: 100% of them, against 7% of the rest", false: "Nothing sets them apart"}[planted])

		lines := strings.Split(w.String(), "\n")
		column := func(line string) int { return uniseg.StringWidth(line[:strings.Index(line, "%")]) }
		if !strings.Contains(lines[3], "东区") || column(lines[3]) != column(lines[4]) {
			t.Errorf("Chinese text is out of line:\n%s", &w)
		}
	}
}
