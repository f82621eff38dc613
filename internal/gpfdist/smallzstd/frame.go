// Package smallzstd writes zstd frames (RFC 8878) of a single small block.
//
// A segment takes at most 65,000 bytes in a block, and each block may go to
// another segment. Then every position fits 16 bits, the hash table fits the
// first-level cache, and no index needs a bounds check. A general encoder has
// none of that.
package smallzstd

import (
	"encoding/binary"

	"github.com/klauspost/compress/huff0"
)

const (
	// MaxSize is the most that a frame may hold.
	MaxSize = 65000
	// minSequences is how many matches pay for tables of their own. It also keeps
	// frames clear of the very short sections that old libzstd misreads.
	minSequences = 128
)

// Encoder holds the memory for one frame at a time. Its zero value is ready.
type Encoder struct {
	matcher
	huffman huff0.Scratch
	coder   sequenceCoder
}

// Append appends a frame without a checksum. If src is too long, has few
// repeats or does not shrink, it appends nothing and returns false.
func (e *Encoder) Append(dst, src []byte) (_ []byte, ok bool) {
	if len(src) > MaxSize {
		return dst, false
	}
	sequences, literals := e.parse(src)
	if len(sequences) < minSequences {
		return dst, false
	}
	const magic, singleSegmentWithSize16 = 0xFD2FB528, 0x60
	frame := append(binary.LittleEndian.AppendUint32(dst, magic), singleSegmentWithSize16)
	frame = binary.LittleEndian.AppendUint16(frame, uint16(len(src)-256))
	header := len(frame)
	frame = e.coder.append(e.appendLiterals(append(frame, 0, 0, 0), literals), sequences)
	size := len(frame) - header - 3
	if size >= len(src) {
		return dst, false
	}
	const lastCompressedBlock = 1 | 2<<1
	appendNumber(frame[:header], uint64(size)<<3|lastCompressedBlock, 3)
	return frame, true
}

// appendLiterals appends the literals section (3.1.1.3.1), with its longest form of header.
func (e *Encoder) appendLiterals(dst, literals []byte) []byte {
	const raw, compressed, longest = 0, 2, 3 << 2
	size := uint64(len(literals))
	e.huffman.Reuse = huff0.ReusePolicyNone
	coded, _, err := huff0.Compress4X(literals, &e.huffman)
	if err != nil { // they are too few, too varied or all the same
		return append(appendNumber(dst, raw|longest|size<<4, 3), literals...)
	}
	return append(appendNumber(dst, compressed|longest|size<<4|uint64(len(coded))<<22, 5), coded...)
}

// appendNumber appends the low bytes of n, the lowest first.
func appendNumber(dst []byte, n uint64, size int) []byte {
	for i := range size {
		dst = append(dst, byte(n>>(8*i)))
	}
	return dst
}
