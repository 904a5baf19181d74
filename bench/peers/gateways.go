//go:build linux

package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
)

const apiKey = "sk-of-the-local-provider-and-no-other"

// liteLLM runs once for each set-up, so that no load pays for another's. Its Rust gateway serves only
// Messages, with no cache, and would be one more hop for the rest.
func (b *benchmark) liteLLM(ctx context.Context) contender {
	return contender{"LiteLLM", func(l load) (endpoint, error) {
		settings := map[string]string{"PROVIDER": b.provider, "KEY": apiKey}
		rust := l.kind == uncached && l.api == messages
		if l.caches() {
			settings["CACHE"] = "litellm_settings: {cache: true, cache_params: {type: local, ttl: 3600}}"
		} else if !rust {
			settings["UNREAD"] = fmt.Sprintf("pass_through_endpoints: [{path: %s, target: %q, auth: false}]", unreadPath, b.provider+unreadPath)
		}
		p, err := b.server(ctx, fmt.Sprintf("LiteLLM (cache %t, Rust %t)", l.caches(), rust), answers("/health/liveliness"), func(p *process) (_, _ []string, err error) {
			bin, err := b.python(ctx, "litellm", "-r", "gateways/litellm.txt", "--excludes", "gateways/excluded.txt")
			if err != nil {
				return nil, nil, err
			}
			config, err := os.ReadFile(filepath.Join(b.source, "gateways/litellm.yaml"))
			if err != nil {
				return nil, nil, err
			}
			config = []byte(os.Expand(string(config), func(name string) string { return settings[name] }))
			return []string{filepath.Join(bin, "litellm"), "--config", "config.yaml", "--host", "127.0.0.1", "--port", p.port(), "--num_workers", "1"},
				[]string{
					fmt.Sprint("LITELLM_RUST_FIRST=", rust), "RUST_LOG=error", "LITELLM_MODE=PRODUCTION", "LITELLM_LOG=ERROR", "LITELLM_TELEMETRY_DISABLED=true",
					"LITELLM_LOCAL_MODEL_COST_MAP=True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS=True", "LITELLM_LOCAL_BLOG_POSTS=True",
					"LITELLM_LOCAL_AUTOROUTER_PRESETS=True", "LITELLM_LOCAL_POLICY_TEMPLATES=True",
				}, os.WriteFile(filepath.Join(p.dir, "config.yaml"), config, 0o600)
		})
		e := p.on("tcp")
		e.peer = true
		if rust {
			e.expect = map[string]string{"X-Litellm-Gateway": "rust"}
		}
		return e, err
	}}
}

func (b *benchmark) portkey(ctx context.Context) contender {
	warm := false
	return contender{"Portkey", func(l load) (endpoint, error) {
		if l.caches() {
			return endpoint{cannot: "no cache"}, nil // it is compiled out of the published build
		}
		p, err := b.server(ctx, "Portkey", answers("/"), func(p *process) (_, _ []string, err error) {
			script, err := b.installPortkey(ctx)
			return []string{"node", "--require", filepath.Join(b.source, "gateways/loopback.cjs"), script, "--headless", "--port=" + p.port()},
				[]string{"NODE_ENV=production", "PATH=" + os.Getenv("PATH")}, err
		})
		e := p.on("tcp")
		e.peer = true
		e.header = http.Header{"X-Portkey-Provider": {"openai"}, "X-Portkey-Custom-Host": {b.provider + "/v1"}}
		if l.api == messages {
			e.header.Set("X-Portkey-Provider", "anthropic")
		}
		if err == nil && !warm { // V8 optimises a function only after thousands of calls
			warm, err = true, b.turn(ctx, &entrant{endpoint: e, load: l, count: 4000})
		}
		return e, err
	}}
}
