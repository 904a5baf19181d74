// Command crosscheck type-checks the module and all that it imports for the platforms named, such as
// windows/arm64. That finds what stops a cross-compilation, assembly and linking aside, in a small
// part of its time.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func main() {
	log.SetFlags(0)
	for _, platform := range os.Args[1:] {
		if err := check(platform); err != nil {
			log.Fatalf("%s: %v", platform, err)
		}
		fmt.Println("ok", platform)
	}
}

// A listed package is what `go list` says of one.
type listed struct {
	ImportPath, Dir string
	Standard        bool
	GoFiles         []string
	ImportMap       map[string]string

	checked map[string]*types.Package
}

func (p listed) Import(path string) (*types.Package, error) {
	if vendored, ok := p.ImportMap[path]; ok {
		path = vendored
	}
	return p.checked[path], nil
}

func check(platform string) error {
	goos, goarch, _ := strings.Cut(platform, "/")
	list := exec.Command("go", "list", "-deps", "-json=ImportPath,Dir,Standard,GoFiles,ImportMap", "./...")
	list.Env, list.Stderr = append(os.Environ(), "GOOS="+goos, "GOARCH="+goarch, "CGO_ENABLED=0"), os.Stderr
	out, err := list.Output()
	if err != nil {
		return err
	}
	positions, checked := token.NewFileSet(), map[string]*types.Package{"unsafe": types.Unsafe}
	for packages := json.NewDecoder(bytes.NewReader(out)); packages.More(); { // each after its imports
		p := listed{checked: checked}
		if err := packages.Decode(&p); err != nil {
			return err
		}
		if checked[p.ImportPath] != nil {
			continue
		}
		files, errs := make([]*ast.File, len(p.GoFiles)), make([]error, len(p.GoFiles))
		for i, name := range p.GoFiles {
			files[i], errs[i] = parser.ParseFile(positions, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
		}
		if err := errors.Join(errs...); err != nil {
			return err
		}
		config := types.Config{Importer: p, Sizes: types.SizesFor("gc", goarch), IgnoreFuncBodies: p.Standard}
		if checked[p.ImportPath], err = config.Check(p.ImportPath, positions, files, nil); err != nil {
			return err
		}
	}
	return nil
}
