package column

import (
	"encoding/binary"
	"math/bits"

	"github.com/pgcinch/pgcinch/internal/sys/simd"
)

// minPlanned is the count below which no plan pays for its description.
const minPlanned = 4

// ints codes numbers of width bytes, and overwrites them.
func (e *Encoder) ints(values []uint64, width int, allowed transforms, depth int) {
	if len(values) == 0 {
		return
	}
	if allEqual(values) {
		e.op(intsConstant, values[0])
		return
	}
	if len(values) < minPlanned || depth == maxDepth {
		lowest, highest := simd.Bounds(values)
		e.flat(values, width, lowest, highest)
		return
	}
	defer e.words.release(e.words.used)
	depth++

	s := e.sample(values)
	size, repeats := len(s.values), s.repeats()
	commonest, count := s.commonest()
	switch {
	case allowed&mayRuns != 0 && 4*repeats >= 3*size && repeats > count:
		e.runs(values, width, allowed&^mayRuns, depth)
	// Among wide numbers even a smaller share of one value, a zero or a default, hides the others' order.
	case allowed&maySparse != 0 && (5*count >= 4*size || 2*count >= size && isWide(s.values)):
		e.sparse(values, commonest, width, allowed, depth)
	case e.Extended && allowed&mayScale != 0 && e.decimal(values, s.values, width, depth):
	default:
		e.transform(values, s, width, allowed, depth)
	}
}

// transform applies the operation that suits the sample best. Where the whole
// column turns out to differ from the sample, it chooses again.
func (e *Encoder) transform(values []uint64, s sample, width int, allowed transforms, depth int) {
	switch op, step := e.chooseWithScale(s, width, allowed); op {
	case intsScale:
		if !e.scale(values, step, width, depth) {
			e.transform(values, s, width, allowed&^mayScale, depth)
		}
	case intsDictionary:
		if !e.dictionary(values, width, depth) {
			e.transform(values, s, width, allowed&^mayDictionary, depth)
		}
	case intsDelta:
		e.delta(values, width, depth)
	case intsSigned:
		e.signed(values, width, depth)
	case intsSplit:
		e.split(values, width, allowed, depth)
	default:
		lowest, highest := simd.Bounds(values)
		if low, high := simd.Bounds(s.values); low-lowest > high-low && highest-lowest >= 256 {
			// One value far below the others would add to the size of them all.
			s.values[0] = lowest
			e.transform(values, s, width, allowed, depth)
		} else if highest-lowest > maxBinned && high-low < 1<<32 {
			// A few values far above the others would leave them all raw.
			e.split(values, width, maySparse, depth)
		} else {
			e.flat(values, width, lowest, highest)
		}
	}
}

func allEqual(values []uint64) bool {
	if values[0] != values[len(values)/2] || values[0] != values[len(values)-1] {
		return false
	}
	lowest, highest := simd.Bounds(values)
	return lowest == highest
}

func isWide(values []uint64) bool {
	lowest, highest := simd.Bounds(values)
	return highest-lowest >= 1<<12
}

func (e *Encoder) op(op byte, arguments ...uint64) {
	e.out = append(e.out, op)
	for _, argument := range arguments {
		e.out = binary.AppendUvarint(e.out, argument)
	}
}

// flat codes values as they are.
func (e *Encoder) flat(values []uint64, width int, lowest, highest uint64) {
	if e.Effort.Trials && highest-lowest <= maxBinned {
		defer e.mixedInts(len(e.out), values, lowest, highest-lowest)
	}
	switch {
	case highest-lowest < 256:
		defer e.bytes.release(e.bytes.used)
		symbols := e.bytes.take(len(values))
		simd.Narrow8(symbols, values, lowest)
		e.op(intsBytes, lowest)
		e.symbols(symbols)
	case highest-lowest <= maxBinned:
		e.bins(values, lowest, highest-lowest)
	default:
		e.op(intsRaw)
		for _, v := range values {
			e.out = le.AppendUint64(e.out, v)[:len(e.out)+width]
		}
	}
}

// scale divides the values by step, if they all lie that far apart.
func (e *Encoder) scale(values []uint64, step uint64, width, depth int) bool {
	base, shift := values[0]%step, uint(bits.TrailingZeros64(step))
	quotients := e.words.take(len(values))
	for i, v := range values {
		q := v >> (shift & 63)
		if step != 1<<(shift&63) {
			q = v / step
		}
		if quotients[i] = q; q*step+base != v {
			return false
		}
	}
	e.op(intsScale, base, step)
	e.ints(quotients, width, mayDelta, depth)
	return true
}

func (e *Encoder) delta(values []uint64, width, depth int) {
	e.op(intsDelta, values[0])
	simd.FoldSteps(values, 64-8*uint(width))
	e.ints(values[:len(values)-1], width, maySparse|mayDictionary, depth)
}

func (e *Encoder) split(values []uint64, width int, allowed transforms, depth int) {
	low := lowWidth(width)
	mask, shift := widthMask(low), 8*uint(low)&63
	highs := e.words.take(len(values))
	for i, v := range values {
		values[i], highs[i] = v&mask, v>>shift
	}
	e.op(intsSplit, uint64(low))
	e.ints(values, low, allowed, depth)
	e.ints(highs, width-low, allowed, depth)
}

// dictionary codes each distinct value once, unless there are too many.
func (e *Encoder) dictionary(values []uint64, width, depth int) bool {
	limit := min(len(values)/2, 1<<12)
	slotBits := uint(bits.Len(uint(2 * limit)))
	slots := e.emptySlots(slotBits)
	entries, indexes := e.words.take(limit)[:0], e.words.take(len(values))
	for i, v := range values {
		slot := hash(v) >> ((64 - slotBits) & 63)
		for probes := 0; slots[slot] != 0 && entries[slots[slot]-1] != v && probes < maxProbes; probes++ {
			slot = (slot + 1) & uint64(len(slots)-1)
		}
		if slots[slot] == 0 || entries[slots[slot]-1] != v {
			if len(entries) == limit {
				return false
			}
			entries = append(entries, v)
			slots[slot] = uint16(len(entries))
		}
		indexes[i] = uint64(slots[slot] - 1)
	}
	e.op(intsDictionary, uint64(len(entries)))
	e.ints(entries, width, mayDelta|maySplit, depth)
	e.ints(indexes, indexWidth, forCounts, depth)
	return true
}

// maxProbes keeps values that collide from taking quadratic time. Beyond it, a
// value is entered in its dictionary a second time.
const maxProbes = 16

func (e *Encoder) emptySlots(slotBits uint) []uint16 {
	if len(e.slots) < 1<<slotBits {
		e.slots = make([]uint16, 1<<slotBits)
	}
	slots := e.slots[:1<<slotBits]
	clear(slots)
	return slots
}

// sparse codes only the values that differ from the common one, and where they are.
func (e *Encoder) sparse(values []uint64, common uint64, width int, allowed transforms, depth int) {
	gaps := e.keepDifferent(values, []uint64{common})
	e.op(intsSparse, common, uint64(len(gaps)))
	e.ints(gaps, indexWidth, maySparse, depth)
	e.ints(values[:len(gaps)], width, allowed, depth)
}

// runs codes only the values that differ from the one before, and where they are.
func (e *Encoder) runs(values []uint64, width int, allowed transforms, depth int) {
	gaps := e.keepDifferent(values[1:], values[:len(values)-1])
	e.op(intsRuns, uint64(len(gaps)+1))
	e.ints(gaps, indexWidth, maySparse, depth)
	e.ints(values[:len(gaps)+1], width, allowed, depth)
}

// keepDifferent moves the values that differ from the others to the front, and
// returns how many were skipped before each.
func (e *Encoder) keepDifferent(values, others []uint64) (gaps []uint64) {
	defer e.bytes.release(e.bytes.used)
	marks := e.bytes.take((len(values) + 63) / 64 * 8)
	le.PutUint64(marks[len(marks)-8:], 0)
	simd.Differences(marks, values, others)
	gaps = e.words.take(len(values))
	kept, next := 0, 0
	for at := 0; at < len(marks); at += 8 {
		for word := le.Uint64(marks[at:]); word != 0; word &= word - 1 {
			i := 8*at + bits.TrailingZeros64(word)
			values[kept], gaps[kept] = values[i], uint64(i-next)
			kept, next = kept+1, i+1
		}
	}
	return gaps[:kept]
}
