package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestEachProvidersKeyStaysWithItsUpstream(t *testing.T) {
	const anthropic = "http://anthropic.test"
	for name, value := range map[string]string{
		"OPENAI_BASE_URL": "http://openai.test/v1", "OPENAI_API_KEY": "openai-key",
		"ANTHROPIC_BASE_URL": anthropic, "ANTHROPIC_API_KEY": "anthropic-key", "SOONER_API_KEY": "",
	} {
		t.Setenv(name, value)
	}
	type keys struct{ home, anthropicURL, anthropic string }
	for _, c := range []struct {
		flag, file string
		want       keys
	}{
		{"", "", keys{"openai-key", anthropic, "anthropic-key"}},
		{"https://eu.api.openai.com/v1", "", keys{"", anthropic, "anthropic-key"}},
		{"http://gateway.test/v1", "", keys{}},
		{anthropic + "/v1", "", keys{home: "anthropic-key"}},
		{"", "[upstreams.default]\nreplicas = ['http://gpu.test/v1']", keys{}},
		{"http://gateway.test/v1", "[upstreams.anthropic]\nconcurrency = 4", keys{"", anthropic, "anthropic-key"}},
		{"", "[upstreams.anthropic]\nurl = 'http://openai.test/v1'", keys{"openai-key", "http://openai.test/v1", ""}},
	} {
		path := filepath.Join(t.TempDir(), "sooner.toml")
		if err := os.WriteFile(path, []byte(c.file), 0o600); err != nil {
			t.Fatal(err)
		}
		s, err := pipelineFlags{configFlag: configFlag{path}, Upstream: c.flag}.load()
		u := s.Upstreams["anthropic"]
		if got := (keys{s.APIKey, u.URL, u.APIKey}); err != nil || got != c.want {
			t.Errorf("%q and %q: got %+v, %v", c.flag, c.file, got, err)
		}
	}
}
