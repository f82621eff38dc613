package general

import (
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/pierrec/lz4/v4"
)

// This file has the codecs whose pieces are blocks.

// maxBlockRatio is more than a snappy or an LZ4 block can expand by.
const maxBlockRatio = 256

// stateless is the Reset of a codec without history.
type stateless struct{}

func (stateless) Reset() {}

type (
	verbatimEncoder struct{ stateless }
	verbatimDecoder struct{ stateless }
	snappyEncoder   struct{ stateless }
	snappyDecoder   struct{ stateless }
)

func (verbatimEncoder) Append(dst, src []byte) ([]byte, error) { return append(dst, src...), nil }

func (verbatimDecoder) Append(dst, piece []byte, size int) ([]byte, error) {
	if len(piece) != size {
		return nil, errPieceSize
	}
	return append(dst, piece...), nil
}

func (snappyEncoder) Append(dst, src []byte) ([]byte, error) {
	dst, room := extend(dst, s2.MaxEncodedLen(len(src)))
	return dst[:len(dst)+len(s2.EncodeSnappy(room, src))], nil
}

func (snappyDecoder) Append(dst, piece []byte, size int) ([]byte, error) {
	if stated, err := s2.DecodedLen(piece); err != nil || stated != size || size/maxBlockRatio > len(piece) {
		return nil, errPieceSize
	}
	dst, room := extend(dst, size)
	_, err := s2.Decode(room, piece)
	return dst[:len(dst)+size], err
}

// extend makes room for n bytes after dst, and returns it.
func extend(dst []byte, n int) (grown, room []byte) {
	grown = slices.Grow(dst, n)
	return grown, grown[len(dst) : len(dst)+n]
}

const lz4Window = 64 << 10

// lz4History holds the latest bytes of a stream: at least a window's worth, if there were as many.
type lz4History struct{ bytes []byte }

func (h *lz4History) Reset() { h.bytes = h.bytes[:0] }

func (h *lz4History) add(p []byte) {
	if len(h.bytes) > 3*lz4Window {
		h.bytes = append(h.bytes[:0], last(h.bytes, lz4Window)...)
	}
	h.bytes = append(h.bytes, last(p, lz4Window)...)
}

func last(p []byte, n int) []byte { return p[max(0, len(p)-n):] }

type lz4Encoder struct {
	lz4History
	compressor lz4.Compressor
}

func (e *lz4Encoder) Append(dst, src []byte) ([]byte, error) {
	// The library indexes the history anew for each block, so a small block gets little of it.
	history := last(e.bytes, min(lz4Window, 1024+4*len(src)))
	dst, room := extend(dst, lz4.CompressBlockBound(len(src)))
	n, err := e.compressor.CompressBlockWithDict(src, room, history)
	e.add(src)
	return dst[:len(dst)+n], err
}

type lz4Decoder struct{ lz4History }

func (d *lz4Decoder) Append(dst, piece []byte, size int) ([]byte, error) {
	if size == 0 || size/maxBlockRatio > len(piece) { // the library crashes on a nil destination
		return nil, errPieceSize
	}
	dst, room := extend(dst, size)
	n, err := lz4.UncompressBlockWithDict(piece, room, last(d.bytes, lz4Window))
	if err == nil && n != size {
		err = errPieceSize
	}
	d.add(room)
	return dst[:len(dst)+size], err
}
