// Package imagezstd compresses pages to the very frames that libzstd makes of
// them for a PostgreSQL server with wal_compression = zstd.
//
// RFC 8878 says how a frame is written, and leaves the matches and the entropy
// tables to the compressor. Those choices are part of our format, as
// docs/formats/zstd-images.md specifies them, and must never change.
package imagezstd

import (
	"encoding/binary"
	"math/bits"
)

var le = binary.LittleEndian

// MaxSize is the longest input: a whole page.
const MaxSize = 8192

// A Version stands for the releases of libzstd that make the same choices.
type Version uint8

// Each is named after the first of its releases. Their values reach disk.
const (
	V140 Version = iota
	V147         // no longer marks the rarest symbols of an FSE table as "less than 1"
	V151         // looks ahead as far as it skips, and sorts literals with quicksort
	V157         // keeps a short match if the long one after it is no longer
)

// A Compressor holds scratch memory. The zero value is ready to use.
type Compressor struct {
	version Version

	// Both are padded, so that they can be read and written by whole words.
	input, literals [MaxSize + wildCopy]byte
	literalCount    int

	// The latest position of each hash of 8 bytes, and of 4. Position 0 stands for none.
	long  [2 * MaxSize]uint16
	short [MaxSize]uint16

	sequences     [maxSequences]sequence
	sequenceCount int

	tables, predefined [3]fseTable
	stream             [streamSize + 8]byte
}

// Append appends the frame for src, of at most MaxSize bytes.
func (c *Compressor) Append(dst, src []byte, version Version) []byte {
	const magic, singleSegment, twoByteSize = 0xFD2FB528, 0x20, 0x40
	const lastBlock, compressedBlock = 1, 2 << 1
	if dst = le.AppendUint32(dst, magic); len(src) < 256 {
		dst = append(dst, singleSegment, byte(len(src)))
	} else {
		dst = le.AppendUint16(append(dst, singleSegment|twoByteSize), uint16(len(src)-256))
	}
	c.version = version
	c.parse(copy(c.input[:MaxSize], src))

	start, header := len(dst)+3, lastBlock|compressedBlock
	if dst = c.appendSequences(c.appendLiterals(append(dst, 0, 0, 0))); !worthwhile(len(dst)-start, len(src)) {
		dst, header = append(dst[:start], src...), lastBlock
	}
	appendNumber(dst[:start-3], header|(len(dst)-start)<<3, 3)
	return dst
}

// worthwhile reports whether libzstd saves enough to keep a coded form.
func worthwhile(coded, plain int) bool { return coded < plain-plain>>6-2 }

func appendNumber(dst []byte, n, size int) []byte {
	for i := range size {
		dst = append(dst, byte(n>>(8*i)))
	}
	return dst
}

// log2 rounds down.
func log2(n int) int { return bits.Len(uint(n)) - 1 }
