package journal

import (
	"github.com/pgcinch/pgcinch/internal/compress/general"
	"github.com/pgcinch/pgcinch/internal/compress/smallzstd"
)

// smallCommit is the mean size of commits up to which smallzstd codes them. For
// larger ones, the library's larger tables pay.
const smallCommit = 16 << 10

// zstdStream is the codec Zstd in the mode Stream. At each restart point it chooses one
// of two encoders, by the commits since the last one. Readers cannot tell them apart.
type zstdStream struct {
	small *smallzstd.StreamEncoder // each is nil until it is needed
	large general.Encoder

	started, isSmall bool
	pieces, bytes    int // since the last choice
}

func (z *zstdStream) Reset() { z.started = false }

func (z *zstdStream) Append(dst, src []byte) ([]byte, error) {
	z.pieces++
	z.bytes += len(src)
	if !z.started {
		z.start()
	}
	if z.isSmall {
		return z.small.Append(dst, src), nil
	}
	return z.large.Append(dst, src)
}

func (z *zstdStream) start() {
	z.started, z.isSmall, z.pieces, z.bytes = true, z.bytes/z.pieces <= smallCommit, 0, 0
	switch {
	case z.isSmall && z.small == nil:
		z.small = smallzstd.NewStreamEncoder()
	case z.isSmall:
		z.small.Reset()
	case z.large == nil:
		z.large = general.Zstd.NewEncoder()
	default:
		z.large.Reset()
	}
}
