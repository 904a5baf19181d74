package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/router"
)

func TestAnUncheckedLimitIsNotSupported(t *testing.T) {
	t.Parallel()
	unlabelled, ungraded := "prompt,small_ok\n", "prompt,class\n"
	for i := range 60 {
		unlabelled += fmt.Sprintf("%swhere is the shop that sells it,1\n", strings.Repeat("please ", i%2))
		ungraded += fmt.Sprintf("%swhere is the %s shop,%[2]s\n", strings.Repeat("please ", i%2), name(i/20))
	}
	c := byWords()
	c.Small, c.Large = "gpt-6-luna", "gpt-6-sol"
	for text, limits := range map[string]Limits{unlabelled: {MaxWrong: 0.9}, ungraded: {MaxWrong: 0.9, MinQuality: 0.5}} {
		r, err := open(t, read(t, text), Options{}).Tune(t.Context(), c, limits)
		if err != nil || r.Tuning.Supported || !strings.Contains(r.String(), "does NOT support") || !strings.Contains(r.String(), "is unchecked") {
			t.Errorf("got %v\n%s", err, r)
		}
	}
}

func TestCompareFailsMoreHitsThatNobodyHasJudged(t *testing.T) {
	strict := byWords()
	strict.Semantic.Threshold = 0.935
	a, b := replay(t, pairs(20, 2, false), strict, Options{}), replay(t, pairs(20, 2, false), byWords(), Options{})
	if c, err := Compare(a, b, 0.01); err != nil || !slices.Equal(c.Worse, []string{"wrong-share"}) {
		t.Errorf("got %v, %v", c, err)
	}
	if c, err := Compare(a, b, 0.01, "wrong-share"); err != nil || len(c.Worse) > 0 || !strings.Contains(c.String(), "Ignored: wrong-share") || !strings.Contains(c.String(), "has a label") {
		t.Errorf("got %v, %v", c, err)
	}
}

func TestAThinComparisonShowsItsBound(t *testing.T) {
	r := replay(t, "a,b,same\nwhere is the shop,please where is the shop,yes", byWords(), Options{})
	if c, err := Compare(r, r, 0); err != nil || !strings.Contains(c.String(), "79.3%") {
		t.Errorf("got %v, %v", c, err)
	}
}

func TestACatchAllClassVouchesForNothing(t *testing.T) {
	traffic := read(t, "prompt,category\nhi,Other\nbye,other\nhey,greeting")
	if q := traffic.requests; given(match{asked: q[1], stored: q[0]}) != unknown || given(match{asked: q[2], stored: q[0]}) != different {
		t.Error("two rows of the class other share an answer")
	}
	if !strings.Contains(fmt.Sprint(traffic.notes), "the file's 2") {
		t.Errorf("got %q", traffic.notes)
	}
}

func TestBatchesThatShareIDsAreRefused(t *testing.T) {
	input := `{"custom_id":"1","body":` + requestJSON + "}\n"
	read(t, input, input)
	if _, err := Read("test", strings.NewReader(input+input+`{"custom_id":"1","response":"yes"}`)); err == nil || !strings.Contains(err.Error(), "several requests") {
		t.Errorf("got %v", err)
	}
}

func TestReadVerdict(t *testing.T) {
	for text, want := range map[string]verdict{
		"SAME": same, " **Same**\r\n\r\nBoth ask": same, "Different, as the amounts show": different, "`DIFFERENT`.": different,
		"Same topic, different amounts": unknown, "Same? No.": unknown, "不是SAME": unknown, "": unknown,
	} {
		if got := readVerdict(text); got != want {
			t.Errorf("%q: got %v, want %v", text, got, want)
		}
	}
}

func TestSkippedPairsGoToTheNextJudge(t *testing.T) {
	c, path := byWords(), filepath.Join(t.TempDir(), "verdicts.jsonl")
	_, c.Upstream = serve(t, judgeByWheel)
	replay(t, pairs(4, 2, false), c, Options{Verdicts: path, Terminal: struct {
		io.Reader
		io.Writer
	}{strings.NewReader("s\ns\ns\ns\n"), io.Discard}})
	if f := replay(t, pairs(4, 2, false), c, Options{Verdicts: path, Judge: "gpt-6-luna"}).Runs[0]; f.Judged != 4 {
		t.Errorf("%d were judged", f.Judged)
	}
}

func TestNothingIsSpentUnstated(t *testing.T) {
	provider, url := serve(t, func(sim.Call) sim.Reply { return sim.Reply{} })
	remote := router.Config{Upstream: url, Semantic: router.Semantic{URL: url, Model: "embedder", Threshold: 0.9}}
	oneTier := withoutSemantic(router.Config{Upstream: url, Routes: map[string]router.Route{"auto": {Large: []router.Target{{Model: "gpt-6-sol"}}}}})
	for want, c := range map[string]router.Config{"2 questions": remote, "3 calls. If answers run to 300 tokens, the cost is $0.009": oneTier} {
		o := Options{Live: c.Routes != nil, Confirm: func(_ context.Context, notice string) error { return errors.New(notice) }}
		if _, err := open(t, read(t, "prompt\nhi\nhi\nbye"), o).Replay(t.Context(), c); err == nil || !strings.Contains(err.Error(), want) || provider.Count() > 0 {
			t.Errorf("got %v after %d calls, want %q", err, provider.Count(), want)
		}
	}
}

func TestLoadStatesItsCost(t *testing.T) {
	load := Load{Model: "gpt-6-sol", Rate: 100, Duration: 10 * time.Second}
	if notice := load.Notice(Sample()); !strings.Contains(notice, "1000 requests miss, they cost $3.") {
		t.Error(notice)
	}
}

func TestSavingOverAnotherFile(t *testing.T) {
	from, out := filepath.Join(t.TempDir(), "from.toml"), filepath.Join(t.TempDir(), "out.toml")
	write := func(path, text string, mode os.FileMode) {
		if err := errors.Join(os.WriteFile(path, []byte(text), mode), os.Chmod(path, mode)); err != nil {
			t.Fatal(err)
		}
	}
	write(from, "api_key = 'secret'\nversion = '2'", 0o600)
	for text, want := range map[string]string{
		"api_key = 'secret'\n[semantic]\nmin_score = 0.9": "<nil>",
		"[routes.fast]\nttl = '1m'":                       "its own routes.fast.ttl",
		"prompt,class\nhi,x":                              "no config",
	} {
		write(out, text, 0o644)
		if err := CanReplace(out, from); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
	if err := new(Tuning).Save(out, from); err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(out); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("a private file's key went to one of mode %v, %v", info.Mode(), err)
	}
}

func TestALabelIsNoPartOfTheRequest(t *testing.T) {
	r := replay(t, `{"model":"gpt-6-sol","system":"Be brief.","prompt":"where is the shop","class":"x"}
		{"model":"gpt-6-sol","messages":[{"role":"system","content":"Be brief."},{"role":"user","content":"please where is the shop"}],"Class":"y"}`, byWords(), Options{})
	if len(r.WrongHits) != 1 || r.WrongHits[0].Stored != "where is the shop" {
		t.Errorf("got\n%s", r)
	}
}

func TestTrafficThatCannotHitSaysSo(t *testing.T) {
	if traffic := read(t, `{"id":1,`+requestJSON[1:]+`{"id":2,`+requestJSON[1:]); !strings.Contains(fmt.Sprint(traffic.notes), "none can hit") {
		t.Errorf("got %q", traffic.notes)
	}
}

func TestATenantMayBeAColumnOrAHeader(t *testing.T) {
	r := replay(t, `{"tenant":"a","model":"m","prompt":"where is the shop"}
		{"headers":{"Sooner-Tenant":"a"},"request":{"model":"m","messages":[{"role":"user","content":"please where is the shop"}]}}`, byWords(), Options{})
	if len(r.UnjudgedHits) != 1 || r.UnjudgedHits[0].Stored != "where is the shop" {
		t.Errorf("got\n%s", r)
	}
}
