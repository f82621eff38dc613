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
	methodNone = 3 // ours: the value is its plain bytes, with no header
)

// shortest is the length below which a value is not worth opening.
const shortest = 32

// Opened is the start of a compressed value, and usually all of it.
type Opened struct {
	// Header is va_tcinfo, less the length of Plain.
	Header uint32
	Plain  []byte
	Hints  []imagelz.Hint
	// Surplus is how many bytes at the end of its compressed form are not the value's.
	Surplus int
}

// Uncompressed returns what Close turns into plain itself.
func Uncompressed(plain []byte) Opened {
	return Opened{Header: methodNone << methodShift, Plain: plain}
}

// A Compressor holds scratch memory. It is ready to use once Rounds is set.
type Compressor struct {
	// Rounds is how long pglz searches, from 1 to imagelz.MaxRounds. More need fewer hints.
	Rounds int

	pglz        imagelz.PglzCompressor
	lz4         imagelz.LZ4Compressor
	closed      []byte
	hints       []imagelz.Hint
	flat, jsonb []byte
}

// IsCompressed reports whether value looks like a whole compressed value.
func IsCompressed(value []byte) bool {
	if len(value) < shortest {
		return false
	}
	size, found := int(le.Uint32(value)&sizeMask), 0
	switch method := le.Uint32(value) >> methodShift; {
	case size < len(value):
	case method == methodPglz:
		_, found = imagelz.PglzPrefix(value[headerSize:], size)
	case method == methodLZ4:
		_, found = imagelz.LZ4Prefix(value[headerSize:], size)
	}
	// Literals may follow the last match.
	return found > 0 && found+len(value) > size
}

// Open decompresses as much of value as it has, and as fits room. It returns how many
// bytes at the start of value Close makes of o, or 0 if that is too few to be of use.
// The hints are valid until the next call.
func (c *Compressor) Open(value, room []byte) (o Opened, kept int) {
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
	o.Surplus = len(closed) - kept
	return o, kept
}

// Close compresses a value again, and reports whether o is valid. The result is valid until the next call.
func (c *Compressor) Close(o Opened) ([]byte, bool) {
	if (o.Header+uint32(len(o.Plain)))>>methodShift == methodPglz {
		c.pglz.Load(o.Plain, c.Rounds)
	}
	closed, ok := c.compress(o)
	if !ok || o.Surplus > len(closed) {
		return nil, false
	}
	return closed[:len(closed)-o.Surplus], true
}

// compress needs a pglz value to be loaded.
func (c *Compressor) compress(o Opened) (closed []byte, ok bool) {
	header := o.Header + uint32(len(o.Plain))
	switch c.closed = le.AppendUint32(c.closed[:0], header); header >> methodShift {
	case methodPglz:
		c.closed, ok = c.pglz.Append(c.closed, o.Hints)
	case methodLZ4:
		c.closed, ok = c.lz4.Append(slices.Grow(c.closed, len(o.Plain)/2), o.Plain, int(header&sizeMask)), len(o.Hints) == 0
	case methodNone:
		c.closed, ok = append(c.closed[:0], o.Plain...), len(o.Hints) == 0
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
