//go:build linux

package main

import (
	"context"
	"fmt"
	"log"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/sooner-llm/sooner/internal/hub"
)

// These parts are programs of their own, which take turns with their peers and print their own tables.

const needsData = skipped("it needs --data")

func (b *benchmark) quote(title string, cmd *exec.Cmd) error {
	log.Print(title)
	var output strings.Builder
	cmd.Stdout = &output
	err := run(cmd)
	b.report.Tables = append(b.report.Tables, &table{Title: title, Text: strings.TrimSpace(output.String())})
	return err
}

func (b *benchmark) script(ctx context.Context, title, name, script string, args ...string) error {
	bin, err := b.python(ctx, name, "-r", filepath.Join(name, "requirements.txt"))
	if err != nil {
		return err
	}
	return b.quote(title, b.command(ctx, filepath.Join(bin, "python"), append([]string{filepath.Join(name, script)}, args...)...))
}

func (b *benchmark) caches(ctx context.Context) error {
	if b.Data == "" {
		return needsData
	}
	return b.script(ctx, "A semantic hit beside GPTCache and RedisVL", "caches", "compare.py", b.Data, "--only", "speed", "--rounds", pick(b, "1", "5"))
}

func (b *benchmark) accuracy(ctx context.Context) error {
	if b.Data == "" {
		return needsData
	}
	return b.script(ctx, "Hits at the peers' default thresholds", "caches", "compare.py", b.Data, "--only", "accuracy", "--vectors", filepath.Join(b.cache, "caches.vectors"))
}

func (b *benchmark) llamaCpp(ctx context.Context) error {
	if _, err := exec.LookPath("llama-server"); err != nil {
		return skipped("it needs llama-server")
	}
	return b.script(ctx, "In front of llama.cpp", "llamacpp", "run.py")
}

func (b *benchmark) encoder(ctx context.Context) error {
	bin, err := b.python(ctx, "encoder", "-r", "encoder.txt")
	if err != nil {
		return err
	}
	return b.quote("The encoder beside ONNX Runtime", b.command(ctx, filepath.Join(bin, "python"), "encoder/compare.py", hub.Default, "--rounds", pick(b, "3", "20")))
}

func (b *benchmark) index(ctx context.Context) error {
	if b.Data == "" {
		return needsData
	}
	// Built from source, hnswlib uses all that this processor has.
	bin, err := b.python(ctx, "index", "-r", "index/requirements.txt", "--no-binary", "hnswlib")
	if err != nil {
		return err
	}
	for _, entries := range pick(b, []int{1000}, []int{1_000_000, 100_000, 10_000, 1000}) { // the largest embeds for all
		cmd := b.command(ctx, "go", "run", "-C", "index", ".", "-data", b.Data, "-python", filepath.Join(bin, "python"),
			"-vectors", filepath.Join(b.cache, "index.vectors"), "-entries", fmt.Sprint(entries), "-turnovers", "0")
		if err := b.quote(fmt.Sprintf("The index beside hnswlib, %d entries", entries), cmd); err != nil {
			return err
		}
	}
	return nil
}
