package smallzstd

import "github.com/klauspost/compress/huff0"

// The types of a literals section.
const literalsRaw, literalsWithTable, literalsTreeless = 0, 2, 3

const (
	// longerHeader is what a short section's header grows by when it is coded.
	longerHeader = 2
	// manyLiterals are worth a new table at once, if the one in use does not suit them.
	manyLiterals = 512
	// From fourStreams literals on, the format has no single stream.
	fourStreams = 1024
)

// literalCoder writes the literals sections.
type literalCoder struct {
	table, candidate *huff0.Scratch
	usable           bool   // table is built, and was worth its description
	unsent           []byte // its description, until the decoder has it

	counts [256]uint32 // halved at each review
	seen   [256]bool
	review schedule
}

// newHuffmanTable returns a table that changes only when it is built.
func newHuffmanTable() *huff0.Scratch { return &huff0.Scratch{Reuse: huff0.ReusePolicyMust} }

func (c *literalCoder) reset() {
	*c = literalCoder{table: c.table, candidate: c.candidate, review: schedule{interval: 64, longest: 16 << 10}}
}

func (c *literalCoder) markSent() { c.unsent = nil }

// append appends a section, and reports whether that uses the table.
func (c *literalCoder) append(dst, literals []byte) (_ []byte, huffman bool) {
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
		switch {
		case n < 1<<5:
			dst = appendNumber(dst, literalsRaw|n<<3, 1)
		case n < 1<<12:
			dst = appendNumber(dst, literalsRaw|1<<2|n<<4, 2)
		default:
			dst = appendNumber(dst, literalsRaw|3<<2|n<<4, 3)
		}
		return append(dst, literals...), false
	}

	head, size := literalsTreeless|n<<4, len(c.unsent)+len(coded)
	if c.unsent != nil {
		head = literalsWithTable | n<<4
	}
	switch {
	case n < fourStreams:
		dst = appendNumber(dst, head|size<<14, 3)
	case max(n, size) < 1<<14:
		dst = appendNumber(dst, head|2<<2|size<<18, 4)
	default:
		dst = appendNumber(dst, head|3<<2|size<<22, 5)
	}
	return append(append(dst, c.unsent...), coded...), true
}

// encode returns nil if the table lacks one of the literals, or does not shrink them.
func (c *literalCoder) encode(literals []byte) []byte {
	if !c.usable || len(literals) <= longerHeader {
		return nil
	}
	single, compress := len(literals) < fourStreams, huff0.Compress4X
	if single {
		compress = huff0.Compress1X
	}
	coded, _, err := compress(literals, c.table)
	switch {
	case err != nil, len(coded)+longerHeader > len(literals):
		return nil
	case single && len(c.unsent)+len(coded) >= fourStreams: // the header has no room for that size
		return nil
	}
	return coded
}

// reviewTable takes a new table if that would have saved its own size on the recent literals.
func (c *literalCoder) reviewTable() {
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
