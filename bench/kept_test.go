package bench

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/sooner-llm/sooner/internal/sim"
)

func TestAnInterruptedLiveReplayPaysForNothingTwice(t *testing.T) {
	t.Parallel()
	const traffic = "prompt\nWhy is the sky blue?\nWho wrote Emma?\nHow far is Mars?\n"
	c := withoutSemantic(byWords())
	answer := func(sim.Call) sim.Reply { return sim.Reply{} }
	provider, url := serve(t, answer)
	c.Upstream = url
	options := Options{Live: true, Answers: filepath.Join(t.TempDir(), "answers")}

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	cut := options
	cut.Progress = func(_ string, done, _ int) {
		if done == 2 {
			interrupt()
		}
	}
	if _, err := open(t, read(t, traffic), cut).Replay(ctx, c); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	kept, err := os.ReadFile(options.Answers)
	if err = errors.Join(err, os.WriteFile(options.Answers, append(kept, "\n{\"call\": \"cut sh"...), 0o600)); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if r := replay(t, traffic, c, options); provider.Count() != 3 || r.Runs[0].FailureRate.Value != 0 || r.Runs[0].Cost.USD == 0 {
			t.Errorf("%d calls for three questions:\n%s", provider.Count(), r)
		}
	}

	other, url := serve(t, answer)
	c.Upstream = url
	if replay(t, traffic, c, options); other.Count() != 3 {
		t.Errorf("another upstream got %d calls", other.Count())
	}
}
