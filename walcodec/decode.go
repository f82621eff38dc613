package walcodec

import (
	"errors"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/compress/frame"
	"github.com/pgcinch/pgcinch/internal/compress/walmodel"
	"github.com/pgcinch/pgcinch/internal/sys/workers"
)

// frameDecoder decompresses one frame at a time.
type frameDecoder struct {
	frame.Frame
	original []byte
	model    walmodel.Decoder
	done     <-chan error
}

func (f *frameDecoder) decode(workers *workers.Pool[column.Decoder], own *column.Decoder) error {
	if cap(f.original) < f.Size {
		f.original = make([]byte, f.Size)
	}
	f.original = f.original[:f.Size]
	content := f.original[:f.Size-f.ZeroTail]
	var err error
	switch f.Kind {
	case frame.Zstd:
		err = own.Zstd.Fill(content, f.Payload)
	case frame.WAL, frame.WAL2:
		f.model.Set.Extended = f.Kind == frame.WAL2
		if err = f.model.Set.Decode(f.Payload, f.model.Limit(len(content)), own, workers); err == nil {
			err = f.model.Join(content)
		}
	default:
		return fmt.Errorf("%w: the frame at byte %d is of the unknown kind %d; upgrade pgcinch", ErrUnsupported, f.Offset, f.Kind)
	}
	if err == nil && xxhash.Sum64(content) != f.Digest {
		err = errors.New("the restored bytes fail their checksum")
	}
	if err != nil {
		return fmt.Errorf("%w: the frame at byte %d: %w", ErrCorrupt, f.Offset, err)
	}
	clear(f.original[len(content):])
	return nil
}
