//go:build unix

package e2e

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sooner-llm/sooner/internal/testenv"
)

// buildGoSnippets makes one program of the manual's Go blocks, since linking is most of their cost.
// It runs the block whose place is its argument. It is a fresh module, which imports ours as a user's does.
func buildGoSnippets(t *testing.T, blocks []block) (binary string) {
	dir := t.TempDir()
	files := map[string]string{
		"go.mod":   fmt.Sprintf("module app\ngo 1.26.0\nrequire %[1]s v0.0.0\nreplace %[1]s => %[2]q\n", module, testenv.Root()),
		"go.sum":   checkedIn(t, "go.sum"),
		"scope.go": checkedIn(t, "e2e/testdata/snippets/scope.go"),
	}
	for i, b := range blocks {
		if b.language != "go" {
			continue
		}
		// The addresses are known only when it runs.
		code := anyURL.ReplaceAllStringFunc(b.code, func(url string) string {
			if strings.Contains(url, "//sooner") {
				return url
			} else if strings.Contains(url, addressInManual) {
				return `"+os.Getenv("DAEMON_URL")+"`
			} else if strings.HasPrefix(url, "http") {
				return `"+os.Getenv("PROVIDER_URL")+"`
			}
			return `"+os.Getenv("VALKEY_URL")+"`
		})
		if name := fmt.Sprint("block", i); strings.Contains(code, "package main\n") {
			if code != b.code && !strings.Contains(code, `"os"`) {
				code = strings.Replace(code, "package main", `package main; import "os"`, 1)
			}
			files[name+"/main.go"] = strings.Replace(code, "package main", "package "+name, 1) + "var Main = main\n"
			files[name+".go"] = fmt.Sprintf("package main\nimport \"app/%[1]s\"\nfunc init() { snippets[%[2]q] = %[1]s.Main }\n", name, b.place)
		} else {
			files["scope.go"] += fmt.Sprintf("func init() { snippets[%[1]q] = func() {\n//line %[1]s\n\n%[2]s_ = []any{%[3]s}\nmust(0, err)\n} }\n", b.place, code, declared(t, b))
		}
	}
	for name, text := range files {
		path := filepath.Join(dir, name)
		testenv.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		testenv.Must(t, os.WriteFile(path, []byte(text), 0o600))
	}
	build := exec.Command("go", "build", "-mod=mod", "-buildvcs=false", "-ldflags=-s", "-o", "app")
	build.Dir, build.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
	succeed(t, build)
	return filepath.Join(dir, "app")
}

// declared lists a fragment's variables, which it may leave for the reader to use.
func declared(t *testing.T, b block) string {
	function, err := parser.ParseExpr("func() {\n" + b.code + "}")
	if err != nil {
		t.Fatalf("%s is neither a program nor statements: %v", b.place, err)
	}
	var names []string
	for _, statement := range function.(*ast.FuncLit).Body.List {
		if assign, ok := statement.(*ast.AssignStmt); ok && assign.Tok == token.DEFINE {
			for _, left := range assign.Lhs {
				if name := left.(*ast.Ident).Name; name != "_" {
					names = append(names, name)
				}
			}
		}
	}
	return strings.Join(names, ", ")
}
