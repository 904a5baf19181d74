// Command anthropic-go holds conversations through Anthropic's Go SDK: a JSON call a line in, a JSON result
// a line out. It is a module of its own because that SDK is slow to compile.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
)

type call struct {
	URL, Key, Model, Question, Weather, TTL string
	Stream                                  bool
}

type result struct{ Text, Tools, Error, Refusal string }

func main() {
	calls, results := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for c := (call{}); calls.Decode(&c) == nil; c = (call{}) {
		var r result
		if err := converse(c, &r); err != nil {
			r.Error = err.Error()
			if refusal, ok := errors.AsType[*anthropic.Error](err); ok {
				r.Refusal = fmt.Sprint(refusal.StatusCode, " ", refusal.Type(), " ", refusal.Message)
			}
		}
		if err := results.Encode(r); err != nil {
			log.Fatal(err)
		}
	}
}

func converse(c call, r *result) error {
	client := anthropic.NewClient(option.WithBaseURL(c.URL), option.WithAPIKey(c.Key), option.WithHeader("Sooner-TTL", c.TTL))
	params := anthropic.MessageNewParams{
		Model: c.Model, MaxTokens: 2048, Thinking: anthropic.ThinkingConfigParamOfEnabled(1024),
		Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(c.Question))},
		Tools: []anthropic.ToolUnionParam{{OfTool: &anthropic.ToolParam{
			Name: "weather", InputSchema: anthropic.ToolInputSchemaParam{Properties: map[string]any{"city": map[string]string{"type": "string"}}},
		}}},
	}
	for {
		message, err := ask(client.Messages, params, c.Stream)
		if err != nil {
			return err
		}
		var results []anthropic.ContentBlockParamUnion
		for _, block := range message.Content {
			if r.Text += block.Text; block.Type == "tool_use" {
				var input struct{ City string }
				if err := json.Unmarshal(block.Input, &input); err != nil {
					return err
				}
				r.Tools += block.Name + input.City
				results = append(results, anthropic.NewToolResultBlock(block.ID, c.Weather, false))
			}
		}
		if results == nil {
			return nil
		}
		params.Messages = append(params.Messages, message.ToParam(), anthropic.NewUserMessage(results...))
	}
}

func ask(messages anthropic.MessageService, params anthropic.MessageNewParams, streamed bool) (*anthropic.Message, error) {
	if !streamed {
		return messages.New(context.Background(), params)
	}
	var message anthropic.Message
	stream := messages.NewStreaming(context.Background(), params)
	defer stream.Close()
	for stream.Next() {
		if err := message.Accumulate(stream.Current()); err != nil {
			return nil, err
		}
	}
	return &message, stream.Err()
}
