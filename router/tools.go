package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	openai "github.com/sashabaranov/go-openai"
)

// A Tool is a function that a model may call.
type Tool struct {
	// Run gets the call's arguments, as JSON.
	Run func(ctx context.Context, arguments string) (string, error)
	// Timeout is 30 seconds unless set.
	Timeout time.Duration
}

// RunTools runs a reply's tool calls at once, each under its own timeout and as its own step of the
// [Trace], and returns their messages in order. A call that fails still gets a message, since the
// next request needs one for each. It tells the model only that the call failed or timed out: the
// causes, which may hold private detail, are in the error.
func RunTools(ctx context.Context, calls []openai.ToolCall, tools map[string]Tool) ([]openai.ChatCompletionMessage, error) {
	messages, errs := make([]openai.ChatCompletionMessage, len(calls)), make([]error, len(calls))
	var running sync.WaitGroup
	for i, call := range calls {
		running.Go(func() {
			result, err := runTool(ctx, call.Function, tools)
			if errors.Is(err, context.DeadlineExceeded) {
				result = "Error: the tool timed out."
			} else if err != nil {
				result = "Error: the tool failed."
			}
			// go-openai leaves out empty content, which providers require.
			messages[i] = openai.ChatCompletionMessage{Role: openai.ChatMessageRoleTool, ToolCallID: call.ID, Content: cmp.Or(result, "(no output)")}
			errs[i] = prefixed("tool "+call.Function.Name, err)
		})
	}
	running.Wait()
	return messages, errors.Join(errs...)
}

// runTool returns by the timeout even if the tool does not.
func runTool(ctx context.Context, call openai.FunctionCall, tools map[string]Tool) (string, error) {
	tool := tools[call.Name]
	if tool.Run == nil {
		return "", errors.New("there is no such tool")
	}
	defer StartStep(ctx, "tool:"+call.Name)()
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(tool.Timeout, 30*time.Second))
	defer cancel()
	var result string
	done := make(chan error, 1)
	go func() {
		var err error
		defer func() {
			if p := recover(); p != nil { // the app's own recovery does not reach this goroutine
				err = fmt.Errorf("panic: %v", p)
			}
			done <- err
		}()
		result, err = tool.Run(ctx, call.Arguments)
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}
