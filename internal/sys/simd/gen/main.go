// Command gen writes the assembly of package kernel. It is a module of its own
// so that avo stays out of the product's dependencies.
package main

//nolint:revive,staticcheck // avo's instructions read as assembly only without a package name
import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

func main() {
	ConstraintExpr("!purego")
	varying()
	bounds()
	differences()
	foldSteps()
	narrow8()
	widen8()
	narrow32()
	widen32()
	fill()
	crc()
	mixLanes()
	link()
	pglz()
	lz4()
	csv("csvAVX2", true)
	csv("usualCSVAVX2", false)
	Generate()
}

func function(name, signature string) {
	TEXT(name, NOSPLIT, "func"+signature)
	Pragma("noescape")
}

func pointer(name string) Mem { return Mem{Base: Load(Param(name), GP64())} }

func broadcast(v Register) VecVirtual {
	lanes := YMM()
	VMOVQ(v, lanes.AsX())
	VPBROADCASTQ(lanes.AsX(), lanes)
	return lanes
}

func constant(v uint64) VecVirtual {
	r := GP64()
	MOVQ(U64(v), r)
	return broadcast(r)
}

// array is a pointer, and the bytes of each element.
type array struct {
	Mem
	size int
}

// eachEight runs body for n elements, a positive multiple of 8, and moves the arrays on.
func eachEight(body func(), arrays ...array) {
	n := Load(Param("n"), GP64())
	Label("loop")
	body()
	for _, a := range arrays {
		ADDQ(U8(8*a.size), a.Base)
	}
	SUBQ(U8(8), n)
	JG(LabelRef("loop"))
}

func finish() {
	VZEROUPPER()
	RET()
}

// varying returns false, having read nothing beyond it, if a place is past last.
func varying() {
	function("varyingAVX2", "(mask *[64]byte, buf *byte, last uint64, places *uint32, n int) bool")
	mask, buf, places := pointer("mask"), pointer("buf"), pointer("places")
	last, n, at, ok := Load(Param("last"), GP64()), Load(Param("n"), GP64()), GP64(), GP8()
	all, some := [2]VecVirtual{YMM(), YMM()}, [2]VecVirtual{YMM(), YMM()}
	for half := range 2 {
		VPCMPEQB(all[half], all[half], all[half])
		VPXOR(some[half], some[half], some[half])
	}
	Label("loop")
	MOVL(places.Offset(4), at.As32())
	CMPQ(at, last)
	JA(LabelRef("done"))
	for half := range 2 {
		row := YMM()
		VMOVDQU(buf.Idx(at, 1).Offset(32*half), row)
		VPAND(row, all[half], all[half])
		VPOR(row, some[half], some[half])
	}
	ADDQ(U8(8), places.Base)
	DECQ(n)
	JNZ(LabelRef("loop"))
	Label("done")
	for half := range 2 {
		VPXOR(all[half], some[half], some[half])
		VMOVDQU(some[half], mask.Offset(32*half))
	}
	TESTQ(n, n)
	SETEQ(ok)
	Store(ok, ReturnIndex(0))
	finish()
}

// bounds flips the top bits, since AVX2 compares only signed numbers.
func bounds() {
	function("boundsAVX2", "(lanes *[2][4]uint64, values *uint64, n int)")
	lanes, values := pointer("lanes"), pointer("values")
	top, lowest, highest := constant(1<<63), constant(1<<63-1), constant(1<<63)
	choose := func(dst, ifGreater, otherwise, a, b VecVirtual) {
		greater := YMM()
		VPCMPGTQ(b, a, greater)
		VBLENDVPD(greater, ifGreater, otherwise, dst)
	}
	eachEight(func() {
		a, b, low, high := YMM(), YMM(), YMM(), YMM()
		VPXOR(values, top, a)
		VPXOR(values.Offset(32), top, b)
		choose(low, b, a, a, b)
		choose(high, a, b, a, b)
		choose(lowest, low, lowest, lowest, low)
		choose(highest, highest, high, highest, high)
	}, array{values, 8})
	for i, v := range []VecVirtual{lowest, highest} {
		VPXOR(top, v, v)
		VMOVDQU(v, lanes.Offset(32*i))
	}
	finish()
}

func differences() {
	function("differencesAVX2", "(marks *byte, values, others *uint64, stride, n int)")
	marks, values, others, stride := pointer("marks"), pointer("values"), pointer("others"), Load(Param("stride"), GP64())
	eachEight(func() {
		equal := [2]GPVirtual{GP32(), GP32()}
		for half := range 2 {
			v := YMM()
			VMOVDQU(values.Offset(32*half), v)
			VPCMPEQQ(others.Offset(32*half), v, v)
			VMOVMSKPD(v, equal[half])
		}
		SHLL(U8(4), equal[1])
		ORL(equal[1], equal[0])
		NOTL(equal[0])
		MOVB(equal[0].As8(), marks)
		INCQ(marks.Base)
		ADDQ(stride, others.Base)
	}, array{values, 8})
	finish()
}

// foldSteps folds at the top of each lane, where the sign is, and shifts down after.
func foldSteps() {
	function("foldStepsAVX2", "(values *uint64, unused uint64, n int)")
	values, unused, zero := pointer("values"), broadcast(Load(Param("unused"), GP64())), constant(0)
	eachEight(func() {
		for half := range 2 {
			step, sign := YMM(), YMM()
			VMOVDQU(values.Offset(32*half+8), step)
			VPSUBQ(values.Offset(32*half), step, step)
			VPSLLVQ(unused, step, step)
			VPCMPGTQ(step, zero, sign)
			VPADDQ(step, step, step)
			VPXOR(sign, step, step)
			VPSRLVQ(unused, step, step)
			VMOVDQU(step, values.Offset(32*half))
		}
	}, array{values, 8})
	finish()
}

// lowHalves returns the low 32 bits of 8 values, in order.
func lowHalves(values Mem) VecVirtual {
	v := YMM()
	VMOVDQU(values, v)
	VSHUFPS(U8(0b10_00_10_00), values.Offset(32), v, v)
	VPERMQ(U8(0b11_01_10_00), v, v)
	return v
}

func narrow8() {
	function("narrow8AVX2", "(dst *byte, values *uint64, base uint64, n int)")
	dst, values, base, lowBytes := pointer("dst"), pointer("values"), broadcast(Load(Param("base"), GP64())), constant(0x0C080400)
	VPBROADCASTB(base.AsX(), base.AsX())
	eachEight(func() {
		v, upper := lowHalves(values), XMM()
		VPSHUFB(lowBytes, v, v)
		VEXTRACTI128(U8(1), v, upper)
		VPUNPCKLDQ(upper, v.AsX(), upper)
		VPSUBB(base.AsX(), upper, upper)
		VMOVQ(upper, dst)
	}, array{values, 8}, array{dst, 1})
	finish()
}

func widen8() {
	function("widen8AVX2", "(dst *uint64, values *byte, base uint64, n int)")
	dst, values, base := pointer("dst"), pointer("values"), broadcast(Load(Param("base"), GP64()))
	eachEight(func() {
		for half := range 2 {
			v := YMM()
			VPMOVZXBQ(values.Offset(4*half), v)
			VPADDQ(base, v, v)
			VMOVDQU(v, dst.Offset(32*half))
		}
	}, array{values, 1}, array{dst, 8})
	finish()
}

func narrow32() {
	function("narrow32AVX2", "(dst *uint32, values *uint64, n int)")
	dst, values := pointer("dst"), pointer("values")
	eachEight(func() { VMOVDQU(lowHalves(values), dst) }, array{values, 8}, array{dst, 4})
	finish()
}

func widen32() {
	function("widen32AVX2", "(dst *uint64, values *uint32, n int)")
	dst, values := pointer("dst"), pointer("values")
	eachEight(func() {
		for half := range 2 {
			v := YMM()
			VPMOVZXDQ(values.Offset(16*half), v)
			VMOVDQU(v, dst.Offset(32*half))
		}
	}, array{values, 4}, array{dst, 8})
	finish()
}

func fill() {
	function("fillAVX2", "(dst *uint64, v uint64, n int)")
	dst, v := pointer("dst"), broadcast(Load(Param("v"), GP64()))
	eachEight(func() {
		VMOVDQU(v, dst)
		VMOVDQU(v, dst.Offset(32))
	}, array{dst, 8})
	finish()
}

func crc() {
	function("crcSSE42", "(body []byte, head *[20]byte) uint32")
	body, n, head := Mem{Base: Load(Param("body").Base(), GP64())}, Load(Param("body").Len(), GP64()), pointer("head")
	sum := GP64()
	MOVL(U32(0xFFFFFFFF), sum.As32())
	JMP(LabelRef("test"))
	Label("word")
	CRC32Q(body, sum)
	ADDQ(U8(8), body.Base)
	Label("test")
	SUBQ(U8(8), n)
	JGE(LabelRef("word"))
	for _, rest := range []struct {
		size  uint8
		label string
		add   func(Op, Op)
	}{{4, "no4", CRC32L}, {2, "no2", CRC32W}, {1, "no1", CRC32B}} {
		TESTB(U8(rest.size), n.(GPVirtual).As8())
		JZ(LabelRef(rest.label))
		rest.add(body, sum.As32())
		ADDQ(U8(rest.size), body.Base)
		Label(rest.label)
	}
	CRC32Q(head, sum)
	CRC32Q(head.Offset(8), sum)
	CRC32L(head.Offset(16), sum.As32())
	NOTL(sum.As32())
	Store(sum.As32(), ReturnIndex(0))
	RET()
}

// mixLanes takes n rows of 128 bytes, at least one.
func mixLanes() {
	function("mixLanesAVX2", "(sums *[32]uint32, rows *byte, n int)")
	sums, rows, n := pointer("sums"), pointer("rows"), Load(Param("n"), GP64())
	prime := constant(16777619<<32 | 16777619)
	lanes := [4]VecVirtual{YMM(), YMM(), YMM(), YMM()}
	for i, lane := range lanes {
		VMOVDQU(sums.Offset(32*i), lane)
	}
	Label("loop")
	for i, lane := range lanes {
		shifted := YMM()
		VPXOR(rows.Offset(32*i), lane, lane)
		VPSRLD(U8(17), lane, shifted)
		VPMULLD(prime, lane, lane)
		VPXOR(shifted, lane, lane)
	}
	ADDQ(U32(128), rows.Base)
	DECQ(n)
	JNZ(LabelRef("loop"))
	for i, lane := range lanes {
		VMOVDQU(lane, sums.Offset(32*i))
	}
	finish()
}
