package smallzstd

import (
	"encoding/binary"
	"math/bits"
)

// The extra bits of each code for a count of literals, and for a match's length less 3 (3.1.1.3.2.1.1).
var (
	literalBits = [symbols]uint8{16: 1, 1, 1, 1, 2, 2, 3, 3, 4, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}
	lengthBits  = [symbols]uint8{32: 1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}
)

// lengthCodes has the code of each value below 128. From there on, each power of two has one code.
type lengthCodes [128]uint8

func (c *lengthCodes) fill(extraBits *[symbols]uint8) {
	for value, code := 0, uint8(0); value < len(c); code++ {
		for range 1 << extraBits[code] {
			c[value] = code
			value++
		}
	}
}

func (c *lengthCodes) of(value uint16) uint8 {
	if int(value) < len(c) {
		return c[value]
	}
	return c[len(c)-1] + uint8(bits.Len16(value>>7))
}

// coded is a sequence as it is written: three codes, and the extra bits of all three.
type coded struct {
	extra                               uint64
	literals, length, offset, extraSize uint8
}

// sequenceCoder writes the sequences section (3.1.1.3.2).
type sequenceCoder struct {
	literalCodes, lengthCodes  lengthCodes
	literals, lengths, offsets fseTable
	coded                      [len(matcher{}.sequences)]coded
	out                        buffer
}

// append needs at least minSequences.
func (c *sequenceCoder) append(dst []byte, sequences []sequence) []byte {
	all := c.code(sequences)
	const threeOwnTables = 2<<6 | 2<<4 | 2<<2
	dst = append(dst, byte(len(all)>>8|128), byte(len(all)), threeOwnTables)
	dst = c.literals.build(dst, 9, &c.out)
	dst = c.offsets.build(dst, 8, &c.out)
	dst = c.lengths.build(dst, 9, &c.out)

	// The decoder reads backwards, so the last sequence comes first.
	last := all[len(all)-1]
	literals, length, offset := c.literals.start(last.literals), c.lengths.start(last.length), c.offsets.start(last.offset)
	w := bitWriter{}.add(last.extra, last.extraSize).flush(&c.out)
	for i := len(all) - 2; i >= 0; i-- {
		s := &all[i]
		w, offset = c.offsets.encode(w, offset, s.offset)
		w, length = c.lengths.encode(w, length, s.length)
		w, literals = c.literals.encode(w, literals, s.literals)
		w = w.flush(&c.out).add(s.extra, s.extraSize).flush(&c.out)
	}
	w = w.addLow(length, c.lengths.log).addLow(offset, c.offsets.log).addLow(literals, c.literals.log)
	return append(dst, w.add(1, 1).close(&c.out)...)
}

// code finds each sequence's codes, and counts them.
func (c *sequenceCoder) code(sequences []sequence) []coded {
	if c.literalCodes[1] == 0 {
		c.literalCodes.fill(&literalBits)
		c.lengthCodes.fill(&lengthBits)
	}
	all := c.coded[:len(sequences)]
	previous := uint16(1)
	for i, s := range sequences {
		offset := s.distance + 3
		if s.distance == previous && s.literals > 0 {
			offset = 1 // the distance of the match before
		}
		previous = s.distance
		literalsCode, lengthCode, offsetCode := c.literalCodes.of(s.literals)%symbols, c.lengthCodes.of(s.length-3)%symbols, uint8(bits.Len16(offset|1)-1)
		c.literals.counts[literalsCode]++
		c.lengths.counts[lengthCode]++
		c.offsets.counts[offsetCode%symbols]++
		extra := bitWriter{}.addLow(uint32(s.literals), literalBits[literalsCode]).addLow(uint32(s.length-3), lengthBits[lengthCode]).addLow(uint32(offset), offsetCode)
		all[i] = coded{extra.pending, literalsCode, lengthCode, offsetCode, extra.size}
	}
	return all
}

// bitWriter is passed by value, which keeps it in registers. It has room for 56 bits after a flush.
type bitWriter struct {
	pending uint64
	size    uint8
	written int
}

// add needs a value that fits size bits.
func (w bitWriter) add(value uint64, size uint8) bitWriter {
	return bitWriter{w.pending | value<<(w.size&63), w.size + size, w.written}
}

func (w bitWriter) addLow(value uint32, size uint8) bitWriter {
	return w.add(uint64(value&(1<<(size&31)-1)), size)
}

func (w bitWriter) flush(out *buffer) bitWriter {
	binary.LittleEndian.PutUint64(out.step(w.written)[:], w.pending)
	return bitWriter{w.pending >> (w.size & 56), w.size & 7, w.written + int(w.size>>3)}
}

// close returns all that was written. If that has wrapped around in out, it is too long to be sent.
func (w bitWriter) close(out *buffer) []byte {
	w = w.add(0, 7).flush(out)
	return out[:min(w.written, len(out))]
}
