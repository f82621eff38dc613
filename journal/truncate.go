package journal

import (
	"errors"
	"fmt"
	"slices"

	"github.com/pgcinch/pgcinch/internal/sys/logfs"
)

// TruncateFront removes the entries before first, durably. With one past the last
// entry it empties the journal, and the numbering goes on. Space is freed a
// segment at a time, even on a full disk. After an error other than
// [ErrOutOfRange], the entries may or may not be removed.
func (j *Journal) TruncateFront(first uint64) error {
	return j.exclusively(func() error { return j.writer.truncateFront(first) })
}

// TruncateBack removes the entries after last, atomically and durably, even from
// the middle of a batch. The next entry gets the number last+1. With one before the first
// entry it empties the journal. After an error other than [ErrOutOfRange], the
// entries may or may not be removed: call it again.
func (j *Journal) TruncateBack(last uint64) error {
	return j.exclusively(func() error { return j.writer.truncateBack(last) })
}

func (w *writer) truncateFront(first uint64) error {
	// On a full disk, removing files may be what lets the writer become sound again.
	if err := w.sync(); err != nil && (first > w.state.synced.seq || w.successor != 0 && first > w.successor) {
		return err
	}
	if last := w.state.end.seq - 1; first > last+1 {
		return fmt.Errorf("%w: %d cannot be the first, as the last is %d", ErrOutOfRange, first, last)
	}
	if first <= w.state.first {
		return nil
	}
	next := w.state
	next.first = first
	if err := w.saveState(next); err != nil {
		return w.guard(err)
	}
	if err := w.adoptSegments(next, w.segments); err != nil || w.unsound {
		return err
	}
	if first == next.end.seq && next.end.offset > headerSize {
		return w.guard(w.roll(first)) // which frees the tail
	}
	return nil
}

// truncateBack only has to start a segment, because that ends the one before it.
func (w *writer) truncateBack(last uint64) error {
	if err := w.mend(); err != nil || last >= w.state.end.seq-1 {
		return err
	}
	if last+1 < w.state.first {
		return fmt.Errorf("%w: %d cannot be the last, as the first is %d", ErrOutOfRange, last, w.state.first)
	}
	if err := w.guard(w.roll(last + 1)); err != nil {
		return err
	}
	if len(w.segments) > 1 {
		_ = w.trim(len(w.segments)-2, last) // it only frees space
	}
	return nil
}

// trim cuts a segment after the commit that holds the entry last.
func (w *writer) trim(i int, last uint64) error {
	seg := w.segments[i]
	s, err := openScanner(w.dir, seg, w.state.salt, seg.size)
	if err != nil {
		return err
	}
	defer s.close()
	at, err := s.restartBefore(last)
	for f := new(frame); err == nil && at.seq <= last; at = f.end() {
		err = s.expect(f, at)
	}
	if err != nil {
		return err
	}
	file, err := w.dir.Open(seg.name(), logfs.Write)
	if err != nil {
		return err
	}
	if err = file.Truncate(at.offset); err == nil {
		w.segments = slices.Clone(w.segments)
		w.segments[i].size = at.offset
		w.adopt(w.state)
	}
	return errors.Join(err, file.Close())
}
