package encoder

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sooner-llm/sooner/internal/hub"
	"github.com/sooner-llm/sooner/internal/hub/hubtest"
	"github.com/sooner-llm/sooner/internal/kernel"
)

var (
	references = flag.String("references", "", "folder written by testdata/reference.py, in place of the committed vectors")
	models     = []string{hub.Default, hub.English}
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func mustOpen(tb testing.TB, modelDir, packDir string) *Encoder {
	tb.Helper()
	e, err := Open(modelDir, packDir)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { e.Close() })
	return e
}

func openReal(tb testing.TB, name string) *Encoder {
	return mustOpen(tb, hubtest.Model(tb, name), must(hub.PackDir()))
}

func cosine(a, b []float32) float64 {
	return float64(kernel.DotFloat(a, b)) / math.Sqrt(float64(kernel.DotFloat(a, a)*kernel.DotFloat(b, b)))
}

func TestMatchesSentenceTransformers(t *testing.T) {
	for _, name := range models {
		t.Run(path.Base(name), func(t *testing.T) {
			e := openReal(t, name)
			for _, e.kernels = range kernel.Available() {
				t.Run(string(e.kernels), func(t *testing.T) { compare(t, e, path.Base(name)+".jsonl") })
			}
		})
	}
}

func compare(t *testing.T, e *Encoder, file string) {
	lowest, sum, count := 1.0, 0.0, 0
	for line := range strings.Lines(string(must(os.ReadFile(filepath.Join(cmp.Or(*references, "testdata"), file))))) {
		var row struct {
			Text   string
			Vector []byte
		}
		if err := json.Unmarshal([]byte(line), &row); err != nil {
			t.Fatal(err)
		}
		tokens := e.Tokenize(row.Text)
		if e.kernels == kernel.Portable && *references == "" && len(tokens) > 20 {
			continue // too slow for every run
		}
		want := make([]float32, e.Dim())
		decodeF16(want, row.Vector)
		c := cosine(e.Encode(tokens).Vector, want)
		if !(c >= 0.99) {
			t.Errorf("cosine %.4f for %q", c, row.Text)
		}
		lowest, sum, count = min(lowest, c), sum+c, count+1
	}
	if count == 0 {
		t.Fatal("no texts")
	}
	t.Logf("%d texts: lowest cosine %.5f, mean %.5f", count, lowest, sum/float64(count))
}

func BenchmarkEncode(b *testing.B) {
	for _, name := range models {
		e := openReal(b, name)
		tokens := e.Tokenize(strings.Repeat("How long will my parcel take to reach Chengdu? ", 20))
		for _, n := range []int{16, 32, 64, 128} {
			b.Run(fmt.Sprintf("%s/%d", path.Base(name), n), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					e.Encode(tokens[:n])
				}
			})
		}
	}
}

// BenchmarkWeights times what Open does beside loading the tokenizer.
func BenchmarkWeights(b *testing.B) {
	for _, name := range models {
		dir, packs := hubtest.Model(b, name), b.TempDir()
		s := must(readShape(dir))
		for _, step := range []string{"pack", "map"} {
			b.Run(path.Base(name)+"/"+step, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if step == "pack" {
						os.RemoveAll(packs)
					}
					if err := must(openPack(filepath.Join(dir, "model.safetensors"), packs, s)).mapping.Unmap(); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
