package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	openai "github.com/sashabaranov/go-openai"
	"github.com/sooner-llm/sooner/internal/daemon"
	"github.com/sooner-llm/sooner/internal/report"
	"github.com/sooner-llm/sooner/router"
	"golang.org/x/term"
)

type askCmd struct {
	daemonFlags
	Question   []string `arg:"" optional:"" help:"The question. Default: standard input."`
	Model      string   `env:"SOONER_MODEL" help:"A model or route. Default: auto."`
	System     string   `help:"System prompt."`
	NoCache    bool     `help:"Ask the model again, and replace the stored answer."`
	Tag        []string `help:"Tag the answer, for invalidation."`
	Version    string   `help:"Version of your prompt or corpus."`
	TTL        string   `placeholder:"DURATION" help:"Life of the answer."`
	Strictness string   `placeholder:"LEVEL" help:"strict, balanced, loose or off."`
	JSON       bool     `help:"Print the answer and its decision as JSON."`
}

type askResult struct {
	Answer     string        `json:"answer"`
	Outcome    string        `json:"outcome"`
	Reason     string        `json:"reason"`
	ID         string        `json:"id"`
	Model      string        `json:"model"`
	FirstToken time.Duration `json:"first_token"`
	Total      time.Duration `json:"total"`
}

func (c *askCmd) Run(ctx context.Context) error {
	client, err := c.client()
	if err != nil {
		return err
	}
	request, err := c.request(ctx, client)
	if err != nil {
		return err
	}
	// OPENAI_API_KEY is not sent: the daemon may pass a caller's key to a provider that is not OpenAI.
	config := openai.DefaultConfig(os.Getenv("SOONER_API_KEY"))
	config.BaseURL, config.HTTPClient = daemon.BaseURL+"/v1", withHeader{client, c.header()}
	live := io.Writer(os.Stdout)
	if c.JSON {
		live = io.Discard
	}
	result, err := ask(ctx, openai.NewClientWithConfig(config), request, live)
	switch {
	case err != nil:
		return inPlainWords(err)
	case c.JSON:
		return printJSON(result)
	}
	fmt.Fprintf(os.Stderr, "%s (%s); first token in %s, all in %s; id %s\n",
		result.Outcome, result.Reason, report.Duration(result.FirstToken), report.Duration(result.Total), result.ID)
	return nil
}

// inPlainWords tells the daemon's own refusals from the provider's.
func inPlainWords(err error) error {
	refusal, ok := errors.AsType[*openai.APIError](err)
	if !ok {
		return daemon.Cause(err)
	}
	if own, ok := strings.CutPrefix(refusal.Message, "sooner: "); ok {
		return errors.New(own)
	}
	advice := ""
	if refusal.HTTPStatusCode == http.StatusUnauthorized {
		advice = "\nStart the daemon with the provider's key in SOONER_API_KEY."
	}
	return fmt.Errorf("the provider answered %s: %s%s", cmp.Or(refusal.HTTPStatus, "with an error"), refusal.Message, advice)
}

func (c *askCmd) request(ctx context.Context, client *daemon.Client) (request openai.ChatCompletionRequest, err error) {
	question := strings.Join(c.Question, " ")
	if question == "-" || question == "" && !term.IsTerminal(int(os.Stdin.Fd())) {
		text, err := interruptibly(ctx, func() ([]byte, error) { return io.ReadAll(os.Stdin) })
		if err != nil {
			return request, err
		}
		question = strings.TrimRight(string(text), "\r\n")
	}
	if strings.TrimSpace(question) == "" {
		return request, errors.New("give a question, as an argument or on standard input")
	}
	if request.Model, err = modelOrAuto(ctx, client, c.Model); err != nil {
		return request, err
	}
	if c.System != "" {
		request.Messages = append(request.Messages, openai.ChatCompletionMessage{Role: "system", Content: c.System})
	}
	request.Messages = append(request.Messages, openai.ChatCompletionMessage{Role: "user", Content: question})
	return request, nil
}

func modelOrAuto(ctx context.Context, client *daemon.Client, model string) (string, error) {
	if model != "" {
		return model, nil
	}
	var stats router.Stats
	err := client.Get(ctx, "stats", &stats)
	if err == nil && !slices.Contains(stats.Routes, "auto") {
		err = errors.New(`name a model with --model: the daemon has no route "auto", which takes --small and --large`)
	}
	return "auto", err
}

func (c *askCmd) header() map[string]string {
	header := map[string]string{"Sooner-Tags": strings.Join(c.Tag, ","), "Sooner-Version": c.Version, "Sooner-TTL": c.TTL, "Sooner-Strictness": c.Strictness}
	if c.NoCache {
		header["Cache-Control"] = "max-age=0" // go-openai's streams say no-cache without meaning it
	}
	return header
}

type withHeader struct {
	client *daemon.Client
	header map[string]string
}

func (w withHeader) Do(req *http.Request) (*http.Response, error) {
	for name, value := range w.header {
		if value != "" {
			req.Header.Set(name, value)
		}
	}
	return w.client.Do(req)
}

// ask streams the answer to live as it comes.
func ask(ctx context.Context, client *openai.Client, request openai.ChatCompletionRequest, live io.Writer) (askResult, error) {
	began := time.Now()
	stream, err := client.CreateChatCompletionStream(ctx, request)
	if err != nil {
		return askResult{}, err
	}
	defer stream.Close()
	defer fmt.Fprintln(live)
	header := stream.Header()
	result := askResult{Outcome: header.Get("Sooner-Decision"), ID: header.Get("Sooner-Id")}
	result.Reason, _ = url.PathUnescape(header.Get("Sooner-Reason")) // the daemon encoded it
	var answer strings.Builder
	for {
		chunk, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			result.Answer, result.Total = answer.String(), time.Since(began)
			return result, nil
		} else if err != nil {
			return result, err
		}
		result.Model = cmp.Or(chunk.Model, result.Model)
		if len(chunk.Choices) > 0 && chunk.Choices[0].Delta.Content != "" {
			result.FirstToken = cmp.Or(result.FirstToken, time.Since(began))
			fmt.Fprint(io.MultiWriter(live, &answer), chunk.Choices[0].Delta.Content)
		}
	}
}
