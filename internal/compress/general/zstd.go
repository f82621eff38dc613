// Package general holds the general-purpose compressors, set up with the memory
// limits that the rest of pgcinch relies on.
package general

import (
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/pgcinch/pgcinch/internal/compress/smallzstd"
)

const (
	zstdMagic    = "\x28\xB5\x2F\xFD"
	blockWindow  = 4 << 20
	streamWindow = 4 << 20
	// maxStreamWindow is the most that the zstd program accepts without --long.
	maxStreamWindow = 128 << 20
)

// NewZstdWriter writes a checksummed stream that the zstd program reads.
// Closing it does not close w.
func NewZstdWriter(w io.Writer) io.WriteCloser {
	return must(zstd.NewWriter(w, zstd.WithWindowSize(streamWindow), zstd.WithEncoderConcurrency(1), zstd.WithZeroFrames(true)))
}

// NewZstdReader reads a zstd stream whose window is at most 128 MiB.
func NewZstdReader(r io.Reader) io.ReadCloser {
	return must(zstd.NewReader(r, zstd.WithDecoderMaxWindow(maxStreamWindow), zstd.WithDecoderConcurrency(1))).IOReadCloser()
}

// ZstdLevel trades speed for size.
type ZstdLevel = zstd.EncoderLevel

// The levels, from the fastest to the smallest.
const (
	ZstdFastest = zstd.SpeedFastest
	ZstdDefault = zstd.SpeedDefault
	ZstdBetter  = zstd.SpeedBetterCompression
	ZstdBest    = zstd.SpeedBestCompression
)

// ZstdShort is a level of ZstdBlocks alone, for lists of short strings. Its tables stay in the
// processor's cache, so it gives the size of ZstdDefault there, for the time of ZstdFastest.
const ZstdShort ZstdLevel = -1

// ZstdLevelOf returns the level that is nearest to one of the zstd program's.
func ZstdLevelOf(level int) ZstdLevel { return zstd.EncoderLevelFromZstd(level) }

// ZstdBlocks codes whole buffers as zstd frames with no checksum, for formats
// that have their own. It allocates on first use, and serves one goroutine.
type ZstdBlocks struct {
	Level   ZstdLevel
	encoder *zstd.Encoder
	short   *smallzstd.StreamEncoder
	decoder *zstd.Decoder
}

// Append appends src, compressed, to dst.
func (z *ZstdBlocks) Append(dst, src []byte) []byte {
	if z.Level == ZstdShort {
		if z.short == nil {
			z.short = smallzstd.NewStreamEncoder()
		}
		return z.short.AppendFrame(dst, src)
	}
	if z.encoder == nil {
		z.encoder = must(zstd.NewWriter(nil, zstd.WithEncoderLevel(z.Level), zstd.WithWindowSize(blockWindow),
			zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false), zstd.WithAllLitEntropyCompression(true)))
	}
	return z.encoder.EncodeAll(src, dst)
}

// Fill decompresses src into dst, and fails unless that fills dst exactly.
func (z *ZstdBlocks) Fill(dst, src []byte) error {
	if z.decoder == nil {
		z.decoder = must(zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true),
			zstd.WithDecoderMaxWindow(maxStreamWindow)))
	}
	out, err := z.decoder.DecodeAll(src, dst[:0:len(dst)])
	if err != nil {
		return fmt.Errorf("zstd: %w", err)
	}
	if len(out) != len(dst) {
		return errors.New("zstd: the data is shorter than stated")
	}
	return nil
}

// must is for constructors that fail only on invalid options, and ours are constants.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
