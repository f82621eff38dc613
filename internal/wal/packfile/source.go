package packfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/stream"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/sys/spill"
	"github.com/pgcinch/pgcinch/internal/wal/index"
)

const rangeSize = 4 << 20

// ranges reads a part of an object with a request for each rangeSize. A
// recovery reads a pack over minutes, and no download would stay open that long.
type ranges struct {
	ctx         context.Context
	store       storage.Store
	object      string
	offset, end int64
	buffer      []byte
	unread      []byte
}

func (r *ranges) Read(p []byte) (int, error) {
	if err := context.Cause(r.ctx); err != nil {
		return 0, err
	}
	if len(r.unread) == 0 {
		if err := r.fill(); err != nil {
			return 0, err
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *ranges) fill() error {
	size := min(r.end-r.offset, rangeSize)
	if size == 0 {
		return io.EOF
	}
	part, err := r.store.GetRange(r.ctx, r.object, r.offset, size)
	if err != nil {
		return err
	}
	defer part.Close()
	if r.buffer == nil {
		r.buffer = make([]byte, size)
	}
	if _, err := io.ReadFull(part, r.buffer[:size]); err != nil {
		return err
	}
	r.unread, r.offset = r.buffer[:size], r.offset+size
	return nil
}

// blame returns a failure of the source or of the scratch file, which says nothing about the pack, or else err as the pack's own fault.
func blame(src *stream.WatchedReader, a *archive.Archive, p index.Pack, err error) error {
	if src.Err != nil || err == nil {
		return src.Err
	}
	if _, isScratch := errors.AsType[*fs.PathError](err); isScratch {
		return fmt.Errorf("reading a pack %w: %w", spill.ErrNoRoom, err)
	}
	return a.Unusable(p.Object(), err)
}
