package router

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/sooner-llm/sooner/internal/access"
	"github.com/sooner-llm/sooner/internal/probe"
	"github.com/sooner-llm/sooner/internal/wire"
)

// Probe times real, billed calls of about 100 tokens to each model of each route at each of its
// replicas: so many on new connections, and as many on used ones. A model or route's name narrows it
// to that. The calls use the configured keys, and are not in the stats.
func (r *Router) Probe(ctx context.Context, model string, calls int) ([]probe.Result, error) {
	set := r.settings.Load()
	names := slices.Sorted(maps.Keys(set.routes))
	if model != "" {
		names = []string{model}
	}
	if len(names) == 0 || calls < 1 || calls > 100 {
		return nil, fmt.Errorf("%w: name a model, unless there are routes, and ask for 1 to 100 calls", ErrInvalid)
	}
	x := r.newExchange(ctx)
	x.dialect, x.path, x.header = wire.Chat, wire.Chat.Path(), access.Header(ctx)
	var subjects []probe.Subject
	seen := map[string]bool{}
	for _, name := range names {
		for _, t := range set.routeFor(name).targets {
			t.model, t.provider = cmp.Or(t.model, name), cmp.Or(t.provider, set.home)
			for _, replica := range t.provider.replicas {
				if at := (place{target: t, replica: replica}); !seen[at.id()] {
					seen[at.id()] = true
					subjects = append(subjects, x.subject(at))
				}
			}
		}
	}
	return probe.Run(ctx, subjects, calls), ctx.Err()
}

func (x *exchange) subject(at place) probe.Subject {
	return probe.Subject{Upstream: at.replica.Name(), Model: at.model, Request: func(ctx context.Context, prompt string) (*http.Request, error) {
		req, err := wire.Chat.Parse(wire.ChatStreamRequest(at.model, prompt))
		if err != nil {
			return nil, err
		}
		return x.newRequest(ctx, &at, wire.Chat.Rewrite(req, wire.Edits{AskUsage: !at.provider.noUsageOption.Load()}))
	}}
}
