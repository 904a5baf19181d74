package encoder

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

func TestFloatTypesAgree(t *testing.T) {
	_, want := newToy(t).run()
	for _, dtype := range []string{"F16", "BF16"} {
		m := newToy(t)
		m.write("model.safetensors", toyWeights(1, dtype))
		if _, got := m.run(); !slices.Equal(got, want) {
			t.Errorf("%s differs from F32", dtype)
		}
	}
}

func TestF16Extremes(t *testing.T) {
	got := make([]float32, 4)
	decodeF16(got, []byte{0x01, 0x00, 0xff, 0xfb, 0x00, 0x00, 0x00, 0x7c})
	if !slices.Equal(got[:3], []float32{0x1p-24, -65504, 0}) || plausible(got[3:]) {
		t.Errorf("got %v", got)
	}
}

func TestPackIsWrittenOnce(t *testing.T) {
	m := newToy(t)
	files := make([]os.FileInfo, 8)
	var opening sync.WaitGroup
	for i := range files {
		opening.Go(func() {
			must(Open(m.dir, m.packs)).Close()
			files[i] = must(os.Stat(m.packPath()))
		})
	}
	opening.Wait()
	m.run()
	last := must(os.Stat(m.packPath()))
	for _, file := range files {
		if !os.SameFile(file, last) || !file.ModTime().Equal(last.ModTime()) {
			t.Fatal("the pack was replaced")
		}
	}
}

func TestDamagedPackIsRebuilt(t *testing.T) {
	m := newToy(t)
	wantID, want := m.run()
	good := must(os.ReadFile(m.packPath()))
	damaged := [][]byte{append(slices.Clone(good), 0)}
	for _, at := range []int{0, 3, 8, 20, 50, 127, 128, 130, len(good) / 2, len(good) - 5, len(good) - 1} {
		flipped := slices.Clone(good)
		flipped[at] ^= 1
		damaged = append(damaged, good[:at], flipped)
	}
	// A right checksum over too few bytes, as a change of layout without a new version would leave.
	damaged = append(damaged, binary.NativeEndian.AppendUint32(slices.Clone(good[:999]), crc32.Checksum(good[:999], castagnoli)))

	for i, content := range damaged {
		for _, path := range []string{m.packPath(), m.packPath() + ".tmp"} {
			if err := os.WriteFile(path, content, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		id, got := m.run()
		if id != wantID || !slices.Equal(got, want) || !bytes.Equal(must(os.ReadFile(m.packPath())), good) {
			t.Errorf("damage %d went unnoticed", i)
		}
	}
}

func TestAPackCutWhileMappedIsNotFatal(t *testing.T) {
	m := newToy(t)
	e := must(Open(m.dir, m.packs))
	defer e.Close()
	if err := os.Truncate(m.packPath(), 0); err != nil {
		t.Skipf("this system protects a mapped file: %v", err)
	}
	defer func() {
		if cause, _ := recover().(string); !strings.Contains(cause, "damaged while in use") {
			t.Errorf("recovered %q", cause)
		}
	}()
	e.Encode(e.Tokenize("a"))
}

func TestNewWeightsWithTheOldSizeAndTimeAreNoticed(t *testing.T) {
	m := newToy(t)
	oldID, old := m.run()
	path := filepath.Join(m.dir, "model.safetensors")
	modified := must(os.Stat(path)).ModTime()
	m.write("model.safetensors", toyWeights(2, "F32"))
	if err := os.Chtimes(path, modified, modified); err != nil {
		t.Fatal(err)
	}
	if id, got := m.run(); id == oldID || slices.Equal(got, old) {
		t.Error("the old pack was used")
	}
}

func TestDamagedWeightsAreReported(t *testing.T) {
	good := usualWeights
	nan := string(binary.LittleEndian.AppendUint32(nil, math.Float32bits(float32(math.NaN()))))
	for _, c := range [][2]string{
		{"", "header"},
		{"version https://git-lfs.github.com/spec/v1\n", "not in safetensors format"},
		{good[:len(good)-1], "cut short"},
		{good[:len(good)-4] + nan, "not a number"},
	} {
		m := newToy(t)
		m.write("model.safetensors", c[0])
		if _, err := Open(m.dir, m.packs); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("got %v, want an error with %q", err, c[1])
		}
		if left := must(filepath.Glob(filepath.Join(m.packs, "*"))); len(left) != 1 || filepath.Ext(left[0]) != ".lock" {
			t.Errorf("left behind %v", left)
		}
	}
}

func TestUnusablePackFolderIsReported(t *testing.T) {
	m := newToy(t)
	if _, err := Open(m.dir, filepath.Join(m.dir, "config.json", "packs")); err == nil {
		t.Error("no error")
	}
}

func FuzzSafetensors(f *testing.F) {
	f.Add(`{"x":{"dtype":"F16","shape":[2,2],"data_offsets":[0,8]}}`, "12345678")
	f.Add(`{"bert.x":{"dtype":"F32","shape":[2,2],"data_offsets":[9223372036854775800,-9223372036854775800]}}`, "")
	f.Fuzz(func(t *testing.T, index, data string) {
		file := strings.NewReader(string(binary.LittleEndian.AppendUint64(nil, uint64(len(index)))) + index + data)
		s, err := readSafetensors(file, file.Size())
		if err != nil {
			return
		}
		count := 0
		if err := s.each("x", []int{2, 2}, 2, func(values []float32) { count += len(values) }); err == nil && count != 4 {
			t.Errorf("read %d values of 4", count)
		}
	})
}
