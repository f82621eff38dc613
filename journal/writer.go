package journal

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/pgcinch/pgcinch/internal/sys/logfs"
)

// A sync that changes a file's size also has to commit the file system's own
// journal. So the tail is filled with zeros ahead of small, synced commits.
const (
	minPadding      = 64 << 10
	maxPadding      = 1 << 20
	maxPaddedCommit = 64 << 10
)

var zeros [maxPadding]byte // never written, so it takes no memory

// writer changes the files of a journal. Its caller makes one call at a time.
// Only view may be used from outside such a call.
type writer struct {
	dir       logfs.Dir
	options   Options
	lockFile  logfs.File
	stateFile logfs.File // locked while the state is exact
	encoder   *encoder

	state     state
	segments  []segment // shared with views, so never changed in place
	file      logfs.File
	key       frameKey
	fileSize  int64  // of the tail, with its padding
	successor uint64 // if not 0, a segment with this first entry must be started, and may already exist
	unsound   bool   // something failed, and mend has not yet succeeded
	flight    *flight

	totals   totals
	view     atomic.Pointer[view] // nil once closed
	stateBuf [stateSize]byte
}

// totals count the work since the journal was opened.
type totals struct{ commits, syncs, appended, written atomic.Int64 }

// commit writes entries as one frame, and returns the number of the first. size is that of checkBatch.
func (w *writer) commit(entries []Entry, size int) (uint64, error) {
	if w.flight != nil && w.flight.over() {
		w.land()
	}
	if err := w.mend(); err != nil {
		return 0, err
	}
	first := w.state.end.seq
	return first, w.guard(w.write(entries, size))
}

func (w *writer) write(entries []Entry, size int) error {
	if end := w.state.end; end.offset >= w.options.SegmentSize && end.offset > headerSize {
		if err := w.roll(end.seq); err != nil {
			return err
		}
	}
	next := w.state
	var flags byte
	if next.synced == next.end {
		flags = flagSyncMark
	}
	end, err := w.encoder.write(w.file, entries, size, w.key, next.end, flags)
	if err != nil {
		return err
	}
	written := end.offset - next.end.offset
	next.end = end
	if next.end.offset > w.fileSize {
		w.fileSize = next.end.offset
		if flags == flagSyncMark && written <= maxPaddedCommit {
			w.pad()
		}
	}
	if w.options.Sync == SyncAlways {
		if err := w.syncTail(); err != nil {
			return err
		}
		next.synced = next.end
	}
	if err := w.record(next); err != nil {
		return err
	}
	w.totals.commits.Add(1)
	w.totals.appended.Add(int64(size - entryOverhead*len(entries)))
	w.totals.written.Add(written)
	return nil
}

// pad extends the tail with zeros. A disk that has no room for them may still have room for commits.
func (w *writer) pad() {
	size := min(max(w.fileSize, minPadding), maxPadding, max(0, w.options.SegmentSize-w.fileSize))
	_, _ = w.file.WriteAt(zeros[:size], w.fileSize)
	w.fileSize += size
}

func (w *writer) syncTail() error {
	w.totals.syncs.Add(1)
	return w.file.Sync()
}

// sync makes all commits durable.
func (w *writer) sync() error {
	if w.land(); w.unsound || w.state.synced == w.state.end {
		return w.mend()
	}
	err := w.syncTail()
	if err == nil {
		err = w.recordSynced(w.state.end)
	}
	return w.guard(err)
}

func (w *writer) recordSynced(upTo position) error {
	next := w.state
	next.synced = upTo
	return w.record(next)
}

// record writes the state file, and if that works, shows the state to readers.
func (w *writer) record(next state) error {
	if err := w.writeState(next); err != nil {
		return err
	}
	w.adopt(next)
	return nil
}

func (w *writer) writeState(next state) error {
	_, err := w.stateFile.WriteAt(next.append(w.stateBuf[:0]), 0)
	return err
}

// saveState writes the state file durably.
func (w *writer) saveState(next state) error {
	if err := w.writeState(next); err != nil {
		return err
	}
	return w.stateFile.Sync()
}

func (w *writer) adopt(next state) {
	w.state = next
	w.publish(&view{state: next, segments: w.segments, superseded: make(chan struct{})})
}

func (w *writer) publish(v *view) {
	if old := w.view.Swap(v); old != nil {
		close(old.superseded)
	}
}

// seal cuts the tail to its last commit, and syncs it.
func (w *writer) seal() error {
	if w.land(); w.unsound {
		return w.mend()
	}
	if w.fileSize == w.state.end.offset && w.state.synced == w.state.end {
		return nil
	}
	return w.cutAndSync()
}

func (w *writer) cutAndSync() error {
	if err := w.file.Truncate(w.state.end.offset); err != nil {
		return err
	}
	w.fileSize = w.state.end.offset
	if err := w.syncTail(); err != nil {
		return err
	}
	return w.recordSynced(w.state.end)
}

// roll starts a segment whose first entry will be first. Entries from there on are truncated.
func (w *writer) roll(first uint64) error {
	if err := w.seal(); err != nil {
		return err
	}
	w.successor = first
	return w.startSuccessor()
}

// startSuccessor can be repeated after a failure, and must be: once the file may
// have its name, nothing can be added to the segment before it.
func (w *writer) startSuccessor() error {
	seg := segment{number: w.state.tail + 1, first: w.successor, size: headerSize}
	if err := w.createSegment(seg); err != nil {
		return err
	}
	file, err := w.dir.Open(seg.name(), logfs.Write)
	if err != nil {
		return err
	}
	next := w.state
	if seg.first < next.end.seq || next.end.offset == headerSize {
		next.generation++ // a segment is about to be cut or removed
	}
	next.tail, next.synced, next.end = seg.number, seg.start(), seg.start()
	if err := w.saveState(next); err != nil {
		_ = file.Close()
		return err
	}

	all := append(slices.Clone(w.segments), seg)
	if w.file != nil {
		_ = w.file.Close() // it is synced
		all[len(all)-2].size = w.state.end.offset
	}
	w.file, w.key, w.fileSize, w.successor = file, newFrameKey(next.salt, seg.number), headerSize, 0
	w.encoder.restart()
	// A file that stays is harmless, and the next truncation or Open tries again.
	_ = w.adoptSegments(next, all)
	return nil
}

func (w *writer) createSegment(seg segment) error {
	draft, err := w.dir.Open(draftName, logfs.Create)
	if err != nil {
		return err
	}
	defer draft.Close() // after its sync, or when it no longer matters
	if _, err := draft.WriteAt(header{w.state.salt, seg.number, seg.first, w.encoder.settings}.bytes(), 0); err != nil {
		return err
	}
	if err := draft.Sync(); err != nil {
		return err
	}
	if err := w.dir.Rename(draftName, seg.name()); err != nil {
		return err
	}
	return w.dir.Sync()
}

// adoptSegments shows readers a durable state, and then removes the files that it does not need.
func (w *writer) adoptSegments(next state, all []segment) error {
	w.segments = inUse(all, next.first)
	w.adopt(next)
	if len(w.segments) == len(all) {
		return nil
	}
	return w.removeUnused()
}

func (w *writer) removeUnused() error {
	all, err := listSegments(w.dir)
	used := w.segments
	for _, seg := range all {
		if len(used) > 0 && used[0].number <= seg.number {
			if used[0].number == seg.number {
				used = used[1:]
			}
		} else if seg.number < w.state.tail && err == nil {
			err = w.dir.Remove(seg.name())
		}
	}
	if err != nil {
		return fmt.Errorf("removing truncated segments: %w", err)
	}
	return nil
}
