package walcodec

import (
	"bytes"

	"github.com/cespare/xxhash/v2"

	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/compress/frame"
	"github.com/pgcinch/pgcinch/internal/compress/general"
	"github.com/pgcinch/pgcinch/internal/compress/walmodel"
	"github.com/pgcinch/pgcinch/internal/pg/imagelz"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/sys/workers"
)

// settings are what the options stand for.
type settings struct {
	frameSize    int
	openImages   bool
	openMore     bool
	zstdOnly     bool // no kind for WAL is allowed
	firstEdition bool // FrameWAL2 is not allowed
	mix          bool
	effort       column.Effort
	text, bulk   general.ZstdLevel
	opened       general.ZstdLevel
}

var levelSettings = [...]settings{
	Fast: {
		frameSize: 4 << 20, text: general.ZstdShort, bulk: general.ZstdDefault,
		effort: column.Effort{Sample: 32, BlockCount: 1 << 15, Fast: true},
	},
	Default: {
		frameSize: 8 << 20, openImages: true, text: general.ZstdShort, bulk: general.ZstdDefault,
		effort: column.Effort{Sample: 128, BlockCount: 1 << 15, OpenRatio: 3, PglzRounds: 1},
	},
	Max: {
		frameSize: frame.MaxSize, openImages: true, openMore: true, mix: true, text: general.ZstdBetter, bulk: general.ZstdBetter, opened: general.ZstdBest,
		effort: column.Effort{Sample: column.MaxSample, BlockCount: 1 << 16, Trials: true, OpenRatio: 5, PglzRounds: imagelz.MaxRounds},
	},
}

// bytesPerMixStep keeps a frame of the Max level decoding at about 40 MB/s a core.
const bytesPerMixStep = 4

func (s settings) newWorker() *column.Encoder {
	e := &column.Encoder{Effort: s.effort}
	e.Text.Level, e.Bulk.Level, e.Opened.Level = s.text, s.bulk, s.opened
	return e
}

// frameEncoder collects and compresses one frame at a time.
type frameEncoder struct {
	frame.Frame
	settings    settings
	input       []byte
	model       walmodel.Encoder
	defaultZstd general.ZstdBlocks
	done        <-chan error
}

func newFrameEncoder(s settings) *frameEncoder {
	f := &frameEncoder{settings: s, model: walmodel.Encoder{OpenImages: s.openImages}, defaultZstd: general.ZstdBlocks{Level: general.ZstdDefault}}
	f.model.OpenMore = s.openMore && !s.firstEdition
	return f
}

// room returns the unfilled part of the input. If there is none, it makes some for
// the expected bytes, so that a small input gets a small buffer.
func (f *frameEncoder) room(expected int) []byte {
	if f.Size == len(f.input) {
		size := min(max(f.Size+expected, 2*f.Size), f.settings.frameSize)
		grown := make([]byte, size, f.model.BufferSize(size))
		copy(grown, f.input)
		f.input = grown
	}
	return f.input[f.Size:]
}

func (f *frameEncoder) encode(workers *workers.Pool[column.Encoder], own *column.Encoder) error {
	f.ZeroTail = zeroTail(f.input[:f.Size])
	content := f.input[:f.Size-f.ZeroTail]
	f.Digest = xxhash.Sum64(content)
	// A segment that was closed after a record or two has too few to pay for columns.
	var alternative []byte
	if f.ZeroTail > 0 && len(content) <= xlog.PageSize {
		alternative = own.Bulk.Append(nil, content)
	}
	var err error
	if f.model.Set.Extended = !f.settings.firstEdition; !f.settings.zstdOnly && f.model.Split(content) {
		if f.Kind = frame.WAL2; f.settings.firstEdition {
			f.Kind = frame.WAL
		}
		if f.settings.mix {
			f.model.Set.MixSteps = f.Size / bytesPerMixStep
		}
		f.Payload, err = f.model.Set.Encode(f.Payload[:0], own, workers)
	} else {
		f.Kind, f.Payload = frame.Zstd, own.Bulk.Append(f.Payload[:0], content)
		if f.settings.effort.Trials {
			// On some regular text, zstd's higher levels do worse than its default.
			alternative = f.defaultZstd.Append(nil, content)
		}
	}
	if alternative != nil && len(alternative) < len(f.Payload) {
		f.Kind, f.Payload = frame.Zstd, alternative
	}
	return err
}

// zeroTail measures the whole pages of zeros that end b, as they do after a segment switch.
func zeroTail(b []byte) int {
	var zeros [xlog.PageSize]byte
	rest := b
	for bytes.HasSuffix(rest, zeros[:]) {
		rest = rest[:len(rest)-len(zeros)]
	}
	return len(b) - len(rest)
}
