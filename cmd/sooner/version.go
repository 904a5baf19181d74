package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/store"
)

type versionCmd struct {
	JSON bool `help:"Print JSON."`
}

func (c *versionCmd) Run() error {
	version := "(devel)" // as Go calls a build that it could not trace to a commit
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		version = info.Main.Version
	}
	platform := runtime.GOOS + "/" + runtime.GOARCH
	if c.JSON {
		return printJSON(map[string]any{
			"version": version, "go": runtime.Version(), "platform": platform,
			"formats": map[string]int{"store": store.Format, "log": account.Format},
		})
	}
	_, err := fmt.Printf("sooner %s, built with %s for %s\nStored formats: store %d, log %d\n", version, runtime.Version(), platform, store.Format, account.Format)
	return err
}
