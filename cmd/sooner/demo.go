package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/sooner-llm/sooner/internal/daemon"
	"github.com/sooner-llm/sooner/internal/demo"
	"github.com/sooner-llm/sooner/router"
)

type demoCmd struct {
	Upstream  string `xor:"real" placeholder:"URL" help:"Call this provider in place of the simulated one, about ten times. Its key is SOONER_API_KEY."`
	Small     string `placeholder:"MODEL" help:"The provider's small model."`
	Large     string `placeholder:"MODEL" help:"The provider's large model."`
	Embedder  string `env:"SOONER_EMBEDDER" placeholder:"MODEL" help:"Embedding model: a Hugging Face name or a folder."`
	JSON      bool   `xor:"view" help:"Print the decisions and totals as JSON."`
	Dashboard bool   `xor:"view" help:"Then open the dashboard, and keep simulated traffic going until interrupted."`
	Serve     bool   `xor:"view,real" help:"In place of the tour, run a daemon with the simulated provider, for sooner ask to try."`
	browserFlag
}

func (c *demoCmd) Run(ctx context.Context) error {
	config := router.Config{Small: c.Small, Large: c.Large, Semantic: router.Semantic{Model: c.Embedder}}
	if c.Upstream != "" {
		if c.Small == "" || c.Large == "" {
			return errors.New("--upstream needs --small and --large, to name two of its models")
		}
		override(&config.Upstream, &config.APIKey, c.Upstream, "SOONER_API_KEY")
	}
	out := io.Writer(os.Stdout)
	if c.JSON {
		out = io.Discard
	}
	d, err := demo.Start(config, out)
	if err != nil {
		return err
	}
	defer d.Close()
	if c.Serve {
		return serveDemo(ctx, d)
	}
	err = d.Play(ctx)
	if c.JSON {
		return errors.Join(err, printJSON(map[string]any{"simulated": c.Upstream == "", "steps": d.Steps, "stats": d.Router.Stats()}))
	}
	if !c.Dashboard || ctx.Err() != nil || len(d.Steps) == 0 {
		return err
	}
	if err != nil { // what was played is still worth a look
		fmt.Fprintln(os.Stderr, "sooner:", err)
	}
	ctx, stop := context.WithCancel(ctx)
	var traffic sync.WaitGroup
	defer traffic.Wait()
	defer stop()
	traffic.Go(func() { d.Bustle(ctx) })
	fmt.Println()
	return c.showDashboard(ctx, daemon.Handler(d.Router))
}
