package main

import (
	"fmt"

	"github.com/sooner-llm/sooner/internal/kernel/gen/shape"
)

func dotMany() {
	function("dotManyVector", "query[]", "vectors[]", "out[]")
	const query, n, row, _, out, rows, q, left, total, a, b reg = 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10
	while("row", rows, 1, func() {
		move(q, query)
		move(left, n)
		for sum := range vec(4) {
			zero(sum)
		}
		for _, width := range []int{4, 1} {
			while(fmt.Sprint("vectors", width), left, 16*width, func() {
				for k := range width {
					load(4, q, 16*k)
					load(5, row, 16*k)
					sdot.to(vec(k), 4, 5)
				}
				advance(16*width, q, row)
			})
		}
		addLanes(add, addp)
		asm("VMOV V0.S[0], %v", total)
		while("tail", left, 1, func() {
			asm("MOVB.P 1(%v), %v", q, a)
			asm("MOVB.P 1(%v), %v", row, b)
			asm("MADDW %v, %v, %v, %v", a, total, b, total)
		})
		asm("MOVW.P %v, 4(%v)", total, out)
	})
	asm("RET")
}

// addLanes sums every lane of V0 to V3 into all the lanes of V0.
func addLanes(plain, pairwise op) {
	plain.to(0, 0, 1)
	plain.to(2, 2, 3)
	plain.to(0, 0, 2)
	pairwise.fold(0)
}

// linear holds a tile's integer sums in V0 to V23, four to a row, and its float totals in out.
func linear() {
	function("linearVector", "out", "stride", "x", "rows", "blocks", "panel")
	const out, stride, x, rows, blocks, panel, blockStep, w, block, left, quarters, row reg = 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11
	const inputs, spare, signs vec = 24, 30, 31
	asm("LSL $2, %v", stride)
	asm("MOVD $%d, %v", shape.BlockSize, blockStep)
	asm("MUL %v, %v", rows, blockStep)
	asm("SUB $%d, %v", shape.BlockLen, blockStep) // the loop over a block has come this far already
	word(signs, 0x01010101*shape.ZeroPoint)

	tiles(rows, func(height int) {
		eachTotal := func(do func(r, k int)) {
			move(row, out)
			for r := range height {
				for k := range 4 {
					do(r, k)
				}
				asm("ADD %v, %v", stride, row)
			}
		}
		zero(spare)
		eachTotal(func(_, k int) { store(spare, row, 16*k) })
		move(w, panel)
		move(block, x)
		move(left, blocks)
		while(fmt.Sprint("block", height), left, 1, func() {
			for sum := range vec(4 * height) {
				zero(sum)
			}
			asm("MOVD $4, %v", quarters)
			while(fmt.Sprint("quarter", height), quarters, 1, func() {
				for r := range height {
					load(inputs+vec(r), block, r*shape.BlockSize)
				}
				for i := range vec(16) {
					load(spare, w, 16*int(i))
					eor.to(spare, spare, signs) // SDOT wants signed weights
					for r := range vec(height) {
						sdotBy.to(4*r+i%4, spare, inputs+r, i/4)
					}
				}
				advance(4*shape.Line, w)
				advance(16, block)
			})
			eachTotal(func(r, k int) {
				if k == 0 {
					asm("FMOVS %d(%v), F%d", r*shape.BlockSize+shape.Scale-shape.BlockLen, block, inputs)
				}
				sum := vec(4*r + k)
				scvtf.to(sum, sum)
				load(spare, row, 16*k)
				fmlaBy.to(spare, sum, inputs, 0)
				store(spare, row, 16*k)
			})
			asm("ADD %v, %v", blockStep, block)
		})
		eachTotal(func(_, k int) {
			load(0, w, shape.PanelBiases+16*k)
			load(1, w, 16*k)
			load(2, row, 16*k)
			fmla.to(0, 1, 2)
			store(0, row, 16*k)
		})
		move(out, row)
		advance(height*shape.BlockSize, x)
	})
	asm("RET")
}

// quantize holds a whole block in V0 to V15.
func quantize() {
	function("quantizeVector", "out", "rows", "x", "step", "gains")
	const out, rows, x, step, gains, low, high reg = 0, 1, 2, 3, 4, 5, 6
	const a, b, pairs, scale, perValue, perLength, floor, one, halves vec = 16, 17, 18, 19, 20, 21, 22, 23, 24
	float(perValue, 1.0/shape.MaxValue)
	float(perLength, 1.0/shape.MaxLength)
	float(floor, shape.MinScale)
	float(one, 1)
	word(halves, 0x00000101*shape.ZeroPoint) // as signed bytes, minus the zero point
	word(halves+1, 0x01010000*shape.ZeroPoint)
	while("row", rows, 1, func() {
		zero(pairs)
		zero(scale)
		for v := range vec(16) {
			load(v, x, 16*int(v))
			load(a, gains, 16*int(v))
			fmul.to(v, v, a)
			fmla.to(scale, v, v)
			if v%2 == 1 {
				fabs.to(a, v-1)
				fabs.to(b, v)
				faddp.to(a, a, b)
				fmax.to(pairs, pairs, a)
			}
		}
		faddp.to(scale, scale, scale)
		fsqrt.to(scale, scale)
		fmul.to(scale, scale, perLength)
		fmul.to(pairs, pairs, perValue)
		fmax.to(pairs, pairs, floor)
		fmax.to(scale, scale, pairs)
		fmaxp.fold(scale)
		asm("FMOVS F%d, %d(%v)", scale, shape.Scale, out)

		fdiv.to(scale, one, scale)
		for v := range vec(16) {
			fmul.to(v, v, scale)
			fcvtns.to(v, v)
		}
		zero(a)
		zero(b)
		for v := vec(0); v < 16; v += 4 {
			uzp1H.to(v, v, v+1)
			uzp1H.to(v+2, v+2, v+3)
			uzp1B.to(v, v, v+2)
			store(v, out, 4*int(v))
			sdot.to(a, v, halves)
			sdot.to(b, v, halves+1)
		}
		addp.to(a, a, b)
		addp.to(a, a, a)
		for i, half := range []reg{low, high} {
			asm("VMOV V%d.S[%d], %v", a, i, half)
			asm("MOVH %v, %d(%v)", half, shape.HalfOffsets+2*i, out)
		}
		asm("ADDW %v, %v", low, high)
		asm("MOVW %v, %d(%v)", high, shape.Offset, out)
		advance(shape.BlockSize, out)
		asm("ADD %v<<2, %v", step, x)
	})
	asm("RET")
}
