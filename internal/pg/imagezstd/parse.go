package imagezstd

import "math/bits"

const (
	minMatch     = 4
	longMatch    = 8
	maxSequences = MaxSize / minMatch
	wildCopy     = 16

	// repeated is the offset of a match that reuses an earlier distance. Others are their distance plus 3.
	repeated = 1
)

func (c *Compressor) word(at int) uint64 { return le.Uint64(c.input[at&(MaxSize-1):][:8]) }
func (c *Compressor) half(at int) uint32 { return le.Uint32(c.input[at&(MaxSize-1):][:4]) }

// The tables' sizes follow the input's: shift leaves as many bits of a hash as the long table needs.
func (c *Compressor) longSlot(word uint64, shift uint) *uint16 {
	return &c.long[word*0xCF1BBCDCB7A56463>>(shift&63)%(2*MaxSize)]
}

func (c *Compressor) shortSlot(word uint64, shift uint) *uint16 {
	return &c.short[word*(2654435761<<32)>>(shift&63)>>1%MaxSize]
}

// matchEnd returns the first position from at on whose byte differs from the one a distance before, or n.
func (c *Compressor) matchEnd(at, distance, n int) int {
	for ; at < n; at += 8 {
		if differ := c.word(at) ^ c.word(at-distance); differ != 0 {
			return min(at+bits.TrailingZeros64(differ)>>3, n)
		}
	}
	return n
}

// parse splits n bytes of input into literals and sequences, by libzstd's strategy "double fast".
func (c *Compressor) parse(n int) {
	sizeLog := max(6, log2(max(n, 1)-1)+1)
	shift := uint(63 - sizeLog)
	clear(c.long[:2<<sizeLog])
	clear(c.short[:1<<sizeLog])
	c.literalCount, c.sequenceCount = 0, 0

	done, latest, older := 0, 1, 0 // where the last match ends, and the last two distances
	for {
		found, start, end, distance := c.search(done, latest, n, shift)
		if end == 0 {
			break
		}
		offset := repeated
		if distance != 0 {
			for start > done && start > distance && c.input[(start-1)&(MaxSize-1)] == c.input[(start-1-distance)&(MaxSize-1)] {
				start--
			}
			offset, latest, older = distance+3, distance, latest
		}
		c.addSequence(done, start, end, offset)

		inside := c.word(found + 2)
		*c.longSlot(inside, shift), *c.shortSlot(inside, shift) = uint16(found+2), uint16(found+2)
		*c.longSlot(c.word(end-2), shift), *c.shortSlot(c.word(end-1), shift) = uint16(end-2), uint16(end-1)
		for done = end; done <= n-longMatch && older > 0 && c.half(done) == c.half(done-older); done = end {
			*c.longSlot(c.word(done), shift), *c.shortSlot(c.word(done), shift) = uint16(done), uint16(done)
			end, latest, older = c.matchEnd(done+minMatch, older, n), older, latest
			c.addSequence(done, done, end, repeated)
		}
	}
	c.literalCount += copy(c.literals[c.literalCount:], c.input[done:n])
}

// search returns the next match, and the position at which it was found. The distance is 0
// if it is the latest one again, and the end is 0 if there is no match. The longer it finds
// nothing, the more positions it skips.
func (c *Compressor) search(done, latest, n int, shift uint) (found, start, end, distance int) {
	at := max(done, 1)
	if c.version >= V151 {
		done = at
	}
	for step := 1; ; step++ {
		ahead := step
		if c.version < V151 {
			ahead = 1
		}
		for stop := min(done+step<<8, n-longMatch-ahead+1); at < stop; at += step {
			word := c.word(at)
			longSlot, shortSlot := c.longSlot(word, shift), c.shortSlot(word, shift)
			long, short := int(*longSlot), int(*shortSlot)
			*longSlot, *shortSlot = uint16(at), uint16(at)

			if c.half(at+1-latest) == uint32(word>>8) {
				return at, at + 1, c.matchEnd(at+1+minMatch, latest, n), 0
			}
			if c.word(long) == word && long != 0 {
				if c.version >= V151 && ahead < minMatch {
					*c.longSlot(c.word(at+ahead), shift) = uint16(at + ahead)
				}
				return at, at, c.matchEnd(at+longMatch, at-long, n), at - long
			}
			if c.half(short) == uint32(word) && short != 0 {
				next, end := at+ahead, c.matchEnd(at+minMatch, at-short, n)
				longSlot = c.longSlot(c.word(next), shift)
				if long = int(*longSlot); ahead < minMatch {
					*longSlot = uint16(next)
				}
				if c.word(long) == c.word(next) && long != 0 {
					if longEnd := c.matchEnd(next+longMatch, next-long, n); c.version < V157 || longEnd-next > end-at {
						return at, next, longEnd, next - long
					}
				}
				return at, at, end, at - short
			}
		}
		if at < done+step<<8 {
			return 0, 0, 0, 0
		}
	}
}
