// Command caches is the Go package's side of compare.py. It prints its settings, with the URL of a
// simulated upstream, then answers each order on standard input, all as JSON lines.
package main

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"

	openai "github.com/sashabaranov/go-openai"
	"github.com/sooner-llm/sooner/internal/hub"
	"github.com/sooner-llm/sooner/internal/kernel"
	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/semcache"
)

// An order has one field set.
type order struct {
	Embed      string // a text
	Restart    string // a data folder
	Store, Ask string // a question
}

type reply map[string]any

type contender struct {
	model    *semcache.Model
	upstream string
	router   *router.Router
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: caches MODEL")
	}
	if err := serve(context.Background(), os.Args[1]); !errors.Is(err, io.EOF) {
		log.Fatal(err)
	}
}

func serve(ctx context.Context, name string) error {
	packs, err := hub.PackDir()
	if err != nil {
		return err
	}
	model, err := semcache.Load(ctx, name, nil)
	if err != nil {
		return err
	}
	defer model.Close()
	upstream := httptest.NewServer(&sim.Provider{})
	defer upstream.Close()
	c := contender{model: model, upstream: upstream.URL + "/v1"}

	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	answer := reply{"cache": filepath.Dir(packs), "upstream": c.upstream, "kernel": kernel.Name(), "weights": model.Name()}
	for {
		var o order
		if err := errors.Join(out.Encode(answer), in.Decode(&o)); err != nil {
			return err
		}
		switch {
		case o.Restart != "":
			answer, err = nil, c.restart(ctx, o.Restart, name)
		case o.Store != "":
			answer, err = c.ask(ctx, o.Store, router.Options{NoCache: true})
		case o.Ask != "":
			answer, err = c.ask(ctx, o.Ask, router.Options{NoStore: true})
		default:
			answer, err = c.embed(ctx, o.Embed)
		}
		if err != nil {
			return err
		}
	}
}

// embed gives no vector for a text that is too long.
func (c *contender) embed(ctx context.Context, text string) (reply, error) {
	vector, err := c.model.Embed(ctx, text)
	if err != nil && !errors.Is(err, semcache.ErrTooLong) {
		return nil, err
	}
	data, err := binary.Append(nil, binary.LittleEndian, vector)
	return reply{"vector": data}, err
}

func (c *contender) restart(ctx context.Context, dataDir, model string) (err error) {
	if c.router != nil {
		if err := c.router.Close(); err != nil {
			return err
		}
	}
	if c.router, err = router.New(router.Config{Upstream: c.upstream, DataDir: dataDir, Semantic: router.Semantic{Model: model}}); err != nil {
		return err
	}
	return c.router.Ready(ctx)
}

func (c *contender) ask(ctx context.Context, question string, o router.Options) (reply, error) {
	client, began := c.router.Client(), time.Now()
	res, err := client.CreateChatCompletion(router.With(ctx, o), openai.ChatCompletionRequest{
		Model: "any", Messages: []openai.ChatCompletionMessage{{Role: "user", Content: question}},
	})
	if err != nil {
		return nil, err
	}
	return reply{"seconds": time.Since(began).Seconds(), "outcome": res.Header().Get("Sooner-Decision"), "answer": res.Choices[0].Message.Content}, nil
}
