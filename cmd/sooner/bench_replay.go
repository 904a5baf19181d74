package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/sooner-llm/sooner/bench"
	"github.com/sooner-llm/sooner/router"
)

type replayCmd struct {
	trafficFlags
	pipelineFlags
	labelFlags
	htmlFlag
	Live      bool   `help:"Have the real upstream answer. The cost is stated first."`
	Decisions string `type:"path" placeholder:"FILE" help:"Write each request's decision, as JSON Lines."`
}

func (c *replayCmd) Run(ctx context.Context) (err error) {
	if err := c.spare(c.Verdicts, c.Config, c.HTML, c.Decisions); err != nil {
		return err
	}
	config, err := c.benchConfig()
	if err != nil {
		return err
	}
	options := bench.Options{Live: c.Live, Curve: c.HTML != "", Answers: c.answersAt()}
	if c.Decisions != "" {
		file, openErr := os.OpenFile(c.Decisions, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if openErr != nil {
			return openErr
		}
		out := bufio.NewWriter(file)
		defer func() { err = errors.Join(err, out.Flush(), file.Close()) }()
		options.OnDecision = func(line int, d router.Decision) {
			_ = json.NewEncoder(out).Encode(struct { // Flush reports a failed write
				Line int `json:"line"`
				router.Decision
			}{line, d})
		}
	}
	b, err := c.open(ctx, c.trafficFlags, options)
	if err != nil {
		return err
	}
	result, err := b.Replay(ctx, config)
	if err = errors.Join(err, b.Close()); err == nil {
		err = errors.Join(c.print(result), c.write(result))
	}
	if kept, _ := os.Stat(options.Answers); kept != nil {
		if kept.Size() == 0 || err == nil && !slices.ContainsFunc(result.Runs, func(run bench.Figures) bool { return run.FailureRate.Value > 0 }) {
			return errors.Join(err, os.Remove(options.Answers)) // the next live run is to measure afresh
		}
		fmt.Fprintf(os.Stderr, "The answers that were paid for are in %s. Run this again to go on from there, or delete it to start afresh.\n", options.Answers)
	}
	return err
}

// answersAt returns where a live replay keeps its answers until it has them all.
func (c *replayCmd) answersAt() string {
	const suffix = ".unfinished-replay"
	switch {
	case !c.Live:
		return ""
	case len(c.Files) == 0 || c.Files[0] == "-":
		return "sooner" + suffix
	}
	return filepath.Base(c.Files[0]) + suffix
}
