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
	if h.Source, err = hash(source); err != nil {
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

// copy writes what encode appends for each run of a tensor's values.
func (p *packer) copy(name string, dims []int, run int, encode func([]byte, []float32) []byte) {
	if p.err != nil {
		return
	}
	p.err = p.tensors.each(name, dims, run, func(values []float32) {
		p.encoded = encode(p.encoded[:0], values)
		_, _ = p.out.Write(p.encoded)
	})
}

func (p *packer) floats(name string, dims ...int) []float32 {
	p.copy(name, dims, dims[len(dims)-1], func(to []byte, row []float32) []byte {
		for _, v := range row {
			to = binary.NativeEndian.AppendUint32(to, math.Float32bits(v))
		}
		return to
	})
	return nil
}

func (p *packer) table(name string, rows, width int) []byte {
	p.copy(name, []int{rows, width}, width, kernel.AppendRow)
	return nil
}

func (p *packer) linear(outputs, inputs int, names ...string) kernel.Weights {
	for _, name := range names {
		var bias []float32
		p.copy(name+".bias", []int{outputs}, outputs, func(nothing []byte, values []float32) []byte {
			bias = values
			return nothing
		})
		p.copy(name+".weight", []int{outputs, inputs}, kernel.PanelRows*inputs, func(to []byte, rows []float32) []byte {
			to, bias = kernel.AppendPanel(to, rows, bias), bias[kernel.PanelRows:]
			return to
		})
	}
	return nil
}

func hash(r io.Reader) (digest, error) {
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
	return hash(file)
}
