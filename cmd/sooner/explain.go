package main

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"regexp"
	"strings"

	"github.com/sooner-llm/sooner/internal/daemon"
	"github.com/sooner-llm/sooner/internal/report"
	"github.com/sooner-llm/sooner/router"
)

type explainCmd struct {
	daemonFlags
	Subject []string `arg:"" optional:"" name:"id-or-prompt" help:"A decision's id, from the Sooner-Id header, or a prompt to try without calling a model. Default: the latest decision."`
	Model   string   `env:"SOONER_MODEL" help:"The prompt's model or route. Default: auto."`
	System  string   `help:"The prompt's system prompt."`
	JSON    bool     `help:"Print the decision as JSON."`
}

// likeAnID is loose, so that a mistyped id gets an error and is not taken for a prompt.
var likeAnID = regexp.MustCompile(`^[0-9A-Za-z]{28,36}$`)

func (c *explainCmd) Run(ctx context.Context) error {
	client, err := c.client()
	if err != nil {
		return err
	}
	var d router.Decision
	write := report.Explain
	switch subject := strings.Join(c.Subject, " "); {
	case len(c.Subject) == 0:
		d, err = latestDecision(ctx, client)
	case likeAnID.MatchString(strings.TrimSpace(subject)):
		err = client.Get(ctx, "decisions/"+strings.TrimSpace(subject), &d)
	default:
		if c.Model, err = modelOrAuto(ctx, client, c.Model); err != nil {
			return err
		}
		// With the key that `sooner ask` sends, it looks in the same tenant's cache.
		client.Transport = withKey{client.Transport, os.Getenv("SOONER_API_KEY")}
		write, err = report.Forecast, client.Post(ctx, "explain", map[string]string{"model": c.Model, "system": c.System, "question": subject}, &d)
	}
	switch {
	case err != nil:
		return err
	case c.JSON:
		return printJSON(d)
	}
	return write(os.Stdout, d)
}

func latestDecision(ctx context.Context, client *daemon.Client) (router.Decision, error) {
	var latest []router.Decision
	if err := client.Get(ctx, "decisions?limit=1", &latest); err != nil || len(latest) == 0 {
		return router.Decision{}, cmp.Or(err, errors.New("there is no decision yet: give a prompt, to see what would happen to it"))
	}
	return latest[0], nil
}

type withKey struct {
	next http.RoundTripper
	key  string
}

func (t withKey) RoundTrip(req *http.Request) (*http.Response, error) {
	if t.key != "" {
		req = req.Clone(req.Context())
		req.Header.Set("Authorization", "Bearer "+t.key)
	}
	return t.next.RoundTrip(req)
}
