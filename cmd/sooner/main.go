// Command sooner is the daemon, and the tools that go with it.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/willabides/kongplete"
)

type commands struct {
	Demo  demoCmd  `cmd:"" group:"Run" help:"Show the pipeline at work. Needs no key."`
	Serve serveCmd `cmd:"" group:"Run" help:"Run the daemon."`
	Fetch fetchCmd `cmd:"" group:"Run" help:"Download the embedding model ahead of time."`

	Ask        askCmd        `cmd:"" group:"Use the daemon" help:"Ask a question."`
	Stats      statsCmd      `cmd:"" group:"Use the daemon" help:"Show the hit rate, savings and percentiles."`
	Explain    explainCmd    `cmd:"" group:"Use the daemon" help:"Show why a request went as it did, or what would happen to a prompt."`
	Dashboard  dashboardCmd  `cmd:"" group:"Use the daemon" help:"Open the dashboard in a browser."`
	Invalidate invalidateCmd `cmd:"" group:"Use the daemon" help:"Drop cached answers."`
	Feedback   feedbackCmd   `cmd:"" group:"Use the daemon" help:"Report an answer as right or wrong."`
	Preload    preloadCmd    `cmd:"" group:"Use the daemon" help:"Store known questions and answers from a file."`

	Probe probeCmd `cmd:"" group:"Measure" help:"Time real calls to each upstream, cold and warm."`
	Bench benchCmd `cmd:"" group:"Measure" help:"Go from your own traffic to settings."`

	Version    versionCmd    `cmd:"" group:"About" help:"Show this build's version, and those of its stored formats."`
	Completion completionCmd `cmd:"" group:"About" help:"Print the script that completes commands in bash, zsh or fish."`
}

// The exit statuses, beside 0.
const (
	statusError       = 1
	statusUsage       = 2
	statusVerdict     = 3
	statusInterrupted = 130
)

// A verdict is the bad news of a command that worked, such as a regression.
type verdict string

func (v verdict) Error() string { return string(v) }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	parser := kong.Must(&commands{},
		kong.Name("sooner"),
		kong.Description("An exact cache, a semantic cache and a model router between an app and its LLM providers."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.BindTo(ctx, (*context.Context)(nil)))
	kongplete.Complete(parser) // exits if a shell is asking
	cli, err := parser.Parse(withHabits(os.Args[1:]))
	if usage, ok := errors.AsType[*kong.ParseError](err); ok {
		command, _, _ := strings.Cut(usage.Context.Command(), "<")
		exit(statusUsage, fmt.Sprintf("%v\nSee `%s --help`.", err, strings.TrimSpace("sooner "+command)))
	}
	if err == nil {
		err = cli.Run()
	}
	switch {
	case err == nil:
	case ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx))):
		exit(statusInterrupted, "interrupted")
	case errors.As(err, new(verdict)):
		exit(statusVerdict, err)
	default:
		exit(statusError, err)
	}
}

// withHabits accepts what people type from using other tools.
func withHabits(args []string) []string {
	switch {
	case len(args) == 0:
		return []string{"--help"}
	case args[0] == "help":
		return append(args[1:], "--help")
	case args[0] == "--version": // as a flag it would clash with that of ask and invalidate
		return append([]string{"version"}, args[1:]...)
	}
	return args
}

func exit(status int, cause any) {
	fmt.Fprintln(os.Stderr, "sooner:", cause)
	os.Exit(status)
}

// interruptibly lets Ctrl-C end a wait that takes no context, such as one for standard input.
func interruptibly[T any](ctx context.Context, wait func() (T, error)) (T, error) {
	var result, none T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = wait()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

func printJSON(v any) error {
	out := json.NewEncoder(os.Stdout)
	out.SetIndent("", "  ")
	out.SetEscapeHTML(false)
	return out.Encode(v)
}
