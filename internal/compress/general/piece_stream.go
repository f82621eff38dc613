package general

import (
	"bytes"
	"io"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz/lzma"
)

// This file has the codecs whose pieces are the stretches of a stream between flushes.
// The streams never end, and have no checksums: their container has both.

const (
	zstdWindowLog = 21
	gzipLevel     = 6
	lzmaWindow    = 1 << 20
	// keptInput is the largest input buffer that outlives its piece.
	keptInput = 4 << 20
	// longestFlush is more than a flush can leave unread.
	longestFlush = 64
)

type flusher interface {
	io.Writer
	Flush() error
}

// appender is the destination of a stream. It drops the first skip bytes.
type appender struct {
	dst  []byte
	skip int
}

func (a *appender) Write(p []byte) (int, error) {
	dropped := min(a.skip, len(p))
	a.skip -= dropped
	a.dst = append(a.dst, p[dropped:]...)
	return len(p), nil
}

type streamEncoder struct {
	start  func(*appender) flusher
	stream flusher // nil until the first piece
	out    appender
}

func (e *streamEncoder) Reset() { e.stream = nil }

func (e *streamEncoder) Append(dst, src []byte) ([]byte, error) {
	e.out.dst = dst
	if e.stream == nil {
		e.stream = e.start(&e.out)
	}
	_, err := e.stream.Write(src)
	if err == nil {
		err = e.stream.Flush()
	}
	dst, e.out.dst = e.out.dst, nil
	return dst, err
}

type streamDecoder struct {
	header string
	start  func(*bytes.Buffer) (io.Reader, error)
	stream io.Reader    // nil until the first piece
	in     bytes.Buffer // between pieces, it may hold the end of a flush
}

func (d *streamDecoder) Reset() { d.stream = nil }

func (d *streamDecoder) Append(dst, piece []byte, size int) (_ []byte, err error) {
	if d.stream == nil {
		d.in.Reset()
		d.in.WriteString(d.header)
	}
	d.in.Write(piece)
	if d.stream == nil {
		if d.stream, err = d.start(&d.in); err != nil {
			return nil, err
		}
	}
	// Reading no more than is there keeps the stream from meeting the end of its input.
	for size > 0 {
		var room []byte
		dst, room = extend(dst, min(size, max(len(dst), 1<<20, 4*len(piece))))
		if _, err := io.ReadFull(d.stream, room); err != nil {
			return nil, err
		}
		dst, size = dst[:len(dst)+len(room)], size-len(room)
	}
	if d.in.Len() > longestFlush {
		return nil, errPieceSize // or else false sizes could pile up input without bound
	}
	if d.in.Cap() > keptInput {
		d.in = *bytes.NewBuffer(bytes.Clone(d.in.Bytes()))
	}
	return dst, nil
}

// zstdHeader starts every stream, and so is not stored: no checksum, no size, and the window.
func zstdHeader(windowLog int) string {
	return zstdMagic + string([]byte{0, byte(windowLog-10) << 3})
}

// NewZstdEncoder returns an encoder whose history has 1<<windowLog bytes.
func NewZstdEncoder(level ZstdLevel, windowLog int) Encoder {
	encoder := must(zstd.NewWriter(nil, zstd.WithEncoderLevel(level), zstd.WithWindowSize(1<<windowLog), zstd.WithLowerEncoderMem(windowLog < 20),
		zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false), zstd.WithAllLitEntropyCompression(true)))
	return &streamEncoder{start: func(out *appender) flusher {
		out.skip = len(zstdHeader(windowLog))
		encoder.Reset(out)
		return encoder
	}}
}

// NewZstdDecoder returns a decoder for an encoder with the same windowLog.
func NewZstdDecoder(windowLog int) Decoder {
	decoder := must(zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(1<<windowLog),
		zstd.WithDecodeBuffersBelow(0), zstd.WithDecoderLowmem(false), zstd.IgnoreChecksum(true)))
	return &streamDecoder{header: zstdHeader(windowLog), start: func(in *bytes.Buffer) (io.Reader, error) {
		return decoder, decoder.Reset(in)
	}}
}

// NewGzipEncoder returns an encoder of the codec Gzip with a level from 1 to 9.
func NewGzipEncoder(level int) Encoder {
	encoder := must(flate.NewWriter(nil, level))
	return &streamEncoder{start: func(out *appender) flusher {
		encoder.Reset(out)
		return encoder
	}}
}

func newDeflateDecoder() Decoder {
	decoder := flate.NewReader(&bytes.Buffer{})
	return &streamDecoder{start: func(in *bytes.Buffer) (io.Reader, error) {
		return decoder, decoder.(flate.Resetter).Reset(in, nil)
	}}
}

func newLZMAEncoder() Encoder {
	return &streamEncoder{start: func(out *appender) flusher {
		return must(lzma.Writer2Config{DictCap: lzmaWindow}.NewWriter2(out))
	}}
}

func newLZMADecoder() Decoder {
	return &streamDecoder{start: func(in *bytes.Buffer) (io.Reader, error) {
		return lzma.Reader2Config{DictCap: lzmaWindow}.NewReader2(in)
	}}
}
