package main

import (
	"fmt"

	"github.com/sooner-llm/sooner/internal/kernel/gen/shape"
)

// sweep emits a loop over n floats of each array, four vectors at a time, and then rewinds.
func sweep(name string, n reg, arrays []reg, body func(k vec, at int)) {
	const left reg = 25
	move(left, n)
	while(name, left, 16, func() {
		for k := range 4 {
			body(vec(k), 16*k)
		}
		advance(64, arrays...)
	})
	for _, array := range arrays {
		asm("SUB %v<<2, %v", n, array)
	}
}

// polynomial loads coefficients into V16 onwards. The function it returns evaluates them at a
// point, using V14 and V15, and gives the register that holds the result.
func polynomial(coefficients []float32) func(point vec) vec {
	const first vec = 16
	for i, c := range coefficients {
		float(first+vec(i), c)
	}
	return func(point vec) vec {
		value := first
		for i := vec(1); int(i) < len(coefficients); i++ {
			next := 14 + i%2
			orr.to(next, first+i, first+i)
			fmla.to(next, value, point)
			value = next
		}
		return value
	}
}

func dotFloat() {
	function("dotFloatVector", "a[]", "b[]")
	const a, n, b reg = 0, 1, 2
	for sum := range vec(4) {
		zero(sum)
	}
	while("vectors", n, 16, func() {
		for k := range 4 {
			load(4, a, 16*k)
			load(5, b, 16*k)
			fmla.to(vec(k), 4, 5)
		}
		advance(64, a, b)
	})
	while("tail", n, 1, func() {
		asm("FMOVS.P 4(%v), F4", a) // these clear the other lanes
		asm("FMOVS.P 4(%v), F5", b)
		fmla.to(0, 4, 5)
	})
	addLanes(fadd, faddp)
	asm("FMOVS F0, ret+48(FP)")
	asm("RET")
}

func gelu() {
	function("geluVector", "x[]")
	const x, n reg = 0, 1
	const v, t, limit, nought vec = 0, 1, 2, 3
	float(limit, shape.GELULimit)
	zero(nought)
	correction := polynomial(shape.GELU)
	sweep("loop", n, []reg{x}, func(_ vec, at int) {
		load(v, x, at)
		fabs.to(t, v)
		fmin.to(t, t, limit)
		fmax.to(v, v, nought)
		fadd.to(v, v, correction(t))
		store(v, x, at)
	})
	asm("RET")
}

func addNorm() {
	function("addNormVector", "x[]", "y", "gain", "bias")
	const x, n, y, gain, bias, epsilon reg = 0, 1, 2, 3, 4, 5
	const v, t, u, count, mean, scale vec = 4, 5, 6, 7, 8, 9
	asm("MOVWU epsilon+48(FP), %v", epsilon)
	broadcast(count, n)
	scvtf.to(count, count)
	// average rewrites x with change, which also adds to a sum, and sets result to that sum over n.
	average := func(name string, result vec, change func(sum vec, at int)) {
		for sum := range vec(4) {
			zero(sum)
		}
		sweep(name, n, []reg{x, y}, func(sum vec, at int) {
			load(v, x, at)
			change(sum, at)
			store(v, x, at)
		})
		addLanes(fadd, faddp)
		fdiv.to(result, 0, count)
	}
	average("mean", mean, func(sum vec, at int) {
		load(t, y, at)
		fadd.to(v, v, t)
		fadd.to(sum, sum, v)
	})
	average("variance", scale, func(sum vec, _ int) {
		fsub.to(v, v, mean)
		fmla.to(sum, v, v)
	})
	broadcast(t, epsilon)
	fadd.to(scale, scale, t)
	fsqrt.to(scale, scale)
	float(t, 1)
	fdiv.to(scale, t, scale)
	sweep("scale", n, []reg{x, gain, bias}, func(_ vec, at int) {
		load(v, x, at)
		load(t, gain, at)
		load(u, bias, at)
		fmul.to(v, v, scale)
		fmla.to(u, v, t)
		store(u, x, at)
	})
	asm("RET")
}

// multiply holds a tile's sums in V0 to V23, four to a row.
func multiply() {
	function("multiplyVector", "out", "outStep", "a", "rows", "cols", "rowStep", "colStep", "b", "bStep")
	const out, outStep, a, rows, cols, rowStep, colStep, b, bStep, line, left, cell, column reg = 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12
	const inputs, factor vec = 24, 28
	tiles(rows, func(height int) {
		for sum := range vec(4 * height) {
			zero(sum)
		}
		move(line, b)
		move(left, cols)
		move(column, a)
		while(fmt.Sprint("column", height), left, 1, func() {
			for k := range 4 {
				load(inputs+vec(k), line, 16*k)
			}
			move(cell, column)
			for r := range vec(height) {
				asm("FMOVS (%v), F%d", cell, factor)
				asm("ADD %v<<2, %v", rowStep, cell)
				for k := range vec(4) {
					fmlaBy.to(4*r+k, inputs+k, factor, 0)
				}
			}
			asm("ADD %v<<2, %v", colStep, column)
			asm("ADD %v<<2, %v", bStep, line)
		})
		for r := range height {
			for k := range 4 {
				store(vec(4*r+k), out, 16*k)
			}
			asm("ADD %v<<2, %v", outStep, out)
			asm("ADD %v<<2, %v", rowStep, a)
		}
	})
	asm("RET")
}

func softmax() {
	function("softmaxVector", "x[]")
	const x, n, factor reg = 0, 1, 2
	const tops, sums, v, whole, t, scale, floor vec = 0, 4, 8, 9, 10, 11, 12
	asm("MOVWU scale+24(FP), %v", factor)
	broadcast(scale, factor)
	float(floor, shape.MinExponent)
	exp2 := polynomial(shape.Exp2)
	for k := range vec(4) {
		load(tops+k, x, 16*int(k))
		zero(sums + k)
	}
	sweep("top", n, []reg{x}, func(k vec, at int) {
		load(v, x, at)
		fmax.to(tops+k, tops+k, v)
	})
	sweep("exp", n, []reg{x}, func(k vec, at int) {
		load(v, x, at)
		fsub.to(v, v, tops+k)
		fmul.to(v, v, scale)
		fmax.to(v, v, floor)
		fcvtns.to(whole, v)
		scvtf.to(t, whole)
		fsub.to(v, v, t)
		shiftLeft(whole, 23)
		add.to(v, exp2(v), whole)
		fadd.to(sums+k, sums+k, v)
		store(v, x, at)
	})
	float(t, 1)
	for k := range vec(4) {
		fdiv.to(sums+k, t, sums+k)
	}
	sweep("divide", n, []reg{x}, func(k vec, at int) {
		load(v, x, at)
		fmul.to(v, v, sums+k)
		store(v, x, at)
	})
	asm("RET")
}
