package router_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	official "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	openai "github.com/sashabaranov/go-openai"
	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/semcache"
)

// provider stands in for OpenAI, and exactOnly spares the examples the embedding model's download.
// An app needs neither.
func provider() *httptest.Server { return httptest.NewServer(&sim.Provider{}) }

var exactOnly = router.Semantic{Strictness: semcache.Off}

// Any SDK that takes an http.Client can use the router as its transport.
func Example() {
	upstream := provider()
	defer upstream.Close()

	sooner, err := router.New(router.Config{Semantic: exactOnly})
	if err != nil {
		log.Fatal(err)
	}
	defer sooner.Close()
	client := official.NewClient(option.WithHTTPClient(&http.Client{Transport: sooner}), option.WithBaseURL(upstream.URL+"/v1"))

	for range 2 {
		var response *http.Response
		if _, err := client.Chat.Completions.New(context.Background(), official.ChatCompletionNewParams{
			Model: "gpt-6-luna", Messages: []official.ChatCompletionMessageParamUnion{official.UserMessage("Why is the sky blue?")},
		}, option.WithResponseInto(&response)); err != nil {
			log.Fatal(err)
		}
		fmt.Println(response.Header.Get("Sooner-Decision"))
	}
	// Output:
	// direct
	// exact
}

func ExampleRouter_Client() {
	upstream := provider()
	defer upstream.Close()

	sooner, err := router.New(router.Config{Upstream: upstream.URL + "/v1", Small: "gpt-6-luna", Large: "gpt-6.2-sol", Semantic: exactOnly})
	if err != nil {
		log.Fatal(err)
	}
	defer sooner.Close()

	ask := func(regenerate bool) {
		ctx := router.With(context.Background(), router.Options{
			NoCache:    regenerate,
			OnDecision: func(d router.Decision) { fmt.Println(d.Outcome, d.Model) },
		})
		if _, err := sooner.Client().CreateChatCompletion(ctx, openai.ChatCompletionRequest{
			Model: "auto", Messages: []openai.ChatCompletionMessage{{Role: "user", Content: "Hello!"}},
		}); err != nil {
			log.Fatal(err)
		}
	}
	ask(false)
	ask(false)
	ask(true)
	// Output:
	// small gpt-6-luna
	// exact gpt-6-luna
	// small gpt-6-luna
}

func ExampleRouter_Answer() {
	sooner, err := router.New(router.Config{Semantic: exactOnly})
	if err != nil {
		log.Fatal(err)
	}
	defer sooner.Close()

	query := router.Query{Scope: "public", Question: "What is your return window?", Options: router.Options{Version: "docs-42"}}
	for range 2 {
		answer, decision, err := sooner.Answer(context.Background(), query, func(context.Context) (string, error) {
			return "30 days.", nil // search, rerank and call a model here
		})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(answer, decision.Outcome)
	}
	// Output:
	// 30 days. computed
	// 30 days. exact
}
