package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/sooner-llm/sooner/internal/configfile"
	"github.com/sooner-llm/sooner/internal/daemon"
	"github.com/sooner-llm/sooner/internal/openaienv"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/semcache"
)

// settings is all that the config file holds.
type settings struct {
	router.Config
	configfile.Daemon
}

type configFlag struct {
	Config string `env:"SOONER_CONFIG" type:"path" placeholder:"FILE" help:"TOML file. Default: sooner/sooner.toml in the user's config folder, if it exists."`
}

func (f configFlag) load() (s settings, err error) {
	if path := cmp.Or(f.Config, daemon.DefaultConfig()); path != "" {
		err = configfile.Load(path, &s)
	}
	return s, err
}

// pipelineFlags are the settings that need no config file.
type pipelineFlags struct {
	configFlag
	Upstream      string              `env:"SOONER_UPSTREAM" placeholder:"URL" help:"Provider's base URL. Default: OPENAI_BASE_URL, then OpenAI. Its key is SOONER_API_KEY."`
	Small         string              `env:"SOONER_SMALL" placeholder:"MODEL" help:"Model for easy questions on the route \"auto\"."`
	Large         string              `env:"SOONER_LARGE" placeholder:"MODEL" help:"Model for hard questions."`
	SmallUpstream string              `env:"SOONER_SMALL_UPSTREAM" placeholder:"URL" help:"The small model's own provider. Its key is SOONER_SMALL_API_KEY."`
	LargeUpstream string              `env:"SOONER_LARGE_UPSTREAM" placeholder:"URL" help:"The large model's own provider. Its key is SOONER_LARGE_API_KEY."`
	TTL           string              `env:"SOONER_TTL" placeholder:"DURATION" help:"Life of an entry. Default: 1h."`
	Strictness    semcache.Strictness `env:"SOONER_STRICTNESS" placeholder:"LEVEL" help:"Of the semantic cache: strict, balanced (default), loose or off."`
	Embedder      string              `env:"SOONER_EMBEDDER" placeholder:"MODEL" help:"Embedding model: a Hugging Face name or a folder."`
	LogPrompts    *bool               `env:"SOONER_LOG_PROMPTS" help:"Keep questions in the log of decisions."`
	Shadow        *bool               `env:"SOONER_SHADOW" help:"Send everything upstream, and report what would have been saved."`
}

// load lays the flags and variables over the file.
func (f pipelineFlags) load() (settings, error) {
	s, err := f.configFlag.load()
	if err != nil {
		return s, err
	}
	if f.TTL != "" {
		if s.TTL, err = parseTTL(f.TTL); err != nil {
			return s, err
		}
	}
	s.Small, s.Large = cmp.Or(f.Small, s.Small), cmp.Or(f.Large, s.Large)
	s.Semantic.Strictness = cmp.Or(f.Strictness, s.Semantic.Strictness)
	s.Shadow, s.LogPrompts = *cmp.Or(f.Shadow, &s.Shadow), *cmp.Or(f.LogPrompts, &s.LogPrompts)
	if f.Embedder != "" {
		s.Semantic.Model, s.Semantic.URL = f.Embedder, ""
	}

	f.setAnthropicUpstream(&s.Config)
	f.setDefaultUpstream(&s.Config)
	override(&s.SmallUpstream, &s.SmallAPIKey, f.SmallUpstream, "SOONER_SMALL_API_KEY")
	override(&s.LargeUpstream, &s.LargeAPIKey, f.LargeUpstream, "SOONER_LARGE_API_KEY")
	s.Semantic.APIKey = cmp.Or(s.Semantic.APIKey, openaienv.KeyFor(s.Semantic.URL))
	for name, u := range s.Upstreams {
		if name != "default" && u.APIKey+u.APIKeyEnv == "" && u.Replicas == nil {
			if u.APIKey = openaienv.KeyFor(u.URL); name == "anthropic" {
				u.APIKey = openaienv.AnthropicKeyFor(u.URL)
			}
			s.Upstreams[name] = u
		}
	}
	return s, nil
}

// setAnthropicUpstream gives Anthropic's clients an upstream of their own, unless another than OpenAI was
// chosen for all clients.
func (f pipelineFlags) setAnthropicUpstream(c *router.Config) {
	home := c.Upstreams["default"]
	chosen := cmp.Or(append([]string{f.Upstream, c.Upstream, home.URL}, home.Replicas...)...)
	u, named := c.Upstreams["anthropic"]
	if u.URL != "" || u.Replicas != nil || !named && chosen != "" && !openaienv.IsOpenAI(chosen) {
		return
	}
	if c.Upstreams == nil {
		c.Upstreams = map[string]router.Upstream{}
	}
	u.URL = openaienv.AnthropicBaseURL()
	c.Upstreams["anthropic"] = u
}

func (f pipelineFlags) setDefaultUpstream(c *router.Config) {
	home := c.Upstreams["default"]
	c.Upstream, c.APIKey = cmp.Or(c.Upstream, home.URL), cmp.Or(c.APIKey, home.APIKey, os.Getenv(home.APIKeyEnv))
	if len(home.Replicas) > 0 && (f.Upstream == "" || f.Upstream == c.Upstream) {
		c.APIKey = cmp.Or(os.Getenv("SOONER_API_KEY"), c.APIKey) // OPENAI_API_KEY is not for them
		return
	}
	c.Upstream = cmp.Or(c.Upstream, openaienv.BaseURL())
	if f.Upstream != "" && f.Upstream != c.Upstream && c.Upstreams != nil {
		c.Upstreams["default"] = router.Upstream{Concurrency: home.Concurrency, Queue: home.Queue}
	}
	override(&c.Upstream, &c.APIKey, f.Upstream, "SOONER_API_KEY")
}

// override sets an upstream's URL from a flag, and finds its key. The file's key belongs to the
// file's URL, and does not follow a flag to another.
func override(url, key *string, flag, keyVariable string) {
	if flag != "" && flag != *url {
		*url, *key = flag, ""
	}
	*key = cmp.Or(os.Getenv(keyVariable), *key, openaienv.KeyFor(*url))
}

// daemonFlags find the running daemon.
type daemonFlags struct {
	configFlag
	Socket string `env:"SOONER_SOCKET" type:"path" placeholder:"PATH" help:"The daemon's socket. Default: the running daemon's."`
}

func (f daemonFlags) client() (*daemon.Client, error) {
	if f.Socket != "" {
		return daemon.NewClient(f.Socket), nil
	}
	s, err := f.load()
	if err == nil && s.Socket == "" {
		s.Socket, err = daemon.Find()
	}
	return daemon.NewClient(s.Socket), err
}

func parseTTL(text string) (time.Duration, error) {
	ttl, err := configfile.ParseDuration(text)
	if err == nil && ttl == 0 {
		err = errors.New("it must be above zero")
	}
	if err != nil {
		return 0, fmt.Errorf("ttl: %w", err)
	}
	return ttl, nil
}
