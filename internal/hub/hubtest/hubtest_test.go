package hubtest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sooner-llm/sooner/internal/hub"
)

func TestRealModelsArriveWithTheirPooling(t *testing.T) {
	for _, name := range []string{hub.English, hub.Default} {
		if _, err := os.Stat(filepath.Join(Model(t, name), "1_Pooling", "config.json")); err != nil {
			t.Error(err)
		}
	}
}
