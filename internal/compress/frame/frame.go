// Package frame reads and writes the container of a pgcinch file: a header,
// frames with their lengths and checksums, and an end. It does not look into a
// frame's payload. docs/formats/wal-file.md specifies it.
package frame

import (
	"errors"
	"hash/crc32"
)

// These values reach disk.
const (
	magic = "\xC1NCH"
	// Version is that of the container. A new kind of frame does not change it.
	Version = 1

	// featureDictionary is reserved for files that need a dictionary or an earlier segment.
	featureDictionary = 0x01

	// MaxSize is the most original bytes that a frame can hold.
	MaxSize = 16 << 20
	// maxStoredSize leaves room for a frame that grew; no encoder comes near it.
	maxStoredSize = 8 * MaxSize
)

// Kind says how a payload is coded. A kind never changes: a better coding is a new kind.
type Kind uint8

// The kinds.
const (
	kindEnd Kind = 0 // marks the end of a file
	Zstd    Kind = 1
	WAL     Kind = 2
	WAL2    Kind = 3
)

// The errors of a Reader, which package walcodec documents and exports.
var (
	ErrFormat      = errors.New("not a pgcinch file")
	ErrUnsupported = errors.New("unsupported pgcinch file")
	ErrCorrupt     = errors.New("damaged pgcinch file")
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A Frame is a stretch of the input that is coded on its own.
type Frame struct {
	Kind     Kind
	Size     int    // of the original bytes
	ZeroTail int    // how many of them, at the end, are zeros that the payload leaves out
	Digest   uint64 // XXH64 of the original bytes before the zero tail
	Payload  []byte

	Offset int64 // where the frame began in a Reader's input
}
