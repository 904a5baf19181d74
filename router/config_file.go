package router

import (
	"fmt"

	"github.com/sooner-llm/sooner/internal/configfile"
)

// LoadConfig reads the TOML file that the daemon reads, passing over the settings that concern the
// daemon alone. A misspelt setting is an error that names it. So is store, since a router that
// passed over it would miss the fleet's invalidations: set [Config.Store] in its place.
func LoadConfig(path string) (Config, error) {
	var file struct {
		Config
		configfile.Daemon
	}
	err := configfile.Load(path, &file)
	if err == nil && file.StoreURL != "" {
		err = fmt.Errorf("%s: store is for the daemon: in Go, set Config.Store with valkey.Open", path)
	}
	return file.Config, err
}
