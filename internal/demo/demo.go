// Package demo plays a short tour of the real pipeline.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http/httptest"
	"sync/atomic"

	openai "github.com/sashabaranov/go-openai"
	"github.com/sooner-llm/sooner/internal/report"
	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/policy"
	"github.com/sooner-llm/sooner/router"
)

// A script is one language's questions.
type script struct{ language, tag, question, reworded, nearMiss, easy, hard string }

var scripts = []script{{
	language: "English", tag: "help-en",
	question: "How do I turn on dark mode?",
	reworded: "How can I turn on dark mode, please?",
	nearMiss: "How do I turn off dark mode?",
	easy:     "Translate 'good morning' into Spanish.",
	hard:     "Design a rate limiter for 50 servers that survives a network partition, and explain the trade-offs.",
}, {
	language: "中文", tag: "help-zh",
	question: "怎么开启深色模式？",
	reworded: "请问如何开启深色模式？",
	nearMiss: "怎么关闭深色模式？",
	easy:     "把“早上好”翻译成英文。",
	hard:     "为五十台服务器设计一个能容忍网络分区的限流方案，并分析各种取舍。",
}}

// A Step is one question, and what the pipeline did with it.
type Step struct {
	Label    string          `json:"label"`
	Question string          `json:"question"`
	Decision router.Decision `json:"decision"`
}

// A Demo is a router, with a simulated upstream unless it was given a real one.
type Demo struct {
	Router *router.Router
	Steps  []Step

	out       io.Writer
	simulated *httptest.Server
	waiting   atomic.Bool // for the download, which until then goes on unseen
}

const smallPricedAs, largePricedAs = "gpt-6-luna", "gpt-6.2-sol"

// Start makes the router, which begins to load the embedding model.
func Start(c router.Config, out io.Writer) (*Demo, error) {
	d := &Demo{out: out}
	if c.Upstream == "" {
		c.Small, c.Large = cmp.Or(c.Small, "simulated-small"), cmp.Or(c.Large, "simulated-large")
		c.Models = policy.Models{c.Small: policy.Models{}.Get(smallPricedAs), c.Large: policy.Models{}.Get(largePricedAs)}
		d.simulated = httptest.NewServer(&sim.Provider{Reply: func(call sim.Call) sim.Reply { return reply(call, call.Model == c.Large) }})
		c.Upstream = d.simulated.URL + "/v1"
	}
	c.LogPrompts = true // they are the demo's own, and nothing goes to disk
	show := report.Download()
	c.Logger = slog.New(slog.DiscardHandler) // Play reports the trouble
	c.Semantic.Progress = func(done, total int64) {
		if d.waiting.Load() {
			show(done, total)
		}
	}
	var err error
	if d.Router, err = router.New(c); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// Close stops the router and the simulated upstream.
func (d *Demo) Close() {
	if d.Router != nil {
		d.Router.Close()
	}
	if d.simulated != nil {
		d.simulated.Close()
	}
}

// Ready waits for the embedding model, and shows its download.
func (d *Demo) Ready(ctx context.Context) error {
	d.waiting.Store(true)
	return d.Router.Ready(ctx)
}

// Play shows first what needs no embedding model, then what does, and then the totals.
func (d *Demo) Play(ctx context.Context) error {
	if d.simulated != nil {
		fmt.Fprintf(d.out, "The upstream is SIMULATED: its answers and delays are made up, and priced as %s and %s.\n", smallPricedAs, largePricedAs)
		fmt.Fprintln(d.out, "The caches, the embedding model and the routing are real. Times are to the first token.")
	}
	for _, s := range scripts {
		fmt.Fprintf(d.out, "\n%s: exact cache, routing and invalidation\n", s.language)
		if err := d.ask(ctx, s.tag, "first time", s.question, "again", s.question, "easy", s.easy, "hard", s.hard); err != nil {
			return err
		}
		if err := d.Router.InvalidateTag(s.tag); err != nil {
			return err
		}
		if err := d.ask(ctx, s.tag, "invalidated", s.question); err != nil {
			return err
		}
	}

	skipped := d.Ready(ctx)
	for _, s := range scripts {
		if skipped != nil {
			break
		}
		fmt.Fprintf(d.out, "\n%s: semantic cache, holding %s\n", s.language, s.question)
		if err := d.ask(ctx, s.tag, "reworded", s.reworded, "near miss", s.nearMiss); err != nil {
			return err
		}
	}
	fmt.Fprintln(d.out, "\nTotals")
	if skipped != nil {
		skipped = fmt.Errorf("the semantic steps were skipped: %w", skipped)
	}
	return errors.Join(report.Stats(d.out, d.Router.Stats()), skipped)
}

// ask takes pairs of a label and a question.
func (d *Demo) ask(ctx context.Context, tag string, steps ...string) error {
	for ; len(steps) > 0; steps = steps[2:] {
		decision, err := d.send(ctx, router.Options{Tags: []string{tag}}, openai.ChatCompletionMessage{Role: "user", Content: steps[1]})
		if err != nil {
			return err
		}
		step := Step{steps[0], steps[1], decision}
		d.Steps = append(d.Steps, step)
		verdict := "miss, " + string(step.Decision.Outcome) + " model"
		if step.Decision.Outcome.Hit() {
			verdict = string(step.Decision.Outcome) + " hit"
		}
		fmt.Fprintf(d.out, "  %-12s %s\n  %12s → %s in %s (%s)\n", step.Label, step.Question, "", verdict, report.Duration(step.Decision.FirstToken), step.Decision.Reason)
	}
	return nil
}

// send streams an answer to its end.
func (d *Demo) send(ctx context.Context, o router.Options, messages ...openai.ChatCompletionMessage) (router.Decision, error) {
	decided := make(chan router.Decision, 1)
	o.OnDecision = func(d router.Decision) { decided <- d }
	stream, err := d.Router.Client().CreateChatCompletionStream(router.With(ctx, o), openai.ChatCompletionRequest{Model: "auto", Messages: messages})
	if err != nil {
		return router.Decision{}, err
	}
	for err == nil {
		_, err = stream.Recv()
	}
	if stream.Close(); !errors.Is(err, io.EOF) {
		return router.Decision{}, err
	}
	return <-decided, nil
}
