//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// The other pins are in the requirements of each part.
const (
	uvVersion      = "0.14.0"
	portkeyVersion = "1.15.2"
	honoVersion    = "1.13.8" // from 1.14.2 on, Portkey fails every stream
)

// command runs in bench/peers, with the user's variables, which may name a mirror of a registry.
func (b *benchmark) command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = b.source, os.Stderr, os.Stderr
	cmd.Env = append(os.Environ(), "UV_CACHE_DIR="+filepath.Join(b.cache, "uv-cache"), "HF_HUB_DISABLE_TELEMETRY=1", "ORT_DISABLE_TELEMETRY=1", "DO_NOT_TRACK=1")
	return cmd
}

func run(commands ...*exec.Cmd) error {
	for _, cmd := range commands {
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("%s: %w", strings.Join(cmd.Args, " "), err)
		}
	}
	return nil
}

// python brings a virtual environment up to date, and returns the folder of its programs. With uv
// the environments share one copy of PyTorch.
func (b *benchmark) python(ctx context.Context, name string, requirements ...string) (bin string, err error) {
	tools, env := filepath.Join(b.cache, "uv-"+uvVersion), filepath.Join(b.cache, name)
	uv := filepath.Join(tools, "bin", "uv")
	if _, err := os.Stat(uv); err != nil {
		if err := run(b.command(ctx, "python3", "-m", "pip", "install", "--quiet", "--root-user-action=ignore", "--target", tools, "uv=="+uvVersion)); err != nil {
			return "", err
		}
	}
	return filepath.Join(env, "bin"), run(
		b.command(ctx, uv, "venv", "--quiet", "--allow-existing", "--python", "python3", env),
		b.command(ctx, uv, append([]string{"pip", "install", "--quiet", "--python", env}, requirements...)...))
}

// installPortkey returns the gateway's script.
func (b *benchmark) installPortkey(ctx context.Context) (string, error) {
	dir := filepath.Join(b.cache, "portkey")
	return filepath.Join(dir, "node_modules/@portkey-ai/gateway/build/start-server.js"),
		run(b.command(ctx, "npm", "install", "--loglevel=error", "--prefix", dir, "--prefer-offline", "--ignore-scripts",
			"--no-audit", "--no-fund", "--no-update-notifier", "@portkey-ai/gateway@"+portkeyVersion, "@hono/node-server@"+honoVersion))
}

func (b *benchmark) buildSooner(ctx context.Context, flags ...string) error {
	args := append(append([]string{"build", "-o", b.binary()}, flags...), "../../cmd/sooner")
	return run(b.command(ctx, "go", args...))
}

func (b *benchmark) binary() string { return filepath.Join(b.work, "sooner") }
