// Package pack codes a run of WAL segments as one stream, in which a page's first
// image is whole and each later one costs only what no record has told.
//
// Any bytes round-trip. A pack is read from its start, so a damaged byte loses its own
// segment and the later ones. docs/formats/pack.md specifies the format.
package pack

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
)

var le = binary.LittleEndian

// These values reach disk.
const (
	// Magic is how a pack starts.
	Magic = "\xC1NCP"
	// Version is that of the packs which a Writer makes.
	Version = 1

	maxName  = 255
	maxFrame = 16 << 20 // of the original bytes
	// maxBody leaves room for a frame that grew; no encoder comes near it.
	maxBody = 8 * maxFrame
)

// The errors of a Reader.
var (
	// ErrCorrupt means that a pack is damaged or cut short.
	ErrCorrupt = errors.New("damaged pack")
	// ErrUnsupported means that a pack needs a newer release.
	ErrUnsupported = errors.New("unsupported pack")
	// ErrNotInPack means that a sound pack has no segment of the name.
	ErrNotInPack = errors.New("not in the pack")
)

// head is how the body of a frame starts. The name, the records and the pages follow.
type head struct {
	Modelled    bool // or else the records are a zstd frame, and there are no pages
	Last        bool // of its segment
	NameSize    uint8
	Size        uint32 // of the original bytes
	ZeroTail    uint32 // how many of them, at the end, are zeros that are left out
	RecordsSize uint32
	Digest      uint64 // XXH64 of the original bytes before the zero tail
}

// extend returns the check of a frame, given that of the frame before.
func extend(check uint32, b []byte) uint32 {
	return crc32.Update(check, crc32.MakeTable(crc32.Castagnoli), b)
}
