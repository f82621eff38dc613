package mix

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
)

// longMatch is the length from which the rest of a match is coded by its length, which is quicker.
const longMatch = 16

// A half is one of the two parts of a text. They take turns, so that the
// memory which one needs next is fetched while the other is coded.
type half struct {
	at, end  int
	recent   uint64 // the last 8 bytes, the latest in the lowest bits
	contexts Contexts
	head     *uint32 // where the last 4 bytes ended the last time
	match
}

// match is a place that was coded before, and came after the same bytes as the present one.
type match struct {
	from           int // 0 if there is none
	length, misses int
}

// Text codes all the symbols of a stream. Its contexts are the last 0 to 4 bytes, and the byte that a match expects.
// For decoding it overwrites text.
func (c *Coder) Text(text []byte) {
	c.heads = slices.Grow(c.heads[:0], len(c.slots)/2)[:len(c.slots)/2]
	clear(c.heads)
	middle := len(text) / 2
	first, second := &half{end: middle}, &half{at: middle, end: len(text)}
	c.lookAhead(first)
	c.lookAhead(second)
	for first.at < first.end || second.at < second.end {
		for _, h := range [...]*half{first, second} {
			if h.at == h.end {
				continue
			}
			c.findMatch(text, h)
			limit := second.at // of what has been coded, in the half that the match lies in
			if h.from < middle {
				limit = first.at
			}
			if h.from >= limit {
				h.match = match{}
			}
			if h.length >= longMatch {
				c.restOfMatch(text, h, limit)
			} else {
				c.next(text, h)
			}
			c.lookAhead(h)
		}
	}
}

func (c *Coder) lookAhead(h *half) {
	h.contexts[0], h.contexts[1], h.contexts[2] = Hash(0, 0), Hash(1, h.recent&0xFF), Hash(2, h.recent&0xFFFF)
	h.contexts[3], h.contexts[4] = Hash(3, h.recent&0xFFFFFF), Hash(4, h.recent&0xFFFFFFFF)
	h.head = &c.heads[h.contexts[4]>>(c.shift+1)]
	if hasVectors {
		prefetchAVX2(&c.slots[0], c.shift, &h.contexts, h.head)
	}
}

func (c *Coder) findMatch(text []byte, h *half) {
	// The 8 bytes before a place have been coded, unless it is near the start of its half.
	if other := int(*h.head); h.length < 8 && other >= 8 && uint(other-len(text)/2) >= 8 {
		if length := bits.TrailingZeros64(h.recent^binary.BigEndian.Uint64(text[other-8:])) / 8; length > h.length {
			h.match = match{from: other, length: length}
		}
	}
	*h.head = uint32(h.at)
}

// next codes one byte.
func (c *Coder) next(text []byte, h *half) {
	var expected uint32
	if h.from > 0 {
		expected = uint32(c.tree.paths[text[h.from]])
	}
	next, trust := uint32(firstNode), uint64(h.length<<7|h.misses<<4)
	for path := uint32(c.tree.paths[text[h.at]]); next >= firstNode; path >>= 4 {
		h.contexts[5] = Hash(5, trust|uint64(expected&15))
		digit := c.Digit(&h.contexts, next-firstNode, path&15-1)
		if next = uint32(c.tree.next[next-firstNode][digit]); digit+1 != expected&15 {
			expected = 0
		}
		expected >>= 4
	}
	if c.decoding {
		text[h.at] = byte(next)
	}
	h.at, h.recent = h.at+1, h.recent<<8|uint64(next)
	// A match that fails goes on, since often only one byte differs.
	if h.from > 0 {
		if h.length++; text[h.from] != byte(next) {
			h.length, h.misses = 0, min(h.misses+1, 3)
		}
		h.from++
	}
}

// restOfMatch codes, as one digit, for how many more bytes a match goes on. It reads only before limit.
func (c *Coder) restOfMatch(text []byte, h *half, limit int) {
	const longest = Base - 1
	offer := text[h.from:min(limit, h.from+longest, h.from+h.end-h.at)]
	// A match tends to end with its row.
	kind := uint64(len(offer)<<4|(bytes.IndexByte(offer, 0)+1)) << 40
	for k := range h.contexts {
		h.contexts[k] = Hash(uint64(k), kind)
	}
	h.contexts[0], h.contexts[1] = Hash(0, kind|uint64(min(h.length, 255))), Hash(1, kind|h.recent&0xFFFFFFFF)
	n := 0
	for !c.decoding && n < len(offer) && text[h.at+n] == offer[n] {
		n++
	}
	n = min(int(c.Digit(&h.contexts, 0, uint32(n))), len(offer))
	for _, b := range offer[:n] {
		h.recent = h.recent<<8 | uint64(b)
	}
	if c.decoding {
		copy(text[h.at:], offer[:n])
	}
	if h.at, h.from, h.length = h.at+n, h.from+n, h.length+n; n < len(offer) {
		// The next byte is sure to differ, which a length of 8 or more keeps findMatch from forgetting.
		h.length, h.misses = longMatch-1, 4
	}
}
