//go:build linux && amd64

package kernel

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sooner-llm/sooner/internal/testenv"
)

// emulate runs this package's tests under qemu-user, and checks that they covered the given set.
func emulate(t *testing.T, arch, emulator, cpu string, want Set) {
	if _, err := exec.LookPath(emulator); err != nil {
		testenv.Missing(t, "%s is not on PATH (Debian has it in qemu-user)", emulator)
	}
	cmd := exec.Command("go", "test", "-v", "-vet=off", "-skip", "Emulated", "-exec", emulator+" -cpu "+cpu, ".")
	cmd.Env = append(os.Environ(), "GOARCH="+arch, "CGO_ENABLED=0", "GOFLAGS=", "SOONER_KERNEL="+string(want))
	out, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "PASS: TestLinearIsExact/"+string(want)) {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestEmulatedNEON(t *testing.T) { emulate(t, "arm64", "qemu-aarch64", "neoverse-n1", NEON) }

// On a machine with AVX-512, nothing else would notice one of its instructions in the AVX2 kernels.
func TestEmulatedAVX2Alone(t *testing.T) { emulate(t, "amd64", "qemu-x86_64", "Haswell", AVX2) }
