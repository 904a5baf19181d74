// Command gen writes the kernels' assembly. Run `go generate` in the parent folder.
package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

func main() {
	dotManyAVX2()
	dotFloatAVX2()
	Generate()
}

// pointer loads the address of a slice argument's first element.
func pointer(name string) Register { return Load(Param(name).Base(), GP64()) }

// length loads a slice argument's length.
func length(name string) Register { return Load(Param(name).Len(), GP64()) }

// integer loads an int argument.
func integer(name string) Register { return Load(Param(name), GP64()) }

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

func wordOnes() VecVirtual {
	ones := YMM()
	VPCMPEQW(ones, ones, ones)
	VPSRLW(U8(15), ones, ones)
	return ones
}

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
