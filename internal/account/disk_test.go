package account

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/sooner-llm/sooner/internal/store"
)

func openStore(tb testing.TB, dir string) *store.Store {
	tb.Helper()
	disk, err := store.Open(dir, slog.New(slog.DiscardHandler))
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { disk.Close() })
	return disk
}

// reopen closes books, and opens new ones on what they wrote.
func reopen(t *testing.T, b *Books, disk *store.Store, keepPrompts bool) *Books {
	t.Helper()
	if b != nil {
		b.Close()
	}
	if err := disk.Sync(); err != nil {
		t.Fatal(err)
	}
	b = NewBooks(atNoon, disk, keepPrompts)
	t.Cleanup(b.Close)
	return b
}

func TestBooksSurviveARestart(t *testing.T) {
	disk := openStore(t, t.TempDir())
	b := reopen(t, nil, disk, false)
	first := miss(time.Second)
	b.Record(first)
	for range 200 {
		b.Record(hit())
	}
	b.Mark(first.ID, true)
	if err := b.Amend(first.ID, []Step{{"rerank", 0, ms}}, time.Second); err != nil {
		t.Fatal(err)
	}
	all := func(b *Books) []any { return []any{b.Totals(), b.Decisions(1000, nil), b.History(time.Hour)} }
	want := all(b)

	b = reopen(t, b, disk, false)
	if diff := cmp.Diff(want, all(b)); diff != "" || b.Health() != nil {
		t.Fatal(diff, b.Health())
	}
	b.Mark(first.ID, true)
	b.Record(miss(time.Second))
	if metrics := scrape(t, b); !strings.Contains(metrics, `sooner_requests_total{outcome="small"} 1`+"\n") {
		t.Errorf("the counters did not start from zero:\n%s", metrics)
	}

	b = reopen(t, b, disk, false)
	if s := b.Totals(); s.Requests != 202 || s.MarkedRight != 1 || len(b.Decisions(1000, nil)) != 202 {
		t.Errorf("%d decisions, and totals of %+v", len(b.Decisions(1000, nil)), s)
	}
}

func TestARoutineSaveKeepsEveryMissAndTheNewestHits(t *testing.T) {
	disk, crashed := openStore(t, t.TempDir()), NewBooks(atNoon, nil, false)
	var last *Decision
	for i := range 3000 {
		if last = hit(); i%20 == 0 {
			crashed.Record(miss(time.Second))
		}
		crashed.Record(last)
	}
	crashed.save(disk, repeatPages)

	b := reopen(t, nil, disk, false)
	hits := b.Decisions(5000, func(d *Decision) bool { return d.Outcome == Exact })
	if len(hits) > repeatPages*pageSize || hits[0].ID != last.ID || len(b.Decisions(5000, nil))-len(hits) != 150 || b.Totals().Requests != 3150 {
		t.Errorf("%d hits of %d decisions, and totals of %+v", len(hits), len(b.Decisions(5000, nil)), b.Totals())
	}
}

func TestPromptsAreOnDiskOnlyWhileWanted(t *testing.T) {
	disk := openStore(t, t.TempDir())
	private := func() *Decision {
		return with(miss(time.Second), func(d *Decision) {
			d.Question, d.Nearest, d.Reason = "Is Zelda ill?", "Is Zelda well?", "words differ: Zelda, (none); short question"
		})
	}
	onDisk := func() (found bool) {
		if err := disk.Scan(store.Decisions, func(_, value []byte) error {
			found = found || strings.Contains(string(value), "Zelda")
			return nil
		}); err != nil {
			t.Fatal(err)
		}
		return found
	}

	b := reopen(t, nil, disk, true)
	b.Record(with(private(), func(d *Decision) { d.Question = "" }))
	if b = reopen(t, b, disk, true); onDisk() {
		t.Error("a question that was withheld was quoted")
	}
	b.Record(private())
	if b = reopen(t, b, disk, true); !onDisk() || b.Decisions(1, nil)[0].Question == "" {
		t.Error("the prompt was not kept")
	}
	b = reopen(t, b, disk, false)
	own := private()
	b.Record(own)
	if b = reopen(t, b, disk, true); onDisk() || len(b.Decisions(9, nil)) != 3 || own.Question == "" {
		t.Errorf("the log holds %+v, and the caller %+v", b.Decisions(9, nil), own)
	}
}

func TestUnreadableRecordsAreReportedOnce(t *testing.T) {
	disk := openStore(t, t.TempDir())
	disk.Put(store.Totals, summaryKey, []byte("\x02{}"))
	for key, value := range map[string]string{"\x00\x00": "\x01[{", "\x09\x00": "\x01[]", "\x01\xff": "\x01[]", "x": ""} {
		disk.Put(store.Totals, []byte(key), []byte(value))
		disk.Put(store.Decisions, []byte(key), []byte(value))
	}
	b := reopen(t, nil, disk, false)
	if b.Record(hit()); len(b.Decisions(9, nil)) != 1 || b.Health() == nil {
		t.Errorf("health is %v", b.Health())
	}
	if b = reopen(t, b, disk, false); len(b.Decisions(9, nil)) != 1 || b.Health() != nil {
		t.Errorf("health is %v", b.Health())
	}
}

func BenchmarkRecord(b *testing.B) {
	for name, d := range map[string]*Decision{"hit": hit(), "miss": miss(time.Second)} {
		b.Run(name, func(b *testing.B) {
			books := NewBooks(atNoon, openStore(b, b.TempDir()), false)
			defer books.Close()
			for b.Loop() {
				books.Record(d)
			}
		})
	}
}

// BenchmarkSave shares a routine save, with its sync, among the hits since the last at 50,000 a second.
func BenchmarkSave(b *testing.B) {
	disk, books, d := openStore(b, b.TempDir()), NewBooks(atNoon, nil, false), hit()
	for b.Loop() {
		b.StopTimer()
		for range shelfSizes[repeatShelf] {
			books.Record(d)
		}
		b.StartTimer()
		books.save(disk, repeatPages)
		if err := disk.Sync(); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N)/(50_000*saveEvery.Seconds()), "ns/hit")
}

func BenchmarkLatency(b *testing.B) {
	books := booksOf(1, shelfSizes[missShelf], nil)
	for b.Loop() {
		books.Latency()
	}
}
