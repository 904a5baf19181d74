//go:build unix

package e2e

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/sooner-llm/sooner/internal/hub"
	"github.com/sooner-llm/sooner/internal/hub/hubtest"
	"github.com/sooner-llm/sooner/internal/testenv"
)

// useHub has the user download models from a stand-in, into their own empty cache.
func (u *user) useHub(url string) {
	u.env["HF_ENDPOINT"] = url
	delete(u.env, "HF_HUB_OFFLINE")
	delete(u.env, "SOONER_STRICTNESS")
}

// standInHub serves the English model. It stops half-way through the weights until the gate is closed.
func standInHub(t *testing.T, gate <-chan struct{}) *httptest.Server {
	dir := hubtest.Model(t, hub.English)
	prefix := regexp.MustCompile("^/" + hub.English + "/resolve/main/")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		name := prefix.ReplaceAllString(req.URL.Path, "")
		file, err := os.Open(filepath.Join(dir, name))
		if err != nil {
			http.NotFound(w, req)
			return
		}
		defer file.Close()
		info, _ := file.Stat()
		w.Header().Set("Content-Length", fmt.Sprint(info.Size()))
		if req.Method == http.MethodHead {
			digest := sha256.New()
			_, _ = io.Copy(digest, file)
			w.Header().Set("Etag", fmt.Sprintf(`"%x"`, digest.Sum(nil)))
			return
		}
		_, _ = io.CopyN(w, file, info.Size()/2)
		if name == "model.safetensors" {
			select {
			case <-gate:
			case <-req.Context().Done():
			}
		}
		_, _ = io.Copy(w, file)
	}))
	t.Cleanup(server.Close)
	return server
}

func TestFetchPreparesForUseOffline(t *testing.T) {
	u := newUser(t)
	open := make(chan struct{})
	close(open)
	standIn := standInHub(t, open)
	u.useHub(standIn.URL)

	u.refused("404", "fetch", "sentence-transformers/misspelt")
	stdout, stderr, err := output(u.command("sooner", "fetch", hub.English))
	testenv.Must(t, err)
	mentions(t, stdout, hub.English+" is ready")
	mentions(t, stderr, "Downloading")

	standIn.Close()
	s := u.serve([]string{"--embedder", hub.English})
	s.expect("direct", smallModel, question, nil)
	s.expect("semantic", smallModel, reworded, nil)
}

func TestItServesWhileTheModelDownloads(t *testing.T) {
	u := newUser(t)
	gate := make(chan struct{})
	u.useHub(standInHub(t, gate).URL)
	u.env["SOONER_EMBEDDER"] = hub.English
	s := u.start(u.command("sooner", append([]string{"serve"}, routed...)...))

	progress := regexp.MustCompile(`[1-9]\d* of \d+ MB`)
	testenv.Eventually(t, "progress in /readyz", func() bool { return progress.MatchString(s.get("/readyz", nil).body) })
	s.expect("direct", smallModel, question, nil)
	s.expect("exact", smallModel, question, nil)
	s.expect("small", "auto", easy, nil)
	s.expect("large", "auto", hard, nil)
	equal(t, "/readyz", s.get("/readyz", nil).status, http.StatusServiceUnavailable)
	mentions(t, u.sooner("stats"), "Degraded", "loading")

	close(gate)
	s.awaitReady()
	// What was stored meanwhile gets its vector in the background.
	testenv.Eventually(t, "a semantic hit", func() bool {
		return s.chat(smallModel, reworded, http.Header{"Cache-Control": {"no-store"}}).header.Get("Sooner-Decision") == "semantic"
	})
}
