package imagelz

import "github.com/pierrec/lz4/v4"

// Limits of the LZ4 block format.
const (
	lz4MinMatch     = 4
	lz4LastLiterals = 5  // a block ends with at least so many literals
	lz4MatchMargin  = 12 // and its last match starts at least so far from the end
)

// appendLZ4 makes the choices of LZ4_compress_default.
func (c *Compressor) appendLZ4(dst, src []byte) []byte {
	n := len(src)
	clear(c.latest[:])
	lastStart := n - lz4MatchMargin
	done := 0 // all before it has been written
	for at, earlier := c.searchLZ4(1, lastStart); at > 0; {
		for at > done && earlier > 0 && src[at-1] == src[earlier-1] {
			at, earlier = at-1, earlier-1
		}
		extra := c.matchLength(earlier+lz4MinMatch, at+lz4MinMatch, n-lz4LastLiterals-at-lz4MinMatch)
		dst = appendLiterals(dst, src[done:at], extra)
		dst = appendLength(le.AppendUint16(dst, uint16(at-earlier)), extra)
		if done = at + lz4MinMatch + extra; done > lastStart {
			break
		}
		c.enter(done - 2)
		if at, earlier = done, c.enter(done); uint32(c.word(at)) != uint32(c.word(earlier)) {
			at, earlier = c.searchLZ4(done+1, lastStart)
		}
	}
	return appendLiterals(dst, src[done:n], 0)
}

// enter notes a position, and returns the last one with the same hash, or 0.
func (c *Compressor) enter(at int) (earlier int) {
	slot := &c.latest[uint32(c.word(at))*2654435761>>19]
	earlier, *slot = int(*slot), uint16(at)
	return earlier
}

// searchLZ4 returns the next match, or 0 if there is none. The longer it finds
// nothing, the more positions it skips.
func (c *Compressor) searchLZ4(from, lastStart int) (at, earlier int) {
	for step, tries := 1, 64; from+step <= lastStart+1; from, step, tries = from+step, tries>>6, tries+1 {
		if earlier = c.enter(from); uint32(c.word(from)) == uint32(c.word(earlier)) {
			return from, earlier
		}
	}
	return 0, 0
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
