package configfile

import (
	"strings"
	"testing"
	"time"
)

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
