package wire

import (
	"bytes"
	"fmt"
)

// An API names the kind of an answer. Its text is part of the stored format.
type API string

// The APIs.
const (
	ChatAPI       API = ""
	ResponsesAPI  API = "responses"
	MessagesAPI   API = "messages"
	EmbeddingsAPI API = "embeddings"
)

// Dialect returns the API's dialect, or nil if it has none.
func (api API) Dialect() Dialect {
	for _, dialect := range []Dialect{Chat, Responses, Messages} {
		if dialect.API() == api {
			return dialect
		}
	}
	return nil
}

// ReadStored reads an Answer's Body back, and keeps no reference to it.
func ReadStored(api API, body []byte) (*Answer, error) {
	if dialect := api.Dialect(); dialect != nil {
		return dialect.ReadAnswer(body)
	}
	if api == EmbeddingsAPI {
		return &Answer{Receipt: &noReceipt, API: api, Body: bytes.Clone(body)}, nil
	}
	return nil, fmt.Errorf("an answer is of the unknown API %q", api)
}
