package main

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/sooner-llm/sooner/bench"
	"github.com/sooner-llm/sooner/internal/table"
)

type compareCmd struct {
	A string `arg:"" help:"The baseline: a config, or a run saved with --json in a file named *.json."`
	B string `arg:"" help:"The same, for what is being tried."`
	trafficFlags
	labelFlags
	Tolerance share    `default:"1%" help:"How much worse B may be: points of a share, or a part of A's cost or latency."`
	Ignore    []string `enum:"quality,wrong-share,hit-rate,failure-rate,cost,latency" placeholder:"FIGURE" help:"Figures that may get worse: ${enum}."`
}

func (c *compareCmd) Run(ctx context.Context) error {
	result, err := c.compare(ctx)
	if err != nil {
		return err
	}
	if err = c.print(result); err == nil && len(result.Worse) > 0 {
		err = verdict(c.B + " is worse than " + c.A)
	}
	return err
}

func (c *compareCmd) compare(ctx context.Context) (*bench.Comparison, error) {
	b, err := c.open(ctx, c.trafficFlags, bench.Options{})
	if err != nil {
		return nil, err
	}
	defer b.Close()
	var runs [2]*bench.Report
	for i, path := range []string{c.A, c.B} {
		if runs[i], err = runOf(ctx, b, path); err != nil {
			return nil, err
		}
		runs[i].Runs[0].Name = path
	}
	return bench.Compare(runs[0], runs[1], float64(c.Tolerance), c.Ignore...)
}

func runOf(ctx context.Context, b *bench.Bench, path string) (*bench.Report, error) {
	if !strings.EqualFold(filepath.Ext(path), ".json") {
		config, err := pipelineFlags{configFlag: configFlag{path}}.benchConfig()
		if err != nil {
			return nil, err
		}
		return b.Replay(ctx, config)
	}
	file, err := table.Open(path, "")
	if err != nil {
		return nil, err
	}
	run, err := bench.ReadReport(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return run, nil
}
