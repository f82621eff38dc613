// Package smallzstd writes a Zstandard stream (RFC 8878) that is flushed every few
// kilobytes, as a log's is. Any decoder reads it.
//
// A general encoder fits new entropy tables to each block, and has a megabyte of
// hash tables, which leave the processor's cache between flushes. This one keeps
// its entropy tables until others would pay for their description, and its hash
// tables are small.
package smallzstd

import (
	"encoding/binary"
	"slices"
)

const (
	// WindowLog gives the window that the frame's header must state, at least.
	WindowLog = 21

	maxBlock        = 64 << 10 // so there are too few sequences to need a count of three bytes
	blockHeaderSize = 3
	blockRaw        = 0
	blockCompressed = 2
)

var le = binary.LittleEndian

// Encoder writes the blocks of a frame that never ends, without the frame's
// header. It serves one goroutine.
type Encoder struct {
	matcher   matcher
	literals  literalCoder
	sequences sequenceCoder
}

// NewEncoder returns an Encoder at the start of a frame.
func NewEncoder() *Encoder {
	e := &Encoder{}
	e.literals.table, e.literals.candidate = newHuffmanTable(), newHuffmanTable()
	e.Reset()
	return e
}

// Reset starts another frame.
func (e *Encoder) Reset() {
	e.matcher.reset()
	e.literals.reset()
	e.sequences.reset()
}

// Append appends whole blocks that hold src to dst.
func (e *Encoder) Append(dst, src []byte) []byte {
	for block := range slices.Chunk(src, maxBlock) {
		dst = e.appendBlock(dst, block)
	}
	return dst
}

func (e *Encoder) appendBlock(dst, src []byte) []byte {
	start, repeats := len(dst), e.matcher.repeats
	literals, sequences := e.matcher.parse(src)
	dst, huffman := e.literals.append(appendNumber(dst, 0, blockHeaderSize), literals)
	dst = e.sequences.append(dst, sequences)
	size := len(dst) - start - blockHeaderSize
	tables := 0 // their descriptions are paid for by later blocks too
	if huffman {
		tables += len(e.literals.unsent)
	}
	if len(sequences) > 0 {
		tables += e.sequences.unsentSize()
	}
	if size-tables >= len(src) {
		// A decoder learns neither offsets nor tables from a raw block.
		e.matcher.repeats = repeats
		return append(appendNumber(dst[:start], blockRaw<<1|len(src)<<3, blockHeaderSize), src...)
	}
	if huffman {
		e.literals.markSent()
	}
	if len(sequences) > 0 {
		e.sequences.markSent()
	}
	appendNumber(dst[:start], blockCompressed<<1|size<<3, blockHeaderSize)
	return dst
}

// appendNumber appends the low size bytes of n.
func appendNumber(dst []byte, n, size int) []byte {
	for i := range size {
		dst = append(dst, byte(n>>(8*i)))
	}
	return dst
}

// schedule says when an entropy table is reviewed: soon at first, and then less and less often.
type schedule struct{ waited, interval, longest int }

// due counts n more symbols.
func (s *schedule) due(n int) bool {
	if s.waited += n; s.waited < s.interval {
		return false
	}
	s.waited, s.interval = 0, min(2*s.interval, s.longest)
	return true
}
