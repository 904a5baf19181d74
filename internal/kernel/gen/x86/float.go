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
	span(name, i, n, set.size/4*width, func() {
		body(func(array Register, k int) Mem { return indexed(array, i, 4, set.size*k) })
	})
}

func broadcast(name string) VecVirtual {
	v := vector()
	param, err := Param(name).Resolve()
	if err != nil {
		panic(err)
	}
	VBROADCASTSS(param.Addr, v)
	return v
}

func gelu() {
	TEXT("gelu"+set.name, NOSPLIT, "func(x []float32)")
	x, zero := pointer("x"), zeroed()
	mask, limit := loaded(magnitude()), loaded(float(shape.GELULimit))
	sweep("loop", length("x"), 4, func(cell func(Register, int) Mem) {
		t := vectors(4, vector)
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

// loadStrip loads one row of a strip.
func loadStrip(row Register) (parts []VecVirtual) {
	for k := range set.perStrip() {
		parts = append(parts, loaded(at(row, k*set.size)))
	}
	return parts
}

func multiply() {
	TEXT("multiply"+set.name, NOSPLIT,
		"func(out *float32, outStep int, a *float32, rows, cols, rowStep, colStep int, b *float32, bStep int)")
	out, outStep, a := argument("out"), floatStep("outStep"), argument("a")
	rowStep, colStep, bStep := floatStep("rowStep"), floatStep("colStep"), floatStep("bStep")
	parts := set.perStrip()
	tiles(argument("rows"), set.floatRows, func(height int) {
		// One base register reaches three rows.
		b, bases := argument("b"), []Register{clone(a)}
		for 3*len(bases) < height {
			base := clone(bases[len(bases)-1])
			for range 3 {
				ADDQ(rowStep, base)
			}
			bases = append(bases, base)
		}
		sums := vectors(parts*height, zeroed)
		repeat(fmt.Sprint("column", height), argument("cols"), func() {
			line := loadStrip(b)
			for r := range height {
				cell, v := at(bases[r/3], 0), vector()
				if r%3 > 0 {
					cell = cell.Idx(rowStep, uint8(r%3))
				}
				VBROADCASTSS(cell, v)
				for k, part := range line {
					VFMADD231PS(v, part, sums[parts*r+k])
				}
			}
			for _, base := range bases {
				ADDQ(colStep, base)
			}
			ADDQ(bStep, b)
		})
		for r := range height {
			for k := range parts {
				VMOVUPS(sums[parts*r+k], at(out, k*set.size))
			}
			ADDQ(outStep, out)
			ADDQ(rowStep, a)
		}
	})
	leave()
}

func softmax() {
	TEXT("softmax"+set.name, NOSPLIT, "func(x []float32, scale float32)")
	scale := broadcast("scale")
	x, n := pointer("x"), length("x")
	tops, parts := loadStrip(x), set.perStrip()
	sweep("top", n, parts, func(cell func(Register, int) Mem) {
		for k, top := range tops {
			VMAXPS(cell(x, k), top, top)
		}
	})
	sums := vectors(parts, zeroed)
	sweep("exp", n, parts, func(cell func(Register, int) Mem) {
		fractions, wholes := vectors(parts, vector), vectors(parts, vector)
		for k, v := range fractions {
			VMOVUPS(cell(x, k), v)
			VSUBPS(tops[k], v, v)
			VMULPS(scale, v, v)
			VMAXPS(float(shape.MinExponent), v, v)
			rounded := vector()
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
	sweep("divide", n, parts, func(cell func(Register, int) Mem) {
		for k, inverse := range sums {
			v := vector()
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
