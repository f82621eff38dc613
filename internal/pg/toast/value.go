package toast

import (
	"slices"

	"github.com/pgcinch/pgcinch/internal/pg/imagelz"
)

// A compressed value starts with va_tcinfo: its plain size, and above that its method.
const (
	headerSize  = 4
	methodShift = 30
	sizeMask    = 1<<methodShift - 1

	methodPglz = 0
	methodLZ4  = 1
)

// Opened is the start of a compressed value, and usually all of it.
type Opened struct {
	// Header is va_tcinfo, less the length of Plain.
	Header uint32
	Plain  []byte
	Hints  []imagelz.Hint
}

// A Compressor holds scratch memory. It is ready to use once Rounds is set.
type Compressor struct {
	// Rounds is how long pglz searches, from 1 to imagelz.MaxRounds. More need fewer hints.
	Rounds int

	pglz   imagelz.PglzCompressor
	lz4    imagelz.LZ4Compressor
	closed []byte
	hints  []imagelz.Hint
}

// Open decompresses as much of value as it has, and as fits room. It returns how many
// bytes at the start of value Close gives back, or 0 if that is too few to be of use.
// The hints are valid until the next call.
func (c *Compressor) Open(value, room []byte) (o Opened, kept int) {
	const shortest = 32
	if len(value) < shortest {
		return Opened{}, 0
	}
	header, data := le.Uint32(value), value[headerSize:]
	size, method := int(header&sizeMask), header>>methodShift
	decompress, measure := imagelz.DecompressPglz, imagelz.PglzPrefix
	if method == methodLZ4 {
		decompress, measure = imagelz.DecompressLZ4, imagelz.LZ4Prefix
	} else if method != methodPglz {
		return Opened{}, 0
	}
	if size > len(room) || !decompress(room[:size], data) {
		var used int
		used, size = measure(data, min(size, len(room)))
		if data = data[:used]; method == methodLZ4 {
			c.closed = append(append(c.closed[:0], data...), 0)
			data = c.closed
		}
		if used < shortest || !decompress(room[:size], data) {
			return Opened{}, 0
		}
	}

	o = Opened{Header: header - uint32(size), Plain: room[:size]}
	if method == methodPglz {
		c.pglz.Load(o.Plain, c.Rounds)
		c.hints = c.pglz.AppendHints(c.hints[:0], data)
		o.Hints = c.hints
	}
	closed, ok := c.compress(o)
	if kept = commonPrefix(closed, value); !ok || 4*kept < 3*len(data) {
		return Opened{}, 0
	}
	return o, kept
}

// Close compresses a value again, and reports whether o is valid. The result is valid until the next call.
func (c *Compressor) Close(o Opened) ([]byte, bool) {
	if (o.Header+uint32(len(o.Plain)))>>methodShift == methodPglz {
		c.pglz.Load(o.Plain, c.Rounds)
	}
	return c.compress(o)
}

// compress is Close, once the value is loaded.
func (c *Compressor) compress(o Opened) (closed []byte, ok bool) {
	header := o.Header + uint32(len(o.Plain))
	switch c.closed = le.AppendUint32(c.closed[:0], header); header >> methodShift {
	case methodPglz:
		c.closed, ok = c.pglz.Append(c.closed, o.Hints)
	case methodLZ4:
		c.closed, ok = c.lz4.Append(slices.Grow(c.closed, len(o.Plain)/2), o.Plain, int(header&sizeMask)), len(o.Hints) == 0
	}
	return c.closed, ok
}

func commonPrefix(a, b []byte) int {
	n := min(len(a), len(b))
	if string(a[:n]) == string(b[:n]) {
		return n
	}
	for n = 0; a[n] == b[n]; {
		n++
	}
	return n
}
