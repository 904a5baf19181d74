//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sooner-llm/sooner/internal/hub"
	"github.com/sooner-llm/sooner/internal/upstream"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/semcache"
)

// on takes a nil process too, so that a caller can return it beside an error.
func (p *process) on(network string) endpoint {
	if p == nil {
		return endpoint{}
	}
	return endpoint{process: p, network: network, address: map[string]string{"unix": p.socket, "tcp": p.address}[network]}
}

func itself() *process { return &process{pids: []int{os.Getpid()}} }

func (b *benchmark) role(ctx context.Context, role string) (*process, error) {
	return b.server(ctx, role, listening, func(p *process) (_, _ []string, err error) {
		p.floor = true
		self, err := os.Executable()
		return []string{self, p.socket, p.address, b.provider}, []string{roleVariable + "=" + role}, err
	})
}

// floor is the bare handler for a hit, and the tuned ReverseProxy for the rest.
func (b *benchmark) floor(ctx context.Context, name, network string) contender {
	return contender{name, func(l load) (endpoint, error) {
		role := "proxy"
		if l.hit {
			role = "handler"
		}
		p, err := b.role(ctx, role)
		e := p.on(network)
		e.canned = l.hit
		return e, err
	}}
}

// A daemon is a way to run sooner serve. The zero value has a data folder and no semantic layer.
type daemon struct {
	binary   string
	semantic bool
	store    string
}

// sooner has a daemon for each kind of load, so that what one kind leaves for the background is not
// charged to another.
func (b *benchmark) sooner(ctx context.Context, name, network string, d daemon) contender {
	return contender{name, func(l load) (endpoint, error) {
		p, err := b.server(ctx, fmt.Sprint("Sooner ", d, l.name, l.entries), answers("/readyz"), func(p *process) (_, _ []string, err error) {
			command := []string{cmp.Or(d.binary, b.binary()), "serve", "--config", "sooner.toml", "--upstream", b.provider + "/v1", "--socket", p.socket, "--listen", p.address}
			if !d.semantic {
				command = append(command, "--strictness", "off")
			}
			if d.store != "" {
				command = append(command, "--store", d.store)
			}
			config := ""
			if l.entries > usual(exactHit).entries {
				config = "max_memory = '16GiB'\nmax_disk = '64GiB'\n"
			}
			packs, err := hub.PackDir()
			return command, []string{"SOONER_CACHE_DIR=" + filepath.Dir(packs), "HF_HUB_OFFLINE=1"},
				cmp.Or(err, os.WriteFile(filepath.Join(p.dir, "sooner.toml"), []byte(config), 0o600))
		})
		return p.on(network), err
	}}
}

// library is the package, in this process: its CPU includes the caller's, and the check of each answer.
func (b *benchmark) library(ctx context.Context, strictness semcache.Strictness) contender {
	routers := map[*kind]*router.Router{}
	return contender{"Package", func(l load) (endpoint, error) {
		if routers[l.kind] == nil {
			dir, err := os.MkdirTemp(b.work, "")
			if err != nil {
				return endpoint{}, err
			}
			r, err := router.New(router.Config{Upstream: b.provider + "/v1", DataDir: dir, Semantic: router.Semantic{Strictness: strictness}})
			if err != nil {
				return endpoint{}, err
			}
			routers[l.kind], b.stops = r, append(b.stops, func() { _ = r.Close() })
		}
		return endpoint{process: itself(), transport: routers[l.kind], host: b.servers["provider"].address}, routers[l.kind].Ready(ctx)
	}}
}

// direct is the package's floor: the same caller, straight to the provider.
func (b *benchmark) direct() contender {
	transport := upstream.NewTransport()
	return contender{"No Sooner", func(l load) (endpoint, error) {
		if l.hit {
			return endpoint{cannot: "–"}, nil
		}
		p := itself()
		p.floor = true
		return endpoint{process: p, transport: transport, host: b.servers["provider"].address}, nil
	}}
}

// alone times some work on the body of each load that it suits.
func alone(name string, suits func(load) bool, work func(body []byte) error) contender {
	return contender{name, func(l load) (endpoint, error) {
		if !suits(l) {
			return endpoint{cannot: "–"}, nil
		}
		return endpoint{process: itself(), work: work}, nil
	}}
}
