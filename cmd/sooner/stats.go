package main

import (
	"context"
	"os"

	"github.com/sooner-llm/sooner/internal/report"
	"github.com/sooner-llm/sooner/router"
)

type statsCmd struct {
	daemonFlags
	JSON bool `help:"Print JSON."`
}

func (c *statsCmd) Run(ctx context.Context) error {
	client, err := c.client()
	if err != nil {
		return err
	}
	var stats router.Stats
	if err := client.Get(ctx, "stats", &stats); err != nil {
		return err
	}
	if c.JSON {
		return printJSON(stats)
	}
	return report.Stats(os.Stdout, stats)
}
