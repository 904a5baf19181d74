// The manual's Go fragments are appended to this file, which declares what they take for granted.
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	goopenai "github.com/sashabaranov/go-openai"
	"github.com/sooner-llm/sooner/policy"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/router/valkey"
	"github.com/sooner-llm/sooner/semcache"
)

var _ = []any{fmt.Sprint, http.Get, time.Now, openai.NewClient, option.WithAPIKey, policy.Models{}, valkey.Open}

var (
	ctx    = context.Background()
	sooner = must(router.New(router.Config{Small: "gpt-6-luna", Large: "gpt-6.2-sol", Semantic: router.Semantic{Strictness: semcache.Off}}))
	client = sooner.Client()

	question      = "What is the weather in Oslo and in Taipei?" // which the provider answers with tool calls
	corpusVersion = "42"
	regenerate    = false
	request       = goopenai.ChatCompletionRequest{Model: "auto", Messages: []goopenai.ChatCompletionMessage{{Role: "user", Content: question}}}
	reply         = must(client.CreateChatCompletion(ctx, request))

	err error
)

func search(string) []string                                     { return nil }
func searchRerankAndAsk(context.Context, string) (string, error) { return "Sunny.", nil }
func weather(context.Context, string) (string, error)            { return "Sunny.", nil }

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

var snippets = map[string]func(){}

func main() { snippets[os.Args[1]]() }
