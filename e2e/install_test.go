//go:build unix

package e2e

import (
	"flag"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sooner-llm/sooner/internal/testenv"
)

var install = flag.Bool("install", false, "run the manual's ways to install the latest commit, each of which compiles it afresh")

func TestEveryWayToInstall(t *testing.T) {
	if !*install {
		t.Skip("it takes minutes: add -install")
	}
	goEnv := decode[map[string]string](t, succeed(t, exec.Command("go", "env", "-json", "GOCACHE", "GOPATH", "GOPROXY", "GOSUMDB", "GOTOOLCHAIN")))
	for _, page := range []string{"README.md", "docs/install.md", "docs/library.md"} {
		for _, b := range blocksOf(t, page) {
			if b.language != "sh" || !compiles.MatchString(b.code) {
				continue
			}
			t.Run(b.place, func(t *testing.T) {
				u := newUser(t).withModel()
				maps.Copy(u.env, goEnv)
				u.env["REPO"], u.env["GIT_ALLOW_PROTOCOL"], u.env["CGO_ENABLED"] = "file://"+testenv.Root(), "file", "0"
				u.env["GOBIN"], u.env["PATH"] = u.path("bin"), u.path("bin")+":"+os.Getenv("PATH")
				const clone = `git clone --quiet "$REPO" sooner; `
				script := b.code + "\nsooner demo"
				switch page {
				case "README.md":
					script = clone + "cd sooner\n" + b.code + "\ncd; sooner demo"
				case "docs/library.md":
					u.write("app/main.go", "package main\nimport \""+module+"/router\"\nfunc main() { println(router.OutcomeSemantic, \"hit\") }")
					script = clone + "cd app; go mod init app\n" + b.code + "\ngo run . 2>&1"
				}
				mentions(t, succeed(t, u.command("sh", "-ec", script)), "semantic hit")
			})
		}
	}
}

// What breaks an install from git while the checkout builds is a file that git lacks, or a replace directive.
func TestGitHoldsAllThatTheBinaryNeeds(t *testing.T) {
	t.Parallel()
	inCheckout := func(name string, args ...string) string {
		cmd := exec.Command(program(t, name), args...)
		cmd.Dir = testenv.Root()
		return succeed(t, cmd)
	}
	if _, err := os.Stat(filepath.Join(testenv.Root(), ".git")); err != nil {
		t.Skip("this is no clone")
	}
	const format = `{{if and .Module .Module.Main}}{{range .GoFiles}}{{$.Dir}}/{{.}}
{{end}}{{range .SFiles}}{{$.Dir}}/{{.}}
{{end}}{{range .EmbedFiles}}{{$.Dir}}/{{.}}
{{end}}{{end}}`
	needed := strings.Split(strings.TrimSpace(inCheckout("go", "list", "-deps", "-f", format, "./cmd/sooner")), "\n")
	equal(t, "needed files that git ignores", inCheckout("git", append([]string{"ls-files", "--others", "--ignored", "--exclude-standard", "--"}, needed...)...), "")
	mod := decode[struct{ Replace, Exclude []any }](t, inCheckout("go", "mod", "edit", "-json"))
	equal(t, "directives that go install refuses", len(mod.Replace)+len(mod.Exclude), 0)
}
