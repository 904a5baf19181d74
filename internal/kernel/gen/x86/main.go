// Command x86 writes the AVX2 and AVX-512 VNNI kernels. Run `go generate` in package kernel.
package main

import (
	"fmt"
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

func main() {
	dotMany()
	dotManyVNNI()
	dotEachVNNI()
	dotFloat()
	addNorm()
	for _, set = range []isa{avx2, vnni} {
		quantize()
		linear()
		gelu()
		multiply()
		softmax()
	}
	Generate()
}

// set is the instruction set being written. A kernel that is written for both does its float
// operations in the same order in each, so the two give the same bits.
var set = avx2

// vector returns a new register of the set's size.
func vector() VecVirtual {
	if set.spec == S512 {
		return ZMM()
	}
	return YMM()
}

// pointer loads the address of a slice argument's first element.
func pointer(name string) Register { return Load(Param(name).Base(), GP64()) }

// length loads a slice argument's length.
func length(name string) Register { return Load(Param(name).Len(), GP64()) }

// argument loads an int or pointer argument.
func argument(name string) Register { return Load(Param(name), GP64()) }

// floatStep loads an argument that counts floats, as bytes.
func floatStep(name string) Register {
	r := argument(name)
	SHLQ(U8(2), r)
	return r
}

func clone(r Register) Register {
	c := GP64()
	MOVQ(r, c)
	return c
}

func at(base Register, offset int) Mem { return Mem{Base: base, Disp: offset} }

func indexed(base, index Register, scale uint8, offset int) Mem {
	return Mem{Base: base, Index: index, Scale: scale, Disp: offset}
}

func zeroed() VecVirtual {
	v := vector()
	VXORPS(v, v, v)
	return v
}

// span emits a loop that runs body while step more elements remain between i and n.
func span(name string, i, n Register, step int, body func()) {
	last := GP64()
	LEAQ(at(n, -step), last)
	CMPQ(i, last)
	JG(LabelRef(name + "_done"))
	Label(name)
	body()
	ADDQ(U32(step), i)
	CMPQ(i, last)
	JLE(LabelRef(name))
	Label(name + "_done")
}

func counter() Register {
	i := GP64()
	XORL(i.As32(), i.As32())
	return i
}

// narrow reduces the two halves of a 512-bit vector with op. It leaves a 256-bit one as it is.
func narrow(v VecVirtual, op func(...Op)) VecVirtual {
	if v.Size() == uint(avx2.size) {
		return v
	}
	half := YMM()
	VEXTRACTI64X4(U8(1), v, half)
	op(v.AsY(), half, half)
	return half
}

// fold reduces the eight lanes of v with op, leaving the result in all of them.
func fold(v VecVirtual, op func(...Op)) {
	t := YMM()
	VPERM2F128(U8(1), v, v, t)
	op(t, v, v)
	VPSHUFD(U8(0x4e), v, t)
	op(t, v, v)
	VPSHUFD(U8(0xb1), v, t)
	op(t, v, v)
}

// wordOnes makes VPMADDWD add neighbouring 16-bit lanes.
func wordOnes() Mem { return word(0x00010001) }

func leave() {
	VZEROUPPER()
	RET()
}

func vectors(n int, create func() VecVirtual) []VecVirtual {
	vs := make([]VecVirtual, n)
	for i := range vs {
		vs[i] = create()
	}
	return vs
}

var constants = map[uint32]Mem{}

// word is a vector in memory that holds bits in every lane.
func word(bits uint32) Mem {
	if _, ok := constants[bits]; !ok {
		constants[bits] = GLOBL(fmt.Sprintf("x%08x", bits), RODATA|NOPTR)
		for i := range vnni.size / 8 {
			DATA(8*i, U64(uint64(bits)<<32|uint64(bits)))
		}
	}
	return constants[bits]
}

func float(v float32) Mem { return word(math.Float32bits(v)) }

func magnitude() Mem { return word(math.MaxInt32) }

func loaded(m Mem) VecVirtual {
	v := vector()
	VMOVUPS(m, v)
	return v
}

// polynomial evaluates at several points at once, to hide the latency of each step.
func polynomial(coefficients []float32, points []VecVirtual) []VecVirtual {
	values := vectors(len(points), func() VecVirtual { return loaded(float(coefficients[0])) })
	for _, c := range coefficients[1:] {
		term := loaded(float(c))
		for i, v := range values {
			VFMADD213PS(term, points[i], v)
		}
	}
	return values
}

// repeat emits a loop that runs body n times, at least once, counting n down.
func repeat(name string, n Register, body func()) {
	Label(name)
	body()
	DECQ(n)
	JNZ(LabelRef(name))
}

// tiles covers rows with tiles of up to the given height. It leaves no very low one for the end,
// since that has too few sums to keep the processor busy.
func tiles(rows Register, highest int, tile func(height int)) {
	for height := highest; height > 0; height-- {
		start, fits, next := fmt.Sprint("rows", height), fmt.Sprint("fits", height), fmt.Sprint("below", height)
		Label(start)
		CMPQ(rows, U8(height))
		JE(LabelRef(fits))
		CMPQ(rows, U8(height+min(height-1, 4)))
		JL(LabelRef(next))
		Label(fits)
		tile(height)
		SUBQ(U8(height), rows)
		JMP(LabelRef(start))
		Label(next)
	}
}
