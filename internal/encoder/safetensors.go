package encoder

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
)

// maxIndexSize is the format's own limit on its JSON header.
const maxIndexSize = 100_000_000

// safetensors reads tensors from a file in that format, a few rows at a time.
type safetensors struct {
	data  *io.SectionReader
	index map[string]json.RawMessage
}

func readSafetensors(file io.ReaderAt, size int64) (*safetensors, error) {
	var prefix [8]byte
	if _, err := file.ReadAt(prefix[:], 0); err != nil {
		return nil, fmt.Errorf("reading the header: %w", err)
	}
	length := binary.LittleEndian.Uint64(prefix[:])
	if length > uint64(min(size-8, maxIndexSize)) {
		return nil, errors.New("not in safetensors format, or cut short")
	}
	start := 8 + int64(length)
	s := &safetensors{data: io.NewSectionReader(file, start, size-start)}
	if err := json.NewDecoder(io.NewSectionReader(file, 8, int64(length))).Decode(&s.index); err != nil {
		return nil, fmt.Errorf("reading the header: %w", err)
	}
	return s, nil
}

// each checks that a tensor has the given dimensions, then passes its values to use in runs of the
// given length, which divides their number. It reuses the run's memory.
func (s *safetensors) each(name string, dims []int, run int, use func([]float32)) error {
	entry, ok := s.index[name]
	if !ok {
		// A checkpoint saved with a task head nests the encoder.
		if entry, ok = s.index["bert."+name]; !ok {
			return fmt.Errorf("tensor %s is missing", name)
		}
	}
	var t struct {
		Type  string   `json:"dtype"`
		Shape []int    `json:"shape"`
		Span  [2]int64 `json:"data_offsets"`
	}
	if err := json.Unmarshal(entry, &t); err != nil {
		return fmt.Errorf("tensor %s: %w", name, err)
	}
	format, ok := formats[t.Type]
	if !ok {
		return fmt.Errorf("tensor %s has type %q, and only F32, F16 and BF16 are supported", name, t.Type)
	}
	if !slices.Equal(t.Shape, dims) {
		return fmt.Errorf("tensor %s has shape %v, but config.json implies %v", name, t.Shape, dims)
	}
	size := int64(format.size)
	for _, d := range dims {
		size *= int64(d)
	}
	if t.Span[0] < 0 || t.Span[0] > s.data.Size()-size || t.Span[1] != t.Span[0]+size {
		return fmt.Errorf("tensor %s does not fit its offsets, or the file is cut short", name)
	}

	raw, values := make([]byte, run*format.size), make([]float32, run)
	reader := bufio.NewReaderSize(io.NewSectionReader(s.data, t.Span[0], size), int(min(size, 1<<18)))
	for range size / int64(len(raw)) {
		if _, err := io.ReadFull(reader, raw); err != nil {
			return fmt.Errorf("tensor %s: %w", name, err)
		}
		if format.decode(values, raw); !plausible(values) {
			return fmt.Errorf("tensor %s holds a value that is not a number or is beyond ±%d", name, maxWeight)
		}
		use(values)
	}
	return nil
}

// maxWeight is far above any trained weight. Larger values mean damage, and would overflow.
const maxWeight = 1 << 16

//go:norace
func plausible(values []float32) bool {
	for _, v := range values {
		if !(-maxWeight <= v && v <= maxWeight) {
			return false
		}
	}
	return true
}

var formats = map[string]struct {
	size   int
	decode func(out []float32, raw []byte)
}{"F32": {4, decodeF32}, "F16": {2, decodeF16}, "BF16": {2, decodeBF16}}

//go:norace
func decodeF32(out []float32, raw []byte) {
	for i := range out {
		out[i] = math.Float32frombits(binary.LittleEndian.Uint32(raw[4*i:]))
	}
}

func decodeBF16(out []float32, raw []byte) {
	for i := range out {
		out[i] = math.Float32frombits(uint32(binary.LittleEndian.Uint16(raw[2*i:])) << 16)
	}
}

// decodeF16 shifts each number's fields into place and then corrects the exponent's bias by
// multiplying, which is right for subnormals too. Infinities and NaNs all become NaN.
func decodeF16(out []float32, raw []byte) {
	const sign, exponent = 0x8000, 0x7c00
	for i := range out {
		bits := uint32(binary.LittleEndian.Uint16(raw[2*i:]))
		out[i] = math.Float32frombits(bits&sign<<16|bits&^sign<<13) * 0x1p112
		if bits&exponent == exponent {
			out[i] = float32(math.NaN())
		}
	}
}
