//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// profiler is compiled into the daemon for this part alone. It profiles between two signals.
const profiler = `package main

import ("os"; "os/signal"; "runtime/pprof"; "syscall")

func init() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	go func() {
		<-signals
		file, _ := os.Create("profiling")
		pprof.StartCPUProfile(file)
		<-signals
		pprof.StopCPUProfile()
		os.Rename("profiling", "profile")
	}()
}`

// profile writes the daemon's CPU profile under each of the floors' loads.
func (b *benchmark) profile(ctx context.Context) error {
	source, overlay := filepath.Join(b.work, "profiler.go"), filepath.Join(b.work, "overlay.json")
	replace, _ := json.Marshal(map[string]any{"Replace": map[string]string{filepath.Join(b.source, "../../cmd/sooner/profiler.go"): source}})
	if err := errors.Join(os.WriteFile(source, []byte(profiler), 0o600), os.WriteFile(overlay, replace, 0o600)); err != nil {
		return err
	}
	if err := b.buildSooner(ctx, "-overlay", overlay); err != nil {
		return err
	}
	var commands []string
	for name, l := range map[string]load{"hit": usual(exactHit), "uncached": usual(uncached), "unread": usual(unread), "miss": usual(storedMiss), "hit-1MB": big(exactHit)} {
		path := filepath.Join(b.cache, name+".pprof")
		if err := b.profileOne(ctx, l, path); err != nil {
			return fmt.Errorf("%s: %w", l, err)
		}
		commands = append(commands, "    go tool pprof -top -cum "+path)
	}
	slices.Sort(commands)
	b.report.Tables = append(b.report.Tables, &table{Title: "Profiles", Text: strings.Join(commands, "\n")})
	return nil
}

func (b *benchmark) profileOne(ctx context.Context, l load, path string) error {
	defer b.stopFrom(len(b.stops))
	at, err := b.sooner(ctx, socket, "unix", daemon{}).at(l)
	if err != nil {
		return err
	}
	e, toggle := &entrant{endpoint: at, load: l}, func() error { return syscall.Kill(at.process.pids[0], syscall.SIGUSR1) }
	if err := b.warm(ctx, e); err != nil {
		return err
	}
	e.count *= int(pick(b, 2*time.Second, 5*time.Second) / b.turnCPU)
	if err := errors.Join(toggle(), b.turn(ctx, e), toggle()); err != nil {
		return err
	}
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if profile, err := os.ReadFile(filepath.Join(at.process.dir, "profile")); err == nil {
			return os.WriteFile(path, profile, 0o600)
		}
	}
	return ctx.Err()
}
