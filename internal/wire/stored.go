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
	EmbeddingsAPI API = "embeddings"
)

// ReadStored reads an Answer's Body back, and keeps no reference to it.
func ReadStored(api API, body []byte) (*Answer, error) {
	switch api {
	case ChatAPI:
		return Chat.ReadAnswer(body)
	case EmbeddingsAPI:
		return &Answer{API: api, Body: bytes.Clone(body)}, nil
	}
	return nil, fmt.Errorf("an answer is of the unknown API %q", api)
}
