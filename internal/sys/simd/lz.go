package simd

import "encoding/binary"

// NoLink is the link of a position that has no earlier one within pglz's window.
const NoLink = 4095

// LinkTable holds the latest position of each hash.
type LinkTable [1 << 16]uint32

// Link sets each of links to the distance back to the latest position whose 4 bytes have the
// same hash, or to NoLink if that is less. src starts at position first, and has 3 bytes more than links.
func Link(links []uint16, src []byte, latest *LinkTable, first uint32) {
	src = src[:len(links)+3]
	for i := vectorLink(links, src, latest, first); i < len(links); i++ {
		slot, at := &latest[binary.LittleEndian.Uint32(src[i:i+4])*2654435761>>16], first+uint32(i)
		links[i], *slot = uint16(min(at-*slot, NoLink)), at
	}
}

// PglzState is how far a pglz compressor has come. The assembly depends on the order of its fields.
type PglzState struct {
	In, Out int // bytes read and written
	Control int // where the last control byte is
	Items   int // literals and matches written
	Skip    int // searches before the next hint
}

// PglzSlack is how many bytes Pglz may overwrite past its output.
const PglzSlack = 32

// Pglz advances the compressor of package imagelz, which is its plain Go twin, as far as
// suits the processor: at most to a hint or the last bytes of src.
// links are those of src, dst has room for src as literals, and a search has 4×rounds tries.
func Pglz(s *PglzState, dst, src []byte, links []uint16, rounds int) {
	vectorPglz(s, dst[:len(src)+len(src)/8+PglzSlack], src, links[:len(src)], rounds)
}

// LZ4State is how far an LZ4 compressor has come. The assembly depends on the order of its fields.
type LZ4State struct {
	At    int // the position to try next
	Done  int // all before it has been written
	Tries int
	Out   int // bytes written
}

// LZ4Slack is how many bytes LZ4 may overwrite past its output.
const LZ4Slack = 64

// LZ4 is like Pglz. It stops at most at a rare kind of sequence, or near the end of src.
// A word's slot in latest is word*factor>>51&mask, and holds a position before At.
func LZ4(s *LZ4State, dst, src []byte, latest *[1 << 13]uint32, factor, mask uint64) {
	vectorLZ4(s, dst[:len(src)+len(src)/255+LZ4Slack], src, latest, factor, mask)
}
