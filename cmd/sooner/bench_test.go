//go:build unix

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sooner-llm/sooner/internal/hub"
	"github.com/sooner-llm/sooner/internal/hub/hubtest"
	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/internal/testenv"
	"github.com/sooner-llm/sooner/router"
)

// benchUser has an empty home, the real binary and model, and a simulated provider.
type benchUser struct {
	*testing.T
	home string
	env  []string
}

func newBenchUser(t *testing.T, bin string) benchUser {
	t.Parallel()
	hubtest.Model(t, hub.Default)
	packs, packErr := hub.PackDir()
	home, err := os.MkdirTemp("", "bench") // the path of t.TempDir is too long for a socket
	if err = errors.Join(err, packErr); err != nil {
		t.Fatal(err)
	}
	provider := httptest.NewServer(new(sim.Provider))
	t.Cleanup(func() { provider.Close(); os.RemoveAll(home) })
	return benchUser{t, home, []string{
		"PATH=" + bin + ":" + os.Getenv("PATH"), "HOME=" + home, "XDG_RUNTIME_DIR=" + home, "HF_HUB_OFFLINE=1",
		"SOONER_CACHE_DIR=" + filepath.Dir(packs), "OPENAI_BASE_URL=" + provider.URL + "/v1",
	}}
}

// run returns a script's output. What it starts in the background ends with it.
func (u benchUser) run(script string) string {
	u.Helper()
	cmd := exec.CommandContext(u.Context(), "sh", "-ec", "exec > output 2>&1\n"+script)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = u.home, u.env, &syscall.SysProcAttr{Setpgid: true}
	err := cmd.Run()
	if cmd.Process != nil {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // there may be nothing left
	}
	if err != nil {
		u.Fatalf("%v\n%s", err, u.read("output"))
	}
	return u.read("output")
}

func (u benchUser) read(name string) string {
	text, err := os.ReadFile(filepath.Join(u.home, name))
	if err != nil {
		u.Fatal(err)
	}
	return string(text)
}

func (u benchUser) outcomes(name string) (outcomes []string) {
	for line := range strings.Lines(u.read(name)) {
		var row struct{ Outcome string }
		if err := json.Unmarshal([]byte(line), &row); err != nil {
			u.Fatal(err)
		}
		outcomes = append(outcomes, row.Outcome)
	}
	return outcomes
}

func TestBenchThroughTheBinary(t *testing.T) {
	bin := t.TempDir()
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s", "-o", bin, ".")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	const ready = "until curl -fs --unix-socket s http://sooner/readyz; do kill -0 $!; sleep 0.1; done\n"

	t.Run("the manual's commands", func(t *testing.T) {
		u := newBenchUser(t, bin)
		manual, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "bench.md"))
		if err != nil {
			t.Fatal(err)
		}
		var script string
		for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(manual, -1) {
			script += string(block[1])
		}
		out := u.run(script + `for try in $(seq 300); do grep -q reload output && break; sleep 0.1; done
			echo 'small = "gpt-6-sol"
			large = "gpt-6-astra"
			semantic.strictness = "off"' > off.toml
			sooner bench compare sooner.toml off.toml traffic.jsonl || echo "status $?"`)
		for _, part := range []string{"Requests      20:", "Replay of traffic.jsonl", "held back", "is no worse", "reloaded", "status 3"} {
			if !strings.Contains(out, part) {
				t.Errorf("no %q in:\n%s", part, out)
			}
		}
		if c, err := router.LoadConfig(filepath.Join(u.home, "sooner.toml")); err != nil || c.Semantic.MinScore == 0 || c.Small != "gpt-6-luna" || !strings.Contains(u.read("report.html"), "<svg") {
			t.Errorf("%v:\n%s", err, u.read("sooner.toml"))
		}
	})

	t.Run("inputs and paid verdicts are not lost", func(t *testing.T) {
		u := newBenchUser(t, bin)
		out := u.run(`printf 'prompt\nhi\n' > rows.csv
			sooner bench replay rows.csv --decisions ./rows.csv || true
			sooner bench tune rows.csv --html rows.csv || true
			sooner bench replay - --judge gpt-6-luna --yes < rows.csv || true`)
		if strings.Count(out, "would be overwritten") != 2 || !strings.Contains(out, "add --verdicts") || u.read("rows.csv") != "prompt\nhi\n" {
			t.Errorf("got\n%s", out)
		}
	})

	t.Run("replay decides as the daemon did", func(t *testing.T) {
		u := newBenchUser(t, bin)
		if _, err := exec.LookPath("curl"); err != nil {
			testenv.Missing(t, "%v", err)
		}
		u.run(fmt.Sprintf(`sooner serve %[1]s --socket s --record all.jsonl &
			%[2]s
			head -n 121 %[3]q > rows.csv
			sooner bench load rows.csv --yes --socket s --stream --rate 120000 --duration 1ms --concurrency 1
			sooner bench replay all.jsonl %[1]s --decisions decisions.jsonl
			echo 'question,answer
			Open on Sunday?,No' | sooner preload - --socket s --scope public --tag faq | grep 'Stored 1 '`,
			"--small gpt-6-luna --large gpt-6-sol", ready, filepath.Join(testenv.Root(), "bench", "sample.csv")))
		want, got := u.outcomes("all.jsonl"), u.outcomes("decisions.jsonl")
		if len(want) != 120 || !slices.Equal(got, want) || len(slices.Compact(slices.Sorted(slices.Values(want)))) != 4 {
			t.Errorf("the daemon decided\n%v\nand the replay\n%v", want, got)
		}
	})
}
