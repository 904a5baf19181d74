package semcache

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestRemote(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body struct {
			Model string
			Input []string
		}
		if err := json.NewDecoder(r.Body).Decode(&body); err != nil || r.URL.Path != "/v1/embeddings" {
			t.Errorf("a request for %s: %v", r.URL.Path, err)
			return
		}
		switch key := r.Header.Get("Authorization"); {
		case key != "Bearer sk-right":
			http.Error(w, fmt.Sprintf(`{"error":{"message":"bad key: %s"}}`, key), http.StatusUnauthorized)
		case body.Model == "empty":
			fmt.Fprint(w, `{"data":[]}`)
		case body.Model == "endless":
			fmt.Fprint(w, `{"data":[`, strings.Repeat(" ", 2*maxRemoteBytes))
		case body.Model == "behind a proxy":
			http.Error(w, strings.Repeat("<p>", 10_000), http.StatusBadGateway)
		default:
			vector, _ := json.Marshal(sumOfWords(body.Input[0]))
			fmt.Fprintf(w, `{"object":"list","data":[{"object":"embedding","index":0,"embedding":%s}]}`, vector)
		}
	}))
	defer server.Close()
	url := server.URL + "/v1/"

	c := newCache(t, Remote(url, "sk-right", "small"))
	c.Add(here, embed(t, c, question), 1)
	if r := lookUp(t, c, variant, Options[int]{}); !r.Hit {
		t.Errorf("got %+v, want a hit", r)
	}

	for want, e := range map[string]Embedder{
		"bad key: Bearer [key]": Remote(url, "sk-wrong", "small"),
		"0 vectors":             Remote(url, "sk-right", "empty"),
		"too large":             Remote(url, "sk-right", "endless"),
		"502":                   Remote(url, "sk-right", "behind a proxy"),
	} {
		_, err := New[int](t.Context(), e)
		if wantError(t, err, want); len(fmt.Sprint(err)) > 2*maxRemoteError {
			t.Errorf("an error of %d bytes", len(err.Error()))
		}
	}
}

func TestRemoteNameHasNoCredentials(t *testing.T) {
	if got, want := Remote("http://me:secret@localhost:1/v1/", "sk-1", "small").Name(), "small at localhost:1/v1"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
