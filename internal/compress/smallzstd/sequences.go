package smallzstd

import (
	"math/bits"
	"slices"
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

// A sequence is the lengths of some literals and of a match, and the value that stands for its offset.
type sequence struct{ literals, match, offset uint32 }

// A codedSequence has a code for each number, and the bits that the codes leave open.
type codedSequence struct {
	extra     uint64
	extraBits uint8 // at most 16 for each length, and WindowLog for the offset
	codes     [3]uint8
}

func (c *codedSequence) set(s sequence) {
	literalCode, literalExtra := uint8(s.literals), uint8(0)
	if s.literals >= 16 {
		literalCode, literalExtra = lengthCode(int(s.literals), 16)
	}
	s.match -= 3
	matchCode, matchExtra := uint8(s.match), uint8(0)
	if s.match >= 32 {
		matchCode, matchExtra = lengthCode(int(s.match), 32)
	}
	offsetExtra := uint8(bits.Len32(s.offset) - 1)
	low := func(n uint32, count uint8) uint64 { return uint64(n) & (1<<(count&63) - 1) }
	c.extra = low(s.literals, literalExtra) | (low(s.match, matchExtra)|low(s.offset, offsetExtra)<<(matchExtra&63))<<(literalExtra&63)
	c.extraBits = literalExtra + matchExtra + offsetExtra
	c.codes[literalLengths], c.codes[offsets], c.codes[matchLengths] = literalCode, offsetExtra, matchCode
}

// lengthCode returns the code of a length from direct on, below which each has a code of its own.
// Each code starts at a multiple of its range, so its extra bits are the length's lowest.
func lengthCode(n, direct int) (code, extraBits uint8) {
	above, log := n-direct, bits.Len(uint(n))-1
	switch {
	case above < 8:
		return uint8(direct + above/2), 1
	case above < 16:
		return uint8(direct + 2 + above/4), 2
	case above < 32:
		return uint8(direct + 4 + above/8), 3
	case direct == 16 && n < 64:
		return 24, 4
	case direct == 16:
		return uint8(19 + log), uint8(log)
	case n < 96:
		return uint8(36 + n/16), 4
	case n < 128:
		return 42, 5
	}
	return uint8(36 + log), uint8(log)
}

// predefined returns the tables that a decoder knows without a description.
var predefined = sync.OnceValue(func() *[3]fseTable {
	tables := new([3]fseTable)
	ones := func(n int) []int { return slices.Repeat([]int{1}, n) }
	rares := func(n int) []int { return slices.Repeat([]int{rare}, n) }
	twos := func(n int) []int { return slices.Repeat([]int{2}, n) }
	tables[literalLengths].build(slices.Concat([]int{4, 3}, twos(11), ones(3), twos(9), []int{3, 2}, ones(5), rares(4)), 6)
	tables[offsets].build(slices.Concat(ones(6), twos(3), ones(15), rares(5)), 5)
	tables[matchLengths].build(slices.Concat([]int{1, 4, 3}, twos(6), ones(37), rares(7)), 6)
	return tables
})

// sequenceCoder writes the sequences sections.
type sequenceCoder struct {
	tables [3]fseTable
	modes  [3]byte
	unsent [3][]byte // the descriptions of the tables in modeDescribed

	counts [3][maxSymbols]int // halved at each review
	review schedule

	coded []codedSequence
}

func (c *sequenceCoder) reset() {
	*c = sequenceCoder{coded: c.coded, tables: *predefined(), modes: [3]byte{modePredefined, modePredefined, modePredefined}}
	c.review = schedule{interval: 32, longest: 2048}
}

func (c *sequenceCoder) unsentSize() int {
	return len(c.unsent[literalLengths]) + len(c.unsent[offsets]) + len(c.unsent[matchLengths])
}

func (c *sequenceCoder) markSent() {
	for i, mode := range c.modes {
		if mode == modeDescribed {
			c.modes[i], c.unsent[i] = modeRepeat, nil
		}
	}
}

func (c *sequenceCoder) append(dst []byte, all []sequence) []byte {
	if len(all) >= 128 {
		dst = append(dst, byte(128+len(all)>>8))
	}
	if dst = append(dst, byte(len(all))); len(all) == 0 {
		return dst
	}
	c.coded = slices.Grow(c.coded[:0], len(all))[:len(all)]
	for i, s := range all {
		c.coded[i].set(s)
		codes := &c.coded[i].codes
		c.counts[literalLengths][codes[literalLengths]%maxSymbols]++
		c.counts[offsets][codes[offsets]%maxSymbols]++
		c.counts[matchLengths][codes[matchLengths]%maxSymbols]++
	}
	if c.review.due(len(all)) {
		// Each block ends with a state of each table, so blocks of few sequences do better with few states.
		log := 9
		if len(all) < 16 {
			log = 7
		}
		c.reviewTable(literalLengths, 36, log)
		c.reviewTable(offsets, WindowLog+1, log-1)
		c.reviewTable(matchLengths, 53, log)
	}
	dst = append(dst, c.modes[literalLengths]<<6|c.modes[offsets]<<4|c.modes[matchLengths]<<2)
	for _, description := range c.unsent {
		dst = append(dst, description...)
	}
	return c.appendStream(dst, c.coded)
}

// reviewTable takes a new table if that would have saved its own size on the recent sequences.
func (c *sequenceCoder) reviewTable(number, symbols, log int) {
	counts := c.counts[number][:symbols]
	shares := apportion(make([]int, 0, maxSymbols), counts, log)
	description := describe(shares, log)
	if t := &c.tables[number]; 8*float64(len(description))+cost(counts, shares, log) < cost(counts, t.shares[:], t.log) {
		t.build(shares, log)
		c.modes[number], c.unsent[number] = modeDescribed, description
	}
	for i := range counts {
		counts[i] /= 2
	}
}

// appendStream writes the last sequence first, because a decoder reads from the end.
func (c *sequenceCoder) appendStream(dst []byte, all []codedSequence) []byte {
	const mostBytes = 10 // of a sequence: 26 bits of states, and 53 extra
	dst = slices.Grow(dst, mostBytes*len(all)+2*wordSize)
	buf, w := dst[:cap(dst)], bitWriter{size: len(dst)}
	ll, of, ml := &c.tables[literalLengths], &c.tables[offsets], &c.tables[matchLengths]
	s := &all[len(all)-1]
	llState, ofState, mlState := ll.first(s.codes[literalLengths]), of.first(s.codes[offsets]), ml.first(s.codes[matchLengths])
	w = w.add(s.extra, uint(s.extraBits)).flush(buf)
	for i := len(all) - 2; i >= 0; i-- {
		s = &all[i]
		w = w.add(of.step(&ofState, s.codes[offsets]))
		w = w.add(ml.step(&mlState, s.codes[matchLengths]))
		w = w.add(ll.step(&llState, s.codes[literalLengths])).flush(buf)
		w = w.add(s.extra, uint(s.extraBits)).flush(buf)
	}
	w = w.add(ml.last(mlState)).add(of.last(ofState)).add(ll.last(llState))
	return w.add(1, 1).finish(buf) // the mark by which the decoder finds the last bit
}
