package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"text/tabwriter"

	"github.com/sooner-llm/sooner/internal/daemon"
	"github.com/sooner-llm/sooner/internal/openaienv"
	"github.com/sooner-llm/sooner/internal/probe"
	"github.com/sooner-llm/sooner/internal/report"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/semcache"
)

type probeCmd struct {
	daemonFlags
	Model    string   `env:"SOONER_MODEL" help:"A model or route. Default: every model of every route."`
	Upstream []string `placeholder:"URL" sep:"none" help:"Probe this base URL, or this upstream of the config file, in place of the daemon's. Repeat it to compare."`
	Calls    int      `default:"3" help:"Cold calls to each, and as many warm ones. They are billed."`
	JSON     bool     `help:"Print JSON."`
}

func (c *probeCmd) Run(ctx context.Context) error {
	results, err := c.probe(ctx)
	if err != nil {
		return err
	}
	if c.JSON {
		err = printJSON(results)
	} else {
		err = printProbe(results)
	}
	for _, r := range results {
		if r.Failures > 0 {
			err = errors.Join(err, fmt.Errorf("%s at %s: %d calls failed: %s", r.Model, r.Upstream, r.Failures, r.Error))
		}
	}
	return err
}

// probe asks the daemon, which has the keys. Without one it calls from here, as serve would.
func (c *probeCmd) probe(ctx context.Context) (results []probe.Result, err error) {
	if client, err := c.client(); err == nil && c.Upstream == nil {
		client.Transport = withKey{client.Transport, os.Getenv("SOONER_API_KEY")}
		err = client.Post(ctx, "probe", daemon.Probe{Model: c.Model, Calls: c.Calls}, &results)
		return results, err
	}
	s, err := pipelineFlags{configFlag: c.configFlag}.load()
	if err != nil {
		return nil, err
	}
	name := c.Model
	if c.Upstream != nil {
		if name, err = c.addCandidates(&s.Config); err != nil {
			return nil, err
		}
	}
	if name == "" && s.Small == "" && len(s.Routes) == 0 {
		return nil, errors.New("name a model with --model: no daemon was found, and the config has no routes")
	}
	s.DataDir, s.Record, s.Semantic = "", "", router.Semantic{Strictness: semcache.Off}
	r, err := router.New(s.Config)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return r.Probe(ctx, name, c.Calls)
}

// addCandidates makes a route of the upstreams to compare, and returns its name.
func (c *probeCmd) addCandidates(config *router.Config) (string, error) {
	if c.Model == "" {
		return "", errors.New("--upstream needs --model")
	}
	upstreams := map[string]router.Upstream{}
	var route router.Route
	for _, name := range c.Upstream {
		u, named := config.Upstreams[name]
		if !named {
			// One key cannot be meant for several providers.
			if u = (router.Upstream{URL: name, APIKey: openaienv.KeyFor(name)}); len(c.Upstream) == 1 {
				u.APIKey = cmp.Or(os.Getenv("SOONER_API_KEY"), u.APIKey)
			}
		}
		upstreams[name], route.Large = u, append(route.Large, router.Target{Model: c.Model, Upstream: name})
	}
	const name = "upstreams to probe"
	*config = router.Config{Upstreams: upstreams, Routes: map[string]router.Route{name: route}}
	return name, nil
}

func printProbe(results []probe.Result) error {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "Upstream\tModel\tConnection\tCalls\tDNS\tTCP\tTLS\tFirst token\tGeneration\tTokens/s")
	for _, r := range results {
		for i, t := range []probe.Times{r.Cold, r.Warm} {
			if t.Calls > 0 {
				fmt.Fprintf(w, "%s\t%s\t%s\t%d\t%s\t%s\t%s\t%s\t%s\t%.0f\n", r.Upstream, r.Model, []string{"cold", "warm"}[i], t.Calls,
					report.Duration(t.DNS), report.Duration(t.TCP), report.Duration(t.TLS), report.Duration(t.FirstToken), report.Duration(t.Generation), t.TokensPerSecond)
			}
		}
	}
	fmt.Fprintln(w, "Medians. The first token counts from the start of the call, connecting included.")
	return w.Flush()
}
