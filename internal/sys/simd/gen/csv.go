package main

//nolint:revive,staticcheck // avo's instructions read as assembly only without a package name
import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// csv turns each 64 bytes into words with a bit per byte, as simdjson does. It
// supposes that every escape is inside quotes, and stops before a chunk that
// proves this wrong. Unless general, it knows of neither escapes nor CRLF.
func csv(name string, general bool) {
	function(name, "(state *[5]uint64, marks *[4]byte, text *byte, n int) (done, rows, end int)")
	state, marks, text, n := pointer("state"), pointer("marks"), pointer("text"), Load(Param("n"), GP64())
	// Of the byte before the chunk: all ones or 0, then 1 or 0 twice.
	wasOutside, wasEscape, wasCR := GP64(), state.Offset(8), state.Offset(16)
	MOVQ(state, wasOutside)
	// All ones or 0.
	hasEscapes, needsNoCR := state.Offset(24), state.Offset(32)

	quote, escape, terminator, cr, ones := YMM(), YMM(), YMM(), YMM(), XMM()
	for i, mark := range []VecVirtual{quote, escape, terminator, cr} {
		VPBROADCASTB(marks.Offset(i), mark)
	}
	VPCMPEQB(ones, ones, ones)
	at, rows, end, odd := GP64(), GP64(), GP64(), GP64()
	for _, r := range []GPVirtual{at, rows, end} {
		XORQ(r, r)
	}
	MOVQ(U64(0xAAAAAAAAAAAAAAAA), odd)

	Label("loop")
	low, high := YMM(), YMM()
	VMOVDQU(text.Idx(at, 1), low)
	VMOVDQU(text.Idx(at, 1).Offset(32), high)
	find := func(mark VecVirtual) GPVirtual {
		equal, bits, upper := YMM(), GP64(), GP64()
		VPCMPEQB(low, mark, equal)
		VPMOVMSKB(equal, bits.As32())
		VPCMPEQB(high, mark, equal)
		VPMOVMSKB(equal, upper.As32())
		SHLQ(U8(32), upper)
		ORQ(upper, bits)
		return bits
	}

	outside := find(quote)
	var escapes, runs GPVirtual
	if general {
		Comment("A subtraction carries through each run of escapes, and marks every second one.")
		starts, visible := GP64(), GP64()
		escapes, runs = find(escape), GP64()
		ANDQ(hasEscapes, escapes)
		MOVQ(wasEscape, starts)
		NOTQ(starts)
		ANDQ(escapes, starts)
		LEAQ(Mem{Base: starts, Index: starts, Scale: 1}, runs)
		ORQ(odd, runs)
		SUBQ(starts, runs)
		XORQ(odd, runs)
		MOVQ(wasEscape, visible)
		ORQ(escapes, visible)
		XORQ(runs, visible)
		NOTQ(visible)
		ANDQ(visible, outside)
	}

	Comment("A carry-less product with all ones is the parity of the quotes so far.")
	product := XMM()
	VMOVQ(outside, product)
	VPCLMULQDQ(U8(0), ones, product, product)
	VMOVQ(product, outside)
	XORQ(wasOutside, outside)
	ends := find(terminator)
	ANDQ(outside, ends)
	if general {
		TESTQ(escapes, outside)
		JNZ(LabelRef("done"))
		ANDQ(escapes, runs)
		SHRQ(U8(63), runs)
		MOVQ(runs, wasEscape)

		returns, allowed := find(cr), GP64()
		LEAQ(Mem{Base: returns, Index: returns, Scale: 1}, allowed)
		ORQ(wasCR, allowed)
		ORQ(needsNoCR, allowed)
		ANDQ(allowed, ends)
		SHRQ(U8(63), returns)
		MOVQ(returns, wasCR)
	}
	SARQ(U8(63), outside)
	MOVQ(outside, wasOutside)

	count, last := GP64(), GP64()
	POPCNTQ(ends, count)
	ADDQ(count, rows)
	BSRQ(ends, last)
	LEAQ(Mem{Base: at, Index: last, Scale: 1, Disp: 1}, last)
	CMOVQNE(last, end)
	ADDQ(U8(64), at)
	CMPQ(at, n)
	JL(LabelRef("loop"))

	Label("done")
	MOVQ(wasOutside, state)
	for i, result := range []GPVirtual{at, rows, end} {
		Store(result, ReturnIndex(i))
	}
	finish()
}
