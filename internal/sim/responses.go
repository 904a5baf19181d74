package sim

import (
	"cmp"
	"encoding/json"
	"net/http"
	"path"
	"slices"
)

// responses is a request to OpenAI's Responses.
type responses struct {
	openAI
	Input        items           `json:"input"`
	Instructions string          `json:"instructions"`
	Tools        json.RawMessage `json:"tools"`
	Store        *bool           `json:"store"`
	Previous     string          `json:"previous_response_id"`
	Metadata     object          `json:"metadata"`

	history storedResponse // up to the end of the input
}

type item struct {
	Type      string `json:"type"`
	ID        string `json:"id"`
	Role      string `json:"role"`
	Content   any    `json:"content"`
	CallID    string `json:"call_id"`
	Output    any    `json:"output"`
	Encrypted string `json:"encrypted_content"`
}

// items is a request's input, of which a string is the short form.
type items []item

func (in *items) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		return json.Unmarshal(data, (*[]item)(in))
	}
	*in = items{{Role: "user"}}
	return json.Unmarshal(data, &(*in)[0].Content)
}

// A storedResponse is what a later request can continue from.
type storedResponse struct {
	body   object
	tokens int
	calls  []string // the ids of the conversation's tool calls
}

// A storedKey names a stored response or item. Only the credential that made it can see it.
type storedKey struct{ credential, id string }

func (x *exchange) key(id string) storedKey { return storedKey{x.call.Header.Get("Authorization"), id} }

func (x *exchange) storedResponse(id string) *storedResponse {
	value, _ := x.provider.stored.Load(x.key(id))
	stored, _ := value.(*storedResponse)
	return stored
}

func (r *responses) stores() bool { return r.Store == nil || *r.Store }

func (r *responses) read(x *exchange) *refusal {
	previous := x.storedResponse(r.Previous)
	if previous != nil {
		r.history = storedResponse{tokens: previous.tokens, calls: slices.Clone(previous.calls)}
	}
	for _, it := range r.Input {
		r.history.tokens += perMessage + tokens(len(textOf(it.Content))+len(textOf(it.Output)))
		if it.Role == "user" {
			x.call.Question = textOf(it.Content)
		}
	}
	x.input = r.history.tokens + tokens(len(r.Tools)) + tokens(len(r.Instructions))
	switch {
	case r.Previous != "" && previous == nil:
		refused := refuse(http.StatusBadRequest, "previous response with id %q not found", r.Previous)
		refused.code = "previous_response_not_found"
		return refused
	case r.Previous == "" && len(r.Input) == 0:
		return refuse(http.StatusBadRequest, "input is required")
	}
	return r.checkInput(x)
}

// checkInput refuses reasoning that was altered, items that the provider would have had to store,
// and the result of a call that was not made.
func (r *responses) checkInput(x *exchange) *refusal {
	for _, it := range r.Input {
		_, isStored := x.provider.stored.Load(x.key(it.ID))
		switch {
		case it.Type == "reasoning" && it.Encrypted != "":
			if it.Encrypted != seal(it.ID) {
				return refuse(http.StatusBadRequest, "the encrypted content of item %q could not be verified", it.ID)
			}
		case (it.Type == "reasoning" || it.Type == "item_reference") && !isStored:
			return refuse(http.StatusNotFound, "item with id %q not found", it.ID)
		case it.Type == "function_call":
			r.history.calls = append(r.history.calls, it.CallID)
		case it.Type == "function_call_output" && !slices.Contains(r.history.calls, it.CallID):
			return refuse(http.StatusBadRequest, "no tool call found for the output with call_id %q", it.CallID)
		}
	}
	return nil
}

// store keeps a finished response, unless the request said not to.
func (r *responses) store(x *exchange, body object, output []object) {
	if !r.stores() {
		return
	}
	stored := r.history
	stored.body, stored.tokens = body, stored.tokens+perMessage+x.reply.tokens()
	for _, c := range x.toolCalls("call") {
		stored.calls = append(stored.calls, c.ID)
	}
	for _, it := range output {
		x.provider.stored.Store(x.key(it["id"].(string)), true)
	}
	x.provider.stored.Store(x.key(body["id"].(string)), &stored)
}

// retrieval is a request for a stored response.
type retrieval struct {
	openAI
	body object
}

func (r *retrieval) read(x *exchange) *refusal {
	id := path.Base(x.call.Path)
	found := x.storedResponse(id)
	if found == nil {
		return refuse(http.StatusNotFound, "response with id %q not found", id)
	}
	r.body = found.body
	return nil
}

func (r *retrieval) whole(*exchange) any { return r.body }

// tools returns the request's, which a response repeats.
func (r *responses) tools() json.RawMessage { return json.RawMessage(cmp.Or(string(r.Tools), "[]")) }
