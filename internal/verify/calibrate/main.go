// Command calibrate trains the verifier's weights for an embedding model, and measures the verifier
// on labelled data. Run it from the top of the checkout; docs/trust.md has the commands.
package main

import (
	"os"
	"path/filepath"

	"github.com/alecthomas/kong"

	"github.com/sooner-llm/sooner/internal/encoder"
)

func main() {
	var cli struct {
		Model string       `required:"" type:"existingdir" help:"Folder of the embedding model."`
		Cache string       `default:"${cache}" help:"Folder that keeps encodings between runs; it grows to a few GB."`
		Train trainCommand `cmd:"" help:"Train on the *.train.jsonl files and the project's examples."`
		Eval  evalCommand  `cmd:"" help:"Measure the shipped verifier beside a plain cosine threshold."`
	}
	ctx := kong.Parse(&cli, kong.Vars{"cache": filepath.Join(os.TempDir(), "sooner-calibrate")})
	ctx.FatalIfErrorf(os.MkdirAll(cli.Cache, 0o700))
	e, err := encoder.Open(cli.Model, cli.Cache)
	ctx.FatalIfErrorf(err)
	ctx.FatalIfErrorf(ctx.Run(&corpus{e, cli.Cache}))
}
