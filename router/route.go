package router

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sooner-llm/sooner/policy"
	"github.com/sooner-llm/sooner/semcache"
)

// A route is what a request's model name stands for. A named model has one too, with no name, no
// classifier and no tiers, so that the pipeline has one way through.
type route struct {
	Route
	name       string
	targets    []target
	classifier *policy.Classifier
	budget     policy.Budget
	priority   int
	identity   string // what decides its answers, for the keys
	audits     *audits
}

// A target is a model at a provider.
type target struct {
	model    string // "" stands for the model that the request names
	tier     policy.Tier
	provider *provider // nil stands for the default upstream
	facts    policy.Model
}

// away reports whether the target is at another upstream than the default one.
func (t target) away() bool { return t.provider != nil && !t.provider.home }

var presets = map[string]struct {
	priority   int
	firstToken time.Duration
}{"": {}, "interactive": {1, 500 * time.Millisecond}, "batch": {priority: -1}, "background": {priority: -2}}

func (s *settings) addRoutes() error {
	var auto []target
	if s.Small != "" {
		small, smallErr := s.providers.find(s.SmallUpstream, s.SmallAPIKey)
		large, largeErr := s.providers.find(s.LargeUpstream, s.LargeAPIKey)
		if err := errors.Join(prefixed("small_upstream", smallErr), prefixed("large_upstream", largeErr)); err != nil {
			return err
		}
		auto = []target{s.target(s.Small, policy.Small, small), s.target(s.Large, policy.Large, large)}
	}
	configured := map[string]Route{}
	if auto != nil {
		configured["auto"] = Route{}
	}
	maps.Copy(configured, s.Routes)

	s.unlisted = s.direct([]target{{}}, &audits{})
	s.routes = map[string]*route{}
	named := map[string][]target{}
	for _, name := range slices.Sorted(maps.Keys(configured)) {
		rt, err := s.newRoute(name, configured[name], auto)
		if err != nil {
			return prefixed("routes."+name, err)
		}
		s.routes[name] = rt
		for _, t := range rt.targets {
			if !slices.ContainsFunc(named[t.model], func(other target) bool { return other.provider == t.provider }) {
				named[t.model] = append(named[t.model], target{model: t.model, provider: t.provider, facts: t.facts})
			}
		}
	}
	// A route's model, asked for by name, goes to the upstreams that serve it.
	for model, targets := range named {
		if s.routes[model] != nil {
			return fmt.Errorf("%q names both a route and a model: rename the route", model)
		}
		s.routes[model] = s.direct(targets, s.unlisted.audits)
	}
	return nil
}

func (s *settings) newRoute(name string, c Route, auto []target) (*route, error) {
	preset, known := presets[c.Preset]
	_, strictness := semcache.ParseStrictness(string(c.Strictness))
	classifier, routing := policy.NewClassifier(c.Routing)
	if err := errors.Join(strictness, routing, c.Timeouts.check(),
		unless(name != "", "a route needs a name"),
		unless(known, "preset is %q: want interactive, batch or background", c.Preset),
		unless(min(c.TTL, c.FirstTokenBudget, c.TotalBudget, c.HedgeAfter, c.StaleIfError) >= 0 && c.MaxTokens >= 0, "a setting is negative"),
	); err != nil {
		return nil, err
	}
	if name == "auto" && s.Fitted.Classifier != "" {
		if err := classifier.UseFitted(s.Fitted.Classifier); err != nil {
			return nil, prefixed("fitted.classifier", err)
		}
	}
	rt := &route{Route: s.inherit(c), name: name, classifier: classifier, priority: preset.priority, audits: &audits{}}
	rt.budget = policy.Budget{FirstToken: cmp.Or(c.FirstTokenBudget, preset.firstToken), Total: c.TotalBudget}
	for i, t := range slices.Concat(c.Small, c.Large) {
		p, err := s.providers.find(t.Upstream, "")
		if err = errors.Join(err, unless(t.Model != "", "an entry of small or large has no model")); err != nil {
			return nil, err
		}
		tier := policy.Large
		if i < len(c.Small) {
			tier = policy.Small
		}
		rt.targets = append(rt.targets, s.target(t.Model, tier, p))
	}
	if rt.targets == nil {
		rt.targets = auto
	}
	rt.identity = describe(rt.targets) + spell(c.Routing, c.MaxTokens)
	return rt, unless(rt.targets != nil, "it has no models: set its small and large, or those at the top of the file")
}

func (s *settings) direct(targets []target, shared *audits) *route {
	rt := &route{Route: s.inherit(Route{}), targets: targets, audits: shared}
	// Listing a model in a route must not orphan its entries at the default upstream.
	if len(targets) > 1 || targets[0].away() {
		rt.identity = describe(targets)
	}
	return rt
}

func (s *settings) inherit(c Route) Route {
	c.TTL = cmp.Or(c.TTL, s.TTL)
	c.Strictness = cmp.Or(c.Strictness, s.Semantic.Strictness, semcache.Balanced)
	c.Timeouts = c.Timeouts.or(s.Timeouts)
	return c
}

func (s *settings) target(model string, tier policy.Tier, p *provider) target {
	return target{model: model, tier: tier, provider: p, facts: s.Models.Get(model)}
}

func (rt *route) firstOf(tier policy.Tier) *target {
	if i := slices.IndexFunc(rt.targets, func(t target) bool { return t.tier == tier }); i >= 0 {
		return &rt.targets[i]
	}
	return nil
}

// routeFor returns the route that a request's model name stands for.
func (s *settings) routeFor(model string) *route { return cmp.Or(s.routes[model], s.unlisted) }

// routeNames lists the routes that are no model's own.
func (s *settings) routeNames() (names []string) {
	for name, rt := range s.routes {
		if rt.name != "" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// describe names targets by their first replica, so that adding one keeps the cache.
func describe(targets []target) (text string) {
	for _, t := range targets {
		text += fmt.Sprintf("%s %q ", t.tier, t.model)
		if t.away() {
			text += fmt.Sprintf("%q ", t.provider.replicas[0].id)
		}
	}
	return text
}

func prefixed(setting string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", setting, err)
}
