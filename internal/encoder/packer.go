package encoder

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math"
	"os"
	"slices"

	"github.com/sooner-llm/sooner/internal/kernel"
)

// writePack replaces the pack at path in one step, so processes that have the old one mapped keep
// it. The caller holds the pack's lock, which makes one temporary name enough: the next attempt
// overwrites what a crash leaves. There is no sync, because the checksum catches a torn file.
func writePack(path string, source *io.SectionReader, stamp digest, s shape) error {
	tensors, err := readSafetensors(source, source.Size())
	if err != nil {
		return err
	}
	h := header{Magic: packMagic, Version: packVersion, Stamp: stamp}
	if h.Source, err = sha256Of(source); err != nil {
		return err
	}
	file, err := os.OpenFile(path+".tmp", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())

	crc := crc32.New(castagnoli)
	p := &packer{tensors: tensors, out: bufio.NewWriterSize(io.MultiWriter(file, crc), 1<<18)}
	p.err = binary.Write(p.out, binary.NativeEndian, h)
	layOut(s, p)
	p.err = cmp.Or(p.err, p.out.Flush(), binary.Write(file, binary.NativeEndian, crc.Sum32()))
	if err := errors.Join(p.err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// packer writes each section as it is asked for, and so returns none. It stops at its first error;
// out keeps errors of its own until it is flushed.
type packer struct {
	tensors *safetensors
	out     *bufio.Writer
	encoded []byte
	err     error
}

func (p *packer) read(name string, dims []int, run int, use func([]float32)) {
	if p.err == nil {
		p.err = p.tensors.each(name, dims, run, use)
	}
}

// write takes what was appended to p.encoded, and keeps its memory for the next time.
func (p *packer) write(encoded []byte) {
	_, _ = p.out.Write(encoded)
	p.encoded = encoded[:0]
}

func (p *packer) writeFloats(values []float32) {
	_ = binary.Write(p.out, binary.NativeEndian, values)
}

func (p *packer) floats(name string, dims ...int) []float32 {
	p.read(name, dims, dims[len(dims)-1], p.writeFloats)
	return nil
}

func (p *packer) table(name string, rows, width int) []byte {
	p.read(name, []int{rows, width}, width, func(row []float32) { p.write(kernel.AppendRow(p.encoded, row)) })
	return nil
}

func (p *packer) linear(outputs, inputs int, names ...string) kernel.Weights {
	gains := p.gains(outputs, inputs, names)
	p.writeFloats(gains)
	for _, name := range names {
		var bias []float32
		p.read(name+".bias", []int{outputs}, outputs, func(values []float32) { bias = values })
		p.read(name+".weight", []int{outputs, inputs}, kernel.PanelRows*inputs, func(rows []float32) {
			divideColumns(rows, gains)
			p.write(kernel.AppendPanel(p.encoded, rows, bias))
			bias = bias[kernel.PanelRows:]
		})
	}
	return kernel.Weights{}
}

// gains moves most of each column's size from the weights to the input that it multiplies. BERT's
// outlying inputs tend to meet small columns, and a few columns are huge; either would set the scale
// for its neighbours and leave them few levels. Stacked matrices share a geometric mean.
func (p *packer) gains(outputs, inputs int, names []string) []float32 {
	const share, floor = 0.75, 1e-12
	gains := slices.Repeat([]float32{1}, inputs)
	for _, name := range names {
		squares := make([]float32, inputs)
		p.read(name+".weight", []int{outputs, inputs}, inputs, func(row []float32) { addSquares(squares, row) })
		for i, square := range squares {
			gains[i] *= float32(math.Pow(max(float64(square), floor), share/2/float64(len(names))))
		}
	}
	return gains
}

//go:norace
func addSquares(sums, row []float32) {
	for i, v := range row {
		sums[i] += v * v
	}
}

//go:norace
func divideColumns(rows, by []float32) {
	for ; len(rows) > 0; rows = rows[len(by):] {
		for i, v := range by {
			rows[i] /= v
		}
	}
}

func sha256Of(r io.Reader) (digest, error) {
	h := sha256.New()
	_, err := io.Copy(h, r)
	return digest(h.Sum(nil)), err
}

func hashFile(path string) (digest, error) {
	file, err := os.Open(path)
	if err != nil {
		return digest{}, err
	}
	defer file.Close()
	return sha256Of(file)
}
