package smallzstd

import (
	"math/bits"
	"sync"
)

// The three numbers of a sequence, in the order of their tables.
const (
	literalLengths = iota
	offsets
	matchLengths
)

// The modes of a table in a block.
const modePredefined, modeDescribed, modeRepeat = 0, 2, 3

var (
	// symbolCounts says how many codes each number can have here.
	symbolCounts = [3]int{literalLengths: 36, offsets: WindowLog + 1, matchLengths: 53}
	// maxLogs gives the largest tables that the format allows.
	maxLogs = [3]int{literalLengths: 9, offsets: 8, matchLengths: 9}
)

// A sequence is some literals and then a match, as the format counts them. Both lengths
// fit 16 bits, because a block has at most maxBlock bytes and a match at least minMatch.
type sequence struct {
	literals uint16
	match    uint16 // its length less matchBias
	offset   uint32 // 1 to 3 for a recent offset, or else the offset plus offsetBias
}

const matchBias, offsetBias = 3, 3

// lengthCodes gives the codes of one of the two lengths (3.1.1.3.2.1.1).
type lengthCodes struct {
	// Each code starts at a multiple of its range, so its extra bits are the length's lowest.
	extraBits [maxSymbols]uint8
	short     [128]uint8 // beyond these lengths, each power of two has one code
}

var allLengthCodes = sync.OnceValue(func() *[2]lengthCodes {
	all := &[2]lengthCodes{
		{extraBits: [maxSymbols]uint8{16: 1, 1, 1, 1, 2, 2, 3, 3, 4, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}},
		{extraBits: [maxSymbols]uint8{32: 1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}},
	}
	for i := range all {
		c := &all[i]
		for length, code := 0, uint8(0); length < len(c.short); code++ {
			for range 1 << c.extraBits[code] {
				c.short[length] = code
				length++
			}
		}
	}
	return all
})

func (c *lengthCodes) of(length uint16) uint8 {
	if int(length) < len(c.short) {
		return c.short[length]
	}
	return c.short[len(c.short)-1] + uint8(bits.Len16(length>>7))
}

// A codedSequence has a code for each number, and the bits that the codes leave open.
type codedSequence struct {
	extra                   uint64
	extraBits               uint8 // at most 15 for each length, and WindowLog for the offset
	literals, offset, match uint8
}

// sequenceWriter writes a sequences section (3.1.1.3.2). Between code and appendSection,
// its owner sees to it that the tables have a share for each code.
type sequenceWriter struct {
	counts       [3][maxSymbols]int // code adds to them
	tables       [3]fseTable
	modes        [3]byte
	descriptions [3][]byte // empty unless the mode is modeDescribed

	coded [maxSequences]codedSequence
	buf   bitBuffer
}

// code finds the codes of the sequences, and counts them. Its result is valid until the next call.
func (c *sequenceWriter) code(sequences []sequence) []codedSequence {
	all, lengths := c.coded[:len(sequences)], allLengthCodes()
	literalCodes, matchCodes := &lengths[0], &lengths[1]
	for i, s := range sequences {
		literals, match := literalCodes.of(s.literals)%maxSymbols, matchCodes.of(s.match)%maxSymbols
		offset := uint8(bits.Len32(s.offset|1)-1) % maxSymbols
		c.counts[literalLengths][literals]++
		c.counts[offsets][offset]++
		c.counts[matchLengths][match]++
		extra := bitWriter{}.addLow(uint32(s.literals), literalCodes.extraBits[literals]).
			addLow(uint32(s.match), matchCodes.extraBits[match]).addLow(s.offset, offset)
		all[i] = codedSequence{extra.bits, extra.count, literals, offset, match}
	}
	return all
}

// setTable makes the next section describe a new table for one of the numbers.
func (c *sequenceWriter) setTable(number int, d distribution) {
	c.tables[number].build(d)
	c.modes[number], c.descriptions[number] = modeDescribed, append(c.descriptions[number][:0], d.describe(&c.buf)...)
}

func (c *sequenceWriter) appendSection(dst []byte, all []codedSequence) []byte {
	if len(all) >= 128 {
		dst = append(dst, byte(128+len(all)>>8))
	}
	if dst = append(dst, byte(len(all))); len(all) == 0 {
		return dst
	}
	dst = append(dst, c.modes[literalLengths]<<6|c.modes[offsets]<<4|c.modes[matchLengths]<<2)
	for _, description := range c.descriptions {
		dst = append(dst, description...)
	}
	return append(dst, c.bitstream(all)...)
}

// bitstream writes the last sequence first, because a decoder reads from the end.
func (c *sequenceWriter) bitstream(all []codedSequence) []byte {
	last := all[len(all)-1]
	literals, offset, match := c.tables[literalLengths].first(last.literals), c.tables[offsets].first(last.offset), c.tables[matchLengths].first(last.match)
	w := bitWriter{}.add(last.extra, last.extraBits).flush(&c.buf)
	for i := len(all) - 2; i >= 0; i-- {
		s := &all[i]
		w, offset = c.tables[offsets].step(w, offset, s.offset)
		w, match = c.tables[matchLengths].step(w, match, s.match)
		w, literals = c.tables[literalLengths].step(w, literals, s.literals)
		w = w.flush(&c.buf).add(s.extra, s.extraBits).flush(&c.buf)
	}
	w = w.addLow(match, uint8(c.tables[matchLengths].log))
	w = w.addLow(offset, uint8(c.tables[offsets].log))
	w = w.addLow(literals, uint8(c.tables[literalLengths].log))
	return w.add(1, 1).finish(&c.buf) // the mark by which the decoder finds the last bit
}
