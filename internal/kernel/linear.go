package kernel

import "math"

// tileRows is the most rows of activations that the assembly keeps in registers.
const tileRows = 6

// Linear sets out, whose rows start stride floats apart, to x times the transpose of w, plus w's
// biases.
func (s Set) Linear(out []float32, stride int, x *Activations, w Weights) {
	blocks := len(x.blocks) / x.rows
	size := PanelSize(blocks * BlockLen)
	panels := len(w.Panels) / size
	_ = out[(x.rows-1)*stride+panels*PanelRows-1]

	// The weights outgrow the caches. So each call prefetches those of the next, at a pace that
	// spreads the loads over all its tiles: this many bytes for each line of a panel that it uses.
	tiles := (x.rows + tileRows - 1) / tileRows
	pace := (group*PanelRows + tiles - 1) / tiles

	for p := 0; p < panels; p++ {
		out, panel := out[p*PanelRows:], w.Panels[p*size:]
		switch s {
		case Portable:
			linearPortable(out, stride, x, panel[:size])
		case VNNI:
			_ = panel[2*size-1]
			linearVNNI(&out[0], stride, &x.blocks[0], x.rows, blocks, &panel[0], pace)
			p++ // it takes two panels at once
		default:
			linearVector(&out[0], stride, &x.blocks[0], x.rows, blocks, &panel[0], pace)
		}
	}
}

// LinearGELU fills out with the GELU of what Linear computes, as the input to next. It goes a block
// at a time, so that the wide float matrix between the two never leaves the first-level cache.
func (s Set) LinearGELU(out, x *Activations, w, next Weights, scratch *Scratch) {
	size := BlockLen / PanelRows * PanelSize(len(w.Gains))
	out.rows, out.blocks = x.rows, resize(out.blocks, len(next.Gains)/BlockLen*x.rows)
	scratch.dots = resize(scratch.dots, x.rows*BlockLen)
	for b := range len(next.Gains) / BlockLen {
		s.Linear(scratch.dots, BlockLen, x, Weights{w.Gains, w.Panels[b*size:][:size]})
		s.gelu(scratch.dots)
		s.quantize(out.blocks[b*x.rows:][:x.rows], scratch.dots, BlockLen, next.Gains[b*BlockLen:])
	}
}

func (s Set) gelu(x []float32) {
	switch s {
	case Portable:
		geluPortable(x)
	case VNNI:
		geluVNNI(x)
	default:
		geluVector(x)
	}
}

//go:norace
func geluPortable(x []float32) {
	for i, v := range x {
		x[i] = v / 2 * float32(1+math.Erf(float64(v)/math.Sqrt2))
	}
}

//go:norace
func linearPortable(out []float32, stride int, x *Activations, panel []byte) {
	for r := range x.rows {
		clear(out[r*stride:][:PanelRows])
	}
	for blocks := x.blocks; len(blocks) > 0; blocks, panel = blocks[x.rows:], panel[panelBlock:] {
		for c := 0; c < PanelRows; c += 4 {
			// A block's sums fit in 16 bits a half, so one 64-bit multiplication serves two outputs.
			var weights [BlockLen][2]int64
			for i := range weights {
				w := panel[(i/group*PanelRows+c)*group+i%group:][:3*group+1]
				weights[i][0] = int64(w[0]) - zeroPoint + (int64(w[group])-zeroPoint)<<32
				weights[i][1] = int64(w[2*group]) - zeroPoint + (int64(w[3*group])-zeroPoint)<<32
			}
			for r := range x.rows {
				b := &blocks[r]
				var first, second int64
				for i := 0; i < BlockLen; i += 2 {
					u, v := int64(b.values[i]), int64(b.values[i+1])
					first += u*weights[i][0] + v*weights[i+1][0]
					second += u*weights[i][1] + v*weights[i+1][1]
				}
				sums := out[r*stride+c:][:4]
				sums[0] += b.scale * float32(int32(first))
				sums[1] += b.scale * float32((first+1<<31)>>32)
				sums[2] += b.scale * float32(int32(second))
				sums[3] += b.scale * float32((second+1<<31)>>32)
			}
		}
	}
	for r := range x.rows {
		for c := range PanelRows {
			out[r*stride+c] = out[r*stride+c]*floatAt(panel, c) + floatAt(panel, PanelRows+c)
		}
	}
}
