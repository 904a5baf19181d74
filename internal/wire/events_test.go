package wire

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

func readEvents(src io.Reader) (events []Event, err error) {
	for r := NewEventReader(src); ; {
		e, err := r.Next()
		if err != nil {
			return events, err
		}
		events = append(events, e)
	}
}

// checkEvents holds the reader, fed in reads of one size, to a line-by-line model.
func checkEvents(t rapid.TB, stream string, size int) {
	var want, data []string
	for line := range strings.SplitSeq(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(stream)+"\n\n", "\n") {
		if name, text, _ := strings.Cut(line, ":"); name == "data" {
			data = append(data, strings.TrimPrefix(text, " "))
		} else if line == "" && data != nil {
			want, data = append(want, strings.Join(data, "\n")), nil
		}
	}
	var reads []io.Reader
	for piece := range slices.Chunk([]byte(stream), size) {
		reads = append(reads, bytes.NewReader(piece))
	}
	events, err := readEvents(io.MultiReader(reads...))
	var got []string
	var raw strings.Builder
	for _, e := range events {
		if raw.Write(e.Raw); e.Data != nil {
			got = append(got, string(e.Data))
		}
	}
	supplied, intact := strings.CutPrefix(raw.String(), stream)
	if !errors.Is(err, io.EOF) || !slices.Equal(got, want) || !intact || !strings.HasPrefix("\n\n", supplied) {
		t.Fatalf("%q in reads of %d: got %q from %q (%v), want %q", stream, size, got, raw.String(), err, want)
	}
}

func TestEventsHoweverTheyArrive(t *testing.T) {
	fragments := rapid.SliceOfN(rapid.SampledFrom([]string{
		"data: a", "data:b", "data", "data:  c:", ": ping", "id: 1", "\n", "\n\n", "\r", "\r\n", "\r\n\r\n", strings.Repeat("long", 2100),
	}), 0, 16)
	rapid.Check(t, func(t *rapid.T) {
		checkEvents(t, strings.Join(fragments.Draw(t, "stream"), ""), rapid.SampledFrom([]int{1, 2, 7, 1 << 20}).Draw(t, "size"))
	})
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestEventComesWithoutAFurtherRead(t *testing.T) {
	for _, raw := range []string{"data: a\n\n", "data: a\r\n\r\n", "data: a\r\r", "\uFEFFdata: a\n\n"} {
		stalled := readerFunc(func([]byte) (int, error) {
			t.Errorf("%q: the reader waited for more", raw)
			return 0, io.EOF
		})
		e, err := NewEventReader(io.MultiReader(iotest.OneByteReader(strings.NewReader(raw)), stalled)).Next()
		if err != nil || string(e.Raw) != raw || string(e.Data) != "a" {
			t.Errorf("%q: got %+v, %v", raw, e, err)
		}
	}
}

func TestBrokenStreamDropsItsLastPiece(t *testing.T) {
	events, err := readEvents(io.MultiReader(strings.NewReader("data: a\n\ndata: b\n"), iotest.ErrReader(io.ErrUnexpectedEOF)))
	if len(events) != 1 || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %d events, %v", len(events), err)
	}
}

func TestEndlessEvent(t *testing.T) {
	_, err := readEvents(readerFunc(func(p []byte) (int, error) { return min(len(p), 1<<20), nil }))
	if err == nil || !strings.Contains(err.Error(), "larger than") {
		t.Errorf("got %v", err)
	}
}

func FuzzEventReader(f *testing.F) {
	f.Add("data: a\r\ndata\r\n\r\n: b\r\rdata:c", uint8(0))
	f.Fuzz(func(t *testing.T, stream string, size uint8) {
		checkEvents(t, strings.ReplaceAll(stream, "\uFEFF", "?"), int(size)+1)
	})
}
