package main

import (
	"context"
	"errors"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/sooner-llm/sooner/bench"
	"github.com/sooner-llm/sooner/internal/daemon"
	"github.com/sooner-llm/sooner/internal/upstream"
	"github.com/sooner-llm/sooner/router"
)

type loadCmd struct {
	trafficFlags
	daemonFlags
	consentFlag
	URL         string        `placeholder:"URL" help:"The daemon's base URL over TCP, as in http://127.0.0.1:8080/v1. The key is SOONER_API_KEY."`
	Rate        float64       `placeholder:"N" help:"Requests a second, each timed from when it was due."`
	Concurrency int           `placeholder:"N" help:"The most requests in progress. Without --rate, this many callers send without a pause."`
	Duration    time.Duration `default:"10s" help:"How long to send."`
	Stream      bool          `help:"Ask for the answers to bare prompts as streams, to time the first token."`
}

func (c *loadCmd) Validate() error {
	if c.Rate <= 0 && c.Concurrency <= 0 {
		return errors.New("give --rate or --concurrency, above zero")
	}
	return nil
}

func (c *loadCmd) Run(ctx context.Context) error {
	traffic, err := c.traffic(ctx)
	if err != nil {
		return err
	}
	load := bench.Load{
		Client: &http.Client{Transport: upstream.NewTransport()}, BaseURL: strings.TrimRight(c.URL, "/"), APIKey: os.Getenv("SOONER_API_KEY"),
		Model: c.Model, Stream: c.Stream, Rate: c.Rate, Concurrency: c.Concurrency, Duration: c.Duration,
	}
	if c.URL == "" {
		client, err := c.client()
		var stats router.Stats
		if err == nil {
			err = client.Get(ctx, "stats", &stats)
		}
		if err != nil {
			return err
		}
		load.Client, load.BaseURL, load.Routed = client.Client, daemon.BaseURL+"/v1", slices.Contains(stats.Routes, "auto")
	}
	if err := c.confirm(ctx, load.Notice(traffic)); err != nil {
		return err
	}
	result, err := load.Run(ctx, traffic)
	if err != nil {
		return err
	}
	if err = c.print(result); err == nil && result.Failures == result.Requests {
		err = errors.New("no request was answered")
	}
	return err
}
