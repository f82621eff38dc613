package smallzstd

import "github.com/klauspost/compress/huff0"

// manyLiterals are worth a new table at once, if the one in use does not suit them.
const manyLiterals = 512

// streamLiterals keeps its Huffman table from block to block.
type streamLiterals struct {
	table, candidate *huff0.Scratch
	usable           bool   // table is built, and was worth its description
	unsent           []byte // its description, until the decoder has it

	counts [256]uint32 // halved at each review
	seen   [256]bool
	review schedule
}

// newHuffmanTable returns a table that changes only when it is built.
func newHuffmanTable() *huff0.Scratch { return &huff0.Scratch{Reuse: huff0.ReusePolicyMust} }

func (c *streamLiterals) reset() {
	*c = streamLiterals{table: c.table, candidate: c.candidate, review: schedule{interval: 64, longest: 16 << 10}}
}

func (c *streamLiterals) markSent() { c.unsent = nil }

// append appends a section, and reports whether that uses the table.
func (c *streamLiterals) append(dst, literals []byte) (_ []byte, huffman bool) {
	for _, b := range literals {
		c.counts[b]++
	}
	n := len(literals)
	due := c.review.due(n)
	if due {
		c.reviewTable()
	}
	coded := c.encode(literals)
	if coded == nil && !due && c.usable && n >= manyLiterals {
		c.reviewTable()
		coded = c.encode(literals)
	}
	if coded == nil {
		return appendRawLiterals(dst, literals), false
	}
	kind := uint64(literalsTreeless)
	if c.unsent != nil {
		kind = literalsWithTable
	}
	dst = appendHuffmanHeader(dst, kind, n, len(c.unsent)+len(coded))
	return append(append(dst, c.unsent...), coded...), true
}

// encode returns nil if the table lacks one of the literals, or does not shrink them.
func (c *streamLiterals) encode(literals []byte) []byte {
	if !c.usable || len(literals) <= longerHeader {
		return nil
	}
	coded := huffmanCode(literals, c.table)
	if len(literals) < fourStreams && len(c.unsent)+len(coded) >= fourStreams { // the header has no room for that size
		return nil
	}
	return coded
}

// reviewTable takes a new table if that would have saved its own size on the recent literals.
func (c *streamLiterals) reviewTable() {
	var weights [256]uint32
	raw, distinct := 0, 0
	for b, count := range c.counts {
		raw += int(count)
		if c.seen[b] = c.seen[b] || count > 0; c.seen[b] {
			weights[b] = 4*count + 1
			distinct++
		}
	}
	if distinct > len(weights)/2 { // the rest are likely to come too, and each would cost a table
		for b := range weights {
			weights[b] = max(weights[b], 1)
		}
	}
	current := raw
	if size := c.table.EstimateSize(&c.counts); c.usable && size >= 0 {
		current = min(raw, size)
	}
	// The library fails only for weights that it cannot describe, and those need no table.
	if c.candidate.BuildCTable(&weights) == nil {
		description, err := c.candidate.AppendTable(nil)
		if err == nil && len(description)+c.candidate.EstimateSize(&c.counts) < current {
			c.table, c.candidate, c.usable, c.unsent = c.candidate, c.table, true, description
		}
	}
	for b := range c.counts {
		c.counts[b] /= 2
	}
}
