// Package simd holds the inner loops that vector instructions make faster.
//
// Each function here is plain Go, and complete. It first offers its work to the
// processor's version, which does as much as suits it: with AVX2, all but a few
// elements at the end, and otherwise, or with the build tag purego, none.
package simd

import (
	"encoding/binary"
	"hash/crc32"
)

//go:generate go -C gen run . -out ../avx2_amd64.s -stubs ../avx2_amd64.go -pkg simd

// Window is how many bytes of each row Varying looks at.
const Window = 64

// Place is a position At in a buffer, in a row that starts near Origin.
type Place struct{ Origin, At uint32 }

// Varying sets the bits of mask that are not the same in the window at every
// place. There is at least one place, and each window lies within buf.
func Varying(mask *[Window]byte, buf []byte, places []Place) {
	if vectorVarying(mask, buf, places) {
		return
	}
	le := binary.LittleEndian
	first := (*[Window]byte)(buf[places[0].At:])
	var words [Window / 8]uint64
	for _, p := range places {
		row := (*[Window]byte)(buf[p.At:])
		for w := range words {
			words[w] |= le.Uint64(row[8*w:]) ^ le.Uint64(first[8*w:])
		}
	}
	for w, word := range words {
		le.PutUint64(mask[8*w:], word)
	}
}

// Bounds returns the lowest and the highest of at least one value.
func Bounds(values []uint64) (lowest, highest uint64) {
	lowest, highest, done := vectorBounds(values)
	for _, v := range values[done:] {
		lowest, highest = min(lowest, v), max(highest, v)
	}
	return lowest, highest
}

// Differences sets bit i%8 of marks[i/8] if values[i] is not others[i], or, if
// there is only one other, not that one. It clears the other bits of those bytes.
func Differences(marks []byte, values, others []uint64) {
	marks = marks[:(len(values)+7)/8]
	done := vectorDifferences(marks, values, others)
	clear(marks[done/8:])
	for i := done; i < len(values); i++ {
		if values[i] != others[min(i, len(others)-1)] {
			marks[i/8] |= 1 << (i % 8)
		}
	}
}

// Fold returns a difference of numbers of which the top unused bits are not in
// use, with its sign in the lowest bit: 0, -1, 1, -2 become 0, 1, 2, 3.
func Fold(difference uint64, unused uint) uint64 {
	signed := int64(difference<<(unused&63)) >> (unused & 63)
	return uint64(signed<<1 ^ signed>>63)
}

// FoldSteps replaces each value but the last by the folded step to the next.
func FoldSteps(values []uint64, unused uint) {
	for i := vectorFoldSteps(values, unused); i+1 < len(values); i++ {
		values[i] = Fold(values[i+1]-values[i], unused)
	}
}

// Narrow8 sets dst to the low bytes of the values less base.
func Narrow8(dst []byte, values []uint64, base uint64) {
	dst = dst[:len(values)]
	for i := vectorNarrow8(dst, values, base); i < len(values); i++ {
		dst[i] = byte(values[i] - base)
	}
}

// Widen8 sets dst to the values plus base.
func Widen8(dst []uint64, values []byte, base uint64) {
	dst = dst[:len(values)]
	for i := vectorWiden8(dst, values, base); i < len(values); i++ {
		dst[i] = base + uint64(values[i])
	}
}

// Narrow32 sets dst to the low halves of the values.
func Narrow32(dst []uint32, values []uint64) {
	dst = dst[:len(values)]
	for i := vectorNarrow32(dst, values); i < len(values); i++ {
		dst[i] = uint32(values[i])
	}
}

// Widen32 sets dst to the values.
func Widen32(dst []uint64, values []uint32) {
	dst = dst[:len(values)]
	for i := vectorWiden32(dst, values); i < len(values); i++ {
		dst[i] = uint64(values[i])
	}
}

// Fill sets all of dst to v.
func Fill(dst []uint64, v uint64) {
	for i := vectorFill(dst, v); i < len(dst); i++ {
		dst[i] = v
	}
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// CRC returns the CRC-32C of body followed by head.
func CRC(body []byte, head *[20]byte) uint32 {
	if crc, ok := vectorCRC(body, head); ok {
		return crc
	}
	return crc32.Update(crc32.Checksum(body, castagnoli), castagnoli, head[:])
}

// Lanes is how many sums MixLanes keeps.
const Lanes = 32

// MixLanes reads data as rows of Lanes 32-bit words, and mixes each word into the
// sum of its lane, as PostgreSQL's variant of FNV-1a does. It ignores a partial last row.
func MixLanes(sums *[Lanes]uint32, data []byte) {
	const prime = 16777619
	if vectorMixLanes(sums, data) {
		return
	}
	for ; len(data) >= 4*Lanes; data = data[4*Lanes:] {
		row := (*[4 * Lanes]byte)(data)
		for i := range sums {
			v := sums[i] ^ binary.LittleEndian.Uint32(row[4*i:])
			sums[i] = v*prime ^ v>>17
		}
	}
}
