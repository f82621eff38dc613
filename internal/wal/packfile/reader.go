package packfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/stream"
	"github.com/pgcinch/pgcinch/internal/compress/pack"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/sys/spill"
	"github.com/pgcinch/pgcinch/internal/wal/index"
)

// idleLife is how long a Reader that nobody uses keeps its memory.
const idleLife = 2 * time.Minute

// Reader gives the segments of an archive's packs. It keeps its place in one pack: asking for the
// same segment again or for a later one is cheap, and any other is decoded from its pack's start.
// The zero value is ready, and safe for concurrent use.
type Reader struct {
	mu      sync.Mutex
	current *place
	idle    *time.Timer
}

// place is how far one pack has been decoded.
type place struct {
	object string
	info   storage.Info

	ranges  *ranges
	src     *stream.WatchedReader
	decoder *pack.Reader

	// last was asked for last. It has its content, or else damage says why not.
	last    walfile.Name
	content *shared
	damage  error
}

// shared is a segment that is freed when its last user has closed it.
type shared struct {
	spill.Buffer
	users atomic.Int32
}

func (s *shared) Close() error {
	if s.users.Add(-1) == 0 {
		s.Buffer.Close()
	}
	return nil
}

// Open returns the original bytes of a packed segment. A fault of the pack is an archive.ErrUnusable.
func (r *Reader) Open(ctx context.Context, a *archive.Archive, e index.Entry) (io.ReadCloser, error) {
	info, err := a.Store.Stat(ctx, e.Object)
	if err != nil {
		return nil, err
	}
	a.BeforeCoding()
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.current
	if r.current = nil; p == nil || p.object != e.Object || p.info.Size != info.Size || !p.info.Stored.Equal(info.Stored) || e.Name.Place < p.last.Place {
		p.close()
		p = newPlace(a, e, info)
	}
	if p.last != e.Name && p.damage == nil {
		if err := p.advance(ctx, a, e); errors.Is(err, archive.ErrUnusable) {
			p.damage = err
		} else if err != nil {
			p.close()
			return nil, err
		}
	}
	if r.current = p; r.idle == nil {
		r.idle = time.AfterFunc(idleLife, r.Close)
	}
	if r.idle.Reset(idleLife); p.damage != nil {
		return nil, p.damage
	}
	p.content.users.Add(1)
	return struct {
		io.Reader
		io.Closer
	}{p.content.Content(), p.content}, nil
}

// Close frees the memory. The Reader can be used again.
func (r *Reader) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.current.close()
	if r.current = nil; r.idle != nil {
		r.idle.Stop()
	}
}

func newPlace(a *archive.Archive, e index.Entry, info storage.Info) *place {
	p := &place{object: e.Object, info: info, ranges: &ranges{store: a.Store, object: e.Object, end: bodySize(e.Pack(), info.Size)}}
	p.src = &stream.WatchedReader{Src: p.ranges}
	p.decoder = pack.NewReader(func() (io.Reader, error) {
		if e.Sealed {
			return a.Keys.Decrypt(p.src)
		}
		return p.src, nil
	})
	return p
}

func (p *place) advance(ctx context.Context, a *archive.Archive, e index.Entry) error {
	if p.content != nil {
		_ = p.content.Close() // never fails
	}
	p.ranges.ctx, p.last, p.content = ctx, e.Name, &shared{}
	p.content.users.Add(1)
	out := &stream.WatchedWriter{Dst: p.content}
	err := p.decoder.Fetch(e.Name.Text, out)
	if out.Err != nil || err == nil {
		return out.Err
	}
	return blame(p.src, a, e.Pack(), fmt.Errorf("decoding it up to %s: %w", e.Name.Text, err))
}

func (p *place) close() {
	if p == nil {
		return
	}
	if p.decoder.Close(); p.content != nil {
		_ = p.content.Close() // it was only read
	}
}
