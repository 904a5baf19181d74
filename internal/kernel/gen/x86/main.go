// Command x86 writes the AVX2 and AVX-512 VNNI kernels. Run `go generate` in package kernel.
package main

import (
	"fmt"
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"

	"github.com/sooner-llm/sooner/internal/kernel/gen/shape"
)

func main() {
	dotMany()
	dotFloat()
	quantize()
	linear(avx2)
	linear(vnni)
	gelu()
	addNorm()
	multiply()
	softmax()
	Generate()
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
	v := YMM()
	VPXOR(v, v, v)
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
		for i := range 4 {
			DATA(8*i, U64(uint64(bits)<<32|uint64(bits)))
		}
	}
	return constants[bits]
}

func float(v float32) Mem { return word(math.Float32bits(v)) }

func magnitude() Mem { return word(math.MaxInt32) }

func loaded(m Mem) VecVirtual {
	v := YMM()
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

// tiles covers rows with full tiles and then one of the height that remains.
func tiles(rows Register, tile func(height int)) {
	for height := shape.TileRows; height > 0; height-- {
		start, next := fmt.Sprint("rows", height), fmt.Sprint("below", height)
		Label(start)
		CMPQ(rows, U8(height))
		JL(LabelRef(next))
		tile(height)
		SUBQ(U8(height), rows)
		JMP(LabelRef(start))
		Label(next)
	}
}
