package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"time"

	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/daemon"
	"github.com/sooner-llm/sooner/internal/report"
	"github.com/sooner-llm/sooner/router"
	"golang.org/x/term"
)

type statsCmd struct {
	daemonFlags
	By   []account.Dimension `enum:"outcome,model,upstream,route,context,label" default:"outcome" placeholder:"DIMENSION" help:"Split the percentiles by ${enum}."`
	Last string              `placeholder:"DURATION" help:"Take the percentiles from the logged decisions of this period, such as 15m. Default: all since the daemon started."`
	Live bool                `help:"Refresh every second, until interrupted."`
	JSON bool                `help:"Print JSON."`
}

func (c *statsCmd) Run(ctx context.Context) error {
	client, err := c.client()
	if err != nil {
		return err
	}
	if !c.Live {
		return c.show(ctx, client)
	}
	for ticks := time.Tick(time.Second); ; {
		if err := c.show(ctx, client); err != nil && ctx.Err() == nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
	}
}

func (c *statsCmd) show(ctx context.Context, client *daemon.Client) error {
	var stats router.Stats
	if err := client.Get(ctx, "stats", &stats); err != nil {
		return err
	}
	if c.Last != "" {
		var history account.History
		if err := client.Get(ctx, "history?last="+url.QueryEscape(c.Last), &history); err != nil {
			return err
		}
		stats.Latency = history.Latency
	}
	if c.JSON {
		return printJSON(stats)
	}
	var frame bytes.Buffer // written at once, so that it does not flicker
	if c.Live && term.IsTerminal(int(os.Stdout.Fd())) {
		frame.WriteString("\x1b[H\x1b[J")
	} else if c.Live {
		fmt.Fprintf(&frame, "\n--- %s\n", time.Now().Format(time.TimeOnly))
	}
	err := report.Stats(&frame, stats)
	frame.WriteString("\n")
	if err = errors.Join(err, report.Latency(&frame, stats.Latency, c.By...)); err == nil {
		_, err = frame.WriteTo(os.Stdout)
	}
	return err
}
