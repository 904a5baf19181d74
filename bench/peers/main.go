//go:build linux

// Command peers installs Sooner's peers into the user's cache folder, and times them and the bare
// floors beside it on loopback. See docs/speed.md.
//
//	go run ./bench/peers [--quick] [--json] [--data DIR] [PART ...]
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"github.com/sooner-llm/sooner/internal/kernel"
)

var parts = map[string]func(*benchmark, context.Context) error{
	"floors": (*benchmark).floors, "gateways": (*benchmark).gateways, "package": (*benchmark).inProcess,
	"entries": (*benchmark).entries, "semantic": (*benchmark).semantic, "fleet": (*benchmark).fleet,
	"caches": (*benchmark).caches, "encoder": (*benchmark).encoder, "index": (*benchmark).index,
	"accuracy": (*benchmark).accuracy, "llamacpp": (*benchmark).llamaCpp, "profile": (*benchmark).profile,
}

const timedParts = "floors,gateways,package,entries,semantic,fleet,caches,encoder,index"

type options struct {
	Parts  []string `arg:"" optional:"" enum:"${timed},accuracy,llamacpp,profile" default:"${timed}" help:"Any of ${enum}. Default: all but the last three."`
	Quick  bool     `help:"Take fewer and shorter turns, and stop short of a million entries."`
	Rounds uint     `placeholder:"N" help:"Turns for each contender. Default: 15, or 3 with --quick."`
	JSON   bool     `help:"Print the figures as JSON."`
	Data   string   `type:"existingdir" placeholder:"DIR" help:"The labelled data, for caches, index and accuracy."`
	Beside string   `type:"existingfile" placeholder:"BINARY" help:"Another build of sooner, to take turns in floors and entries."`
}

type benchmark struct {
	options
	source, cache, work string // bench/peers, the installed peers, and a temporary folder
	turnCPU             time.Duration

	provider   string // its URL
	servers    map[string]*process
	stops      []func()
	lastTicket int
	report     report
}

// skipped is why a part cannot run here, which is no failure.
type skipped string

func (s skipped) Error() string { return string(s) }

func pick[T any](b *benchmark, quick, full T) T {
	if b.Quick {
		return quick
	}
	return full
}

func main() {
	log.SetFlags(log.Ltime)
	if role := os.Getenv(roleVariable); role != "" {
		log.Fatal(play(role, os.Args[1], os.Args[2], os.Args[3]))
	}
	b := &benchmark{servers: map[string]*process{}}
	kong.Parse(&b.options, kong.Name("peers"), kong.Vars{"timed": timedParts})
	b.Rounds, b.turnCPU = cmp.Or(b.Rounds, pick[uint](b, 3, 15)), pick(b, 100*time.Millisecond, 250*time.Millisecond)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := b.run(ctx); err != nil {
		log.Fatal(err)
	}
}

func (b *benchmark) run(ctx context.Context) (err error) {
	if b.work, err = os.MkdirTemp("", "peers"); err != nil {
		return err
	}
	defer os.RemoveAll(b.work)
	defer b.stopFrom(0)
	if err := b.setUp(ctx); err != nil {
		return err
	}
	if !b.JSON {
		fmt.Println(b.report.Machine)
	}
	var failures error
	for _, name := range b.Parts {
		printed, started := len(b.report.Tables), len(b.stops)
		err := parts[name](b, ctx)
		b.stopFrom(started)
		if why, ok := errors.AsType[skipped](err); ok {
			b.report.Tables = append(b.report.Tables, &table{Title: name, Text: fmt.Sprintf("Skipped: %s.", why)})
		} else if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", name, err))
		}
		for _, t := range b.report.Tables[printed:] {
			if !b.JSON {
				t.print(os.Stdout)
			}
		}
		if ctx.Err() != nil {
			break
		}
	}
	if b.JSON {
		return errors.Join(failures, json.NewEncoder(os.Stdout).Encode(b.report))
	}
	return failures
}

func (b *benchmark) setUp(ctx context.Context) error {
	source, err := exec.CommandContext(ctx, "go", "list", "-f", "{{.Dir}}", "github.com/sooner-llm/sooner/bench/peers").Output()
	if err != nil {
		return fmt.Errorf("run this in Sooner's checkout: %w", err)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	b.source, b.cache = strings.TrimSpace(string(source)), filepath.Join(cache, "sooner", "peers")
	if err := errors.Join(os.MkdirAll(b.cache, 0o700), b.buildSooner(ctx)); err != nil {
		return err
	}
	provider, err := b.role(ctx, "provider")
	if err != nil {
		return err
	}
	b.provider = "http://" + provider.address
	b.report.Machine = fmt.Sprintf("%d cores, %s, kernel %s, %s; %d rounds.", runtime.NumCPU(), runtime.GOARCH, kernel.Name(), runtime.Version(), b.Rounds)
	return nil
}
