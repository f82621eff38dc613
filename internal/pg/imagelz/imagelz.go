// Package imagelz compresses pages to the very bytes that a PostgreSQL server
// makes of them with wal_compression = pglz, lz4 or zstd, and values likewise.
//
// A frame stores such an image as the page itself, and its decoder compresses
// the page again. The choices of these compressors are therefore part of the
// format: they must never change, and cannot come from a library.
package imagelz

import (
	"encoding/binary"
	"math/bits"

	"github.com/pgcinch/pgcinch/internal/pg/imagezstd"
)

var le = binary.LittleEndian

// MaxSize is the longest input: a whole page.
const MaxSize = 8192

// A Method is a way to compress. Its values reach disk.
type Method uint8

// The server's pglz hashes chars, and collisions steer its search. So it matters
// whether they are signed, as on x86, or not, as with Linux on arm64.
const (
	Closed Method = iota // no method gives the image
	PglzSigned
	PglzUnsigned
	LZ4
	Zstd // plus an imagezstd.Version
)

const hashSize = 1 << 13

// A Compressor holds scratch memory. The zero value is ready to use.
type Compressor struct {
	input    [MaxSize + 8]byte // padded, so that it can be compared by whole words
	latest   [hashSize]uint16
	previous [MaxSize]uint16
	zstd     *imagezstd.Compressor // made on first use
	lz4      LZ4Compressor
}

// Append appends src, of at most MaxSize bytes, as the server compresses it.
func (c *Compressor) Append(dst, src []byte, method Method) []byte {
	if method >= Zstd {
		if c.zstd == nil {
			c.zstd = new(imagezstd.Compressor)
		}
		return c.zstd.Append(dst, src, imagezstd.Version(method-Zstd))
	}
	if method == LZ4 {
		return c.lz4.Append(dst, src, len(src))
	}
	copy(c.input[:MaxSize], src)
	c.chain(len(src), method == PglzSigned)
	return c.appendPglz(dst, src)
}

// word reads the input at a position within the page.
func (c *Compressor) word(at int) uint64 { return le.Uint64(c.input[at&(MaxSize-1):]) }

// matchLength returns how many bytes, up to limit, are the same at two positions.
func (c *Compressor) matchLength(earlier, at, limit int) int {
	for n := 0; n < limit; n += 8 {
		if differ := c.word(earlier+n) ^ c.word(at+n); differ != 0 {
			return min(n+bits.TrailingZeros64(differ)/8, limit)
		}
	}
	return limit
}
