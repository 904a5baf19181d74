package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/sooner-llm/sooner/internal/hub"
	"github.com/sooner-llm/sooner/internal/report"
	"github.com/sooner-llm/sooner/semcache"
)

type fetchCmd struct {
	configFlag
	Embedder string `arg:"" optional:"" env:"SOONER_EMBEDDER" help:"A Hugging Face name or a folder. Default: the config file's, or the multilingual model."`
}

// Run also packs the model, so that the daemon's first start is as quick as any.
func (c *fetchCmd) Run(ctx context.Context) error {
	s, err := c.load()
	if err != nil {
		return err
	}
	if c.Embedder == "" && s.Semantic.URL != "" {
		return errors.New("the config file names a remote embedder, so there is nothing to fetch")
	}
	name := cmp.Or(c.Embedder, s.Semantic.Model, hub.Default)
	model, err := semcache.Load(ctx, name, report.Download())
	if err != nil {
		return err
	}
	fmt.Println(name, "is ready for use offline.")
	return model.Close()
}
