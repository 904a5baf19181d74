package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"

	"github.com/sooner-llm/sooner/internal/kernel/gen/shape"
)

// linear works on two vectors of outputs: the halves of one panel, or two whole panels.
func linear() {
	TEXT("linear"+set.name, 0, "func(out *float32, stride int, x *byte, rows, blocks int, panel *byte, pace int)")
	out, stride, x, rows := argument("out"), floatStep("stride"), argument("x"), argument("rows")
	blockStep := GP64()
	IMUL3Q(U32(shape.BlockSize), rows, blockStep)

	// The registers are full of integer sums, so the float totals live on the stack, aligned.
	totals := GP64()
	LEAQ(AllocLocal((2*shape.TileRows+1)*set.size).Offset(set.size-1), totals)
	ANDQ(I32(-set.size), totals)
	total := func(row, side int) Mem { return at(totals, (2*row+side)*set.size) }

	panels := 2 * set.size / shape.Line
	panelSize, ahead, pace := argument("blocks"), argument("panel"), argument("pace")
	IMUL3Q(U32(shape.PanelBlock), panelSize, panelSize)
	ADDQ(U32(shape.PanelFooter), panelSize)
	LEAQ(indexed(ahead, panelSize, uint8(panels), 0), ahead)

	// A tile needs all sixteen registers, and left to itself avo would reach for AVX-512's others.
	v := make([]Register, 16)
	for i := range v {
		v[i] = Vector.Lookup(Index(i), set.spec)
	}
	left, right, input, spare := v[12], v[13], v[14], v[15]

	tiles(rows, shape.TileRows, func(height int) {
		w, block := argument("panel"), clone(x)
		weights := func(side, offset int) Mem {
			if side*set.size == shape.Line {
				return indexed(w, panelSize, 1, offset)
			}
			return at(w, side*set.size+offset)
		}
		sums := v[:2*height]
		VPXOR(X0, X0, X0)
		for i := range 2 * height {
			VMOVUPS(v[0], total(0, i))
		}
		repeat(fmt.Sprint("block", height), argument("blocks"), func() {
			for i, sum := range sums {
				VPBROADCASTD(at(block, i/2*shape.BlockSize+set.offset), sum)
			}
			// Four lines at a time measured faster than all sixteen.
			quarters := GP64()
			MOVQ(U32(4), quarters)
			repeat(fmt.Sprint("quarter", height), quarters, func() {
				for line := range 4 {
					VMOVUPS(weights(0, line*shape.Line), left)
					VMOVUPS(weights(1, line*shape.Line), right)
					for range panels {
						PREFETCHT0(at(ahead, 0))
						ADDQ(pace, ahead)
					}
					for r := range height {
						VBROADCASTSS(at(block, r*shape.BlockSize+4*line), input)
						set.accumulate(input, left, right, spare, sums[2*r:])
					}
				}
				ADDQ(U32(4*shape.Line), w)
				ADDQ(U8(shape.BlockLen/4), block)
			})
			SUBQ(U8(shape.BlockLen), block)
			for r := range height {
				VBROADCASTSS(at(block, r*shape.BlockSize+shape.Scale), input)
				for side, sum := range sums[2*r:][:2] {
					set.widen(sum)
					VCVTDQ2PS(sum, sum)
					VFMADD213PS(total(r, side), input, sum)
					VMOVUPS(sum, total(r, side))
				}
			}
			ADDQ(blockStep, block)
		})
		scales, biases := v[:2], v[2:4]
		for side := range 2 {
			VMOVUPS(weights(side, 0), scales[side])
			VMOVUPS(weights(side, shape.PanelBiases), biases[side])
		}
		for r := range height {
			for side := range 2 {
				VMOVUPS(total(r, side), spare)
				VFMADD213PS(biases[side], scales[side], spare)
				VMOVUPS(spare, at(out, side*set.size))
			}
			ADDQ(stride, out)
		}
		ADDQ(U32(height*shape.BlockSize), x)
	})
	leave()
}
