// Package hubtest gives tests the real embedding models.
package hubtest

import (
	"testing"

	"github.com/sooner-llm/sooner/internal/hub"
	"github.com/sooner-llm/sooner/internal/testenv"
)

// Model returns the folder of a model such as hub.Default, fetching it into the user's cache on
// first use. Without it the test is skipped, or fails in CI.
func Model(tb testing.TB, name string) string {
	tb.Helper()
	dir, err := hub.Fetch(tb.Context(), name, nil)
	if err != nil {
		testenv.Missing(tb, "%v", err)
	}
	return dir
}
