package router

import "github.com/sooner-llm/sooner/internal/configfile"

// LoadConfig reads the TOML file that the daemon reads, passing over the settings that concern the
// daemon alone. A misspelt setting is an error that names it.
func LoadConfig(path string) (Config, error) {
	var file struct {
		Config
		configfile.Daemon
	}
	err := configfile.Load(path, &file)
	return file.Config, err
}
