package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sooner-llm/sooner/bench"
	"github.com/sooner-llm/sooner/internal/configfile"
	"github.com/sooner-llm/sooner/internal/daemon"
)

type tuneCmd struct {
	trafficFlags
	pipelineFlags
	labelFlags
	htmlFlag
	MaxWrong   share  `default:"1%" help:"The most of the semantic hits that may be wrong."`
	MinQuality share  `default:"95%" help:"The least quality, where the large model alone has 100%."`
	MaxTTL     string `placeholder:"DURATION" help:"The longest that an answer stays true. Default: the config's ttl."`
	MaxMemory  string `placeholder:"SIZE" help:"The most memory that the cache may have. Default: the config's."`
	NoFit      bool   `help:"Keep the shipped verifier and classifier, however many labels there are."`
	Out        string `type:"path" placeholder:"FILE" help:"Write the config here. Without --config, a file that is there is the starting point."`
}

func (c *tuneCmd) limits() (limits bench.Limits, err error) {
	limits = bench.Limits{MaxWrong: float64(c.MaxWrong), MinQuality: float64(c.MinQuality), NoFit: c.NoFit}
	if c.MaxMemory != "" {
		if limits.MaxMemory, err = configfile.ParseSize(c.MaxMemory); err != nil || limits.MaxMemory == 0 {
			return limits, fmt.Errorf("--max-memory: %w", cmp.Or(err, errors.New("it must be above zero")))
		}
	}
	if c.MaxTTL != "" {
		limits.MaxTTL, err = parseTTL(c.MaxTTL)
	}
	return limits, err
}

func (c *tuneCmd) Run(ctx context.Context) error {
	if _, err := os.Stat(c.Out); err == nil {
		c.Config = cmp.Or(c.Config, c.Out)
	} else if _, err := os.Stat(filepath.Dir(c.Out)); err != nil {
		return fmt.Errorf("--out: %w", err)
	}
	from := cmp.Or(c.Config, daemon.DefaultConfig())
	if err := errors.Join(c.spare(c.Verdicts, from, c.HTML), c.spare(c.Verdicts, "", c.Out), bench.CanReplace(c.Out, from)); err != nil {
		return err
	}
	limits, err := c.limits()
	if err != nil {
		return err
	}
	config, err := c.benchConfig()
	if err != nil {
		return err
	}
	b, err := c.open(ctx, c.trafficFlags, bench.Options{})
	if err != nil {
		return err
	}
	defer b.Close()
	result, err := b.Tune(ctx, config, limits)
	if err != nil {
		return err
	}
	if err := errors.Join(c.print(result), c.write(result), c.save(result.Tuning, from)); err != nil {
		return err
	}
	if !result.Tuning.Supported {
		return verdict("these settings are NOT shown to keep your limits: read the findings first")
	}
	return nil
}

func (c *tuneCmd) save(tuning *bench.Tuning, from string) error {
	if c.Out == "" {
		fmt.Fprintln(os.Stderr, "\nNo config was written: add --out FILE.")
		return nil
	}
	if err := tuning.Save(c.Out, from); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "\nWrote %s. Serve with --config, or send SIGHUP to a daemon that uses it.\n", c.Out)
	if c.Upstream+c.SmallUpstream+c.LargeUpstream != "" {
		fmt.Fprintln(os.Stderr, "Upstreams given by flag or variable are not in it: give them to serve too.")
	}
	return nil
}
