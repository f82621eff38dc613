package journal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/pgcinch/pgcinch/internal/sys/logfs"
)

// How a Reader keeps up with a writer in another process.
const (
	shortestPoll = 250 * time.Microsecond
	longestPoll  = 20 * time.Millisecond
	lookEvery    = 1 << 20 // bytes of entries between looks for a truncation
)

// Reader returns the entries of a journal in order. It sees whole batches only,
// and while a writer runs, only those that the writer has committed. A Reader
// serves one goroutine; any number of them can work at once.
type Reader struct {
	dir    logfs.Dir
	writer *writer // nil unless the Journal made this Reader
	view   *view   // nil once closed
	unseen int     // bytes of entries since view was taken

	next    uint64 // the entry to return next, or 0 for whichever is the first
	lastSeg uint64 // the number of the segment that entry next-1 was returned from, or 0
	cursor  cursor
}

// OpenReader returns a Reader of the journal in dir, positioned as by
// [Reader.Seek]. It changes nothing, needs no right to write, and works beside
// a writer in any process. If dir holds no journal, the error is [io/fs.ErrNotExist].
func OpenReader(dir string, from uint64) (*Reader, error) {
	folder, err := logfs.OS(dir)
	if err != nil {
		return nil, err
	}
	return newReader(folder, nil, from)
}

func newReader(dir logfs.Dir, w *writer, from uint64) (*Reader, error) {
	r := &Reader{dir: dir, writer: w, view: &view{}}
	if err := r.Seek(from); err != nil {
		return nil, err
	}
	return r, nil
}

// Seek makes seq the entry that is returned next. It may be one past the last
// entry, or 0 for the first that there is. Before the first, the error is
// [ErrTruncated], and further on it is [ErrOutOfRange].
func (r *Reader) Seek(seq uint64) error {
	if err := r.look(); err != nil {
		return err
	}
	switch v := r.view; {
	case seq != 0 && seq < v.first:
		return errBeforeFirst(seq, v)
	case seq > v.end.seq && v.damage != nil:
		return v.damage
	case seq > v.end.seq:
		return fmt.Errorf("%w: %d lies beyond the last, %d", ErrOutOfRange, seq, v.end.seq-1)
	}
	r.next, r.lastSeg = seq, 0
	r.cursor.close()
	return nil
}

func errBeforeFirst(seq uint64, v *view) error {
	return fmt.Errorf("%w: entry %d is gone, and the first is %d", ErrTruncated, seq, v.first)
}

// Bounds returns the first and the last sequence number, as of when the Reader
// was opened or sought, or later. In an empty journal, last is first-1.
func (r *Reader) Bounds() (first, last uint64) {
	if r.view == nil {
		return 1, 0
	}
	return r.view.first, r.view.end.seq - 1
}

// Next returns the next entry. Its slices are valid until the next call, and
// must not be changed. At the end the error is [io.EOF], and a later call returns
// what has been appended since. After [ErrTruncated] or a [*DamageError], Seek
// moves on.
//
// A Reader from [OpenReader] notices a truncation within 1 MiB of entries. Until
// then it may return entries that the journal held before.
func (r *Reader) Next() (Entry, error) {
	if r.view == nil || r.unseen > lookEvery || r.writer != nil && r.writer.view.Load() != r.view {
		if err := r.look(); err != nil {
			return Entry{}, err
		}
	}
	for {
		var e Entry
		err := r.read(&e)
		if err == nil {
			return e, nil
		}
		// The end may have moved, and a truncation may be what broke the read.
		before := r.view
		if err := r.look(); err != nil {
			return Entry{}, err
		}
		if grown := errors.Is(err, io.EOF) && r.view != before; !grown && !r.view.cutSince(before) {
			return Entry{}, err
		}
	}
}

// Follow is like [Reader.Next], but at the end it waits for an entry, or until
// ctx is done. A Reader from [Journal.NewReader] wakes at once, and returns
// [ErrClosed] at the end of a closed Journal. One from [OpenReader] looks at least
// every 20 ms, and goes on waiting while writers come and go.
func (r *Reader) Follow(ctx context.Context) (Entry, error) {
	for pause := shortestPoll; ctx.Err() == nil; pause = min(2*pause, longestPoll) {
		e, err := r.Next()
		if !errors.Is(err, io.EOF) {
			return e, err
		}
		var poll <-chan time.Time
		if r.writer == nil {
			poll = time.After(pause)
		} else if r.view.superseded == nil {
			return Entry{}, ErrClosed
		}
		select {
		case <-r.view.superseded:
		case <-poll:
		case <-ctx.Done():
		}
	}
	return Entry{}, ctx.Err()
}

// Close frees the Reader's file and memory.
func (r *Reader) Close() error {
	r.cursor.close()
	*r = Reader{}
	return nil
}

// look takes the latest view.
func (r *Reader) look() (err error) {
	if r.view == nil {
		return ErrClosed
	}
	var v *view
	if r.writer != nil {
		v = r.writer.view.Load()
	}
	if v == nil {
		if v, err = loadView(r.dir, r.view); err != nil {
			return err
		}
	}
	if v != r.view {
		if r.lastSeg != 0 && r.lostPlace(v) {
			r.lastSeg = lost
		}
		r.cursor.follow(v)
	}
	r.view, r.unseen = v, 0
	return nil
}

// lost is the lastSeg of a Reader whose last entry was truncated.
const lost = ^uint64(0)

// lostPlace reports whether v lacks the entry that was returned last, other than by a
// truncation of the front. Its successor of the same number would be in another segment.
func (r *Reader) lostPlace(v *view) bool {
	i := v.find(r.next - 1)
	return v.salt != r.view.salt || r.next > v.end.seq && v.damage == nil || i >= 0 && v.segments[i].number != r.lastSeg
}

// read returns the next entry of the current view.
func (r *Reader) read(e *Entry) error {
	v, seq := r.view, r.next
	if seq == 0 {
		seq = v.first
	}
	switch {
	case seq < v.first:
		return errBeforeFirst(seq, v)
	case r.lastSeg == lost:
		return fmt.Errorf("%w: entry %d was removed after it was read", ErrTruncated, seq-1)
	case seq >= v.end.seq && v.damage != nil:
		return v.damage
	case seq >= v.end.seq:
		return io.EOF
	}
	c := &r.cursor
	if c.scanner == nil || seq >= c.stop {
		if err := c.open(r.dir, v, seq); err != nil {
			return err
		}
	}
	if err := c.read(e, seq); err != nil {
		c.close()
		return err
	}
	r.next, r.lastSeg = seq+1, c.segment.number
	r.unseen += len(e.Key) + len(e.Value) + entryOverhead
	return nil
}
