package analyze

import (
	"runtime"
	"slices"

	"github.com/pierrec/lz4/v4"

	"github.com/pgcinch/pgcinch/internal/compress/general"
	"github.com/pgcinch/pgcinch/internal/pg/imagelz"
	"github.com/pgcinch/pgcinch/internal/pg/imagezstd"
)

// method is a compressor of the server's.
type method struct {
	name string
	// compress appends nothing if the server would give up.
	compress func(dst, src []byte) []byte
	// decompress reports whether src fills dst exactly.
	decompress func(dst, src []byte) bool
}

// newPglz takes at most a page, and makes the very bytes that a server on this machine would.
func newPglz() method {
	variant := imagelz.PglzSigned
	if runtime.GOOS == "linux" && runtime.GOARCH == "arm64" {
		variant = imagelz.PglzUnsigned
	}
	exact := new(imagelz.Compressor)
	return method{"pglz", func(dst, src []byte) []byte {
		out := exact.Append(dst, src, variant)
		if !imagelz.PglzKept(out[len(dst):], len(src)) {
			return dst
		}
		return out
	}, imagelz.DecompressPglz}
}

// newLZ4 makes the server's very bytes of anything up to a page.
func newLZ4() method {
	exact, general := new(imagelz.Compressor), new(lz4.Compressor)
	return method{"lz4", func(dst, src []byte) []byte {
		if len(src) <= imagelz.MaxSize {
			return exact.Append(dst, src, imagelz.LZ4)
		}
		dst = slices.Grow(dst, len(src))
		n, _ := general.CompressBlock(src, dst[len(dst):][:len(src)]) // 0 if it does not fit
		return dst[:len(dst)+n]
	}, imagelz.DecompressLZ4}
}

// newZstd makes the very bytes of a server with a recent libzstd, of anything up to a page.
func newZstd() method {
	blocks := &general.ZstdBlocks{Level: general.ZstdDefault}
	_ = blocks.Fill(make([]byte, 1), blocks.Append(nil, []byte{0})) // so that setting up is not timed
	exact := new(imagezstd.Compressor)
	return method{"zstd", func(dst, src []byte) []byte {
		if len(src) <= imagezstd.MaxSize {
			return exact.Append(dst, src, imagezstd.V157)
		}
		return blocks.Append(dst, src)
	}, func(dst, src []byte) bool { return blocks.Fill(dst, src) == nil }}
}
