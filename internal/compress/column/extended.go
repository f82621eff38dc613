package column

import (
	"bytes"
	"slices"
)

// This file has the operations that only an Extended coder uses. Frames of the kind WAL and
// the link were released without them, so their readers would refuse them.

// pieceSize is the length of all but the last piece of bytesPieces. It reaches disk.
const pieceSize = 128 << 10

// extendedStrings codes the rows if one of the operations here suits them, and reports whether it did.
func (e *Encoder) extendedStrings(rows []Span, oneSize bool, look look, p rowsPlan) bool {
	if !oneSize {
		if p.may(rowsPartition) && (look.hasPattern() && e.partitionBySize(rows, p) || p.content == Structs && e.partitionFloats(rows, p)) {
			return true
		}
		return p.content == Strings && look.isText() && e.terminated(rows)
	}
	if !e.unrepeated(rows) {
		return false
	}
	e.entropyRows(rows)
	return true
}

// terminated codes rows as one text in which a zero ends each, unless a row has a zero.
// That costs less than a list of their sizes, since most matches then run on over a row's end.
func (e *Encoder) terminated(rows []Span) bool {
	const longRow = 256
	total := len(rows)
	for _, row := range rows {
		total += int(row.size)
	}
	if total > longRow*len(rows) || bytes.IndexByte(rows[len(rows)/2].In(e.buf), 0) >= 0 {
		return false
	}
	defer e.bytes.release(e.bytes.used)
	joined, at := e.bytes.take(total+Slack), 0
	for _, row := range rows {
		at += copyRow(joined[at:], e.buf, row) + 1
		joined[at-1] = 0
	}
	joined = joined[:total]
	if bytes.Count(joined, []byte{0}) != len(rows) {
		return false
	}
	e.op(rowsTerminated, uint64(total))
	e.rowText(joined, e.zstdFor(joined, len(rows)))
	return true
}

func (d *Decoder) terminated(dst []Span, s *space) {
	at, ok := d.reserve(s, d.number())
	if !ok {
		return
	}
	joined := s.buf[at:s.used]
	d.bytes(joined)
	for i := range dst {
		size := bytes.IndexByte(joined, 0)
		if size < 0 {
			d.failed = true
			return
		}
		dst[i], at, joined = Span{at, uint32(size)}, at+uint32(size)+1, joined[size+1:]
	}
	d.require(len(joined) == 0)
}

// unrepeated reports whether rows of one size have hardly any strings in common, as hashes
// and random keys do. zstd would search them long, and gain no more than an entropy coder.
func (e *Encoder) unrepeated(rows []Span) bool {
	const slotBits, leastRows, leastSize, longestSize = 13, 64, 16, 256
	size := rows[0].size
	if len(rows) < leastRows || size < leastSize || size > longestSize {
		return false
	}
	// The rows are probed at each of their words in turn, so that any part that repeats is met.
	slots, repeats := e.emptySlots(slotBits), 0
	for i, row := range rows {
		h := hash(le.Uint64(e.buf[row.at+min(uint32(i)*8%(size+7)&^7, size-8):]))
		if slot, check := &slots[h>>(64-slotBits)], uint16(h>>32); *slot != check {
			*slot = check
		} else if repeats++; 128*repeats > len(rows) {
			return false
		}
	}
	return true
}

// entropyRows is like concat, but does not look for repeated strings.
func (e *Encoder) entropyRows(rows []Span) {
	defer e.bytes.release(e.bytes.used)
	e.op(rowsConcat)
	joined := e.join(rows, e.sizes(rows))
	e.op(bytesPieces)
	for piece := range slices.Chunk(joined, pieceSize) {
		e.entropyCode(piece)
	}
}

func (d *Decoder) pieces(dst []byte) {
	for piece := range slices.Chunk(dst, pieceSize) {
		if d.require(len(d.in) > 0 && d.in[0] != bytesPieces) {
			d.bytes(piece)
		}
	}
}
