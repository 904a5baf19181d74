//go:build unix

package bench

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sooner-llm/sooner/internal/account"
	"github.com/sooner-llm/sooner/internal/hub"
	"github.com/sooner-llm/sooner/internal/testenv"
)

// cpuTime is in seconds. Unlike the clock's, it does not depend on what else the machine runs.
func cpuTime() float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only on bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

func readData(tb testing.TB, name string) string {
	text, err := os.ReadFile(testenv.Data(tb, name))
	if err != nil {
		tb.Fatal(err)
	}
	return string(text)
}

// BenchmarkSweep counts in replays of the same file. Each contender starts by embedding it.
func BenchmarkSweep(b *testing.B) {
	c, traffic := withModel(b, hub.Default), read(b, readData(b, "cache/banking77.stream.dev.jsonl"))
	cost := func(work func(*Bench) (any, error)) float64 {
		began := cpuTime()
		if _, err := work(open(b, traffic, Options{})); err != nil {
			b.Fatal(err)
		}
		return cpuTime() - began
	}
	sweep := func(requests []*request) float64 {
		return cost(func(bench *Bench) (any, error) {
			return bench.runAll(b.Context(), "", requests, dial(c, true, "", 100))
		})
	}
	for b.Loop() {
		replay := cost(func(bench *Bench) (any, error) { return bench.Replay(b.Context(), c) })
		b.ReportMetric(replay, "cpu-s/replay")
		b.ReportMetric(cost(func(bench *Bench) (any, error) { return bench.Tune(b.Context(), c, Limits{MaxWrong: 0.02}) })/replay, "replays/tune")
		b.ReportMetric(sweep(traffic.split(3)[1])/replay, "replays/100-on-the-choosing-part")
		b.ReportMetric(sweep(traffic.requests)/replay, "replays/100-on-all")
	}
}

// BenchmarkGrowth replays a request a second. A made-up order name in each keeps the texts apart.
func BenchmarkGrowth(b *testing.B) {
	c, base := withModel(b, hub.English), read(b, readData(b, "cache/banking77.stream.train.jsonl")).requests
	for _, rows := range []int{10_000, 100_000} {
		var text strings.Builder
		for i := range rows {
			q := base[i%len(base)]
			fmt.Fprintf(&text, `{"time":%d,"prompt":%q,"class":%q}`+"\n", 1_800_000_000+i, name(i/len(base))+": "+strings.Join(strings.Fields(q.question), " "), q.class)
		}
		b.Run(fmt.Sprint(rows), func(b *testing.B) {
			for b.Loop() {
				began := cpuTime()
				bench := open(b, read(b, text.String()), Options{})
				r, err := bench.Replay(b.Context(), c)
				if err != nil || r.Runs[0].Outcomes[account.Semantic] == 0 {
					b.Fatal(r, err)
				}
				var memory runtime.MemStats
				runtime.ReadMemStats(&memory)
				b.ReportMetric(cpuTime()-began, "cpu-s")
				b.ReportMetric(float64(memory.HeapSys)/1e6, "peak-heap-MB")
			}
		})
	}
}
