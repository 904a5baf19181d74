//go:build unix

package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/sooner-llm/sooner/internal/hub"
	"github.com/sooner-llm/sooner/internal/hub/hubtest"
	"github.com/sooner-llm/sooner/internal/testenv"
)

func onlyFile(t *testing.T, pattern string) string {
	t.Helper()
	paths, _ := filepath.Glob(pattern)
	if len(paths) != 1 {
		t.Fatalf("%s matches %q", pattern, paths)
	}
	return paths[0]
}

// servesDegraded checks that a daemon forwards and caches, and tells what is wrong.
func (s *server) servesDegraded(question string, cause ...string) {
	s.t.Helper()
	s.expect("direct", smallModel, question, nil)
	s.expect("exact", smallModel, question, nil)
	mentions(s.t, s.get("/readyz", nil).body, cause...)
	testenv.Eventually(s.t, "a warning", func() bool { return warning.MatchString(s.printed()) })
	mentions(s.t, s.printed(), cause...)
}

func TestADamagedStoreCostsOnlyTheDisk(t *testing.T) {
	u := newUser(t)
	s := u.serve()
	s.expect("direct", smallModel, question, nil)
	s.stop()

	s = u.serve()
	folder := u.path("state", "sooner", "store", "badger")
	testenv.Must(t, os.Truncate(onlyFile(t, folder+"/*.sst"), 0))
	testenv.Eventually(t, "a purge to fail", func() bool {
		return s.post("/sooner/invalidate", `{"tag": "any"}`, nil).status == http.StatusInternalServerError
	})
	s.servesDegraded(nearMiss, folder, "damaged", "delete the folder")
	s.kill()

	s = u.serve()
	s.servesDegraded(question, folder, "damaged", "delete the folder")
	u.refused("damaged", "invalidate", "--all")
	s.stop()

	testenv.Must(t, os.RemoveAll(folder))
	equal(t, "/readyz after that advice", u.serve().get("/readyz", nil).body, "ready\n")
}

func TestADamagedModelCostsOnlyTheSemanticCache(t *testing.T) {
	u := newUser(t)
	delete(u.env, "SOONER_STRICTNESS")
	testenv.Must(t, os.CopyFS(u.path("model"), os.DirFS(hubtest.Model(t, hub.English))))
	u.env["SOONER_EMBEDDER"] = u.path("model")
	s := u.serve()
	s.expect("direct", smallModel, question, nil)

	testenv.Must(t, os.Truncate(onlyFile(t, u.path("cache", "sooner", "packed", "*.pack")), 0))
	s.expect("direct", smallModel, nearMiss, nil)
	s.expect("exact", smallModel, nearMiss, nil)
	s.stop()

	testenv.Must(t, os.Truncate(u.path("model", "model.safetensors"), 1<<20))
	s = u.start(u.command("sooner", "serve"))
	testenv.Eventually(t, "a warning", func() bool { return warning.MatchString(s.printed()) })
	s.servesDegraded(easy, "model.safetensors", "cut short")
}
