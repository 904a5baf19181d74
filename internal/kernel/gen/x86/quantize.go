package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"

	"github.com/sooner-llm/sooner/internal/kernel/gen/shape"
)

func quantize() {
	TEXT("quantize"+set.name, NOSPLIT, "func(out *byte, rows int, x *float32, step int, gains *float32)")
	gains := argument("gains")
	// Finding a scale is one long chain of dependent steps. In a loop of its own, the chains of
	// several rows overlap.
	eachRow := func(name string, body func(out Register, x func(i int) VecVirtual)) {
		out, x, step := argument("out"), argument("x"), floatStep("step")
		repeat(name, argument("rows"), func() {
			body(out, func(i int) VecVirtual {
				v := loaded(at(x, set.size*i))
				VMULPS(at(gains, set.size*i), v, v)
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
	pairs, squares, t := zeroed(), vectors(set.perStrip(), zeroed), vector()
	for i := 0; i < 4*shape.BlockLen/set.size; i += 2 {
		a, b := x(i), x(i+1)
		for k, v := range []VecVirtual{a, b} {
			VFMADD231PS(v, v, squares[k%len(squares)])
			VANDPS(magnitude(), v, v)
		}
		VSHUFPS(U8(0x88), b, a, t)
		VSHUFPS(U8(0xdd), b, a, a)
		VADDPS(t, a, a)
		VMAXPS(a, pairs, pairs)
	}
	for _, more := range squares[1:] {
		VADDPS(more, squares[0], squares[0])
	}
	scale, pairs, t := narrow(squares[0], VADDPS), narrow(pairs, VMAXPS), YMM()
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

// unpacked is the order that undoes packing, which interleaves four vectors by their 128-bit lanes.
func unpacked() Mem {
	order := GLOBL("unpacked"+set.name, RODATA|NOPTR)
	lanes := set.size / 16
	for i := range 4 * lanes {
		DATA(i, U8(i%lanes*4+i/lanes))
	}
	return order
}

func roundBlock(out Register, x func(i int) VecVirtual) {
	scale, inverse := vector(), loaded(float(1))
	VBROADCASTSS(at(out, shape.Scale), scale)
	VDIVPS(scale, inverse, inverse)
	order, ones, sums := vector(), loaded(word(0x01010101)), zeroed()
	VPMOVZXBD(unpacked(), order)
	for half := range shape.BlockLen / set.size {
		v := vectors(4, vector)
		for i := range v {
			VMULPS(x(4*half+i), inverse, v[i])
			VCVTPS2DQ(v[i], v[i])
		}
		VPACKSSDW(v[1], v[0], v[0])
		VPACKSSDW(v[3], v[2], v[2])
		VPACKSSWB(v[2], v[0], v[0])
		VPERMD(v[0], order, v[1])
		VMOVUPS(v[1], at(out, set.size*half))
		VPMADDUBSW(v[0], ones, v[0])
		VPADDW(v[0], sums, sums)
	}
	sums = narrow(sums, VPADDW)
	fold(sums, VPADDW)
	const minusZeroPoints = (1<<16 - shape.ZeroPoint) * 0x00010001
	offset := XMM()
	VPMULLW(word(minusZeroPoints), sums.AsX(), offset)
	VMOVD(offset, at(out, shape.HalfOffsets))
	VPMADDWD(word(minusZeroPoints), sums.AsX(), offset)
	VMOVD(offset, at(out, shape.Offset))
}
