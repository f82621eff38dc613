package imagelz

import "math/bits"

// In pglz a control byte tells, from its lowest bit up, which of the next eight
// items are matches. A literal is one byte. A match is two: the offset's high 4
// bits and the length less 3, then the offset's low 8 bits. If that makes the
// length 18, a third byte adds to it.
const (
	pglzMinMatch  = 3
	pglzLongMatch = 18
	pglzMaxMatch  = pglzLongMatch + 255
	pglzWindow    = 0x0FFF // offsets are below this
)

// appendPglz makes the choices of the server's default strategy.
func (c *Compressor) appendPglz(dst, src []byte) []byte {
	n := len(src)
	control, bit := 0, byte(0)
	for at := 0; at < n; bit <<= 1 {
		if bit == 0 {
			control, bit, dst = len(dst), 1, append(dst, 0)
		}
		length, offset := 0, 0
		if c.link(at) > at {
			length, offset = c.findMatch(at, min(n-at, pglzMaxMatch))
		}
		if length < pglzMinMatch {
			dst = append(dst, src[at])
			at++
			continue
		}
		dst[control] |= bit
		dst, at = appendMatch(dst, length, offset), at+length
	}
	return dst
}

func appendMatch(dst []byte, length, offset int) []byte {
	dst = append(dst, byte(offset>>8<<4|(min(length, pglzLongMatch)-pglzMinMatch)), byte(offset))
	if length >= pglzLongMatch {
		dst = append(dst, byte(length-pglzLongMatch))
	}
	return dst
}

// chain links each position to the latest earlier one with the same hash, or to
// one far outside the window. Links are stored plus pglzWindow, so that 0 is such a one.
func (c *Compressor) chain(n int, signed bool) {
	size := 512
	for limit := 128; n >= limit && size < hashSize; limit *= 2 {
		size *= 2
	}
	clear(c.latest[:size])
	charBits := 0xFF
	if signed {
		charBits = -1
	}
	char := func(at int) int { return int(int8(c.input[at&(MaxSize-1)])) & charBits }
	mask := (size - 1) & (hashSize - 1)
	link := func(at, hash int) {
		slot := &c.latest[hash&mask]
		c.previous[at&(MaxSize-1)], *slot = *slot, uint16(at+pglzWindow)
	}
	// Each byte enters the hash 2 bits further left than the next, and leaves it after 4 steps.
	at, hash := 0, char(0)<<4^char(1)<<2^char(2)
	for ; at+4 <= n; at++ {
		hash = hash<<2 ^ char(at+3)
		link(at, hash)
		hash ^= char(at) << 6
	}
	for ; at < n; at++ {
		link(at, char(at))
	}
}

// goodMatch is the length at which the server ends its search after each try:
// 128, then a tenth less each time, rounded up. So it ends at 9 and stays there.
var goodMatch = [...]uint8{
	128, 116, 105, 95, 86, 78, 71, 64, 58, 53, 48, 44, 40, 36, 33, 30, 27, 25, 23, 21, 19, 18, 17, 16, 15, 14, 13, 12, 11, 10, 9,
}

// findMatch tries the chain of a position from the latest on, and returns the first longest match.
func (c *Compressor) findMatch(at, limit int) (length, offset int) {
	if limit < pglzMinMatch {
		return 0, 0
	}
	// A better match must agree in the 3 bytes that end just past the best so far.
	const threeBytes = 1<<24 - 1
	length = pglzMinMatch - 1
	probe, link := uint32(c.word(at)), c.link(at)
	for _, good := range &goodMatch {
		if link <= at {
			return length, offset
		}
		earlier := link - pglzWindow
		if link = c.link(earlier); (uint32(c.word(earlier+length-2))^probe)&threeBytes == 0 {
			if n := c.matchLength(earlier, at, limit); n > length {
				length, offset, probe = n, at-earlier, uint32(c.word(at+n-2))
			}
		}
		if length >= int(good) {
			return length, offset
		}
	}
	return c.finishSearch(at, limit, length, offset)
}

// finishSearch does what going on to the end of a long chain would. The count of
// tries no longer matters, so it can follow the chain of the 4 bytes that end just
// past the best match instead, which every better one is on too, and which is shorter.
func (c *Compressor) finishSearch(at, limit, length, offset int) (int, int) {
	for improved := true; improved && length < min(limit, int(goodMatch[len(goodMatch)-1])); {
		improved = false
		shift := max(length-3, 0)
		for link := c.link(at + shift); link > at+shift && !improved; link = c.link(link - pglzWindow) {
			earlier := link - pglzWindow - shift
			if earlier < 0 {
				break
			}
			if n := c.matchLength(earlier, at, limit); n > length {
				length, offset, improved = n, at-earlier, true
			}
		}
	}
	return length, offset
}

func (c *Compressor) link(at int) int { return int(c.previous[at&(MaxSize-1)]) }

// DecompressPglz reports whether src decompresses to exactly the length of dst, which it fills.
func DecompressPglz(dst, src []byte) bool {
	at := 0
	for control := uint(1); len(src) > 0; control >>= 1 {
		if control == 1 {
			if control, src = uint(src[0])|0x100, src[1:]; len(src) == 0 {
				return false
			}
		}
		if control&1 == 0 {
			if at == len(dst) {
				return false
			}
			dst[at], src = src[0], src[1:]
			at++
			continue
		}
		if len(src) < 2 {
			return false
		}
		length, offset := int(src[0]&0x0F)+pglzMinMatch, int(src[0]>>4)<<8|int(src[1])
		if src = src[2:]; length == pglzLongMatch && len(src) > 0 {
			length, src = length+int(src[0]), src[1:]
		}
		if offset == 0 || offset > at || length > len(dst)-at {
			return false
		}
		if length <= 16 && offset >= length && at+16 <= len(dst) {
			*(*[16]byte)(dst[at:]) = *(*[16]byte)(dst[at-offset:])
			at += length
			continue
		}
		// A match may overlap itself, so it is copied in pieces that double.
		for from, end := at-offset, at+length; at < end; {
			at += copy(dst[at:end], dst[from:at])
		}
	}
	return at == len(dst)
}

// PglzKept reports whether the server would keep what pglz made of size bytes. It
// gives up unless it saves a quarter, and finds a match in its first 1,024 bytes of output.
func PglzKept(compressed []byte, size int) bool {
	const shortestInput, firstMatchBy, literalGroup = 32, 1024, 1 + 8
	if size < shortestInput || len(compressed) >= size*75/100 {
		return false
	}
	at := 0
	for at < len(compressed) && compressed[at] == 0 {
		at += literalGroup
	}
	return at < len(compressed) && at+1+bits.TrailingZeros8(compressed[at]) < firstMatchBy
}
