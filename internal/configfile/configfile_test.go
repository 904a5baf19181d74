package configfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestWhatPeopleTypeIsReadOrExplained(t *testing.T) {
	type file struct {
		Size     int64  `toml:"size"`
		DataDir  string `toml:"data_dir"`
		Version  string `toml:"version"`
		Semantic struct {
			Model string `toml:"model"`
		} `toml:"semantic"`
	}
	for text, cause := range map[string]string{
		`size = "1,5GB"`:            "1.5GB",
		`size = 512`:                "with a unit",
		`size = "512"`:              "with a unit",
		`size = -1`:                 "with a unit",
		`version = 42`:              "version: want one text, in quotes",
		`version = “a”`:             "typographic",
		"version =\u00a0'a'":        "typographic",
		`data_dir = "C:\Users\ann"`: "single quotes",
		"[semantic]\nversion = 'a'": "[table] above it",
	} {
		if err := decode(strings.NewReader(text), new(file)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want %q", text, err, cause)
		}
	}

	home, err := os.UserHomeDir()
	if err != nil {
		t.Skip(err)
	}
	var got file
	want := file{Size: 2 << 20, DataDir: filepath.Join(home, "data"), Version: "~/kept"}
	want.Semantic.Model = filepath.Join(home, "model")
	const text = "size = 2097152\ndata_dir = '~/data'\nversion = '~/kept'\nsemantic.model = '~/model'"
	if err := decode(strings.NewReader(text), &got); err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
}

func FuzzDecode(f *testing.F) {
	for _, text := range []string{"ttl = '7d'\nsize = '1GB'\nshare = '5%'\nnames = 'a'", "ttl = 1h", "size = 1.5\r", "\ufeff[x", "names = [[1]]", "ttl = {}"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var into struct {
			TTL   time.Duration `toml:"ttl"`
			Size  int64         `toml:"size"`
			Share float64       `toml:"share"`
			Names []string      `toml:"names"`
		}
		if err := decode(strings.NewReader(text), &into); err == nil && into.TTL < 0 {
			t.Errorf("%q gave a negative duration", text)
		}
	})
}
