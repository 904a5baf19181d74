package router

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/sooner-llm/sooner/internal/openaienv"
	"github.com/sooner-llm/sooner/internal/upstream"
	"github.com/sooner-llm/sooner/internal/wire"
)

// The names of the default upstream, and of the one that takes its place for Anthropic's clients.
const (
	homeName      = "default"
	anthropicName = "anthropic"
)

// A provider is an upstream: one key, and one or more servers.
type provider struct {
	key      string
	replicas []*replica
	// home marks a default upstream.
	home bool
	// addressed marks an origin that RoundTrip was sent to, where requests keep their whole paths.
	addressed bool
	// noUsageOption is set once it has refused to be asked for a stream's usage.
	noUsageOption atomic.Bool
}

// keyed reports whether a call to it spends a credential of the daemon's.
func (p *provider) keyed() bool {
	query := p.replicas[0].base.RawQuery
	return p.key != "" || query != "" && (!strings.HasPrefix(query, "api-version=") || strings.Contains(query, "&"))
}

type replica struct {
	*upstream.Endpoint
	base *url.URL
	id   string // the base URL as text
}

// providers holds the configured upstreams, and those that RoundTrip has been sent to.
type providers struct {
	byName    map[string]*provider
	byURL     map[string]*provider
	addressed *lru.Cache[string, *provider]
	anthropic *provider // the default upstream of Anthropic's clients
	fixed     bool      // RoundTrip goes to the default upstream, wherever it is addressed
	// anthropicFixed is the same for Anthropic's clients.
	anthropicFixed bool
	assumed        bool     // the default upstream's URL was not configured
	limits         Upstream // of the default upstream
	// endpoints outlive a reload, so that calls in progress still count against the limits.
	endpoints *lru.Cache[string, *upstream.Endpoint]
}

func newProviders(c Config, before *settings) (*providers, error) {
	home := c.Upstreams[homeName]
	home.URL, home.APIKey = cmp.Or(c.Upstream, home.URL), cmp.Or(c.APIKey, home.APIKey)
	ps := &providers{byName: map[string]*provider{}, byURL: map[string]*provider{}, limits: home}
	if before != nil {
		ps.endpoints = before.providers.endpoints
	} else {
		ps.endpoints, _ = lru.New[string, *upstream.Endpoint](1024)
	}
	// A configured key must not follow a request to wherever it is addressed.
	ps.fixed = home.URL+home.APIKey+home.APIKeyEnv != "" || home.Replicas != nil
	ps.addressed, _ = lru.New[string, *provider](256)
	if ps.assumed = home.URL == "" && len(home.Replicas) == 0; ps.assumed {
		home.URL = openaienv.BaseURL()
	}

	all := map[string]Upstream{}
	maps.Copy(all, c.Upstreams)
	all[homeName] = home
	if u, named := all[anthropicName]; named && u.URL == "" && u.Replicas == nil {
		u.URL = openaienv.AnthropicBaseURL()
		all[anthropicName] = u
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		p, err := ps.newProvider(name, all[name])
		if err != nil {
			return nil, fmt.Errorf("upstream %s: %w", name, err)
		}
		ps.byName[name] = p
	}
	ps.byURL[ps.byName[homeName].replicas[0].id] = ps.byName[homeName]
	return ps, ps.chooseAnthropic()
}

// chooseAnthropic keeps Anthropic's clients, and their keys, from an upstream that was not chosen for them.
func (ps *providers) chooseAnthropic() (err error) {
	switch named, home := ps.byName[anthropicName], ps.byName[homeName]; {
	case named != nil:
		ps.anthropic, ps.anthropicFixed = named, true
	case ps.assumed || openaienv.IsOpenAI(home.replicas[0].id):
		ps.anthropic, err = ps.newProvider(homeName, Upstream{URL: openaienv.AnthropicBaseURL()})
	default:
		ps.anthropic, ps.anthropicFixed = home, true
	}
	return prefixed("ANTHROPIC_BASE_URL", err)
}

// homeFor returns the default upstream of a request's client, and whether RoundTrip goes there too.
func (ps *providers) homeFor(path string, header http.Header) (home *provider, fixed bool) {
	if wire.FromAnthropic(path, header) {
		return ps.anthropic, ps.anthropicFixed
	}
	return ps.byName[homeName], ps.fixed
}

func (ps *providers) newProvider(name string, u Upstream) (*provider, error) {
	p := &provider{key: strings.TrimSpace(cmp.Or(u.APIKey, os.Getenv(u.APIKeyEnv))), home: name == homeName}
	urls := slices.DeleteFunc(append([]string{u.URL}, u.Replicas...), func(s string) bool { return s == "" })
	switch {
	case p.key == "" && u.APIKeyEnv != "":
		return nil, errors.New("the variable that api_key_env names is not set")
	case len(urls) == 0:
		return nil, errors.New("it has no url")
	case u.Concurrency < 0 || u.Queue < 0:
		return nil, errors.New("concurrency or queue is negative")
	}
	for _, text := range urls {
		base, err := parseBaseURL(text)
		if err != nil {
			return nil, err
		}
		label := name
		if p.home || name == "" || len(urls) > 1 {
			label = base.Host
		}
		limits := upstream.Limits{Concurrency: u.Concurrency, Queue: u.Queue}
		endpoint := upstream.NewEndpoint(label, limits)
		if known, ok, _ := ps.endpoints.PeekOrAdd(fmt.Sprint(label, base, limits), endpoint); ok {
			endpoint = known
		}
		p.replicas = append(p.replicas, &replica{endpoint, base, base.String()})
	}
	return p, nil
}

// parseBaseURL never quotes the URL in an error, since one can hold a key.
func parseBaseURL(text string) (*url.URL, error) {
	base, err := url.Parse(strings.TrimSpace(text))
	switch {
	case err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Host == "":
		return nil, errors.New("want a base URL such as https://api.openai.com/v1 or http://localhost:11434/v1")
	case base.User != nil:
		return nil, errors.New("the URL holds a password: give it as the API key")
	}
	base.Path, base.RawPath = strings.TrimRight(base.Path, "/"), ""
	if dialect := wire.ForPath(base.Path); dialect != nil {
		return nil, errors.New("want the base URL, without " + dialect.Path())
	}
	return base, nil
}

// find returns the provider with a name or URL. It is nil for the caller's default one, which can differ
// from request to request.
func (ps *providers) find(nameOrURL, key string) (*provider, error) {
	p := ps.byName[cmp.Or(nameOrURL, homeName)]
	if p != nil && key != "" {
		return nil, fmt.Errorf("upstream %s takes its key from its own table", nameOrURL)
	}
	if p == nil {
		if !strings.ContainsAny(nameOrURL, ":/") {
			return nil, fmt.Errorf("no upstream is named %q", nameOrURL)
		}
		fresh, err := ps.newProvider("", Upstream{URL: nameOrURL, APIKey: key})
		if err != nil {
			return nil, err
		}
		id := fresh.replicas[0].id
		if p = ps.byURL[id]; p == nil || key != "" && key != p.key || p.home && !ps.fixed {
			p, ps.byURL[id] = fresh, fresh
		}
	}
	// A model that is said to be at the default upstream is there for Anthropic's clients too.
	if p.home && (nameOrURL == "" || !ps.fixed || p == ps.anthropic) {
		return nil, nil
	}
	return p, nil
}

// at returns the default upstream for a request that a client addressed to a URL, and the request's
// path below that upstream's base.
func (ps *providers) at(u *url.URL, header http.Header) (*provider, string, error) {
	if home, fixed := ps.homeFor(u.Path, header); fixed {
		if base := home.replicas[0].base; base.Host == u.Host && strings.HasPrefix(u.Path, base.Path+"/") {
			return home, u.Path[len(base.Path):], nil
		}
		if ps.assumed && home.home {
			return nil, "", fmt.Errorf("a request is addressed to %s, but APIKey is for %s: set Config.Upstream", u.Host, home.replicas[0].base.Host)
		}
		if dialect := wire.ForPath(u.Path); dialect != nil {
			return home, dialect.Path(), nil
		}
		return home, belowV1(u.Path), nil
	}
	origin := u.Scheme + "://" + u.Host
	p, ok := ps.addressed.Get(origin)
	if !ok {
		var err error
		if p, err = ps.newProvider(homeName, Upstream{URL: origin, Concurrency: ps.limits.Concurrency, Queue: ps.limits.Queue}); err != nil {
			return nil, "", err
		}
		p.addressed = true
		ps.addressed.Add(origin, p)
	}
	return p, u.Path, nil
}

// belowV1 returns the part of a path that follows the API's base.
func belowV1(path string) string {
	if at := strings.Index(path, "/v1/"); at >= 0 {
		return path[at+len("/v1"):]
	}
	return path
}
