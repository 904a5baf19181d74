package kernel

import (
	"encoding/binary"
	"math"
)

// The number formats are shaped by AVX2, which is twice as fast if products are summed in 16 bits.
// VPMADDUBSW multiplies unsigned weights (stored plus 128) by signed activations and adds
// neighbours, so one 16-bit lane collects half of a block: the positions that are 0 and 1 modulo
// 4, or those that are 2 and 3. Two rules make that exact for every input:
//
//   - The magnitudes of neighbouring activations sum to at most 128, and 255*128 does not saturate.
//   - Each half has a length of at most 181, on both sides, so by Cauchy-Schwarz the true sum is
//     within 181*181 < 2^15. The running sum may wrap; the final one is right.
const (
	// BlockLen is the number of activations that share a scale. An outlier coarsens only its own block.
	BlockLen = 64
	// PanelRows is the number of a weight matrix's rows (its outputs) that are interleaved.
	PanelRows = 16

	maxValue  = 127
	maxLength = 178   // rounding 32 values adds at most sqrt(32)/2 < 3
	minScale  = 1e-12 // keeps zeros, and values whose squares underflow, within the rules
	zeroPoint = 128
	group     = 4 // consecutive inputs in one 32-bit lane

	panelBlock  = PanelRows * BlockLen
	panelFooter = 2 * 4 * PanelRows // a scale for each row, then a bias for each
)

// block is BlockLen quantised activations. The assembly knows this layout.
type block struct {
	values [BlockLen]int8
	scale  float32
	// What cancels the weights' zero point: -128 times the sum of each half, and of the whole.
	halfOffsets [2]int16
	offset      int32
}

// Activations is a quantised matrix with a row for each token. The zero value is ready to be filled.
type Activations struct {
	blocks []block // every row's first block, then every row's second, and so on
	rows   int
}

// Quantize fills a from the rows of x, as the input to w.
func (s Set) Quantize(a *Activations, x []float32, w Weights) {
	width := len(w.Gains)
	a.rows, a.blocks = len(x)/width, resize(a.blocks, len(x)/BlockLen)
	for b := range width / BlockLen {
		s.quantize(a.blocks[b*a.rows:][:a.rows], x[b*BlockLen:], width, w.Gains[b*BlockLen:])
	}
}

// quantize fills out from runs of x that start step floats apart, each multiplied by gains.
func (s Set) quantize(out []block, x []float32, step int, gains []float32) {
	_, _ = x[(len(out)-1)*step+BlockLen-1], gains[BlockLen-1]
	switch s {
	case Portable:
		quantizePortable(out, x, step, gains)
	case VNNI:
		quantizeVNNI(&out[0], len(out), &x[0], step, &gains[0])
	default:
		quantizeVector(&out[0], len(out), &x[0], step, &gains[0])
	}
}

//go:norace
func quantizePortable(out []block, x []float32, step int, gains []float32) {
	for r := range out {
		x, b := [BlockLen]float32(x[r*step:]), &out[r]
		for i := range x {
			x[i] *= gains[i]
		}
		var pair float32
		for i := 0; i < BlockLen; i += 2 {
			pair = max(pair, abs(x[i])+abs(x[i+1]))
		}
		b.scale = max(pair*(1.0/maxValue), halfLength(x[:])*(1.0/maxLength), minScale)
		inverse := 1 / b.scale
		var offsets [2]int32
		for i, v := range x {
			b.values[i] = round(v * inverse)
			offsets[i%group/2] -= zeroPoint * int32(b.values[i])
		}
		b.halfOffsets, b.offset = [2]int16{int16(offsets[0]), int16(offsets[1])}, offsets[0]+offsets[1]
	}
}

// halfLength is the Euclidean length of the longer half of a block.
//
//go:norace
func halfLength(x []float32) float32 {
	var low, high float32
	for ; len(x) >= group; x = x[group:] {
		low += x[0]*x[0] + x[1]*x[1]
		high += x[2]*x[2] + x[3]*x[3]
	}
	return sqrt(max(low, high))
}

// peak is the largest magnitude in x. Magnitudes order as their bits do, which compare faster.
//
//go:norace
func peak(x []float32) float32 {
	var top uint32
	for _, v := range x {
		top = max(top, math.Float32bits(v)&^(1<<31))
	}
	return math.Float32frombits(top)
}

func round(x float32) int8 { return int8(math.RoundToEven(float64(x))) }

// Weights is a matrix with its biases.
type Weights struct {
	// Gains multiply the inputs before they are quantised. Their number is a multiple of BlockLen.
	Gains []float32
	// Panels is made by AppendPanel. Its number of rows is a multiple of BlockLen too.
	Panels []byte
}

// PanelSize is the size in bytes of a panel whose rows have the given number of inputs.
func PanelSize(inputs int) int { return inputs*PanelRows + panelFooter }

// AppendPanel quantises PanelRows rows, each a multiple of BlockLen long, and appends them to w.
// A panel holds the first four inputs of each row, then the next four of each, and so on.
//
//go:norace
func AppendPanel(w []byte, rows, bias []float32) []byte {
	inputs := len(rows) / PanelRows
	w = append(w, make([]byte, PanelSize(inputs))...)
	panel := w[len(w)-PanelSize(inputs):]
	footer := panel[len(rows):]
	for r := range PanelRows {
		row := rows[r*inputs:][:inputs]
		scale := max(peak(row)/maxValue, minScale)
		for i := 0; i < inputs; i += BlockLen {
			scale = max(scale, halfLength(row[i:i+BlockLen])/maxLength)
		}
		for i, v := range row {
			panel[(i/group*PanelRows+r)*group+i%group] = uint8(round(v/scale)) + zeroPoint
		}
		binary.NativeEndian.PutUint32(footer[4*r:], math.Float32bits(scale))
		binary.NativeEndian.PutUint32(footer[4*(PanelRows+r):], math.Float32bits(bias[r]))
	}
	return w
}

// RowSize is the size in bytes of a look-up table's row of the given width.
func RowSize(width int) int { return 4 + width }

// AppendRow quantises one row of a look-up table and appends it: a scale, then a byte a value.
//
//go:norace
func AppendRow(table []byte, row []float32) []byte {
	scale := max(peak(row)/maxValue, minScale)
	table = binary.NativeEndian.AppendUint32(table, math.Float32bits(scale))
	inverse := 1 / scale
	for _, v := range row {
		table = append(table, uint8(round(v*inverse)))
	}
	return table
}

// AddRow sets out to base plus row i of a table made by AppendRow.
//
//go:norace
func AddRow(out, base []float32, table []byte, i int) {
	row := table[i*RowSize(len(base)):][:RowSize(len(base))]
	scale := floatAt(row, 0)
	for j, v := range row[4:] {
		out[j] = base[j] + scale*float32(int8(v))
	}
}

func floatAt(b []byte, i int) float32 {
	return math.Float32frombits(binary.NativeEndian.Uint32(b[4*i:]))
}
