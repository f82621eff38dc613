package imagelz

import (
	"bytes"
	"slices"

	"github.com/klauspost/compress/zstd"

	"github.com/pgcinch/pgcinch/internal/pg/imagezstd"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// maxFailures is how many images in a row may fail to open before an Opener
// gives up. The server then compresses differently than we do.
const maxFailures = 8

// An Opener finds the page in a compressed image, and the Method by which a
// Compressor closes it again. It must be Reset before its first use.
type Opener struct {
	methods  [xlog.Zstd + 1][]Method // the one that worked last comes first
	failures int

	compressor Compressor
	closed     []byte
	zstd       *zstd.Decoder // made on first use
}

// Reset forgets the images so far, which decide what is tried on the next.
func (o *Opener) Reset() {
	o.failures, o.methods = 0, [...][]Method{
		xlog.Pglz: {PglzSigned, PglzUnsigned},
		xlog.LZ4:  {LZ4},
		xlog.Zstd: {Zstd + Method(imagezstd.V157), Zstd + Method(imagezstd.V151), Zstd + Method(imagezstd.V147), Zstd + Method(imagezstd.V140)},
	}
}

// Open fills page, of at most MaxSize bytes, from an image of any bytes. It returns
// a method that makes that very image of it, or Closed.
func (o *Opener) Open(page, image []byte, compression xlog.Compression) Method {
	if o.failures == maxFailures {
		return Closed
	}
	if methods := o.methods[compression]; o.decompress(page, image, compression) {
		for i, method := range methods {
			if o.closed = o.compressor.Append(o.closed[:0], page, method); bytes.Equal(o.closed, image) {
				methods[0], methods[i], o.failures = method, methods[0], 0
				return method
			}
		}
	}
	o.failures++
	return Closed
}

func (o *Opener) decompress(page, image []byte, compression xlog.Compression) bool {
	switch compression {
	case xlog.Pglz:
		return DecompressPglz(page, image)
	case xlog.LZ4:
		return DecompressLZ4(page, image)
	}
	if o.zstd == nil {
		// It fails only on invalid options.
		o.zstd, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(MaxSize))
	}
	var err error
	o.closed, err = o.zstd.DecodeAll(image, slices.Grow(o.closed[:0], 2*MaxSize)) // it is faster with room to spare
	return err == nil && len(o.closed) == len(page) && copy(page, o.closed) > 0
}
