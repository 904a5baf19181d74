package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// dotMany moves the query's signs onto the other operand, so that VPMADDUBSW sees magnitudes
// of at most 127 and cannot saturate.
func dotMany() {
	TEXT("dotManyVector", NOSPLIT, "func(query, vectors []int8, out []int32)")
	query, n, row := pointer("query"), length("query"), pointer("vectors")
	out, rows := pointer("out"), length("out")
	ones := loaded(wordOnes())
	r := counter()
	span("row", r, rows, 1, func() {
		sum, i := zeroed(), counter()
		product := func(offset int) {
			q, v := YMM(), YMM()
			VMOVDQU(indexed(query, i, 1, offset), q)
			VMOVDQU(indexed(row, i, 1, offset), v)
			VPSIGNB(q, v, v)
			VPABSB(q, q)
			VPMADDUBSW(v, q, v)
			VPMADDWD(ones, v, v)
			VPADDD(v, sum, sum)
		}
		span("by128", i, n, 128, func() {
			for k := range 4 {
				product(32 * k)
			}
		})
		span("by32", i, n, 32, func() { product(0) })
		fold(sum, VPADDD)
		total := GP32()
		VMOVD(sum.AsX(), total)
		span("by1", i, n, 1, func() {
			q, v := GP32(), GP32()
			MOVBLSX(indexed(query, i, 1, 0), q)
			MOVBLSX(indexed(row, i, 1, 0), v)
			IMULL(q, v)
			ADDL(v, total)
		})
		MOVL(total, indexed(out, r, 4, 0))
		ADDQ(n, row)
	})
	leave()
}

func dotManyVNNI() {
	TEXT("dotManyVNNI", NOSPLIT, "func(query, vectors []int8, out []int32)")
	next := pointer("vectors")
	dotsVNNI(func(row, n Register) {
		MOVQ(next, row)
		ADDQ(n, next)
	})
}

func dotEachVNNI() {
	TEXT("dotEachVNNI", NOSPLIT, "func(query []int8, vectors [][]int8, out []int32)")
	const sliceSize = 24
	next := pointer("vectors")
	dotsVNNI(func(row, _ Register) {
		MOVQ(at(next, 0), row)
		ADDQ(U8(sliceSize), next)
	})
}

// dotsVNNI takes lengths that are multiples of 64. VPDPBUSD needs one side unsigned, so each
// row gets 128 added, and 128 times the query's sum comes off the result.
func dotsVNNI(nextRow func(row, n Register)) {
	query, n, row := pointer("query"), length("query"), GP64()
	out, rows := pointer("out"), length("out")
	signs, excess, i := ZMM(), ZMM(), counter()
	VMOVUPS(word(0x80808080), signs)
	VPXORD(excess, excess, excess)
	span("excess", i, n, 64, func() { VPDPBUSD(indexed(query, i, 1, 0), signs, excess) })
	r := counter()
	span("row", r, rows, 1, func() {
		nextRow(row, n)
		sums, i := vectors(2, ZMM), counter()
		for _, sum := range sums {
			VPXORD(sum, sum, sum)
		}
		product := func(k int) {
			v := ZMM()
			VPXORD(indexed(row, i, 1, 64*k), signs, v)
			VPDPBUSD(indexed(query, i, 1, 64*k), v, sums[k])
		}
		span("by128", i, n, 128, func() { product(0); product(1) })
		span("by64", i, n, 64, func() { product(0) })
		VPADDD(sums[1], sums[0], sums[0])
		VPSUBD(excess, sums[0], sums[0])
		total := narrow(sums[0], VPADDD)
		fold(total, VPADDD)
		VMOVD(total.AsX(), indexed(out, r, 4, 0))
	})
	leave()
}

func dotFloat() {
	TEXT("dotFloatVector", NOSPLIT, "func(a, b []float32) float32")
	a, n, b := pointer("a"), length("a"), pointer("b")
	sums, i := vectors(4, zeroed), counter()
	product := func(k int) {
		v := YMM()
		VMOVUPS(indexed(a, i, 4, 32*k), v)
		VFMADD231PS(indexed(b, i, 4, 32*k), v, sums[k])
	}
	span("by32", i, n, 32, func() {
		for k := range sums {
			product(k)
		}
	})
	span("by8", i, n, 8, func() { product(0) })
	total := addLanes(sums).AsX()
	span("by1", i, n, 1, func() {
		v := XMM()
		VMOVSS(indexed(a, i, 4, 0), v)
		VFMADD231SS(indexed(b, i, 4, 0), v, total)
	})
	Store(total, ReturnIndex(0))
	leave()
}
