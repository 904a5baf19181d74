package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/sooner-llm/sooner/bench"
	"github.com/sooner-llm/sooner/internal/report"
	"github.com/sooner-llm/sooner/router"
	"golang.org/x/term"
)

type benchCmd struct {
	Replay  replayCmd  `cmd:"" help:"Run traffic through the pipeline, and measure it."`
	Tune    tuneCmd    `cmd:"" help:"Find the settings that save most within your limits. Exits with 3 if the data cannot show that they hold."`
	Compare compareCmd `cmd:"" help:"Set two configs or saved runs side by side. Exits with 3 if the second is worse."`
	Load    loadCmd    `cmd:"" help:"Drive a running daemon at a set rate or concurrency."`
}

// trafficFlags say what to send.
type trafficFlags struct {
	encodingFlag
	Files []string `arg:"" optional:"" name:"file" help:"A recording, JSON Lines, OpenAI batch files, CSV or TSV. Default: a built-in sample."`
	Model string   `placeholder:"MODEL" help:"Ask this model or route, in place of the one that each request names."`
	JSON  bool     `help:"Print JSON."`
}

func (f trafficFlags) traffic(ctx context.Context) (*bench.Traffic, error) {
	if len(f.Files) == 0 {
		return bench.Sample(), nil
	}
	var files []io.Reader
	var names []string
	for _, path := range f.Files {
		file, err := f.read(ctx, path)
		if err != nil {
			return nil, err
		}
		files, names = append(files, file), append(names, filepath.Base(path))
	}
	return bench.Read(strings.Join(names, ", "), files...)
}

// verdictsAt returns where verdicts are kept, or "" if nowhere.
func (f trafficFlags) verdictsAt(flag string) string {
	if flag == "" && len(f.Files) > 0 && f.Files[0] != "-" {
		return f.Files[0] + ".verdicts.jsonl"
	}
	return flag
}

// spare refuses outputs that would replace the traffic, its verdicts or the config.
func (f trafficFlags) spare(verdicts, config string, outputs ...string) error {
	for _, output := range outputs {
		out, _ := os.Stat(output) // a missing file is the same as no other
		for _, input := range append([]string{f.verdictsAt(verdicts), config}, f.Files...) {
			if in, _ := os.Stat(input); os.SameFile(in, out) {
				return fmt.Errorf("%s is an input, and would be overwritten: name another file", input)
			}
		}
	}
	return nil
}

func (f trafficFlags) print(result fmt.Stringer) error {
	if f.JSON {
		return printJSON(result)
	}
	_, err := fmt.Print(result)
	return err
}

// labelFlags say where labels come from when the traffic has none.
type labelFlags struct {
	Judge     string `xor:"judge" placeholder:"MODEL" help:"Ask this model whether hits without a label are right. The cost is stated first."`
	Label     bool   `xor:"judge" help:"Judge them yourself, in the terminal."`
	MaxJudged int    `default:"1000" help:"The most pairs to judge in this run."`
	Verdicts  string `type:"path" placeholder:"FILE" help:"Where verdicts are kept. Default: the traffic's name with .verdicts.jsonl added."`
	consentFlag
}

func (l labelFlags) open(ctx context.Context, f trafficFlags, o bench.Options) (*bench.Bench, error) {
	traffic, err := f.traffic(ctx)
	if err != nil {
		return nil, err
	}
	o.Model, o.Judge, o.MaxJudged, o.Verdicts, o.Confirm, o.Progress = f.Model, l.Judge, l.MaxJudged, f.verdictsAt(l.Verdicts), l.confirm, showProgress()
	switch piped := slices.Contains(f.Files, "-"); {
	case piped && l.Label:
		return nil, errors.New("--label reads your answers from standard input, so the traffic must be in a file")
	case piped && l.Judge != "" && o.Verdicts == "":
		return nil, errors.New("piped traffic has no name to keep verdicts under: add --verdicts FILE")
	}
	if l.Label {
		o.Terminal = struct {
			io.Reader
			io.Writer
		}{os.Stdin, os.Stderr}
	}
	return bench.New(traffic, o)
}

// showProgress draws a bar for each stage at a terminal, and writes a line every ten seconds to a log.
func showProgress() func(stage string, done, total int) {
	var mu sync.Mutex
	var bar *progressbar.ProgressBar
	var current string
	logged, atTerminal := time.Now(), term.IsTerminal(int(os.Stderr.Fd()))
	return func(stage string, done, total int) {
		mu.Lock()
		defer mu.Unlock()
		if !atTerminal {
			if time.Since(logged) >= 10*time.Second {
				logged = time.Now()
				fmt.Fprintf(os.Stderr, "%s: %d%%\n", stage, 100*done/total)
			}
			return
		}
		if stage != current || bar.GetMax() != total {
			current, bar = stage, progressbar.NewOptions(total, progressbar.OptionSetDescription(stage), progressbar.OptionSetWriter(os.Stderr),
				progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
		}
		if !bar.IsFinished() {
			_ = bar.Set(done) // fails only past the total
		}
	}
}

func (f pipelineFlags) benchConfig() (router.Config, error) {
	s, err := f.load()
	s.Semantic.Progress = report.Download()
	return s.Config, err
}

type htmlFlag struct {
	HTML string `type:"path" placeholder:"FILE" help:"Also write a report, with charts and the worst cases in full."`
}

func (f htmlFlag) write(r *bench.Report) error {
	if f.HTML == "" {
		return nil
	}
	return os.WriteFile(f.HTML, r.HTML(), 0o600) // it quotes the traffic
}

// A share is written as 1% or 0.01.
type share float64

func (s *share) UnmarshalText(text []byte) error {
	number, isPercent := strings.CutSuffix(string(text), "%")
	x, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if isPercent {
		x /= 100
	}
	// A bare 1 is more likely to mean 1% than everything.
	if err != nil || !(x >= 0 && x <= 1) || x == 1 && !isPercent {
		return fmt.Errorf("%q is not a share such as 1%% or 0.01", text)
	}
	*s = share(x)
	return nil
}
