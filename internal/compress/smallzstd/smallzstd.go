// Package smallzstd writes Zstandard (RFC 8878) for two uses in which a general
// encoder spends much of its time on tables. Any decoder reads the result.
//
// A [FrameEncoder] makes a frame of one small block, and a [StreamEncoder] a frame
// of many, such as one that is flushed every few kilobytes. They share the writing of
// literals and sequences. Each has its own search for matches and its own choice of
// entropy tables, because only a stream has earlier blocks to draw on.
//
// Package imagezstd also writes zstd, and shares no code with this one. It must
// make the very bytes that libzstd makes, and stored files depend on that, whereas
// this package's output may change whenever that makes it smaller or faster.
package smallzstd

import "encoding/binary"

const (
	magic    = 0xFD2FB528
	maxBlock = 64 << 10
	// minMatch is the shortest match that is taken.
	minMatch = 4
	// maxSequences is too few to need a count of three bytes.
	maxSequences = maxBlock / minMatch

	wordSize = 8
	// copyStep is how many literals are copied at once, whether or not there are as many.
	copyStep = 16
)

// A block's header (3.1.1.2) has these bits, and the block's size above them.
const (
	blockHeaderSize = 3
	blockLast       = 1
	blockRaw        = 0 << 1
	blockCompressed = 2 << 1
)

var le = binary.LittleEndian

func appendBlockHeader(dst []byte, kind uint64, size int) []byte {
	return appendNumber(dst, kind|uint64(size)<<3, blockHeaderSize)
}

// appendNumber appends the low size bytes of n, the lowest first.
func appendNumber(dst []byte, n uint64, size int) []byte {
	for i := range size {
		dst = append(dst, byte(n>>(8*i)))
	}
	return dst
}
