//go:build unix

package valkey

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/fleet"
	"github.com/sooner-llm/sooner/internal/testenv"
	"github.com/sooner-llm/sooner/internal/valkeytest"
	"github.com/sooner-llm/sooner/prefix"
	"github.com/sooner-llm/sooner/router"
	"github.com/sooner-llm/sooner/semcache"
)

// info sums some figures of the server's INFO.
func info(server *valkeytest.Server, names ...string) (sum float64) {
	text, _ := server.Do("INFO").ToString()
	for _, name := range names {
		_, rest, _ := strings.Cut(text, "\n"+name+":")
		figure, _ := strconv.ParseFloat(strings.Fields(rest)[0], 64)
		sum += figure
	}
	return sum
}

// BenchmarkStore reports the server's CPU time, with its system calls, for each thing that a node asks of it.
func BenchmarkStore(b *testing.B) {
	server := valkeytest.Start(b)
	s, err := parse(server.URL())
	testenv.Must(b, err)
	c, err := s.Dial()
	testenv.Must(b, err)
	defer c.Close()
	ctx, data := b.Context(), make([]byte, 2200)
	at, err := c.Sync(ctx, fleet.Position{}, fleet.Additions{})
	testenv.Must(b, err)
	start, err := c.Scan(ctx, func([]prefix.Key) error { return nil })
	testenv.Must(b, err)

	var stored int
	measure := func(name string, step func(b *testing.B) (count int)) {
		b.Run(name, func(b *testing.B) {
			count, before := 0, info(server, "used_cpu_sys", "used_cpu_user")
			for count < b.N {
				count += step(b)
			}
			b.ReportMetric((info(server, "used_cpu_sys", "used_cpu_user")-before)*1e6/float64(count), "store-µs/op")
		})
	}
	measure("poll", func(b *testing.B) int {
		_, err := c.Sync(ctx, at.Position, fleet.Additions{})
		testenv.Must(b, err)
		_, _, err = c.News(ctx, start)
		testenv.Must(b, err)
		return 1
	})
	measure("invalidation", func(b *testing.B) int {
		at, err = c.Sync(ctx, at.Position, fleet.Additions{Targets: []string{fmt.Sprint("tag:", rand.Int())}})
		testenv.Must(b, err)
		return 1
	})
	miss := func(b *testing.B) int {
		stored++
		ref := fleet.Ref{Key: sha256.Sum256(fmt.Append(nil, stored)), ID: 1}
		_, _, err := c.Claim(ctx, fleet.Ref{Key: ref.Key}, fleet.Lease{ID: ref.ID}, time.Second)
		testenv.Must(b, err)
		testenv.Must(b, c.Write(ctx, []fleet.Change{{Entry: fleet.Entry{Ref: ref, Data: data, Expires: time.Now().Add(time.Hour)}}}))
		testenv.Must(b, c.Write(ctx, []fleet.Change{{Entry: fleet.Entry{Ref: ref}, Kind: fleet.ExpireLease}}))
		return 1
	}
	measure("miss", miss)

	start, err = c.Scan(ctx, func([]prefix.Key) error { return nil })
	testenv.Must(b, err)
	for range 100 { // what a tenth of a second brings at 1,000 misses a second
		miss(b)
	}
	measure("follow", func(b *testing.B) int {
		news, _, err := c.News(ctx, start)
		testenv.Must(b, err)
		var keys []prefix.Key
		for _, ref := range news {
			keys = append(keys, ref.Key)
		}
		entries, err := c.Get(ctx, keys)
		testenv.Must(b, err)
		return len(entries)
	})
}

// words embeds as widely as the default model does, at next to no cost.
type words struct{}

func (words) Name() string { return "words" }

func (words) Embed(_ context.Context, text string) ([]float32, error) {
	vector := make([]float32, 384)
	for word := range strings.FieldsSeq(strings.ToLower(strings.Trim(text, "?!."))) {
		random := rand.NewChaCha8(sha256.Sum256([]byte(word)))
		for i := range vector {
			vector[i] += float32(int8(random.Uint64()))
		}
	}
	return vector, nil
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only on bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkCatchUp starts a node on a store with b.N answers of 1,000 bytes in one scope, so give it
// a count, as in -benchtime 20000x.
func BenchmarkCatchUp(b *testing.B) {
	for _, strictness := range []struct {
		name  string
		level semcache.Strictness
	}{{"exact", semcache.Off}, {"indexed", ""}} {
		b.Run(strictness.name, func(b *testing.B) {
			server := valkeytest.Start(b)
			s, err := parse(server.URL())
			testenv.Must(b, err)
			join := func(level semcache.Strictness) *router.Router {
				r, err := router.New(router.Config{
					Store: s, MaxLag: time.Minute, Upstream: "http://provider.invalid/v1",
					Semantic: router.Semantic{Embedder: words{}, Strictness: level}, Logger: slog.New(slog.DiscardHandler),
				})
				testenv.Must(b, err)
				testenv.Must(b, r.Ready(b.Context()))
				return r
			}
			author, random := join(strictness.level), rand.New(rand.NewPCG(1, 1))
			for i := range b.N {
				question := fmt.Sprintf("How does topic%d bear on matter%d in case%d?", random.IntN(100), random.IntN(1000), i)
				if refusal, err := author.Store(b.Context(), router.Query{Scope: "all", Question: question}, strings.Repeat("Like so. ", 111)+"\n", ""); refusal != "" || err != nil {
					b.Fatal(refusal, err)
				}
			}
			testenv.Must(b, author.Close())

			b.ResetTimer()
			before := cpuTime()
			late := join(strictness.level)
			defer late.Close()
			testenv.Eventually(b, "the entries", func() bool { return late.Stats().Entries == b.N })
			b.StopTimer()
			b.ReportMetric(float64((cpuTime()-before).Microseconds())/float64(b.N), "node-µs/op")
			b.ReportMetric(float64(late.Stats().MemoryBytes)/float64(b.N), "node-B/op")
			keys, _ := server.Do("KEYS", "*:entry:*").AsStrSlice()
			bytes, _ := server.Do("MEMORY", "USAGE", keys[0]).AsInt64()
			b.ReportMetric(float64(bytes), "store-B/op")
		})
	}
}
