package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/sooner-llm/sooner/internal/daemon"
)

type invalidateCmd struct {
	daemonFlags
	Tag     []string `xor:"target" placeholder:"T" help:"Entries with this tag. Repeat it, or use commas, for several."`
	Version string   `xor:"target" placeholder:"V" help:"Entries stored under this version."`
	ID      string   `xor:"target" placeholder:"DECISION" help:"The entry that this decision stored or served."`
	All     bool     `xor:"target" help:"Every entry."`
}

func (c *invalidateCmd) Validate() error {
	if len(c.Tag) == 0 && c.Version == "" && c.ID == "" && !c.All {
		return errors.New("say what to drop: --tag, --version, --id or --all")
	}
	return nil
}

func (c *invalidateCmd) Run(ctx context.Context) error {
	var targets []daemon.Invalidation
	for _, tag := range c.Tag {
		targets = append(targets, daemon.Invalidation{Tag: tag})
	}
	if other := (daemon.Invalidation{Version: c.Version, ID: c.ID, All: c.All}); other != (daemon.Invalidation{}) {
		targets = append(targets, other)
	}
	client, err := c.client()
	if err != nil {
		return err
	}
	for _, target := range targets {
		if err := client.Post(ctx, "invalidate", target, nil); err != nil {
			return err
		}
	}
	fmt.Println("Invalidated.")
	return nil
}

type feedbackCmd struct {
	daemonFlags
	ID      string `arg:"" help:"The decision's id, from the Sooner-Id header."`
	Verdict string `arg:"" enum:"right,wrong" help:"right or wrong. A hit reported wrong never recurs."`
}

func (c *feedbackCmd) Run(ctx context.Context) error {
	client, err := c.client()
	if err != nil {
		return err
	}
	if err := client.Post(ctx, "feedback", daemon.Feedback{ID: c.ID, Right: new(c.Verdict == "right")}, nil); err != nil {
		return err
	}
	fmt.Println("Recorded.")
	return nil
}
