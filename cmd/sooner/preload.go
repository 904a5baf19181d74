package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/sooner-llm/sooner/internal/table"
	"github.com/sooner-llm/sooner/router"
)

type encodingFlag struct {
	Encoding string `placeholder:"NAME" help:"The file's encoding, if it is not UTF-8 or UTF-16: gbk, big5, windows-1252."`
}

func (f encodingFlag) read(ctx context.Context, path string) (io.Reader, error) {
	return interruptibly(ctx, func() (io.Reader, error) { return table.Open(path, f.Encoding) })
}

type preloadCmd struct {
	daemonFlags
	encodingFlag
	File    string   `arg:"" help:"CSV, TSV or JSON Lines with question and answer, and perhaps ttl and tags. - is standard input."`
	Scope   string   `required:"" placeholder:"S" help:"Who may share these answers, as look-ups will name it."`
	TTL     string   `placeholder:"DURATION" help:"Life of the rows that give none. Default: 30d."`
	Version string   `placeholder:"V" help:"Version of your corpus, as look-ups will name it."`
	Tag     []string `placeholder:"T" help:"Tag every answer, for invalidation."`
	JSON    bool     `help:"Print JSON."`
}

func (c *preloadCmd) Run(ctx context.Context) error {
	if c.TTL != "" {
		if _, err := parseTTL(c.TTL); err != nil {
			return err
		}
	}
	file, err := c.read(ctx, c.File)
	if err != nil {
		return err
	}
	client, err := c.client()
	if err != nil {
		return err
	}
	params := url.Values{"scope": {c.Scope}, "ttl": {c.TTL}, "version": {c.Version}, "tag": c.Tag}
	var result router.Preloaded
	if err := client.Send(ctx, http.MethodPost, "preload?"+params.Encode(), file, &result); err != nil {
		return fmt.Errorf("%s: %w", c.File, err)
	}
	if c.JSON {
		err = printJSON(result)
	} else {
		fmt.Printf("Stored %d answers in the scope %q, for %s unless a row gave its own ttl.\n", result.Stored, c.Scope, shortDuration(result.TTL))
		for _, why := range result.Skipped {
			fmt.Println(why)
		}
	}
	if err == nil && result.Skipped != nil {
		err = fmt.Errorf("%d of the rows could not be stored", len(result.Skipped))
	}
	return err
}

func shortDuration(d time.Duration) string {
	if day := 24 * time.Hour; d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	return d.String()
}
