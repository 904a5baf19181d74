package router

import (
	"log/slog"
	"net/http"
	"time"

	"github.com/sooner-llm/sooner/policy"
	"github.com/sooner-llm/sooner/semcache"
)

// Config sets up a [Router]. The zero value caches in memory, with the default embedding model.
type Config struct {
	// Upstream is the default provider's base URL, as the OpenAI SDKs take it. Without it RoundTrip
	// sends each request where it is addressed, and the rest use OPENAI_BASE_URL, then OpenAI.
	Upstream string `toml:"upstream"`
	// APIKey, when set, goes to that provider, and no other, in place of the caller's key.
	APIKey string `toml:"api_key"`

	// Small and Large are the models of the route "auto". Each is served by the default upstream,
	// unless its own is given, as a URL or a name in Upstreams. Callers' keys never go to those.
	Small         string `toml:"small"`
	Large         string `toml:"large"`
	SmallUpstream string `toml:"small_upstream"`
	LargeUpstream string `toml:"large_upstream"`
	SmallAPIKey   string `toml:"small_api_key"`
	LargeAPIKey   string `toml:"large_api_key"`

	// Upstreams names further providers. The name "default" sets the default one's limits, and
	// "anthropic" takes its place for Anthropic's clients.
	Upstreams map[string]Upstream `toml:"upstreams"`
	// Routes are asked for by name, in place of a model.
	Routes map[string]Route `toml:"routes"`
	// Models overrides the built-in prices and capabilities.
	Models policy.Models `toml:"models"`

	// DataDir keeps entries and invalidations across restarts. Without it nothing is written.
	DataDir string `toml:"data_dir"`
	// Store shares the entries, invalidations and feedback among the routers of a fleet. It takes
	// their place in DataDir, which keeps this router's own decisions.
	Store SharedStore `toml:"-"`
	// MaxLag is how soon an invalidation holds on every router of a fleet: a second by default. One
	// that has not heard from the Store for that long serves no hits.
	MaxLag time.Duration `toml:"max_lag"`
	// MaxMemory and MaxDisk limit the cache, in bytes: 512 MiB and 4 GiB by default. The disk holds
	// a copy of what memory holds, so the tighter limit binds both.
	MaxMemory int64 `toml:"max_memory"`
	MaxDisk   int64 `toml:"max_disk"`

	// TTL is an entry's life: an hour by default.
	TTL time.Duration `toml:"ttl"`
	// Version names the state of your prompts or corpus. Entries of other versions are not served.
	Version string `toml:"version"`
	// Tenant stands in for callers' credentials, so that the cache outlives key rotation. All keys
	// then share answers, and a hit does not prove that its caller's key is good.
	Tenant string `toml:"tenant"`
	// ShareAcrossUsers ignores the end-user fields of requests, such as "user".
	ShareAcrossUsers bool `toml:"share_across_users"`
	// CacheVaried also caches requests with a temperature of 1 or more and no seed.
	CacheVaried bool `toml:"cache_varied"`
	// IgnoreHeaders are request headers that cannot change an answer, beside the usual tracing ones.
	IgnoreHeaders []string `toml:"ignore_headers"`
	// MarkPrefixes adds a provider's cache markers after the part of a prompt that has been seen to repeat.
	MarkPrefixes bool `toml:"mark_prefixes"`
	// Shadow sends everything upstream, and only reports what the caches would have served.
	Shadow bool `toml:"shadow"`

	Semantic   Semantic           `toml:"semantic"`
	Audit      Audit              `toml:"audit"`
	Fitted     Fitted             `toml:"fitted"`
	Guardrails []policy.Guardrail `toml:"guardrails"`

	Timeouts Timeouts `toml:"timeouts"`
	// Retries is how often a failed call is tried again: twice unless set.
	Retries *int `toml:"retries"`

	// LogPrompts keeps each request's question in its decision, and so in the log of decisions.
	LogPrompts bool `toml:"log_prompts"`
	// Record names a file to append requests and answers to, for the bench tool.
	Record string `toml:"record"`

	// OnDecision gets every decision, before its caller has the end of the answer. It must be quick
	// and safe for concurrent use.
	OnDecision func(Decision) `toml:"-"`
	// Logger reports what is degraded, and each decision at debug level. The default is [slog.Default].
	Logger *slog.Logger `toml:"-"`
	// Transport makes the upstream calls. The default is tuned to keep connections warm.
	Transport http.RoundTripper `toml:"-"`
	// Now is the clock by which entries age.
	Now func() time.Time `toml:"-"`
}

// Semantic sets up the semantic cache.
type Semantic struct {
	Strictness semcache.Strictness `toml:"strictness"`
	// Threshold, a least cosine, replaces the learned verifier. The firm rules still hold.
	Threshold float32 `toml:"threshold"`
	// MinScore, the verifier's least score, is a finer dial than Strictness. A route or request with
	// another strictness than the one above keeps that.
	MinScore float32 `toml:"min_score"`

	// Model is a sentence-transformers model's name on Hugging Face, or its folder. With URL it is
	// instead a model at that OpenAI-compatible base URL.
	Model  string `toml:"model"`
	URL    string `toml:"url"`
	APIKey string `toml:"api_key"`
	// Embedder replaces all three. The router does not close it.
	Embedder semcache.Embedder `toml:"-"`
	// Progress follows the model's download, in bytes.
	Progress func(done, total int64) `toml:"-"`
}

// Fitted holds the weights that `sooner bench tune` has fitted to your labels, as text.
type Fitted struct {
	// Verifier gives the score that Semantic.MinScore applies to.
	Verifier string `toml:"verifier"`
	// Classifier is for the route "auto".
	Classifier string `toml:"classifier"`
}

// Audit has a judge model check the semantic cache. It costs money, so it is off by default.
type Audit struct {
	// Share of the semantic hits is asked again in the background, and the two answers compared.
	Share float64 `toml:"share"`
	// MaxWrong is the share of wrong hits past which a route tightens its strictness.
	MaxWrong float64 `toml:"max_wrong"`
	// Link compares each fresh answer with that of the nearest refused question. If they agree, the
	// two questions share an answer from then on.
	Link bool `toml:"link"`
	// Model is the judge: Config.Small by default.
	Model string `toml:"model"`
}

// An Upstream is a provider.
type Upstream struct {
	URL string `toml:"url"`
	// Replicas are the base URLs of further servers with the same models.
	Replicas []string `toml:"replicas"`
	APIKey   string   `toml:"api_key"`
	// APIKeyEnv names the environment variable that holds the key.
	APIKeyEnv string `toml:"api_key_env"`
	// Concurrency limits the calls to each replica, and Queue those that may wait for a turn.
	Concurrency int `toml:"concurrency"`
	Queue       int `toml:"queue"`
}

// A Route chooses between a small and a large model. What it leaves unset comes from the Config.
type Route struct {
	// Small and Large list each tier's models, in order of preference. A route with one tier always
	// uses it.
	Small []Target `toml:"small"`
	Large []Target `toml:"large"`
	policy.Routing

	// Preset is "interactive", "batch" or "background". It sets the order in an upstream's queue,
	// and interactive has a FirstTokenBudget of 500 ms.
	Preset string `toml:"preset"`
	// The budgets steer the choice of model and upstream. Only Timeouts cut a call off.
	FirstTokenBudget time.Duration `toml:"first_token_budget"`
	TotalBudget      time.Duration `toml:"total_budget"`
	Timeouts         Timeouts      `toml:"timeouts"`
	// HedgeAfter starts a second call if the first has no token by then.
	HedgeAfter time.Duration `toml:"hedge_after"`
	// StaleIfError is how long past its TTL an answer may stand in for a failed call.
	StaleIfError time.Duration `toml:"stale_if_error"`

	MaxTokens  int                 `toml:"max_tokens"` // caps the output
	TTL        time.Duration       `toml:"ttl"`
	Strictness semcache.Strictness `toml:"strictness"`
}

// A Target is a model at an upstream, which is a name in Config.Upstreams, a URL, or "" for the
// default. In TOML a model's name alone will do.
type Target struct {
	Model    string `toml:"model"`
	Upstream string `toml:"upstream"`
}

// Timeouts cut an upstream call off. The defaults leave a reasoning model time to think.
type Timeouts struct {
	Connect    time.Duration `toml:"connect"`
	FirstToken time.Duration `toml:"first_token"`
	Stall      time.Duration `toml:"stall"` // between two events of a stream
	Total      time.Duration `toml:"total"`
}
