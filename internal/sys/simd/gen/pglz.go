package main

//nolint:revive,staticcheck // as in main.go
import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

const noLink = 4095

// link works on 64 positions at a time. Only the table has to be visited by one after another.
func link() {
	const batch = 64
	function("linkAVX2", "(links *uint16, src *byte, latest *uint32, position uint32, n int)")
	links, src, latest := pointer("links"), pointer("src"), pointer("latest")
	position, n, words := Load(Param("position"), GP32()), Load(Param("n"), GP64()), AllocLocal(4*batch)
	table := GLOBL("linkTable", RODATA|NOPTR)
	for i := range 8 {
		DATA(4*i, U32(0x03020100+0x01010101*i))
	}
	for i := range 8 {
		DATA(32+4*i, U32(i))
	}
	const twice = 1<<32 + 1
	factor, none, eight, positions := constant(2654435761*twice), constant(noLink*twice), constant(8*twice), YMM()
	VMOVD(position, positions.AsX())
	VPBROADCASTD(positions.AsX(), positions)
	VPADDD(table.Offset(32), positions, positions)

	Label("loop")
	for i := 0; i < batch; i += 8 {
		hashes := YMM()
		VBROADCASTI128(src.Offset(i), hashes)
		VPSHUFB(table, hashes, hashes)
		VPMULLD(factor, hashes, hashes)
		VMOVDQU(hashes, words.Offset(4*i))
	}
	for i := range batch {
		hash, earlier := GP64(), GP32()
		MOVWLZX(words.Offset(4*i+2), hash.As32())
		MOVL(latest.Idx(hash, 4), earlier)
		MOVL(position, latest.Idx(hash, 4))
		MOVL(earlier, words.Offset(4*i))
		INCL(position)
	}
	for i := 0; i < batch; i += 16 {
		halves := [2]VecVirtual{YMM(), YMM()}
		for j, half := range halves {
			VPSUBD(words.Offset(4*i+32*j), positions, half)
			VPMINUD(none, half, half)
			VPADDD(eight, positions, positions)
		}
		VPACKUSDW(halves[1], halves[0], halves[0])
		VPERMQ(U8(0b11_01_10_00), halves[0], halves[0])
		VMOVDQU(halves[0], links.Offset(2*i))
	}
	ADDQ(U8(batch), src.Base)
	ADDQ(U32(2*batch), links.Base)
	SUBQ(U8(batch), n)
	JG(LabelRef("loop"))
	finish()
}

// pglz takes up to 8 literals and the item after them in each turn. It has few branches,
// since a processor cannot predict them on text.
func pglz() {
	function("pglzAVX2", "(state *int, dst *byte, src *byte, links *uint16, last int, rounds int)")
	dst, src, links := pointer("dst"), pointer("src"), pointer("links")
	at, out, control, count := GP64(), GP64(), GP64(), GP64()
	skip, left := AllocLocal(8), AllocLocal(8)
	state, t := pointer("state"), GP64()
	for i, r := range []Register{at, out, control, count, t} {
		MOVQ(state.Offset(8*i), r)
	}
	MOVQ(t, skip)
	none := constant(noLink * 0x0001_0001_0001_0001)

	Label("turn")
	CMPQ(at, argument("last"))
	JG(LabelRef("done"))
	run, free, same := GP64(), GP64(), YMM()
	VPCMPEQW(links.Idx(at, 2), none.AsX(), same.AsX())
	VPMOVMSKB(same.AsX(), run.As32())
	NOTL(run.As32())
	TZCNTL(run.As32(), run.As32())
	SHRL(U8(1), run.As32())

	Comment("The literals are written as if a control byte fell among them. If none does, the item overwrites it.")
	t, next := GP64(), GP64()
	MOVQ(src.Idx(at, 1), t)
	MOVQ(t, dst.Idx(out, 1))
	MOVQ(count, free)
	NEGQ(free)
	ANDQ(U8(7), free)
	LEAQ(Mem{Base: at}.Idx(free, 1), t)
	MOVQ(src.Idx(t, 1), t)
	LEAQ(Mem{Base: out}.Idx(free, 1), next)
	SHLQ(U8(8), t)
	MOVQ(t, dst.Idx(next, 1))
	ADDQ(run, at)
	ADDQ(run, out)
	ADDQ(run, count)
	CMPQ(run, free)
	CMOVQCC(next, control)
	SBBQ(I8(-1), out)
	CMPQ(run, U8(8))
	JNE(LabelRef("search"))
	t = GP64()
	MOVB(src.Idx(at, 1).Offset(-1), t.As8())
	MOVB(t.As8(), dst.Idx(out, 1).Offset(-1))
	JMP(LabelRef("turn"))

	Label("search")
	CMPQ(skip, U8(0))
	JE(LabelRef("leave"))
	here, best, earlier, oldest := YMM(), GP64(), GP64(), GP64()
	VMOVDQU(src.Idx(at, 1), here)
	LEAQ(Mem{Base: at, Disp: -noLink}, oldest)
	MOVQ(Load(Param("rounds"), GP64()), left)
	XORL(best.As32(), best.As32())
	MOVQ(at, earlier)
	// follow stays at the end of a chain, where another try changes nothing.
	follow := func() {
		step, next := GP64(), GP64()
		MOVWLZX(links.Idx(earlier, 2), step.As32())
		MOVQ(earlier, next)
		SUBQ(step, next)
		CMPQ(next, oldest)
		CMOVQGT(next, earlier)
	}
	t = GP64()
	MOVWLZX(links.Idx(at, 2), t.As32())
	SUBQ(t, earlier)
	Label("round")
	for i := range 4 {
		if i > 0 {
			follow()
		}
		Comment("The score is the length, and below it the position.")
		score := sameBytes(here, src.Idx(earlier, 1))
		SHLQ(U8(32), score)
		ORQ(earlier, score)
		CMPQ(score, best)
		CMOVQHI(score, best)
	}
	DECQ(left)
	JZ(LabelRef("found"))
	follow()
	JG(LabelRef("round"))

	Label("found")
	length, distance := GP64(), GP64()
	MOVQ(best, length)
	SHRQ(U8(32), length)
	CMPQ(length, U8(32))
	JE(LabelRef("long"))
	Label("chosen")
	DECQ(skip)
	CMPQ(length, U8(4))
	JL(LabelRef("literal"))
	MOVL(at.As32(), distance.As32())
	SUBL(best.As32(), distance.As32())
	ADDQ(length, at)
	item, t := GP64(), GP64()
	MOVL(count.As32(), t.As32())
	ANDL(U8(7), t.As32())
	XORL(item.As32(), item.As32())
	BTSL(t.As32(), item.As32())
	ORB(item.As8(), dst.Idx(control, 1))
	MOVB(distance.As8(), dst.Idx(out, 1).Offset(1))
	SHRL(U8(8), distance.As32())
	SHLL(U8(4), distance.As32())
	XORL(t.As32(), t.As32())
	SUBL(U8(18), length.As32())
	MOVB(length.As8(), dst.Idx(out, 1).Offset(2))
	CMOVLCS(length.As32(), t.As32())
	LEAL(Mem{Base: distance, Disp: 15}.Idx(t, 1), item.As32())
	MOVB(item.As8(), dst.Idx(out, 1))
	SBBQ(I8(-3), out)
	INCQ(count)
	JMP(LabelRef("turn"))

	Label("long")
	Comment("Some candidates match for all 32 bytes, so each is tried again in full.")
	t = GP64()
	MOVQ(argument("rounds"), t)
	SHLQ(U8(2), t)
	MOVQ(t, left)
	XORL(best.As32(), best.As32())
	MOVQ(at, earlier)
	follow()
	Label("again")
	score := matchLength(src, earlier, at, argument("last"), "leave")
	t = GP64()
	MOVL(U32(273), t.As32())
	CMPQ(score, t)
	CMOVQHI(t, score)
	SHLQ(U8(32), score)
	ORQ(earlier, score)
	CMPQ(score, best)
	CMOVQHI(score, best)
	MOVQ(best, length)
	SHRQ(U8(32), length)
	CMPQ(length, t)
	JE(LabelRef("chosen"))
	DECQ(left)
	JZ(LabelRef("chosen"))
	follow()
	JG(LabelRef("again"))
	JMP(LabelRef("chosen"))

	Label("literal")
	t = GP64()
	MOVB(src.Idx(at, 1), t.As8())
	MOVB(t.As8(), dst.Idx(out, 1))
	INCQ(at)
	INCQ(out)
	INCQ(count)
	JMP(LabelRef("turn"))

	Label("leave")
	Comment("The caller writes the next item, and the control byte if it is the first of eight.")
	TESTQ(U32(7), count)
	JNZ(LabelRef("done"))
	DECQ(out)

	Label("done")
	state, t = pointer("state"), GP64()
	MOVQ(skip, t)
	for i, r := range []Register{at, out, control, count, t} {
		MOVQ(r, state.Offset(8*i))
	}
	finish()
}
