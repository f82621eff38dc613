package main

//nolint:revive,staticcheck // as in main.go
import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// sameBytes returns how many of the 32 bytes at b equal those of a.
func sameBytes(a VecVirtual, b Mem) GPVirtual {
	same, n := YMM(), GP64()
	VPCMPEQB(b, a, same)
	VPMOVMSKB(same, n.As32())
	NOTL(n.As32())
	TZCNTL(n.As32(), n.As32())
	return n
}

// matchLength returns how many bytes of src are the same from two positions on, or a number
// above 273 if there are more. It jumps to tooFar instead of reading 32 bytes from past last.
func matchLength(src Mem, earlier, at Register, last Mem, tooFar LabelRef) GPVirtual {
	length, p, here := GP64(), GP64(), YMM()
	XORL(length.As32(), length.As32())
	Label("compare")
	LEAQ(Mem{Base: at}.Idx(length, 1), p)
	CMPQ(p, last)
	JG(tooFar)
	VMOVDQU(src.Idx(p, 1), here)
	LEAQ(Mem{Base: earlier}.Idx(length, 1), p)
	n := sameBytes(here, src.Idx(p, 1))
	ADDQ(n, length)
	CMPQ(n, U8(32))
	JNE(LabelRef("compared"))
	CMPQ(length, U32(273))
	JLE(LabelRef("compare"))
	Label("compared")
	return length
}

func argument(name string) Mem {
	p, err := Param(name).Resolve()
	if err != nil {
		panic(err)
	}
	return p.Addr
}

// lz4 writes one sequence in each turn. It leaves the rare kinds to its caller, so that it needs few branches.
func lz4() {
	function("lz4AVX2", "(state *int, dst *byte, src *byte, latest *uint32, factor uint64, mask uint64, last int)")
	dst, src, latest := pointer("dst"), pointer("src"), pointer("latest")
	at, done, tries, out := GP64(), GP64(), GP64(), GP64()
	state := pointer("state")
	for i, r := range []Register{at, done, tries, out} {
		MOVQ(state.Offset(8*i), r)
	}
	slotOf := func(word Register) {
		IMULQ(argument("factor"), word)
		SHRQ(U8(51), word)
		ANDQ(argument("mask"), word)
	}

	Label("try")
	next, slot, earlier, t := GP64(), GP64(), GP64(), GP64()
	MOVQ(tries, next)
	SHRQ(U8(6), next)
	CMPQ(next, U8(1))
	ADCQ(at, next)
	CMPQ(next, argument("last"))
	JG(LabelRef("done"))
	MOVQ(src.Idx(at, 1), slot)
	MOVL(slot.As32(), t.As32())
	slotOf(slot)
	MOVL(latest.Idx(slot, 4), earlier.As32())
	MOVL(at.As32(), latest.Idx(slot, 4))
	CMPL(t.As32(), src.Idx(earlier, 1))
	JNE(LabelRef("miss"))
	LEAQ(Mem{Base: earlier, Disp: 65535}, t)
	CMPQ(t, at)
	JGE(LabelRef("match"))
	Label("miss")
	MOVQ(next, at)
	INCQ(tries)
	JMP(LabelRef("try"))

	Label("match")
	CMPQ(earlier, U8(16))
	JL(LabelRef("leave"))
	length := matchLength(src, earlier, at, argument("last"), "leave")
	back, literals := GP64(), GP64()
	MOVQ(src.Idx(at, 1).Offset(-8), back)
	XORQ(src.Idx(earlier, 1).Offset(-8), back)
	BSWAPQ(back)
	TZCNTQ(back, back)
	SHRL(U8(3), back.As32())
	MOVQ(at, literals)
	SUBQ(done, literals)
	CMPQ(back, literals)
	CMOVQHI(literals, back)
	CMPQ(back, U8(8))
	JE(LabelRef("leave"))
	SUBQ(back, literals)
	extra := back
	LEAQ(Mem{Base: back, Disp: -4}.Idx(length, 1), extra)
	Comment("Both lengths must fit one further byte.")
	CMPQ(literals, U32(270))
	JGE(LabelRef("leave"))
	CMPQ(extra, U32(270))
	JGE(LabelRef("leave"))

	NEGQ(earlier)
	ADDQ(at, earlier)
	ADDQ(length, at)
	// nibble writes the further byte of a length, and moves past it only if it is needed.
	nibble := func(n GPVirtual) GPVirtual {
		t := GP64()
		MOVL(n.As32(), t.As32())
		SUBL(U8(15), t.As32())
		MOVB(t.As8(), dst.Idx(out, 1))
		MOVL(U32(15), t.As32())
		CMOVLCS(n.As32(), t.As32())
		SBBQ(I8(-1), out)
		return t
	}
	tokenAt, piece := slot, YMM()
	MOVQ(out, tokenAt)
	INCQ(out)
	t = nibble(literals)
	SHLL(U8(4), t.As32())
	MOVB(t.As8(), dst.Idx(tokenAt, 1))
	Label("copy")
	VMOVDQU(src.Idx(done, 1), piece)
	VMOVDQU(piece, dst.Idx(out, 1))
	ADDQ(U8(32), done)
	ADDQ(U8(32), out)
	SUBQ(U8(32), literals)
	JG(LabelRef("copy"))
	LEAQ(Mem{Base: out, Disp: 2}.Idx(literals, 1), out)
	MOVW(earlier.As16(), dst.Idx(out, 1).Offset(-2))
	ORB(nibble(extra).As8(), dst.Idx(tokenAt, 1))

	MOVQ(at, done)
	MOVL(U32(62), tries.As32())
	t = GP64()
	LEAQ(Mem{Base: at, Disp: -2}, t)
	MOVQ(src.Idx(t, 1), slot)
	slotOf(slot)
	MOVL(t.As32(), latest.Idx(slot, 4))
	JMP(LabelRef("try"))

	Label("leave")
	Comment("The caller tries this position again.")
	MOVL(earlier.As32(), latest.Idx(slot, 4))

	Label("done")
	state = pointer("state")
	for i, r := range []Register{at, done, tries, out} {
		MOVQ(r, state.Offset(8*i))
	}
	finish()
}
