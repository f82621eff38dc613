// Package column turns groups of numbers and rows into coded bytes, and back.
//
// A caller puts values into the groups of a Set, and later takes them out in
// the same order. In between, groups are cut into blocks, and each block is
// coded by a tree of operations. The encoder chooses the tree from a sample;
// the decoder only interprets it. docs/formats/columns.md specifies the operations.
package column

import (
	"encoding/binary"
	"errors"

	"github.com/pgcinch/pgcinch/internal/sys/simd"
)

var le = binary.LittleEndian

// These values reach disk.
const (
	// maxBlockCount is the most values or rows that a block may have.
	maxBlockCount = 1 << 16
	// maxDepth is how deep operations on numbers may nest, and those on rows.
	maxDepth = 10
	// maxClasses is the most parts of a partition.
	maxClasses = 255
	// maxFields is the most fields of a layout.
	maxFields = 4096
	// maxBitmapSize is the longest bitmap of a layout, in bytes.
	maxBitmapSize = 512
	// maxGroups is the most groups of numbers, and of rows, that a Set may have.
	maxGroups = 1 << 18
)

// Operations on a string of bytes.
const (
	bytesRaw = iota
	bytesHuffman
	bytesFSE
	bytesZstd
	bytesPieces // only if Extended
	bytesMixed  // only if Extended
	bytesPlanes // only if Extended
)

// Operations on a column of numbers.
const (
	intsConstant = iota
	intsRaw
	intsBytes
	intsBins
	intsScale
	intsDelta
	intsSplit
	intsDictionary
	intsSparse
	intsRuns
	intsMixed    // only if Extended
	intsSigned   // only if Extended
	intsDecimal  // only if Extended
	intsRelative // only if Extended, for a field of a layout
)

// Operations on a column of rows.
const (
	rowsConcat = iota
	rowsNumbers
	rowsDictionary
	rowsFront
	rowsPartition
	rowsLayout
	rowsTerminated // from here on, only if Extended
	rowsChunks
	rowsValues
	rowsNumbered
	rowsPredicted // this and the next only for a field of a layout
	rowsQuoting
)

// Widths, in bytes, of the numbers that operations use themselves.
const (
	indexWidth  = 2 // positions within a block
	lengthWidth = 4
)

var errCorrupt = errors.New("a column does not follow its plan")

// Span is a row: a place in a buffer that the context names.
type Span struct{ at, size uint32 }

// SpanOf returns the place of size bytes that start at an offset.
func SpanOf(at, size int) Span { return Span{uint32(at), uint32(size)} }

// In returns the row's bytes.
func (s Span) In(buf []byte) []byte { return buf[s.at:][:s.size] }

func (s Span) end() uint32 { return s.at + s.size }

// Slack is how many bytes past its last row a buffer of rows must have, so
// that fields can be read by whole words and vectors.
const Slack = simd.Window

func widthMask(width int) uint64 { return ^uint64(0) >> (64 - 8*uint(width)) }

// Zigzag folds a difference so that small ones of either sign become small numbers.
func Zigzag(difference uint32) uint32 { return difference<<1 ^ uint32(int32(difference)>>31) }

// Unzigzag undoes Zigzag.
func Unzigzag(folded uint32) uint32 { return folded>>1 ^ -(folded & 1) }
