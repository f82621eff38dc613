package imagelz

import (
	"math/bits"
	"slices"

	"github.com/pierrec/lz4/v4"

	"github.com/pgcinch/pgcinch/internal/sys/simd"
)

// Limits of the LZ4 block format.
const (
	lz4MinMatch     = 4
	lz4LastLiterals = 5  // a block ends with at least so many literals
	lz4MatchMargin  = 12 // and its last match starts at least so far from the end
)

// An LZ4Compressor holds scratch memory. The zero value is ready to use.
type LZ4Compressor struct{ latest [hashSize]uint32 }

// Append appends what LZ4_compress_default makes of an input of size bytes, if src is all
// of it. If src is only its start, the two differ near the end.
func (c *LZ4Compressor) Append(dst, src []byte, size int) []byte {
	// The library hashes 4 bytes to 13 bits, but in a long input 5 bytes to 12 bits.
	const window, longInput = 1<<16 - 1, 1<<16 + lz4MatchMargin - 1
	factor, mask := uint64(2654435761<<32), uint64(hashSize-1)
	if size >= longInput {
		factor, mask = 889523592379<<24, hashSize-2
	}
	slot := func(word uint64) *uint32 { return &c.latest[word*factor>>51&mask&(hashSize-1)] }
	clear(c.latest[:])
	room := len(src) + len(src)/255 + simd.LZ4Slack
	dst = slices.Grow(dst, room)
	out, s := dst[len(dst):][:room], simd.LZ4State{At: 1, Tries: 63}
	for lastStart := len(src) - lz4MatchMargin; ; {
		simd.LZ4(&s, out, src, &c.latest, factor, mask)
		at := s.At
		var earlier int
		// The longer it finds nothing, the more positions it skips.
		for tries := s.Tries; ; at, tries = at+max(tries>>6, 1), tries+1 {
			if at+max(tries>>6, 1) > lastStart+1 {
				return dst[:len(dst)+len(appendLiterals(out[:s.Out], src[s.Done:], 0))]
			}
			word := load64(src, at)
			earlier, *slot(word) = int(*slot(word)), uint32(at)
			if uint32(word) == uint32(load64(src, earlier)) && at-earlier <= window {
				break
			}
		}
		end := at + lz4MinMatch + commonLength(src[:len(src)-lz4LastLiterals], earlier+lz4MinMatch, at+lz4MinMatch)
		for at > s.Done && earlier > 0 && src[at-1] == src[earlier-1] {
			at, earlier = at-1, earlier-1
		}
		extra := end - at - lz4MinMatch
		written := appendLength(le.AppendUint16(appendLiterals(out[:s.Out], src[s.Done:at], extra), uint16(at-earlier)), extra)
		if s = (simd.LZ4State{At: end, Done: end, Tries: 62, Out: len(written)}); end <= lastStart {
			*slot(load64(src, end-2)) = uint32(end - 2)
		}
	}
}

func load64(b []byte, at int) uint64 { return le.Uint64(b[at : at+8]) }

// commonLength returns how many bytes of b are the same from two positions on.
func commonLength(b []byte, earlier, at int) (n int) {
	for ; at+n+8 <= len(b); n += 8 {
		if differ := load64(b, earlier+n) ^ load64(b, at+n); differ != 0 {
			return n + bits.TrailingZeros64(differ)/8
		}
	}
	for at+n < len(b) && b[earlier+n] == b[at+n] {
		n++
	}
	return n
}

// appendLiterals starts a sequence whose match is extra bytes longer than the shortest.
func appendLiterals(dst, literals []byte, extra int) []byte {
	dst = append(dst, byte(min(len(literals), 15)<<4|min(extra, 15)))
	return append(appendLength(dst, len(literals)), literals...)
}

// appendLength appends what of a length does not fit the sequence's first byte.
func appendLength(dst []byte, n int) []byte {
	for n -= 15; n >= 0; n -= 255 {
		dst = append(dst, byte(min(n, 255)))
	}
	return dst
}

// DecompressLZ4 reports whether src decompresses to exactly the length of dst, which it fills.
func DecompressLZ4(dst, src []byte) bool {
	if dst == nil { // on which the library crashes
		return false
	}
	n, err := lz4.UncompressBlock(src, dst)
	return err == nil && n == len(dst)
}
