package smallzstd

import (
	"math"
	"slices"
	"sync"
)

// predefined returns the tables that a decoder knows without a description (3.1.1.3.2.2).
var predefined = sync.OnceValue(func() *[3]fseTable {
	tables := new([3]fseTable)
	build := func(number, log int, shares ...[]int) {
		d := distribution{log: log}
		copy(d.shares[:], slices.Concat(shares...))
		tables[number].build(d)
	}
	ones := func(n int) []int { return slices.Repeat([]int{1}, n) }
	rares := func(n int) []int { return slices.Repeat([]int{rare}, n) }
	twos := func(n int) []int { return slices.Repeat([]int{2}, n) }
	build(literalLengths, 6, []int{4, 3}, twos(11), ones(3), twos(9), []int{3, 2}, ones(5), rares(4))
	build(offsets, 5, ones(6), twos(3), ones(15), rares(5))
	build(matchLengths, 6, []int{1, 4, 3}, twos(6), ones(37), rares(7))
	return tables
})

// streamSequences keeps its tables from block to block. Every symbol has a share in
// them, so they can code any later block. The counts are halved at each review.
type streamSequences struct {
	sequenceWriter
	review schedule
}

func (c *streamSequences) reset() {
	clear(c.counts[:])
	clear(c.descriptions[:])
	c.tables, c.modes = *predefined(), [3]byte{modePredefined, modePredefined, modePredefined}
	c.review = schedule{interval: 32, longest: 2048}
}

func (c *streamSequences) unsentSize() int {
	return len(c.descriptions[literalLengths]) + len(c.descriptions[offsets]) + len(c.descriptions[matchLengths])
}

func (c *streamSequences) markSent() {
	for number, mode := range c.modes {
		if mode == modeDescribed {
			c.modes[number], c.descriptions[number] = modeRepeat, nil
		}
	}
}

func (c *streamSequences) append(dst []byte, sequences []sequence) []byte {
	coded := c.code(sequences)
	if c.review.due(len(coded)) {
		for number, log := range maxLogs {
			// Each block ends with a state of each table, so blocks of few sequences do better with few states.
			if len(coded) < 16 {
				log -= 2
			}
			c.reviewTable(number, log)
		}
	}
	return c.appendSection(dst, coded)
}

// reviewTable takes a new table if that would have saved its own size on the recent sequences.
func (c *streamSequences) reviewTable(number, log int) {
	counts := c.counts[number][:symbolCounts[number]]
	d := apportion(counts, log, 1)
	if 8*float64(len(d.describe(&c.buf)))+d.cost(counts) < c.tables[number].cost(counts) {
		c.setTable(number, d)
	}
	for i := range counts {
		counts[i] /= 2
	}
}

// cost returns the bits that are spent on symbols with these counts. Each must have a share.
func (d *distribution) cost(counts []int) (sum float64) {
	for symbol, count := range counts {
		if count > 0 {
			share := max(d.shares[symbol], 1) // a rare symbol has one state
			sum += float64(count) * (float64(d.log) - math.Log2(float64(share)))
		}
	}
	return sum
}
