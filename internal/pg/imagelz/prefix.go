package imagelz

import "math/bits"

// pglzItems walks the matches of pglz's output.
type pglzItems struct {
	src     []byte
	read    int
	control uint // the bits that are left, and a 1 above them

	// The match starts at an offset of the plain bytes, after some literals.
	at, literals, length, distance int
}

// nextMatch reports whether there is another whole match, and whether it is valid.
func (p *pglzItems) nextMatch() bool {
	p.at, p.literals = p.at+p.length, 0
	for {
		n := bits.TrailingZeros(max(p.control, 1))
		p.read, p.literals, p.control = p.read+n, p.literals+n, p.control>>(n&15)
		if p.read+2 > len(p.src) {
			return false
		} else if p.control > 1 {
			break
		}
		p.control, p.read = uint(p.src[p.read])|0x100, p.read+1
	}
	item := p.src[p.read:]
	p.length, p.distance = int(item[0]&0x0F)+pglzMinMatch, int(item[0]>>4)<<8|int(item[1])
	if p.read += 2; p.length == pglzLongMatch {
		if len(item) < 3 {
			return false
		}
		p.length, p.read = p.length+int(item[2]), p.read+1
	}
	p.at, p.control = p.at+p.literals, p.control>>1
	return p.distance > 0 && p.distance <= p.at
}

// PglzPrefix measures the longest start of src that is valid, ends with a match, and holds at most limit bytes.
func PglzPrefix(src []byte, limit int) (used, size int) {
	for p := (pglzItems{src: src}); p.nextMatch() && p.at+p.length <= limit; {
		used, size = p.read, p.at+p.length
	}
	return used, size
}

// LZ4Prefix is like PglzPrefix. That start is a valid block once a zero is appended to it.
func LZ4Prefix(src []byte, limit int) (used, size int) {
	at := 0
	length := func(n int) int {
		for more := n == 15; more; at++ {
			if more = at < len(src); more {
				n, more = n+int(src[at]), src[at] == 255
			}
		}
		return n
	}
	for at < len(src) {
		token := int(src[at])
		at++
		literals := length(token >> 4)
		if at += literals + 2; at > len(src) {
			break
		}
		distance := int(le.Uint16(src[at-2:]))
		end := size + literals + lz4MinMatch + length(token&15)
		if at > len(src) || distance == 0 || distance > size+literals || end > limit {
			break
		}
		used, size = at, end
	}
	return used, size
}
