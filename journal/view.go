package journal

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sort"
	"time"

	"github.com/pgcinch/pgcinch/internal/sys/logfs"
)

// view is the extent of a journal at one moment. It never changes. Every entry
// from first to before end.seq has to be readable, unless it has been truncated since.
type view struct {
	state
	segments []segment    // those that hold its entries, in order; the last is the tail
	recorded state        // as the state file has it
	live     bool         // a writer has the journal open
	damage   *DamageError // what keeps the true end from being known
	torn     int64        // bytes after the end, not counting zeros after them

	superseded chan struct{} // closed when the writer has a later view; nil in a view from the disk
}

// find returns the index of the segment that holds seq, or -1.
func (v *view) find(seq uint64) int {
	return sort.Search(len(v.segments), func(i int) bool { return v.segments[i].first > seq }) - 1
}

// bounds returns where a segment's bytes and its entries end.
func (v *view) bounds(i int) position {
	if i == len(v.segments)-1 {
		return v.end
	}
	return position{v.segments[i].size, v.segments[i+1].first}
}

// cutSince reports whether files of an earlier view may have been cut or removed.
func (v *view) cutSince(earlier *view) bool {
	return v.salt != earlier.salt || v.generation != earlier.generation || v.first != earlier.first
}

func missing(dir logfs.Dir, first, last uint64) *DamageError {
	return &DamageError{dir.Path(""), 0, fmt.Sprintf("the segment with entries %d to %d is missing", first, last)}
}

// listSegments returns all segment files, in the order in which they were started.
func listSegments(dir logfs.Dir) ([]segment, error) {
	files, err := dir.List()
	var segments []segment
	for _, file := range files {
		if seg, ok := parseSegmentName(file.Name); ok {
			seg.size = file.Size
			segments = append(segments, seg)
		}
	}
	slices.SortFunc(segments, func(a, b segment) int { return cmp.Compare(a.number, b.number) })
	return segments, err
}

// inUse leaves out the segments that truncations have emptied: those that end
// before first, and those that a later one starts at or before.
func inUse(segments []segment, first uint64) (used []segment) {
	for _, seg := range slices.Backward(segments) {
		if n := len(used); n == 0 || seg.first < used[n-1].first && used[n-1].first > first {
			used = append(used, seg)
		}
	}
	slices.Reverse(used)
	return used
}

// loadView looks at a journal from outside, whatever a writer is doing to it.
// It saves work if it is given the last view.
func loadView(dir logfs.Dir, last *view) (*view, error) {
	recorded, live, err := readState(dir)
	for err == nil {
		v := &view{state: recorded, recorded: recorded, live: live}
		if last != nil && last.live == live {
			if last.recorded == recorded && (live || !last.tailResized(dir)) {
				return last, nil
			}
			if live && last.tail == v.tail && !v.cutSince(last) {
				v.segments = last.segments
				return v, nil
			}
		}
		surveyErr := v.survey(dir)
		// The survey holds if no writer has interfered with it.
		if recorded, live, err = readState(dir); err == nil && live == v.live &&
			(recorded == v.recorded || live && !v.cutSince(&view{state: recorded})) {
			return v, surveyErr
		}
	}
	return nil, err
}

// tailResized notices a file that grows with no writer, as one does while it is copied.
func (v *view) tailResized(dir logfs.Dir) bool {
	if len(v.segments) == 0 {
		return false
	}
	tail := v.segments[len(v.segments)-1]
	file, err := dir.Open(tail.name(), logfs.Read)
	if err != nil {
		return false
	}
	defer file.Close()
	size, err := file.Size()
	return err == nil && size != tail.size
}

// survey completes a view from the folder. A live writer's state is exact. After
// a crash, there may be more or less than it says, but no less than it calls synced.
func (v *view) survey(dir logfs.Dir) error {
	all, err := listSegments(dir)
	if err != nil {
		return err
	}
	if v.live {
		all = slices.DeleteFunc(all, func(seg segment) bool { return seg.number > v.tail })
	}
	v.segments = inUse(all, v.first)
	tail := segment{first: v.first}
	if len(v.segments) > 0 {
		tail = v.segments[len(v.segments)-1]
	}
	if tail.number < v.tail {
		v.damage = &DamageError{dir.Path(""), 0, fmt.Sprintf("its last segment, %010d-*%s, is missing", v.tail, segmentSuffix)}
	} else if v.live {
		return nil
	}
	if tail.number != v.tail {
		v.tail, v.synced = tail.number, tail.start()
	}
	if v.end = v.synced; tail.size > v.end.offset {
		err = v.findEnd(dir, tail)
	}
	if v.end.seq < v.first {
		v.damage = cmp.Or(v.damage, missing(dir, v.end.seq, v.first-1))
		v.segments, v.end.seq = nil, v.first
	}
	return err
}

// findEnd follows the commits after the synced position as far as they are whole.
func (v *view) findEnd(dir logfs.Dir, tail segment) error {
	s, err := openScanner(dir, tail, v.salt, tail.size)
	if err != nil {
		return err
	}
	defer s.close()
	v.end, err = s.walk(v.synced, nil)
	damage := asDamage(err)
	if damage == nil {
		return err
	}
	// A later commit may prove that this one was synced, although the state file lost that news.
	if proven, err := s.search(&frame{}, v.end.offset+1, tail.size, flagSyncMark); proven || err != nil {
		v.damage = damage
		return err
	}
	for at := v.end.offset; ; {
		p, err := s.peek(at, 1)
		if err != nil || len(p) == 0 {
			return err
		}
		if n := len(bytes.TrimRight(p, "\x00")); n > 0 {
			v.torn = at + int64(n) - v.end.offset
		}
		at += int64(len(p))
	}
}

// readState returns the state file, and whether a writer keeps it up.
// The error is fs.ErrNotExist if the folder holds no journal.
func readState(dir logfs.Dir) (s state, live bool, err error) {
	// Reads of a file are not atomic with its writes, so only a lasting flaw is damage.
	for try, pause := 0, time.Millisecond; ; try++ {
		s, live, err = readStateOnce(dir)
		if asDamage(err) == nil || pause > time.Second {
			return s, live, err
		}
		if try > 0 {
			if !hasWriter(dir) {
				return readStateOnce(dir)
			}
			time.Sleep(pause)
			pause *= 2
		}
	}
}

func readStateOnce(dir logfs.Dir) (s state, live bool, err error) {
	path := dir.Path(stateName)
	var record [stateSize]byte
	var n int
	file, err := dir.Open(stateName, logfs.Read)
	if err == nil {
		defer file.Close()
		// In this order, the state is never older than the writer that is seen.
		if live, err = file.Locked(); err == nil {
			n, err = file.ReadAt(record[:], 0)
		}
	}
	absent := errors.Is(err, fs.ErrNotExist)
	if err != nil && !absent && !errors.Is(err, io.EOF) {
		return s, false, err
	}
	if record == [stateSize]byte{} {
		// The state is durable before the first segment exists.
		segments, err := listSegments(dir)
		switch {
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return s, false, err
		case len(segments) == 0:
			return s, false, fmt.Errorf("there is no journal in %s: %w", dir.Path(""), fs.ErrNotExist)
		case absent:
			return s, false, &DamageError{path, 0, "the file is missing"}
		}
	}
	s, err = parseState(path, record[:n])
	return s, live, err
}

// hasWriter reports whether a writer has the journal open, or is opening it.
func hasWriter(dir logfs.Dir) bool {
	file, err := dir.Open(lockName, logfs.Read)
	if err != nil {
		return false
	}
	defer file.Close()
	locked, err := file.Locked()
	return locked && err == nil
}

// missingFront describes a journal whose first segment starts after its first entry.
func (v *view) missingFront(dir logfs.Dir) *DamageError {
	next := v.end.seq
	if len(v.segments) > 0 {
		next = v.segments[0].first
	}
	return missing(dir, v.first, next-1)
}
