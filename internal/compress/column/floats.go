package column

import (
	"cmp"
	"math"
	"slices"

	"github.com/pgcinch/pgcinch/internal/sys/simd"
)

// This file has the operations for floating-point and signed numbers. Only an Extended coder uses them.

// Most floats in a database were written as short decimals, so their digits are coded instead of their bits.
const (
	maxDecimals = 12
	// digitsBias is added to the digits, which may be negative.
	digitsBias = 1 << 44
)

// floatOf returns the bits of digits / scale, as a float of width bytes. IEEE 754 leaves no choice in them.
func floatOf(digits uint64, scale float64, width int) uint64 {
	f := float64(int64(digits-digitsBias)) / scale
	if width == 4 {
		return uint64(math.Float32bits(float32(f)))
	}
	return math.Float64bits(f)
}

// digitsOf is the reverse, and reports whether the float is small enough for that.
func digitsOf(v uint64, scale float64, width int) (uint64, bool) {
	f, limit := math.Float64frombits(v), float64(digitsBias)
	if width == 4 {
		f, limit = float64(math.Float32frombits(uint32(v))), 1<<21
	}
	if f = math.RoundToEven(f * scale); !(math.Abs(f) < limit) || f == 0 && v != 0 {
		return 0, false
	}
	return uint64(int64(f) + digitsBias), true
}

// decimalsOf returns the fewest decimals that nearly all of a sample has, or -1.
func decimalsOf(sample []uint64, width int) int {
	if width != 4 && width != 8 {
		return -1
	}
	for decimals := range maxDecimals + 1 {
		scale, exact, inexact := math.Pow10(decimals), 0, 0
		for _, v := range sample {
			if digits, ok := digitsOf(v, scale, width); !ok || floatOf(digits, scale, width) != v {
				if inexact++; 16*inexact > len(sample) {
					break
				}
			} else if v != 0 {
				exact++
			}
		}
		if 16*inexact <= len(sample) && 2*exact > len(sample) {
			return decimals
		}
	}
	return -1
}

// decimal codes floats as their digits and what those leave over, if a sample of them is decimals.
func (e *Encoder) decimal(values, sample []uint64, width, depth int) bool {
	// The exponent of any such float has one of the top bits set, which most integers lack.
	if sample[0]|sample[len(sample)/2]|sample[len(sample)-1] < 1<<(8*width-3) {
		return false
	}
	decimals := decimalsOf(sample, width)
	if decimals < 0 {
		return false
	}
	scale, digits := math.Pow10(decimals), e.words.take(len(values))
	last := uint64(digitsBias)
	for i, v := range values {
		if d, ok := digitsOf(v, scale, width); ok {
			last = d
		}
		digits[i], values[i] = last, simd.Fold(v-floatOf(last, scale, width), 64-8*uint(width))
	}
	e.op(intsDecimal, uint64(decimals))
	e.ints(digits, 8, anyTransform&^maySplit, depth)
	e.ints(values, width, maySparse, depth)
	return true
}

func (d *Decoder) decimal(dst []uint64, width, depth int) {
	scale, mask := math.Pow10(d.count(maxDecimals)), widthMask(width)
	d.ints(dst, 8, depth)
	for i, rest := range d.newInts(len(dst), width, depth) {
		dst[i] = (floatOf(dst[i], scale, width) + unfold(rest)) & mask
	}
}

// signed codes numbers of both signs by their magnitudes.
func (e *Encoder) signed(values []uint64, width, depth int) {
	for i, v := range values {
		values[i] = simd.Fold(v, 64-8*uint(width))
	}
	e.op(intsSigned)
	e.ints(values, width, 0, depth)
}

func (d *Decoder) signed(dst []uint64, width, depth int) {
	d.ints(dst, width, depth)
	for i, folded := range dst {
		dst[i] = unfold(folded) & widthMask(width)
	}
}

// Arrays of floats, such as embeddings, repeat nothing. But one byte in four has the sign and most
// of the exponent, and takes few values. So each of the four gets a code of its own.
const planeCount = 4

// isFloatArray reports whether b has one such byte in four, and two that are random.
func isFloatArray(b []byte) bool {
	const probes, probeSize = 8, 128
	if len(b) < probes*probeSize {
		return false
	}
	var seen [planeCount][256]bool
	var distinct [planeCount]int
	for i := range probes {
		start := samplePosition(i, probes, (len(b)-probeSize)/planeCount+1) * planeCount
		for j, symbol := range b[start:][:probeSize] {
			if !seen[j%planeCount][symbol] {
				seen[j%planeCount][symbol] = true
				distinct[j%planeCount]++
			}
		}
	}
	// So many random bytes have about 160 values. Floats of half precision have two of each kind.
	slices.Sort(distinct[:])
	return distinct[0] < 80 && distinct[2] > 130
}

// partitionFloats sets arrays of floats apart from other rows, and reports whether there are both. An
// HNSW index has a short tuple of neighbours after each vector.
func (e *Encoder) partitionFloats(rows []Span, p rowsPlan) bool {
	middle := rows[len(rows)/2:]
	sample := slices.MaxFunc(middle[:min(len(middle), 3)], func(a, b Span) int { return cmp.Compare(a.size, b.size) })
	if !isFloatArray(sample.In(e.buf)) {
		return false
	}
	classes, others := e.words.take(len(rows)), 0
	for i, row := range rows {
		classes[i] = uint64(min(row.size^sample.size, 1))
		others += int(classes[i])
	}
	if 3*others > 2*len(rows) {
		return false
	}
	p = p.below(rowsPartition)
	e.partition(rows, classes, 2, func(_ int, rows []Span) { e.rows(rows, p) })
	return true
}

func (e *Encoder) planes(b []byte) {
	e.op(bytesPlanes)
	plane := e.bytes.take(pieceSize)
	for piece := range slices.Chunk(b, planeCount*pieceSize) {
		for first := range planeCount {
			plane = plane[:(len(piece)+planeCount-1-first)/planeCount]
			for i := range plane {
				plane[i] = piece[planeCount*i+first]
			}
			e.entropyCode(plane)
		}
	}
}

func (d *Decoder) planes(dst []byte) {
	defer d.symbols.release(d.symbols.used)
	plane := d.symbols.take(pieceSize)
	for piece := range slices.Chunk(dst, planeCount*pieceSize) {
		for first := 0; first < planeCount && d.require(len(d.in) > 0 && d.in[0] <= bytesFSE); first++ {
			plane = plane[:(len(piece)+planeCount-1-first)/planeCount]
			d.bytes(plane)
			for i, b := range plane {
				piece[planeCount*i+first] = b
			}
		}
	}
}
