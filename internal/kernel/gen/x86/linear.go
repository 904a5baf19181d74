package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"

	"github.com/sooner-llm/sooner/internal/kernel/gen/shape"
)

// isa is all that differs between the two integer matrix kernels. Both work on two vectors of
// outputs: the halves of one panel, or two whole panels.
type isa struct {
	name   string
	spec   Spec
	size   int // of a vector, in bytes
	offset int // of the block's field that a sum starts from
	// accumulate adds the products of x with two vectors of weights to two sums. It may overwrite
	// x and spare.
	accumulate func(x, left, right, spare Register, sums []Register)
	widen      func(sum Register)
}

var avx2 = isa{
	name: "linearVector", spec: S256, size: 32, offset: shape.HalfOffsets,
	accumulate: func(x, left, right, spare Register, sums []Register) {
		VPMADDUBSW(x, left, spare)
		VPMADDUBSW(x, right, x)
		VPADDW(spare, sums[0], sums[0])
		VPADDW(x, sums[1], sums[1])
	},
	widen: func(sum Register) { VPMADDWD(wordOnes(), sum, sum) },
}

var vnni = isa{
	name: "linearVNNI", spec: S512, size: 64, offset: shape.Offset,
	accumulate: func(x, left, right, _ Register, sums []Register) {
		VPDPBUSD(x, left, sums[0])
		VPDPBUSD(x, right, sums[1])
	},
	widen: func(Register) {},
}

func linear(set isa) {
	TEXT(set.name, 0, "func(out *float32, stride int, x *byte, rows, blocks int, panel *byte, pace int)")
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

	tiles(rows, func(height int) {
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

func quantize() {
	TEXT("quantizeVector", NOSPLIT, "func(out *byte, rows int, x *float32, step int, gains *float32)")
	gains := argument("gains")
	// Finding a scale is one long chain of dependent steps. In a loop of its own, the chains of
	// several rows overlap.
	eachRow := func(name string, body func(out Register, x func(i int) VecVirtual)) {
		out, x, step := argument("out"), argument("x"), floatStep("step")
		repeat(name, argument("rows"), func() {
			body(out, func(i int) VecVirtual {
				v := loaded(at(x, 32*i))
				VMULPS(at(gains, 32*i), v, v)
				return v
			})
			ADDQ(U32(shape.BlockSize), out)
			ADDQ(step, x)
		})
	}
	eachRow("scale", findScale)
	eachRow("round", roundBlock)
	leave()
}

func findScale(out Register, x func(i int) VecVirtual) {
	pairs, squares, t := zeroed(), vectors(2, zeroed), YMM()
	for i := 0; i < shape.BlockLen/8; i += 2 {
		a, b := x(i), x(i+1)
		for k, v := range []VecVirtual{a, b} {
			VFMADD231PS(v, v, squares[k])
			VANDPS(magnitude(), v, v)
		}
		VSHUFPS(U8(0x88), b, a, t)
		VSHUFPS(U8(0xdd), b, a, a)
		VADDPS(t, a, a)
		VMAXPS(a, pairs, pairs)
	}
	scale := squares[0]
	VADDPS(squares[1], scale, scale)
	VPERM2F128(U8(1), scale, scale, t)
	VADDPS(t, scale, scale)
	VPSHUFD(U8(0xb1), scale, t)
	VADDPS(t, scale, scale)
	VSQRTPS(scale, scale)
	VMULPS(float(1.0/shape.MaxLength), scale, scale)
	VMULPS(float(1.0/shape.MaxValue), pairs, pairs)
	VMAXPS(float(shape.MinScale), pairs, pairs)
	VMAXPS(pairs, scale, scale)
	fold(scale, VMAXPS)
	VMOVSS(scale.AsX(), at(out, shape.Scale))
}

func roundBlock(out Register, x func(i int) VecVirtual) {
	scale, inverse := YMM(), loaded(float(1))
	VBROADCASTSS(at(out, shape.Scale), scale)
	VDIVPS(scale, inverse, inverse)
	order, ones, sums := YMM(), loaded(word(0x01010101)), zeroed()
	VPMOVZXBD(ConstData("unpacked", U64(0x0703060205010400)), order)
	for half := range 2 {
		v := vectors(4, YMM)
		for i := range v {
			VMULPS(x(4*half+i), inverse, v[i])
			VCVTPS2DQ(v[i], v[i])
		}
		VPACKSSDW(v[1], v[0], v[0])
		VPACKSSDW(v[3], v[2], v[2])
		VPACKSSWB(v[2], v[0], v[0])
		VPERMD(v[0], order, v[1])
		VMOVDQU(v[1], at(out, 32*half))
		VPMADDUBSW(v[0], ones, v[0])
		VPADDW(v[0], sums, sums)
	}
	fold(sums, VPADDW)
	const minusZeroPoints = (1<<16 - shape.ZeroPoint) * 0x00010001
	offset := XMM()
	VPMULLW(word(minusZeroPoints), sums.AsX(), offset)
	VMOVD(offset, at(out, shape.HalfOffsets))
	VPMADDWD(word(minusZeroPoints), sums.AsX(), offset)
	VMOVD(offset, at(out, shape.Offset))
}
