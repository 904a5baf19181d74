package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/sooner-llm/sooner/internal/daemon"
	"github.com/sooner-llm/sooner/internal/report"
	"github.com/sooner-llm/sooner/internal/store"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/router/otlp"
	"github.com/sooner-llm/sooner/router/valkey"
)

type serveCmd struct {
	pipelineFlags
	Socket  string `env:"SOONER_SOCKET" type:"path" placeholder:"PATH" help:"Unix socket to serve on. Default: sooner.sock in the user's runtime or state folder."`
	Listen  string `env:"SOONER_LISTEN" placeholder:"ADDR" help:"Also serve on TCP, as in 127.0.0.1:8080. The token is SOONER_TOKEN, or is kept in the data folder."`
	DataDir string `env:"SOONER_DATA_DIR" type:"path" placeholder:"DIR" help:"Where entries and invalidations are kept. Default: the user's state folder."`
	Store   string `env:"SOONER_STORE" placeholder:"URL" help:"Share the cache with other daemons through Valkey or Redis, as in valkey://localhost:6379."`

	Record   string `env:"SOONER_RECORD" type:"path" placeholder:"FILE" help:"Append requests and answers to this file, for sooner bench."`
	LogLevel string `env:"SOONER_LOG_LEVEL" placeholder:"LEVEL" help:"debug logs each decision. Default: info."`
	OTLP     string `name:"otlp" env:"SOONER_OTLP" placeholder:"URL" help:"Send traces to this OTLP/HTTP collector, as in http://localhost:4318."`
}

func (c *serveCmd) settings() (settings, error) {
	s, err := c.load()
	s.Socket, s.Listen, s.DataDir = cmp.Or(c.Socket, s.Socket), cmp.Or(c.Listen, s.Listen), cmp.Or(c.DataDir, s.DataDir)
	s.Record, s.LogLevel, s.OTLP = cmp.Or(c.Record, s.Record), cmp.Or(c.LogLevel, s.LogLevel, "info"), cmp.Or(c.OTLP, s.OTLP)
	if s.StoreURL = cmp.Or(c.Store, s.StoreURL); err == nil && s.StoreURL != "" {
		s.Store, err = valkey.Open(s.StoreURL)
	}
	if err == nil && s.Socket == "" {
		s.Socket, err = daemon.DefaultSocket()
	}
	if err == nil && s.DataDir == "" {
		s.DataDir, err = daemon.StateDir()
	}
	if err == nil {
		s.Socket, err = filepath.Abs(s.Socket)
	}
	return s, err
}

func (c *serveCmd) Run(ctx context.Context) (err error) {
	keepFilesPrivate()
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP) // first, since until then a reload would end the process
	s, err := c.settings()
	if err != nil {
		return err
	}
	token, tokenFrom := os.Getenv("SOONER_TOKEN"), `"$SOONER_TOKEN"`
	if path := filepath.Join(s.DataDir, "token"); s.Listen != "" && token == "" {
		if token, err = daemon.Token(path); err != nil {
			return fmt.Errorf("keeping the token for TCP: %w (or set SOONER_TOKEN)", err)
		}
		tokenFrom = `"$(cat ` + shellWord(path) + `)"`
	}
	d, err := daemon.Listen(s.Socket, s.Listen, token)
	if err != nil {
		return err
	}
	defer d.Close()
	for _, upstream := range []string{s.Upstream, s.SmallUpstream, s.LargeUpstream} {
		if isSelf(upstream, d.TCPAddress()) {
			return fmt.Errorf("the upstream %s is this daemon: give the provider's URL with --upstream, since OPENAI_BASE_URL is its default", upstream)
		}
	}

	var level slog.Level
	if err := level.UnmarshalText([]byte(s.LogLevel)); err != nil {
		return fmt.Errorf("log_level is %q: want debug, info, warn or error", s.LogLevel)
	}
	s.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	if s.OTLP != "" {
		traces, err := otlp.New(ctx, s.OTLP)
		if err != nil {
			return err
		}
		defer traces.Close()
		s.OnDecision = traces.Export
	}
	s.Semantic.Progress = report.Download()
	r, err := router.New(s.Config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	if errors.Is(r.Health(), store.ErrInUse) {
		return fmt.Errorf("another process is using %s: stop it, or choose another folder with --data-dir", s.DataDir)
	}
	if withdraw, err := daemon.Announce(s.Socket); err != nil {
		s.Logger.Warn("other commands will need --socket", "cause", err)
	} else {
		defer withdraw()
	}

	printBanner(s, d.TCPAddress(), tokenFrom)
	if _, err := systemd.SdNotify(false, systemd.SdNotifyReady); err != nil {
		s.Logger.Warn("systemd was not told that the daemon serves", "cause", err)
	}
	go c.reloadOnHangup(ctx, hangups, r, s)
	defer context.AfterFunc(ctx, func() { s.Logger.Info("draining", "limit", daemon.DrainTime) })()
	return d.Serve(ctx, r, s.Logger)
}

// reloadOnHangup reads the settings again at each SIGHUP. If they are bad, the old ones stay.
func (c *serveCmd) reloadOnHangup(ctx context.Context, hangups <-chan os.Signal, r *router.Router, running settings) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangups:
		}
		s, err := c.settings()
		if err == nil && s.Daemon != running.Daemon {
			err = errors.New("socket, listen, store, log_level and otlp change only at a restart")
		}
		if s.OnDecision = running.OnDecision; err == nil {
			err = r.Reload(s.Config)
		}
		if err != nil {
			running.Logger.Error("keeping the old settings", "cause", err)
		} else {
			running.Logger.Info("reloaded the settings")
		}
	}
}

// isSelf catches the plain case at start-up. The router catches the rest, when a call comes back.
func isSelf(upstream string, listening *net.TCPAddr) bool {
	u, err := url.Parse(upstream)
	if err != nil || listening == nil || u.Port() != strconv.Itoa(listening.Port) {
		return false
	}
	ip := net.ParseIP(strings.Replace(u.Hostname(), "localhost", "127.0.0.1", 1))
	return ip.Equal(listening.IP) || (ip.IsLoopback() || ip.IsUnspecified()) && listening.IP.IsUnspecified()
}
