package encoder

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"unsafe"

	"github.com/edsrzf/mmap-go"
	"github.com/gofrs/flock"

	"github.com/sooner-llm/sooner/internal/kernel"
	"github.com/sooner-llm/sooner/internal/tokenizer"
)

// A pack is a header, the sections that layOut asks for, and a CRC-32C of both. Numbers are in the
// machine's byte order, so a pack from a machine of the other order fails the version check.
type header struct {
	Magic   [8]byte
	Version uint32
	Stamp   digest   // of the source as it was when packed
	Source  digest   // the SHA-256 of the whole source
	_       [52]byte // starts the sections on a cache line
}

// packVersion changes with layOut and with the kernels' weight formats.
const packVersion = 1

var (
	packMagic  = [8]byte([]byte("soonerpk"))
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

type digest = [sha256.Size]byte

// pack is a model's quantised weights, mapped from a file.
type pack struct {
	bert
	path    string
	source  digest
	mapping mmap.MMap
}

// forward turns the fatal signal of a file that is cut short while mapped, or whose disk fails, into
// a panic that the caller can recover from.
func (p *pack) forward(kernels kernel.Set, out []float32, tokens []tokenizer.Token, b *buffers) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		cause := recover()
		if _, fault := cause.(interface{ Addr() uintptr }); fault {
			panic(p.path + " was damaged while in use; a restart rebuilds it")
		} else if cause != nil {
			panic(cause)
		}
	}()
	p.bert.forward(kernels, out, tokens, b)
}

// openPack maps the pack for a safetensors file, after writing it if there is no good one.
func openPack(sourcePath, dir string, s shape) (*pack, error) {
	sourcePath, err := filepath.Abs(sourcePath)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(sourcePath)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	source, stamp, err := stampSource(file, s)
	if err != nil {
		return nil, err
	}

	// Named by path, so that new weights in a folder replace the old pack instead of piling up.
	name := sha256.Sum256([]byte(sourcePath))
	path := filepath.Join(dir, fmt.Sprintf("%x.v%d.pack", name[:8], packVersion))
	if p, err := mapPack(path, stamp, s); err == nil {
		return p, nil
	}

	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return nil, fmt.Errorf("locking %s: %w", path, err)
	}
	defer lock.Close()
	if p, err := mapPack(path, stamp, s); err == nil {
		return p, nil // the lock's last holder wrote it
	}
	if err := writePack(path, source, stamp, s); err != nil {
		return nil, fmt.Errorf("packing %s: %w", filepath.Base(sourcePath), err)
	}
	return mapPack(path, stamp, s)
}

// stampSource tells whether a source has changed without reading it all. Images and package stores
// give every file the same time, so the stamp also samples the contents.
func stampSource(file *os.File, s shape) (source *io.SectionReader, stamp digest, err error) {
	info, err := file.Stat()
	if err != nil {
		return nil, stamp, err
	}
	const samples, sampleSize = 64, 256
	h := sha256.New()
	fmt.Fprintln(h, info.Size(), info.ModTime().Unix(), s) // an image's layer keeps only whole seconds
	sample := make([]byte, sampleSize)
	for i := range int64(samples) {
		n, err := file.ReadAt(sample, info.Size()/samples*i)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, stamp, err
		}
		h.Write(sample[:n])
	}
	return io.NewSectionReader(file, 0, info.Size()), digest(h.Sum(nil)), nil
}

func mapPack(path string, stamp digest, s shape) (*pack, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	h, err := verifyPack(file, stamp)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	mapping, err := mmap.Map(file, mmap.RDONLY, 0)
	if err != nil {
		return nil, fmt.Errorf("mapping %s: %w", path, err)
	}
	body := &mapper{rest: mapping[binary.Size(h):]}
	p := &pack{bert: layOut(s, body), path: path, source: h.Source, mapping: mapping}
	if body.short || len(body.rest) != crc32.Size {
		return nil, errors.Join(fmt.Errorf("%s: wrong size for the model", path), mapping.Unmap())
	}
	return p, nil
}

// verifyPack reads the file rather than its mapping. That way a failing disk is an error instead of
// a signal, and the many words that never occur do not count as the process's memory.
func verifyPack(file *os.File, stamp digest) (h header, err error) {
	info, err := file.Stat()
	if err != nil {
		return h, err
	}
	crc := crc32.New(castagnoli)
	covered := io.LimitReader(file, info.Size()-crc32.Size)
	if err := binary.Read(io.TeeReader(covered, crc), binary.NativeEndian, &h); err != nil {
		return h, err
	}
	if h.Magic != packMagic || h.Version != packVersion || h.Stamp != stamp {
		return h, errors.New("made from other weights or by another version")
	}
	if _, err := io.CopyBuffer(crc, covered, make([]byte, 1<<17)); err != nil {
		return h, err
	}
	var want uint32
	if err := binary.Read(file, binary.NativeEndian, &want); err != nil {
		return h, err
	}
	if crc.Sum32() != want {
		return h, errors.New("checksum mismatch")
	}
	return h, nil
}

// mapper gives out sections as views of a mapped pack.
type mapper struct {
	rest  []byte
	short bool
}

func (m *mapper) take(n int) []byte {
	if n < 0 || n > len(m.rest) {
		m.short = true
		return nil
	}
	section := m.rest[:n:n]
	m.rest = m.rest[n:]
	return section
}

func (m *mapper) floats(_ string, dims ...int) []float32 {
	size := 4
	for _, d := range dims {
		size *= d
	}
	section := m.take(size)
	return unsafe.Slice((*float32)(unsafe.Pointer(unsafe.SliceData(section))), len(section)/4)
}

func (m *mapper) table(_ string, rows, width int) []byte {
	return m.take(rows * kernel.RowSize(width))
}

func (m *mapper) linear(outputs, inputs int, names ...string) kernel.Weights {
	return kernel.Weights{
		Gains:  m.floats("", inputs),
		Panels: m.take(len(names) * outputs / kernel.PanelRows * kernel.PanelSize(inputs)),
	}
}
