// Package kernel holds the arithmetic that the encoder and the index spend their time in.
//
// Each operation is a Go function that checks its bounds and then calls either assembly or the
// portable version, which is the reference. The portable loops are marked go:norace: assembly is
// invisible to the race detector too, and instrumenting them makes tests many times slower.
package kernel

//go:generate go run -C gen ./x86 -out ../vector_amd64.s
//go:generate go run -C gen ./neon ../vector_arm64.s

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
)

// Set is an instruction set that the kernels are written for.
type Set string

// The instruction sets, by the names that SOONER_KERNEL takes.
const (
	VNNI     Set = "vnni" // AVX-512 with VNNI
	AVX2     Set = "avx2"
	NEON     Set = "neon" // with the dot-product extension
	Portable Set = "portable"
)

var active, errChoice = choose(os.Getenv("SOONER_KERNEL"), Available(), Set.agrees)

// Available lists the sets that this processor can run, fastest first.
func Available() []Set { return append(vectorSets(), Portable) }

// Active is the set in use. The error reports a SOONER_KERNEL that could not be honoured.
func Active() (Set, error) { return active, errChoice }

// Name is the name of the set in use.
func Name() string { return string(active) }

// choose picks the first trusted set, starting from the wanted one.
func choose(wanted string, sets []Set, trusted func(Set) bool) (_ Set, err error) {
	if i := slices.Index(sets, Set(wanted)); i >= 0 {
		sets = sets[i:]
	} else if wanted != "" {
		err = fmt.Errorf("SOONER_KERNEL is %q, but this processor runs only %q", wanted, sets)
	}
	for _, s := range sets {
		if s == Portable || trusted(s) {
			return s, err
		}
		slog.Warn("vector kernel gives wrong results on this processor; using a slower one", "kernel", s)
	}
	return Portable, err
}
