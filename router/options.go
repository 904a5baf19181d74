package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/configfile"
	"github.com/sooner-llm/sooner/semcache"
)

// Options control one request, as the Cache-Control and Sooner-* headers do.
type Options struct {
	// NoCache asks the model again and replaces the stored answer. Use it to retry or regenerate.
	NoCache bool
	// NoStore keeps the answer out of the cache. A hit is still allowed.
	NoStore bool
	// MaxAge refuses older entries.
	MaxAge time.Duration
	// TTL is the answer's life, and also refuses older entries.
	TTL time.Duration
	// Tags and Version label the answer for invalidation.
	Tags    []string
	Version string
	// Tenant keeps this request's answers apart from those of others with the same key.
	Tenant     string
	Strictness semcache.Strictness
	// Label is the caller's tier, such as "free" or "pro", by which the percentiles are split.
	Label string
	// StatusLines sends comments down a stream that is queued or has a long prompt. The status is
	// then 200 from the start, and an upstream's error comes as an event.
	StatusLines bool
	// OnDecision gets the request's decision, as Config.OnDecision does.
	OnDecision func(Decision)

	versions     []string // Version is read only on its way in here
	onlyIfCached bool
	steps        []account.Step
}

type optionsKey struct{}

// With returns a context whose requests have the options. They add to any that ctx has, and never undo
// them: tenants nest, tags and versions add up, and the shorter time and the stricter level win.
func With(ctx context.Context, o Options) context.Context {
	return context.WithValue(ctx, optionsKey{}, new(optionsOf(ctx).and(o)))
}

func (o Options) and(more Options) Options {
	o.NoCache, o.NoStore, o.StatusLines = o.NoCache || more.NoCache, o.NoStore || more.NoStore, o.StatusLines || more.StatusLines
	o.MaxAge, o.TTL = shorter(o.MaxAge, more.MaxAge), shorter(o.TTL, more.TTL)
	o.Tags, o.Label = slices.Concat(o.Tags, more.Tags), cmp.Or(o.Label, more.Label)
	if version := strings.TrimSpace(more.Version); version != "" && !slices.Contains(o.versions, version) {
		o.versions = append(slices.Clip(o.versions), version)
	}
	if o.Tenant == "" || o.Tenant == more.Tenant {
		o.Tenant = more.Tenant
	} else if more.Tenant != "" {
		o.Tenant += "\x00" + more.Tenant
	}
	// An unknown level has no rank, and is kept for check to refuse.
	if was, now := slices.Index(tighter, o.Strictness), slices.Index(tighter, more.Strictness); more.Strictness != "" && (o.Strictness == "" || was >= 0 && (now < 0 || now > was)) {
		o.Strictness = more.Strictness
	}
	if first, second := o.OnDecision, more.OnDecision; first == nil {
		o.OnDecision = second
	} else if second != nil {
		o.OnDecision = func(d Decision) { first(d); second(d) }
	}
	return o
}

func optionsOf(ctx context.Context) Options {
	if o, ok := ctx.Value(optionsKey{}).(*Options); ok {
		return *o
	}
	return Options{}
}

const (
	maxTags       = 64
	maxLabelBytes = 256
)

// read adds the request's headers to the options.
func (o *Options) read(header http.Header) error {
	for name, values := range header {
		if !strings.HasPrefix(name, "Sooner-") && (name != "Cache-Control" || streamingHabit(header)) {
			continue
		}
		if err := o.readHeader(name, strings.Join(values, ",")); err != nil {
			return fmt.Errorf("header %.40s: %w", name, err)
		}
	}
	return o.check()
}

// streamingHabit spots the headers that go-openai puts on every stream, whatever its caller wants.
// Taking that no-cache at its word would keep all its streams from hitting. Its callers can send
// max-age=0, which means the same.
func streamingHabit(h http.Header) bool {
	agent := h.Get("User-Agent")
	return slices.Equal(h["Cache-Control"], []string{"no-cache"}) && h.Get("Accept") == "text/event-stream" &&
		h.Get("Connection") == "keep-alive" && (agent == "" || strings.HasPrefix(agent, "Go-http-client/"))
}

func (o *Options) readHeader(name, value string) error {
	switch name {
	case "Cache-Control":
		return o.readCacheControl(value)
	case "Sooner-Ttl":
		ttl, err := configfile.ParseDuration(value)
		if err == nil && ttl == 0 {
			return errors.New("a TTL must be above zero; send Cache-Control: no-store to store nothing")
		}
		*o = o.and(Options{TTL: ttl})
		return err
	case "Sooner-Tags":
		*o = o.and(Options{Tags: strings.Split(value, ",")})
	case "Sooner-Version":
		*o = o.and(Options{Version: value})
	case "Sooner-Tenant":
		*o = o.and(Options{Tenant: value})
	case "Sooner-Strictness":
		*o = o.and(Options{Strictness: semcache.Strictness(strings.ToLower(value))})
	case "Sooner-Label":
		*o = o.and(Options{Label: value})
	case "Sooner-Status-Lines":
		on := strings.EqualFold(value, "on")
		*o = o.and(Options{StatusLines: on})
		return unless(on || strings.EqualFold(value, "off"), "want on or off")
	case "Sooner-Steps":
		var err error
		o.steps, err = parseSteps(value)
		return err
	default:
		// Passing over a misspelt Sooner-Tenant or Sooner-Tags would leak or outlive a purge.
		return errors.New("Sooner knows no such header") //nolint:staticcheck // a proper name
	}
	return nil
}

func (o *Options) readCacheControl(value string) error {
	for directive := range strings.SplitSeq(strings.ToLower(value), ",") {
		name, argument, _ := strings.Cut(strings.TrimSpace(directive), "=")
		switch name {
		case "no-cache":
			o.NoCache = true
		case "no-store":
			o.NoStore = true
		case "only-if-cached":
			o.onlyIfCached = true
		case "max-age":
			seconds, err := strconv.ParseUint(strings.Trim(argument, `"`), 10, 31)
			if err != nil && !errors.Is(err, strconv.ErrRange) {
				return fmt.Errorf("max-age is %.40q: want whole seconds", argument)
			}
			o.MaxAge, o.NoCache = shorter(o.MaxAge, time.Duration(seconds)*time.Second), o.NoCache || seconds == 0
		}
	}
	return nil
}

// check validates the options and tidies the tags.
func (o *Options) check() error {
	if _, err := semcache.ParseStrictness(string(o.Strictness)); err != nil {
		return err
	}
	if o.TTL < 0 || o.MaxAge < 0 {
		return errors.New("a TTL or maximum age is negative")
	}
	var tags []string
	for _, tag := range o.Tags {
		if tag = strings.TrimSpace(tag); tag == "" || slices.Contains(tags, tag) {
			continue
		}
		if len(tags) == maxTags {
			return fmt.Errorf("a request can have at most %d tags", maxTags)
		}
		if err := cmp.Or(checkLabel("a tag", tag), unless(!strings.Contains(tag, ","), "a tag cannot hold a comma")); err != nil {
			return err
		}
		tags = append(tags, strings.Clone(tag))
	}
	o.Tags = tags
	return cmp.Or(checkLabel("the version", strings.Join(o.versions, "")), checkLabel("the label", o.Label))
}

func checkLabel(what, label string) error {
	if len(label) > maxLabelBytes || !utf8.ValidString(label) {
		return fmt.Errorf("%s must be UTF-8 text of at most %d bytes", what, maxLabelBytes)
	}
	return nil
}

// shorter returns the shorter of two limits, of which zero is none.
func shorter[T int | time.Duration](a, b T) T {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}
