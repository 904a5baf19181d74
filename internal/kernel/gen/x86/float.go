package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"

	"github.com/sooner-llm/sooner/internal/kernel/gen/shape"
)

// sweep emits a loop over n floats, width vectors at a time. The body's cell addresses vector k of
// the current run in any array.
func sweep(name string, n Register, width int, body func(cell func(array Register, k int) Mem)) {
	i := counter()
	span(name, i, n, 8*width, func() {
		body(func(array Register, k int) Mem { return indexed(array, i, 4, 32*k) })
	})
}

func broadcast(name string) VecVirtual {
	v := YMM()
	param, err := Param(name).Resolve()
	if err != nil {
		panic(err)
	}
	VBROADCASTSS(param.Addr, v)
	return v
}

func gelu() {
	TEXT("geluVector", NOSPLIT, "func(x []float32)")
	x, zero := pointer("x"), zeroed()
	mask, limit := loaded(magnitude()), loaded(float(shape.GELULimit))
	sweep("loop", length("x"), 4, func(cell func(Register, int) Mem) {
		t := vectors(4, YMM)
		for k, v := range t {
			VANDPS(cell(x, k), mask, v)
			VPMINSD(limit, v, v) // integer comparisons leave the float units free
		}
		for k, v := range polynomial(shape.GELU, t) {
			VPMAXSD(cell(x, k), zero, t[k])
			VADDPS(t[k], v, v)
			VMOVUPS(v, cell(x, k))
		}
	})
	leave()
}

func addNorm() {
	TEXT("addNormVector", NOSPLIT, "func(x []float32, y, gain, bias *float32, epsilon float32)")
	epsilon := broadcast("epsilon")
	x, n, y, gain, bias := pointer("x"), length("x"), argument("y"), argument("gain"), argument("bias")
	count := zeroed()
	VCVTSI2SSQ(n, count.AsX(), count.AsX())
	VBROADCASTSS(count.AsX(), count)
	// average rewrites x with change, which also adds to a sum, and returns that sum over n.
	average := func(name string, change func(v, sum VecVirtual, y Mem)) VecVirtual {
		sums := vectors(4, zeroed)
		sweep(name, n, 4, func(cell func(Register, int) Mem) {
			for k, sum := range sums {
				v := loaded(cell(x, k))
				change(v, sum, cell(y, k))
				VMOVUPS(v, cell(x, k))
			}
		})
		total := addLanes(sums)
		VDIVPS(count, total, total)
		return total
	}
	mean := average("mean", func(v, sum VecVirtual, y Mem) {
		VADDPS(y, v, v)
		VADDPS(v, sum, sum)
	})
	deviation := average("variance", func(v, sum VecVirtual, _ Mem) {
		VSUBPS(mean, v, v)
		VFMADD231PS(v, v, sum)
	})
	VADDPS(epsilon, deviation, deviation)
	VSQRTPS(deviation, deviation)
	scale := loaded(float(1))
	VDIVPS(deviation, scale, scale)
	sweep("scale", n, 4, func(cell func(Register, int) Mem) {
		for k := range 4 {
			v, sum := YMM(), loaded(cell(bias, k))
			VMULPS(cell(x, k), scale, v)
			VFMADD231PS(cell(gain, k), v, sum)
			VMOVUPS(sum, cell(x, k))
		}
	})
	leave()
}

func multiply() {
	TEXT("multiplyVector", NOSPLIT,
		"func(out *float32, outStep int, a *float32, rows, cols, rowStep, colStep int, b *float32, bStep int)")
	out, outStep, a := argument("out"), floatStep("outStep"), argument("a")
	rowStep, colStep, bStep := floatStep("rowStep"), floatStep("colStep"), floatStep("bStep")
	tiles(argument("rows"), func(height int) {
		// One base register reaches three rows.
		b, bases := argument("b"), []Register{clone(a), clone(a)}
		for range 3 {
			ADDQ(rowStep, bases[1])
		}
		sums := vectors(2*height, zeroed)
		repeat(fmt.Sprint("column", height), argument("cols"), func() {
			left, right := loaded(at(b, 0)), loaded(at(b, 32))
			for r := range height {
				cell, v := at(bases[r/3], 0), YMM()
				if r%3 > 0 {
					cell = cell.Idx(rowStep, uint8(r%3))
				}
				VBROADCASTSS(cell, v)
				VFMADD231PS(v, left, sums[2*r])
				VFMADD231PS(v, right, sums[2*r+1])
			}
			ADDQ(colStep, bases[0])
			ADDQ(colStep, bases[1])
			ADDQ(bStep, b)
		})
		for r := range height {
			VMOVUPS(sums[2*r], at(out, 0))
			VMOVUPS(sums[2*r+1], at(out, 32))
			ADDQ(outStep, out)
			ADDQ(rowStep, a)
		}
	})
	leave()
}

func softmax() {
	TEXT("softmaxVector", NOSPLIT, "func(x []float32, scale float32)")
	scale := broadcast("scale")
	x, n := pointer("x"), length("x")
	tops := []VecVirtual{loaded(at(x, 0)), loaded(at(x, 32))}
	sweep("top", n, 2, func(cell func(Register, int) Mem) {
		for k, top := range tops {
			VMAXPS(cell(x, k), top, top)
		}
	})
	sums := vectors(2, zeroed)
	sweep("exp", n, 2, func(cell func(Register, int) Mem) {
		fractions, wholes := vectors(2, YMM), vectors(2, YMM)
		for k, v := range fractions {
			VMOVUPS(cell(x, k), v)
			VSUBPS(tops[k], v, v)
			VMULPS(scale, v, v)
			VMAXPS(float(shape.MinExponent), v, v)
			rounded := YMM()
			VCVTPS2DQ(v, wholes[k])
			VCVTDQ2PS(wholes[k], rounded)
			VSUBPS(rounded, v, v)
			VPSLLD(U8(23), wholes[k], wholes[k])
		}
		for k, v := range polynomial(shape.Exp2, fractions) {
			VPADDD(wholes[k], v, v)
			VADDPS(v, sums[k], sums[k])
			VMOVUPS(v, cell(x, k))
		}
	})
	for _, sum := range sums {
		VDIVPS(sum, loaded(float(1)), sum)
	}
	sweep("divide", n, 2, func(cell func(Register, int) Mem) {
		for k, inverse := range sums {
			v := YMM()
			VMULPS(cell(x, k), inverse, v)
			VMOVUPS(v, cell(x, k))
		}
	})
	leave()
}

// addLanes sums every lane of four vectors into all the lanes of the first.
func addLanes(v []VecVirtual) VecVirtual {
	VADDPS(v[1], v[0], v[0])
	VADDPS(v[3], v[2], v[2])
	VADDPS(v[2], v[0], v[0])
	fold(v[0], VADDPS)
	return v[0]
}
