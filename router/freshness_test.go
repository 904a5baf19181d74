package router_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/sim"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/semcache"
)

const question, reworded = "How do I export my notes?", "How can I export my notes?"

func hitsNeverExtendATTL(t trial) {
	g := t.rig(router.Config{Semantic: remembering(t)})
	g.want("direct", chat(question), header{"Sooner-TTL": "60s"})
	for range 5 {
		g.advance(10 * time.Second)
		g.want("exact", chat(question))
		g.want("semantic", chat(reworded))
	}
	g.advance(10 * time.Second)
	g.want("direct", chat(reworded), header{"Cache-Control": "no-store"})
	g.want("direct", chat(question))
	g.advance(time.Hour)
	g.want("direct", chat(question))
}

func requestsCanAskForFreshness(t trial) {
	g := t.rig(router.Config{Semantic: remembering(t)})
	g.want("direct", chat(question))
	g.advance(time.Minute)
	g.want("exact", chat(question), header{"Cache-Control": "max-age=120, no-store"})
	for _, h := range []header{{"Cache-Control": "max-age=30"}, {"Sooner-TTL": "50s"}, {"Cache-Control": "no-cache"}, {"Cache-Control": "max-age=0"}} {
		fresh := g.want("direct", chat(question), h)
		if g.want("exact", chat(question)).text() != fresh.text() || g.want("semantic", chat(reworded)).text() != fresh.text() {
			t.Errorf("%v: the old answer was not replaced", h)
		}
		g.advance(51 * time.Second)
	}
	if r := g.send(chat(say("system", "New."), question), header{"Cache-Control": "only-if-cached"}); r.status != http.StatusGatewayTimeout {
		t.Errorf("only-if-cached got %d", r.status)
	}
}

func thePresentGetsAShortLife(t trial) {
	g := t.rig(router.Config{})
	for _, q := range []string{"What is today's rate?", "最新新闻"} {
		g.want("direct", chat(q))
		g.want("exact", chat(q))
		g.advance(6 * time.Minute)
		g.want("direct", chat(q), header{"Sooner-TTL": "1h"})
		g.advance(6 * time.Minute)
		g.want("exact", chat(q), header{"Sooner-TTL": "1h"})
		g.want("direct", chat(q)) // one caller's patience is not another's
	}
}

func aTaggedRequestNeedsATaggedEntry(t trial) {
	g := t.rig(router.Config{Semantic: remembering(t)})
	g.want("direct", chat(question))
	g.want("direct", chat(question), header{"Sooner-Tags": "a"})
	g.ok(g.InvalidateTag("a"))
	g.want("direct", chat(reworded), header{"Sooner-Tags": "a", "Cache-Control": "no-store"})
	g.want("direct", chat(question), header{"Sooner-Tags": "a"})

	g.want("direct", chat(question), header{"Sooner-Tags": "b"})
	g.want("exact", chat(question), header{"Sooner-Tags": "a, b"})
}

func eachInvalidationDropsBothLayers(between func(*rig)) func(trial) {
	return func(t trial) {
		g := t.rig(router.Config{Semantic: remembering(t, easy)})
		noStore := header{"Cache-Control": "no-store"}
		labels := func(by string) header {
			return header{"Sooner-Tenant": by, "Sooner-Tags": "x," + by, "Sooner-Version": by}
		}
		check := func(bystander string, drops map[string]func(miss, hit result) error) {
			g.want("direct", chat(easy), header{"Cache-Control": "no-cache"})
			for by, drop := range drops {
				g.ok(drop(g.want("direct", chat(question), labels(by)), g.want("semantic", chat(reworded), labels(by))))
			}
			for range 2 {
				for by := range drops {
					g.want("direct", chat(question), labels(by), noStore)
					g.want("direct", chat(reworded), labels(by), noStore)
				}
				g.want(bystander, chat(easy), noStore)
				between(g)
			}
			for by := range drops {
				g.want("direct", chat(question), labels(by))
			}
			between(g)
			for by := range drops {
				g.want("semantic", chat(reworded), labels(by))
			}
		}
		check("exact", map[string]func(miss, hit result) error{
			"tag":     func(_, _ result) error { return g.InvalidateTag("tag") },
			"version": func(_, _ result) error { return g.InvalidateVersion("version") },
			"miss":    func(miss, _ result) error { return g.InvalidateID(miss.id) },
			"hit":     func(_, hit result) error { return g.InvalidateID(hit.id) },
		})
		check("direct", map[string]func(miss, hit result) error{"all": func(_, _ result) error { return g.InvalidateAll() }})
	}
}

func aPurgeOutlivesACrash(t trial) {
	g := t.rig(router.Config{Semantic: remembering(t, easy)})
	docs, other := header{"Sooner-Tags": "docs"}, header{"Sooner-Tags": "other"}
	g.want("direct", chat(question), docs)
	g.want("direct", chat(easy), other)
	g.ok(g.InvalidateTag("docs"))
	g.crash()
	for range 2 {
		g.want("direct", chat(question), header{"Cache-Control": "no-store"})
		g.want("direct", chat(reworded), header{"Cache-Control": "no-store"})
		g.want("exact", chat(easy), other)
		g.restart()
	}
}

func TestAMistypedInvalidationIsAnError(t *testing.T) {
	g := newRig(t, router.Config{})
	id := g.want("direct", chat("hi")).id
	for _, err := range []error{g.InvalidateID(id[:31]), g.InvalidateID("chatcmpl-1"), g.InvalidateTag(" "), g.InvalidateTag("a,b"), g.InvalidateVersion("")} {
		if !errors.Is(err, router.ErrInvalid) {
			t.Errorf("got %v", err)
		}
	}
}

func anAnswerInFlightIsCovered(t trial) {
	g := t.rig(router.Config{})
	for name, change := range map[string]func(*rig) (header, error){
		"new version": func(*rig) (header, error) { return header{"Sooner-Version": "v2"}, nil },
		"old version": func(g *rig) (header, error) { return nil, g.InvalidateVersion("v1") },
		"tag":         func(g *rig) (header, error) { return nil, g.InvalidateTag("docs") },
		"regenerate":  func(*rig) (header, error) { return header{"Cache-Control": "no-cache"}, nil },
	} {
		t.Log(name)
		labels := header{"Sooner-Tenant": name, "Sooner-Tags": "docs", "Sooner-Version": "v1"}
		held, release := gate(t)
		g.up.always(sim.Reply{Text: "old answer", Gate: held})
		slow, err := g.post(t.Context(), chat("hi", streamed), labels)
		g.ok(err)
		g.up.always(sim.Reply{Text: "new answer"})
		changed, err := change(g)
		g.ok(err)
		g.want("direct", chat("hi"), labels, changed) // and not joined
		release()
		delete(changed, "Cache-Control")
		if old, now := g.read(slow, nil), g.want("exact", chat("hi"), labels, changed); old.text() != "old answer" || now.text() != "new answer" {
			t.Errorf("got %q, then %q", old.text(), now.text())
		}
	}
}

func theNextValidEntryIsConsidered(t trial) {
	const nearer = "how can I export my notes"
	g := t.rig(router.Config{Semantic: remembering(t, nearer)})
	further := g.want("direct", chat(question))
	g.want("direct", chat(nearer), header{"Cache-Control": "no-cache", "Sooner-TTL": "1m"})
	g.advance(2 * time.Minute)
	if got := g.want("semantic", chat(reworded)); got.text() != further.text() {
		t.Errorf("got %q", got.text())
	}
}

func TestWithoutItsDiskItServesButCannotInvalidate(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	g := newRig(t, router.Config{DataDir: file})
	g.want("direct", chat("hi"))
	g.want("exact", chat("hi"))
	wantIn(t, fmt.Sprint(g.Health()), "memory only")
	wantIn(t, fmt.Sprint(g.InvalidateAll()), "could not be recorded")
	g.want("direct", chat("hi"))
}

func TestNoCredentialReachesTheDisk(t *testing.T) {
	dir := t.TempDir()
	g := newRig(t, router.Config{DataDir: dir, APIKey: "configured-key"})
	g.up.always(sim.Reply{Text: "a findable answer"})
	g.want("direct", chat("hi"))
	g.ok(g.InvalidateTag("sync"))
	var all string
	g.ok(filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			data, _ := os.ReadFile(path)
			all += strings.Trim(string(data), "\x00")
		}
		return err
	}))
	if !strings.Contains(all, "a findable answer") || strings.Contains(all, "caller-key") || strings.Contains(all, "configured-key") {
		t.Error("want the answer on disk, and neither key")
	}
}

func aBadSettingIsNamed(t trial) {
	for text, want := range map[string]string{
		`tll = "1h"`:                            "tll",
		`ttl = 60`:                              "ttl: \"60\" is not a duration with a unit",
		`ttl = "60"`:                            "with a unit",
		`ttl = 1h`:                              `line 1, "ttl"`,
		`max_memory = "lots"`:                   "max_memory",
		`small = "s"`:                           "small and large",
		`upstream = "localhost:11434"`:          "base URL",
		"[semantic]\nstrictnes = 'strict'":      "semantic.strictnes",
		"[semantic]\nstrictness = 'tight'":      "tight",
		"[routes.r]\nlarge = 'l'\npreset='x'":   "routes.r: preset",
		"[routes.r]\nhedge_after = 5":           "hedge_after",
		"[[routes.r.large]]\nupstream = 'no'":   `"no"`,
		"[[guardrails]]\ndetect = 'everything'": "guardrail 1",
	} {
		path := filepath.Join(t.TempDir(), "sooner.toml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		c, err := router.LoadConfig(path)
		if err == nil {
			_, err = router.New(c)
		}
		wantIn(t, fmt.Sprint(err), want)
	}
}

func TestConfigAsNotepadSavesIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sooner.toml")
	text := "\ufeffTTL = \"7d\"\r\nmax_memory = \"1 GB\"\r\nlisten = \":8080\"\r\n[audit]\r\nshare = \"5%\"\r\n" +
		"[routes.chat]\r\nsmall = \"s\"\r\nlarge = [\"l\", {model = \"k\", upstream = \"u\"}]\r\nprefer = \"cost\"\r\nstrictness = \"strict\"\r\n" +
		"[models.\"qwen2.5\"]\r\nprice = {input = 0, output = 1}\r\nimages = false\r\n"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	c, err := router.LoadConfig(path)
	route := c.Routes["chat"]
	if err != nil || c.TTL != 7*24*time.Hour || c.MaxMemory != 1e9 || c.Audit.Share != 0.05 || route.Prefer != "cost" || route.Strictness != semcache.Strict ||
		fmt.Sprint(route.Small, route.Large) != "[{s }] [{l } {k u}]" || c.Models["qwen2.5"].Price.Output != 1 || *c.Models["qwen2.5"].Images {
		t.Errorf("got %+v, %v", c, err)
	}
}
