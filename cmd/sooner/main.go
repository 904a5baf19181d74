// Command sooner is the daemon, and the tools that go with it.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"
)

type commands struct {
	Serve      serveCmd      `cmd:"" help:"Run the daemon."`
	Demo       demoCmd       `cmd:"" help:"Show the pipeline at work. Needs no key."`
	Fetch      fetchCmd      `cmd:"" help:"Download the embedding model ahead of time."`
	Ask        askCmd        `cmd:"" help:"Ask a question through the daemon."`
	Stats      statsCmd      `cmd:"" help:"Show the daemon's hit rate, savings and percentiles."`
	Explain    explainCmd    `cmd:"" help:"Show why a request went as it did, or what would happen to a prompt."`
	Dashboard  dashboardCmd  `cmd:"" help:"Open the dashboard in a browser."`
	Invalidate invalidateCmd `cmd:"" help:"Drop cached answers."`
	Feedback   feedbackCmd   `cmd:"" help:"Report an answer as right or wrong."`
	Bench      benchCmd      `cmd:"" help:"Go from your own traffic to settings."`
	Preload    preloadCmd    `cmd:"" help:"Store known questions and answers from a file."`
	Probe      probeCmd      `cmd:"" help:"Time real calls to each upstream, cold and warm."`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	if len(os.Args) == 1 {
		os.Args = append(os.Args, "--help")
	}
	cli := kong.Parse(&commands{},
		kong.Name("sooner"),
		kong.Description("An exact cache, a semantic cache and a model router between an app and its LLM providers."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.BindTo(ctx, (*context.Context)(nil)))
	if err := cli.Run(); err != nil {
		fmt.Fprintln(os.Stderr, "sooner:", err)
		os.Exit(1)
	}
}

func printJSON(v any) error {
	out := json.NewEncoder(os.Stdout)
	out.SetIndent("", "  ")
	out.SetEscapeHTML(false)
	return out.Encode(v)
}
