package column

import (
	"encoding/binary"

	"github.com/klauspost/compress/fse"
	"github.com/klauspost/compress/huff0"

	"github.com/pgcinch/pgcinch/internal/compress/general"
	"github.com/pgcinch/pgcinch/internal/compress/mix"
)

// Effort is how hard an Encoder looks for a good plan.
type Effort struct {
	// Sample is how many values a plan is chosen from, from 32 to MaxSample.
	Sample int
	// BlockCount is how many values are coded together, at most 65536.
	BlockCount int
	// Fast leaves out the operations that save the least for their time.
	Fast bool
	// Thrifty saves time and memory for a caller that has very many columns: it plans short
	// ones less carefully, and prefers codes that are quick to decode.
	Thrifty bool
	// Trials codes columns with zstd as well, and keeps the smaller result.
	Trials bool
	// OpenRatio is how many plain bytes of compressed values an Extended Set may open for each byte
	// of its rows, at most 8. It bounds the time to decode. PglzRounds is as for toast.Compressor.
	OpenRatio, PglzRounds int
}

// Scratch is most of the memory of an Encoder or a Decoder. Its content does not matter
// between calls, so a caller that uses the two in turn can move it from one to the other.
type Scratch struct {
	words  stack[uint64]
	spans  stack[Span]
	places stack[place]
	opener opener
}

// An Encoder codes blocks, one at a time. It holds only scratch memory: what it
// writes for a block does not depend on the blocks before.
type Encoder struct {
	Effort Effort
	// Extended allows the operations that only an Extended Decoder accepts.
	Extended bool
	// Text is for short strings, and Bulk for long ones, on which nothing but it can gain.
	Text, Bulk general.ZstdBlocks
	// Opened is for the plain bytes of compressed values, if its level is above that of Bulk.
	Opened general.ZstdBlocks

	buf []byte // holds the rows
	out []byte

	mixing  bool // is set for the second coding of a block
	mixable mixable

	Scratch
	bytes     stack[byte]
	cursors   stack[cursor]
	positions stack[uint32]

	fse        fse.Scratch
	huffman    huff0.Scratch
	mixer      mix.Coder
	joined     []byte
	slots      []uint16
	seen       [MaxSample]uint16
	slotValues [2 * MaxSample]uint64
	sampled    [MaxSample / 2]cursor
}

// A Decoder decodes blocks, one at a time.
type Decoder struct {
	Zstd general.ZstdBlocks
	// Extended accepts the operations that frames of the kind WAL and the link do not have.
	Extended bool

	in     []byte // has Slack bytes of capacity past its end
	failed bool   // once set, reads yield zeros

	Scratch
	symbols stack[byte]
	parts   space // for the strings from which rows are built

	fse     fse.Scratch
	huffman huff0.Scratch
	mixer   mix.Coder
}

// require fails the decoder unless ok, and reports whether it is still valid.
func (d *Decoder) require(ok bool) bool {
	d.failed = d.failed || !ok
	return !d.failed
}

func (d *Decoder) take(n int) []byte {
	if !d.require(n <= len(d.in)) {
		return nil
	}
	taken := d.in[:n]
	d.in = d.in[n:]
	return taken
}

func (d *Decoder) byte() byte {
	if b := d.take(1); b != nil {
		return b[0]
	}
	return 0
}

func (d *Decoder) number() uint64 {
	v, n := binary.Uvarint(d.in)
	if !d.require(n > 0) {
		return 0
	}
	d.in = d.in[n:]
	return v
}

// count reads a number that must not exceed limit.
func (d *Decoder) count(limit int) int {
	if v := d.number(); d.require(v <= uint64(limit)) {
		return int(v)
	}
	return 0
}
