package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"

	"github.com/sooner-llm/sooner/internal/daemon"
	"github.com/sooner-llm/sooner/internal/dashboard"
)

type dashboardCmd struct {
	daemonFlags
	browserFlag
}

func (c *dashboardCmd) Run(ctx context.Context) error {
	client, err := c.client()
	if err != nil {
		return err
	}
	if err := client.Get(ctx, "stats", nil); err != nil {
		return err
	}
	base, _ := url.Parse(daemon.BaseURL) // a constant
	return c.showDashboard(ctx, &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(base) },
		Transport: client.Transport,
		// The page says that the daemon is away, and goes on when it is back.
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	})
}

type browserFlag struct {
	NoBrowser bool `help:"Only print the dashboard's link."`
}

// showDashboard serves the dashboard of a daemon's handler until ctx ends.
func (f browserFlag) showDashboard(ctx context.Context, handler http.Handler) error {
	bridge, err := dashboard.NewBridge(handler)
	if err != nil {
		return err
	}
	defer bridge.Close()
	fmt.Printf("The dashboard is at %s\nThe link holds a secret, and works until you press Ctrl-C.\n", bridge.Link())
	if !f.NoBrowser {
		if err := bridge.OpenBrowser(); err != nil {
			fmt.Fprintf(os.Stderr, "Open the link yourself: no browser could be started (%v)\n", err)
		}
	}
	return bridge.Serve(ctx)
}
