// Command train fits and evaluates the complexity scorer. The same data gives the same weights.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/alecthomas/kong"
	"github.com/sooner-llm/sooner/internal/complexity"
	"github.com/sooner-llm/sooner/internal/hub"
)

type options struct {
	Data      string   `required:"" type:"existingdir" help:"Folder of SOURCE.train.jsonl and SOURCE.dev.jsonl."`
	Embedders []string `default:"${embedders}" help:"Embedding models to fit weights for, besides none."`
	Cache     string   `default:"${cache}" help:"Folder that keeps embeddings between runs."`

	Fit      fitCommand      `cmd:"" help:"Write the weights."`
	Validate validateCommand `cmd:"" help:"Cross-validate on the training rows, to choose between designs."`
	Evaluate evaluateCommand `cmd:"" help:"Measure on the dev rows and the held-out chat prompts."`
}

func main() {
	var o options
	cache, _ := os.UserCacheDir() // without one, the folder is made in the current directory
	ctx := kong.Parse(&o, kong.Vars{
		"embedders": hub.Default + "," + hub.English,
		"cache":     filepath.Join(cache, "sooner", "train"),
	})
	ctx.FatalIfErrorf(ctx.Run(&o))
}

// each calls do without embeddings and then with each embedder's, of the training and extra rows.
func (o *options) each(extra []row, do func(e embedded, train corpus)) error {
	rows, err := readSplit(o.Data, "train")
	if err != nil {
		return err
	}
	rows = append(examples(), rows...)
	fmt.Println("no embedding")
	do(embedded{}, newCorpus(rows, nil))
	for _, name := range o.Embedders {
		fmt.Println(name)
		e, err := embedRows(name, o.Cache, slices.Concat(rows, extra))
		if err != nil {
			return err
		}
		do(e, newCorpus(rows, e.vectors))
	}
	return nil
}

type fitCommand struct {
	Out string `default:"internal/complexity/weights.bin" help:"File to write."`
}

func (c fitCommand) Run(o *options) error {
	models := complexity.Models{}
	err := o.each(nil, func(e embedded, train corpus) {
		if e.id == "" {
			models[""] = fit(train.text)
		} else {
			models[e.id] = fit(train.embedded)
		}
	})
	if err != nil {
		return err
	}
	return os.WriteFile(c.Out, models.Bytes(), 0o644)
}

type validateCommand struct{}

func (validateCommand) Run(o *options) error {
	return o.each(nil, func(_ embedded, train corpus) {
		report(crossValidate(train), leaveOut(train, train), 0)
	})
}

type evaluateCommand struct {
	Chat string `default:"policy/testdata/chat-holdout.jsonl" help:"Held-out prompts with their tiers."`
}

func (c evaluateCommand) Run(o *options) error {
	dev, err := readSplit(o.Data, "dev")
	if err != nil {
		return err
	}
	heldOut, err := readRows(c.Chat)
	if err != nil {
		return err
	}
	dev = append(dev, heldOut...)
	return o.each(dev, func(e embedded, train corpus) {
		test := newCorpus(dev, e.vectors)
		var seen results
		seen.add(train.fit(), test)
		report(seen, leaveOut(train, test), 1000)
	})
}
