package walcodec

import (
	"errors"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/compress/walmodel"
	"github.com/pgcinch/pgcinch/internal/sys/workers"
)

// frameDecoder decompresses one frame at a time.
type frameDecoder struct {
	frame
	original []byte
	model    walmodel.Decoder
	done     <-chan error
}

func (f *frameDecoder) decode(workers *workers.Pool[column.Decoder], own *column.Decoder) error {
	if cap(f.original) < f.size {
		f.original = make([]byte, f.size)
	}
	f.original = f.original[:f.size]
	content := f.original[:f.size-f.zeroTail]
	var err error
	switch f.kind {
	case kindZstd:
		err = own.Zstd.Fill(content, f.payload)
	case kindWAL:
		if err = f.model.Set.Decode(f.payload, walmodel.Limit(len(content)), own, workers); err == nil {
			err = f.model.Join(content)
		}
	default:
		return fmt.Errorf("%w: the frame at byte %d is of the unknown kind %d; upgrade pgcinch", ErrUnsupported, f.offset, f.kind)
	}
	if err == nil && xxhash.Sum64(content) != f.digest {
		err = errors.New("the restored bytes fail their checksum")
	}
	if err != nil {
		return fmt.Errorf("%w: the frame at byte %d: %w", ErrCorrupt, f.offset, err)
	}
	clear(f.original[len(content):])
	return nil
}
