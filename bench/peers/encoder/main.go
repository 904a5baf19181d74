//go:build linux || darwin

// Command encoder is Sooner's side of compare.py. It prints the model's folder and the kernel in
// use, then answers each line of token ids with the CPU time taken and the vector, all as JSON.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sooner-llm/sooner/internal/encoder"
	"github.com/sooner-llm/sooner/internal/hub"
	"github.com/sooner-llm/sooner/internal/kernel"
	"github.com/sooner-llm/sooner/internal/tokenizer"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: encoder MODEL")
	}
	if err := serve(os.Args[1]); !errors.Is(err, io.EOF) {
		log.Fatal(err)
	}
}

func serve(model string) error {
	dir, err := hub.Fetch(context.Background(), model, nil)
	if err != nil {
		return err
	}
	packs, err := hub.PackDir()
	if err != nil {
		return err
	}
	e, err := encoder.Open(dir, packs)
	if err != nil {
		return err
	}
	defer e.Close()

	runtime.LockOSThread()
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	reply := map[string]any{"folder": dir, "kernel": kernel.Name()}
	for {
		if err := out.Encode(reply); err != nil {
			return err
		}
		var ids []int32
		if err := in.Decode(&ids); err != nil {
			return err
		}
		tokens := make([]tokenizer.Token, len(ids))
		for i, id := range ids {
			tokens[i].ID = id
		}
		start := threadTime()
		vector := e.Encode(tokens).Vector
		reply = map[string]any{"seconds": (threadTime() - start).Seconds(), "vector": vector}
	}
}

func threadTime() time.Duration {
	var t unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &t); err != nil {
		log.Fatal(err)
	}
	return time.Duration(t.Nano())
}
