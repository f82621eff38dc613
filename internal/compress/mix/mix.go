// Package mix codes symbols by what followed six contexts before. It is far stronger than zstd
// on short strings and on numbers, and far slower, so it is for the few columns that cost the most.
//
// Encoding and decoding are the same calls: each takes the value to encode, and returns the one
// that was decoded. docs/formats/mixing.md specifies them.
package mix

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// A Coder codes one stream at a time, and reuses its memory for the next.
type Coder struct {
	// Steps counts the digits that were coded, each of which takes about the same time.
	Steps int

	slots []slot
	shift uint32
	rates [256]int16
	tree  tree
	heads []uint32 // for Text

	// The range coder. code is the interval's start when encoding, and the distance from it when decoding.
	decoding    bool
	bytes       []byte
	code, width uint64
}

// Contexts predict a digit. Each is a result of Hash.
type Contexts [6]uint32

// Hash makes a context of v. The salt tells it from the other contexts.
func Hash(salt, v uint64) uint32 { return uint32((v<<3 + salt + 1) * 0x9E3779B97F4A7C15 >> 32) }

func (c *Coder) reset(count int) {
	slotBits := min(max(bits.Len(uint(count))+2, 10), 17)
	c.slots, c.shift = slices.Grow(c.slots[:0], 1<<slotBits)[:1<<slotBits], uint32(32-slotBits)
	clear(c.slots)
	for n := range c.rates {
		c.rates[n] = rateAfter(n)
	}
	c.code, c.width = 0, 1<<64-1
}

// Encode starts to append a stream to dst, for which Symbol may be given any of these symbols.
func (c *Coder) Encode(dst, symbols []byte) {
	c.reset(len(symbols))
	depths := depthsFor(symbols)
	c.tree.build(depths)
	c.decoding, c.bytes = false, append(append(dst, byte(len(depths))), depths...)
}

// Finish ends what Encode has started, and returns dst with the stream.
func (c *Coder) Finish() []byte {
	// The decoder reads zeros past the end, so the interval's low half can be left out.
	c.narrow(-c.code&(1<<32-1), 1)
	dst := c.bytes
	c.bytes = nil
	return dst
}

// Decode starts on a stream of count symbols, and reports whether its head is valid.
// Damage after that only yields other symbols.
func (c *Coder) Decode(coded []byte, count int) bool {
	if len(coded) == 0 || int(coded[0]) >= len(coded) || !c.tree.build(coded[1:][:coded[0]]) {
		return false
	}
	c.reset(count)
	c.decoding, c.bytes = true, coded[1+int(coded[0]):]
	c.code = c.word()<<32 | c.word()
	return true
}

func (c *Coder) word() uint64 {
	var word [4]byte
	c.bytes = c.bytes[copy(word[:], c.bytes):]
	return uint64(binary.BigEndian.Uint32(word[:]))
}

// narrow makes the interval a part of itself.
func (c *Coder) narrow(below, share uint64) {
	if c.decoding {
		c.code -= below
	} else if c.code += below; c.code < below {
		for i := len(c.bytes) - 1; ; i-- { // the carry
			if c.bytes[i]++; c.bytes[i] != 0 {
				break
			}
		}
	}
	if c.width = share; share >= 1<<32 {
		return
	}
	if c.width <<= 32; c.decoding {
		c.code = c.code<<32 | c.word()
	} else {
		c.bytes, c.code = binary.BigEndian.AppendUint32(c.bytes, uint32(c.code>>32)), c.code<<32
	}
}

// Bits codes a number of n bits, of which nothing is known.
func (c *Coder) Bits(v uint64, n uint) (coded uint64) {
	for n > 0 {
		size := min(n, 16)
		n -= size
		unit, part := c.width>>size, v>>n&(1<<size-1)
		if c.decoding {
			part = c.code / unit & (1<<size - 1)
		}
		c.narrow(part*unit, unit)
		coded |= part << n
	}
	return coded
}

// Digit codes a number below Base. Digits with the same contexts and node, which is below 256, learn together.
func (c *Coder) Digit(contexts *Contexts, node, digit uint32) uint32 {
	var below, share uint64
	if c.Steps++; c.decoding {
		digit = Base
	}
	if hasVectors {
		digit, below, share = stepAVX2(&c.slots[0], c.shift, contexts, node&255, &c.rates, c.width, c.code, digit)
	} else {
		digit, below, share = c.step(contexts, node&255, digit)
	}
	c.narrow(below, share)
	return digit
}

// Symbol codes a byte as one to three digits.
func (c *Coder) Symbol(contexts *Contexts, symbol byte) byte {
	next := uint32(firstNode)
	for path := uint32(c.tree.paths[symbol]); next >= firstNode; path >>= 4 {
		node := next - firstNode
		next = uint32(c.tree.next[node][c.Digit(contexts, node, path&15-1)])
	}
	return byte(next)
}
