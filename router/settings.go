package router

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/sooner-llm/sooner/policy"
	"github.com/sooner-llm/sooner/semcache"
)

const (
	defaultTTL       = time.Hour
	defaultMaxMemory = 512 << 20
	defaultMaxDisk   = 4 << 30
	defaultRetries   = 2
)

// settings is a Config checked and made ready for use. It never changes.
type settings struct {
	Config
	home      *provider         // the default upstream
	providers *providers        // all of them
	routes    map[string]*route // by the name that a request gives as its model
	unlisted  *route            // for any other model
	guard     *policy.Guard
	verifier  *semcache.Fitted // nil for the shipped one
	ignored   map[string]bool  // IgnoreHeaders, in canonical form
	// fingerprint holds the settings that change every answer, for the keys.
	fingerprint string
}

// newSettings takes over from the settings before, if any, the state of the upstreams that they share.
func newSettings(c Config, before *settings) (*settings, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	c.TTL = cmp.Or(c.TTL, defaultTTL)
	c.MaxLag = cmp.Or(c.MaxLag, defaultMaxLag)
	c.MaxMemory = cmp.Or(c.MaxMemory, defaultMaxMemory)
	c.MaxDisk = cmp.Or(c.MaxDisk, defaultMaxDisk)
	c.Retries = cmp.Or(c.Retries, new(defaultRetries))
	c.Audit.Model = cmp.Or(c.Audit.Model, c.Small)

	s := &settings{Config: c, ignored: map[string]bool{}, fingerprint: spell(c.Version, c.Guardrails)}
	for _, name := range c.IgnoreHeaders {
		s.ignored[http.CanonicalHeaderKey(name)] = true
	}
	var err error
	if s.guard, err = policy.NewGuard(c.Guardrails); err != nil {
		return nil, err
	}
	if c.Fitted.Verifier != "" {
		if s.verifier, err = semcache.ParseFitted(c.Fitted.Verifier); err != nil {
			return nil, prefixed("fitted.verifier", err)
		}
	}
	if s.providers, err = newProviders(c, before); err != nil {
		return nil, err
	}
	s.home = s.providers.byName[homeName]
	return s, s.addRoutes()
}

func (c *Config) check() error {
	_, strictness := semcache.ParseStrictness(string(c.Semantic.Strictness))
	errs := []error{
		strictness,
		c.Timeouts.check(),
		checkLabel("version", c.Version),
		unless((c.Small == "") == (c.Large == ""), "small and large go together: set both, or neither"),
		unless(c.Small != "" || c.SmallUpstream+c.LargeUpstream == "", "small_upstream and large_upstream need small and large"),
		unless(c.SmallAPIKey == "" || c.SmallUpstream != "", "small_api_key needs small_upstream"),
		unless(c.LargeAPIKey == "" || c.LargeUpstream != "", "large_api_key needs large_upstream"),
		unless(c.TTL >= 0, "ttl is negative"),
		unless(c.MaxLag == 0 || c.MaxLag >= leastMaxLag, "max_lag is under %v", leastMaxLag),
		unless(c.MaxMemory >= 0, "max_memory is negative"),
		unless(c.MaxDisk == 0 || c.MaxDisk >= leastDisk, "max_disk is under %d MiB, which the store needs for its own files", leastDisk>>20),
		unless(c.Retries == nil || *c.Retries >= 0 && *c.Retries <= 10, "retries must be from 0 to 10"),
		unless(isShare(float64(c.Semantic.Threshold)), "semantic.threshold must be from 0 to 1"),
		unless(isShare(float64(c.Semantic.MinScore)), "semantic.min_score must be from 0 to 1"),
		unless(c.Semantic.MinScore == 0 || c.Semantic.Threshold == 0, "semantic.threshold replaces the score that semantic.min_score limits: set one of them"),
		unless(c.Fitted.Verifier == "" || c.Semantic.MinScore > 0, "fitted.verifier needs semantic.min_score"),
		unless(c.Semantic.URL == "" || c.Semantic.Model != "", "semantic.url needs semantic.model"),
		unless(isShare(c.Audit.Share), "audit.share must be from 0 to 1"),
		unless(isShare(c.Audit.MaxWrong), "audit.max_wrong must be from 0 to 1"),
		unless(c.Audit.MaxWrong == 0 || c.Audit.Share > 0, "audit.max_wrong needs audit.share, or nothing is measured"),
		unless(c.Audit.Share == 0 && !c.Audit.Link || c.Audit.Model+c.Small != "", "audits need a judge: set audit.model, or small"),
	}
	for _, name := range slices.Sorted(maps.Keys(c.Models)) {
		m := c.Models[name]
		p := cmp.Or(m.Price, &policy.Price{})
		errs = append(errs,
			unless(min(p.Input, p.CachedInput, p.CacheWrite, p.LongWrite, p.Output) >= 0, "models.%s.price is negative", name),
			unless(m.MarkFrom >= 0, "models.%s.mark_from is negative", name),
			unless(slices.Contains([]string{"", "max_tokens", "max_completion_tokens"}, m.TokenField),
				"models.%s.token_field must be max_tokens or max_completion_tokens", name))
	}
	return errors.Join(errs...)
}

func (t Timeouts) check() error {
	return unless(min(t.Connect, t.FirstToken, t.Stall, t.Total) >= 0, "a timeout is negative")
}

func (t Timeouts) or(other Timeouts) Timeouts {
	return Timeouts{cmp.Or(t.Connect, other.Connect), cmp.Or(t.FirstToken, other.FirstToken), cmp.Or(t.Stall, other.Stall), cmp.Or(t.Total, other.Total)}
}

func isShare(x float64) bool { return x >= 0 && x <= 1 }

func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// capacity is the limit on the entries' bytes.
func (s *settings) capacity() int64 {
	if s.DataDir == "" || s.Store != nil {
		return s.MaxMemory
	}
	return min(s.MaxMemory, (s.MaxDisk-diskBase)/diskFactor)
}

// spell writes settings for a key. Unset fields leave no trace, so adding one keeps stored keys valid.
func spell(values ...any) string {
	text, _ := json.Marshal(values, json.OmitZeroStructFields(true), jsontext.AllowInvalidUTF8(true)) // checked values always encode
	return string(text)
}
