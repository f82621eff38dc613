package general

import (
	"errors"
	"fmt"
)

// ID names a general codec. The values reach the disk, and are frozen.
type ID uint8

// The codecs.
const (
	None ID = iota
	Snappy
	LZ4
	ZstdFast
	Zstd
	ZstdSmallest
	Gzip
	LZMA
)

// Encoder compresses a stream piece by piece. A piece can be decoded as soon as
// it is written, given the pieces before it since the last Reset. Snappy has no
// way to share history, and codes each piece alone. An Encoder serves one goroutine.
type Encoder interface {
	// Append appends the piece for src, which is not empty, to dst.
	// After an error the stream must be Reset.
	Append(dst, src []byte) ([]byte, error)
	// Reset forgets the history.
	Reset()
}

// Decoder undoes an Encoder. It serves one goroutine.
type Decoder interface {
	// Append appends the size bytes that piece holds to dst. A false size costs no more
	// memory than a true one could. After an error the stream must be Reset.
	Append(dst, piece []byte, size int) ([]byte, error)
	// Reset forgets the history.
	Reset()
}

// Known reports whether this version has the codec.
func (id ID) Known() bool { return id <= LZMA }

// NewEncoder returns an encoder for a known codec.
func (id ID) NewEncoder() Encoder {
	switch id {
	case None:
		return verbatimEncoder{}
	case Snappy:
		return snappyEncoder{}
	case LZ4:
		return &lz4Encoder{}
	case ZstdFast:
		return NewZstdEncoder(ZstdFastest, zstdWindowLog)
	case Zstd:
		return NewZstdEncoder(ZstdDefault, zstdWindowLog)
	case ZstdSmallest:
		return NewZstdEncoder(ZstdBest, zstdWindowLog)
	case Gzip:
		return NewGzipEncoder(gzipLevel)
	case LZMA:
		return newLZMAEncoder()
	}
	panic(fmt.Sprint("unknown codec ", id))
}

// NewDecoder returns a decoder for a known codec.
func (id ID) NewDecoder() Decoder {
	switch id {
	case None:
		return verbatimDecoder{}
	case Snappy:
		return snappyDecoder{}
	case LZ4:
		return &lz4Decoder{}
	case ZstdFast, Zstd, ZstdSmallest:
		return NewZstdDecoder(zstdWindowLog)
	case Gzip:
		return newDeflateDecoder()
	case LZMA:
		return newLZMADecoder()
	}
	panic(fmt.Sprint("unknown codec ", id))
}

var errPieceSize = errors.New("the data does not have the stated size")
