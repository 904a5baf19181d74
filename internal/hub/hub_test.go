package hub

import (
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var weights = strings.Repeat("weights ", 20_000)

func serveWeights(w http.ResponseWriter, r *http.Request) {
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(weights))
}

// startHub serves owner/model as Hugging Face does: small files itself, weights from a CDN.
func startHub(t *testing.T, cdnHandler http.HandlerFunc) *httptest.Server {
	cdn := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the token reached the CDN")
		}
		cdnHandler(w, r)
	}))
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch body := `[{"path":"pool","type":"models.Pooling"}]`; {
		case r.Header.Get("Authorization") != "Bearer secret" || !strings.HasPrefix(r.URL.Path, "/owner/model/resolve/"):
			w.WriteHeader(http.StatusUnauthorized)
		case strings.HasSuffix(r.URL.Path, ".safetensors"):
			w.Header().Set("X-Linked-Size", fmt.Sprint(len(weights)))
			w.Header().Set("X-Linked-Etag", fmt.Sprintf(`"%x"`, sha256.Sum256([]byte(weights))))
			http.Redirect(w, r, cdn.URL, http.StatusFound)
		default:
			w.Header().Set("Etag", fmt.Sprintf(`"%x"`, sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(body), body))))
			fmt.Fprint(w, body)
		}
	}))
	t.Cleanup(cdn.Close)
	t.Cleanup(hub.Close)
	t.Setenv("HF_ENDPOINT", hub.URL)
	t.Setenv("HF_TOKEN", "secret")
	t.Setenv("HF_HUB_OFFLINE", "")
	t.Setenv("SOONER_CACHE_DIR", t.TempDir())
	retryPause = time.Millisecond
	return hub
}

func wantModel(t *testing.T) {
	dir, err := Fetch(t.Context(), "owner/model", nil)
	got, _ := os.ReadFile(filepath.Join(dir, "model.safetensors"))
	if _, pooling := os.Stat(filepath.Join(dir, "pool", "config.json")); err != nil || pooling != nil || string(got) != weights {
		t.Errorf("got %d bytes of weights: %v, %v", len(got), err, pooling)
	}
}

func wantFailure(t *testing.T, name, cause string) {
	t.Helper()
	if _, err := Fetch(t.Context(), name, nil); err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("Fetch(%q) = %v, want %q", name, err, cause)
	}
}

func TestFetchesOnceForAll(t *testing.T) {
	var downloads atomic.Int32
	hub := startHub(t, func(w http.ResponseWriter, r *http.Request) { downloads.Add(1); serveWeights(w, r) })
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() { wantModel(t) })
	}
	wg.Wait()
	hub.Close()
	wantModel(t)
	if n := downloads.Load(); n != 1 {
		t.Errorf("%d downloads", n)
	}
}

func TestResumesAfterAStallAndAnOutage(t *testing.T) {
	defer func(d time.Duration) { stallTimeout = d }(stallTimeout)
	stallTimeout = time.Second
	var calls atomic.Int32
	startHub(t, func(w http.ResponseWriter, r *http.Request) {
		switch n := calls.Add(1); {
		case n == 1:
			fmt.Fprint(w, weights[:1000])
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		case n <= 1+attempts:
			w.WriteHeader(http.StatusBadGateway)
		case r.Header.Get("Range") == "bytes=1000-":
			serveWeights(w, r)
		}
	})
	wantFailure(t, "owner/model", "502")
	wantModel(t)
}

func TestWrongBytesAreNotKept(t *testing.T) {
	var calls atomic.Int32
	startHub(t, func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1) == 1 {
			fmt.Fprint(w, strings.ToUpper(weights))
		} else {
			serveWeights(w, r)
		}
	})
	wantFailure(t, "owner/model", "checksum")
	wantModel(t)
}

func TestADamagedDownloadIsFetchedAgain(t *testing.T) {
	var downloads atomic.Int32
	startHub(t, func(w http.ResponseWriter, r *http.Request) { downloads.Add(1); serveWeights(w, r) })
	wantModel(t)
	write := func(name, text string) {
		path, _ := cachePath("models", "owner/model", name)
		later := time.Now().Add(time.Second) // file times are coarse
		if err := errors.Join(os.WriteFile(path, []byte(text), 0o600), os.Chtimes(path, later, later)); err != nil {
			t.Fatal(err)
		}
	}
	write("model.safetensors", weights)
	wantModel(t)
	for i, harm := range [][2]string{
		{"model.safetensors", weights[:1000]},
		{"model.safetensors", weights[:1000] + "W" + weights[1001:]},
		{"tokenizer.json", "{}"},
		{sumsFile, "\x00"},
	} {
		write(harm[0], harm[1])
		t.Setenv("HF_HUB_OFFLINE", "1")
		wantFailure(t, "owner/model", harm[0]+" is damaged")
		t.Setenv("HF_HUB_OFFLINE", "")
		wantModel(t)
		if n := int(downloads.Load()); n != i+2 {
			t.Errorf("%d downloads after %d harms", n, i+1)
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	startHub(t, serveWeights)
	wantFailure(t, "owner/other", "HF_TOKEN")
	wantFailure(t, "./absent", "nor a folder")
	wantFailure(t, t.TempDir(), "lacks config.json")
	t.Setenv("HF_HUB_OFFLINE", "1")
	wantFailure(t, "owner/model", "HF_HUB_OFFLINE")
}
