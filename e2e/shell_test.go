//go:build unix

package e2e

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/sooner-llm/sooner/internal/testenv"
)

// Each shell gets a terminal, and is typed at.
func TestTabCompletes(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ shell, flag, load string }{
		{"bash", "--norc", `eval "$(sooner completion bash)"`},
		{"zsh", "--no-rcs", `autoload -U compinit; compinit -u -D; eval "$(sooner completion zsh)"`},
		{"fish", "--no-config", `sooner completion fish | source`},
	} {
		t.Run(c.shell, func(t *testing.T) {
			u := newUser(t)
			u.env["TERM"] = "dumb"
			u.write("traffic.jsonl", "")
			shell := u.command(program(t, c.shell), c.flag, "-i")
			terminal, err := pty.StartWithSize(shell, &pty.Winsize{Rows: 24, Cols: 200})
			testenv.Must(t, err)
			defer terminal.Close()
			go func() { _, _ = io.Copy(io.Discard, terminal) }() // until it is closed
			fmt.Fprintln(terminal, c.load)
			for typed, want := range map[string]string{
				"inv\t--al\t":                  "invalidate --all",
				"bench tu\t--max-w\t":          "bench tune --max-wrong",
				"feedback ID wr\t":             "feedback ID wrong",
				"bench replay traf\t":          "bench replay traffic.jsonl",
				"serve --shadow --config tr\t": "serve --shadow --config traffic.jsonl",
			} {
				// Ctrl-A goes to the start of the completed line, to have it written down and not run.
				name := u.path(strings.ReplaceAll(want, " ", "_"))
				fmt.Fprintf(terminal, "sooner %s > %s\x01echo \n", typed, name)
				var line []byte
				testenv.Eventually(t, want, func() bool { line, _ = os.ReadFile(name); return len(line) > 0 })
				equal(t, typed, string(line), "sooner "+want+"\n")
			}
			fmt.Fprintln(terminal, "exit")
			testenv.Must(t, shell.Wait())
		})
	}
}

func TestVersionNamesTheFormatOnDisk(t *testing.T) {
	u := newUser(t)
	v := soonerJSON[struct {
		Version, Go string
		Formats     struct{ Store int }
	}](u, "version")
	equal(t, "Go", v.Go, runtime.Version())
	mentions(t, u.sooner("--version"), "sooner "+v.Version+",")

	u.serve([]string{"--data-dir", "data"}).stop()
	mentions(t, u.run("sh", "find data -name FORMAT -exec cat {} +"), strconv.Itoa(v.Formats.Store))
}

func exitStatus(t *testing.T, err error) int {
	t.Helper()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	testenv.Must(t, err)
	return 0
}

func TestExitStatuses(t *testing.T) {
	u := newUser(t).withModel()
	u.write("few.csv", "prompt,class\n"+strings.Repeat("Hello,a\nThanks,b\n", 20))
	for _, c := range []struct {
		args, says string
		status     int
	}{
		{"help bench tune", "--max-wrong", 0},
		{"stats", "no daemon", 1},
		{"ask --engine x", "sooner ask --help", 2},
		{"bench load", "--rate", 2},
		{"bench tune few.csv --small gpt-6-luna --large gpt-6.2-sol", "NOT shown", 3},
	} {
		out, err := u.command("sooner", strings.Fields(c.args)...).CombinedOutput()
		equal(t, c.args, exitStatus(t, err), c.status)
		mentions(t, string(out), c.says)
	}
}

func TestLoadSpendsNothingUnasked(t *testing.T) {
	u := newUser(t)
	u.serve(routed)
	load := []string{"bench", "load", "--rate", "1000", "--duration", "1ms"}
	u.refused("--yes", load...)
	equal(t, "calls", u.provider.count(), 0)
	u.sooner(append(load, "--yes")...)
	equal(t, "calls", u.provider.count(), 1)
}

func TestCtrlCEndsAWaitForInput(t *testing.T) {
	u := newUser(t)
	for _, args := range []string{"ask --socket none", "preload - --scope s", "bench replay -"} {
		cmd := u.command("sooner", strings.Fields(args)...)
		input, err := cmd.StdinPipe()
		testenv.Must(t, err)
		testenv.Must(t, cmd.Start())
		_, err = input.Write(make([]byte, 1<<20)) // more than a pipe holds, so it is reading by now
		testenv.Must(t, err)
		testenv.Must(t, cmd.Process.Signal(syscall.SIGINT))
		equal(t, args, exitStatus(t, cmd.Wait()), 130)
	}
}

func TestAnInterruptedLiveReplayGoesOn(t *testing.T) {
	u := newUser(t)
	u.write("rows.csv", "prompt\n"+easy+"\n"+getsHeld+"\n")
	args := []string{"bench", "replay", "rows.csv", "--live", "--yes"}
	cut := u.command("sooner", args...)
	testenv.Must(t, cut.Start())
	testenv.Eventually(t, "the second call", func() bool { return u.provider.count() == 2 })
	testenv.Must(t, cut.Process.Signal(syscall.SIGINT))
	equal(t, "status", exitStatus(t, cut.Wait()), 130)

	close(u.provider.gate)
	u.sooner(args...)
	equal(t, "calls, of which one was cut off", u.provider.count(), 3)
	u.sooner(args...)
	equal(t, "calls after a fresh run", u.provider.count(), 5)
}
