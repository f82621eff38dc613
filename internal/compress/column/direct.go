package column

import "slices"

// This file codes columns without a Set, for a caller that has each of them
// whole and knows their lengths when it decodes. A long column is cut into blocks.

// AppendNumbers appends the code for numbers of width bytes, and overwrites them.
func (e *Encoder) AppendNumbers(dst []byte, values []uint64, width int) []byte {
	e.out, dst = dst, e.out
	for block := range slices.Chunk(values, maxBlockCount) {
		e.words.release(0)
		e.ints(block, width, anyTransform, 0)
	}
	e.out, dst = dst, e.out
	return dst
}

// AppendRows appends the code for rows of buf, which must have Slack bytes of capacity past them.
func (e *Encoder) AppendRows(dst, buf []byte, rows []Span) []byte {
	e.buf, e.out, dst = buf[:cap(buf)], dst, e.out
	for block := range slices.Chunk(rows, maxBlockCount) {
		e.words.release(0)
		e.rows(block, rowsPlan{content: Strings})
	}
	e.buf, e.out, dst = nil, dst, e.out
	return dst
}

// Begin starts on the columns in coded. After a fault, the calls that follow yield
// meaningless values and Err reports it.
func (d *Decoder) Begin(coded []byte) { d.in, d.failed = slices.Grow(coded, Slack), false }

// Count reads a varint that must not exceed limit.
func (d *Decoder) Count(limit int) int { return d.count(limit) }

// Numbers fills dst with numbers of width bytes.
func (d *Decoder) Numbers(dst []uint64, width int) {
	for block := range slices.Chunk(dst, maxBlockCount) {
		d.words.release(0)
		d.ints(block, width, 0)
	}
}

// Rows fills dst with rows that it appends to buf, which may grow to limit bytes.
// The rows lie within the result only if Err returns nil.
func (d *Decoder) Rows(dst []Span, buf []byte, limit int) []byte {
	if !d.require(len(buf) <= limit) {
		return buf
	}
	s := space{buf: buf[:cap(buf)], used: len(buf), limit: limit}
	for block := range slices.Chunk(dst, maxBlockCount) {
		d.parts.used, d.parts.limit = 0, maxDepth*(limit-s.used)
		d.rows(block, &s, 0)
	}
	return s.buf[:s.used]
}

// Rest returns the bytes that follow the columns read so far.
func (d *Decoder) Rest() []byte { return d.in }

// Err returns an error if a column since Begin was invalid.
func (d *Decoder) Err() error {
	if d.failed {
		return errCorrupt
	}
	return nil
}
