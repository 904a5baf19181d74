package semcache

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/sashabaranov/go-openai"
)

const (
	// maxRemoteBytes is five times a 4,096-wide vector in indented JSON.
	maxRemoteBytes = 1 << 20
	// maxRemoteError keeps a proxy's error page out of status lines.
	maxRemoteError = 300
)

// Remote returns an Embedder that calls an OpenAI-compatible endpoint. The base
// URL is as the OpenAI SDKs take it, ending in /v1; the key may be empty.
//
// Its name is the model and the URL, so use a new model name for new weights.
func Remote(baseURL, key, model string) Embedder {
	config := openai.DefaultConfig(key)
	config.BaseURL = strings.TrimRight(baseURL, "/")
	config.HTTPClient = &http.Client{Transport: limitedTransport{&http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		MaxIdleConnsPerHost: otherSlots,
		IdleConnTimeout:     90 * time.Second,
	}}}
	name := model
	if u, err := url.Parse(config.BaseURL); err == nil {
		name += " at " + u.Host + u.Path // without any credentials in the URL
	}
	return &remote{openai.NewClientWithConfig(config), name, key, model}
}

type remote struct {
	client           *openai.Client
	name, key, model string
}

func (r *remote) Name() string { return r.name }

func (r *remote) Embed(ctx context.Context, text string) ([]float32, error) {
	response, err := r.client.CreateEmbeddings(ctx, openai.EmbeddingRequest{
		Input: []string{text},
		Model: openai.EmbeddingModel(r.model),
	})
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, r.redacted(err)
	case len(response.Data) != 1:
		return nil, fmt.Errorf("the endpoint returned %d vectors for one text", len(response.Data))
	}
	return response.Data[0].Embedding, nil
}

// redacted makes an error fit to log: some servers quote a key that they refuse.
func (r *remote) redacted(err error) error {
	message := err.Error()
	if r.key != "" {
		message = strings.ReplaceAll(message, r.key, "[key]")
	}
	return fmt.Errorf("%.*s", maxRemoteError, message)
}

// limitedTransport bounds response bodies, which go-openai reads whole.
type limitedTransport struct{ http.RoundTripper }

func (t limitedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxRemoteBytes)
	}
	return response, err
}
