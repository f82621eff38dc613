package xlog

import (
	"bytes"
	"iter"
)

// Ending says how the WAL in a segment ends.
type Ending int

const (
	// Unknown is for pages of a size or a version that we do not parse.
	Unknown Ending = iota
	// Whole means that a recovery goes on with the next segment.
	Whole
	// Unfinished means that the server wrote no further. What follows is zeros, or is left
	// from the file's last use, and differs from one server to the next.
	Unfinished
	// Damaged means that a recovery stops early, although later WAL was written.
	Damaged
)

// Stop is where a recovery would stop in a segment.
type Stop struct {
	// LSN is where the first record that cannot be read starts, or would start.
	LSN   uint64
	Cause string
}

// Reader puts records together from the pages of segments, with the checks of the server's
// own reader. Where the server would stop, it notes that, and resumes on a later page.
type Reader struct {
	// The current segment.
	first    PageHeader
	nextPage uint64
	written  uint64 // the end of the last page that the server wrote
	switched bool
	stop     *Stop
	damaged  bool

	// The chain of records, which goes on from one segment to the next.
	inStep   bool   // the page before was read, so owed is known
	owed     int    // how much of a record the next page must continue
	begun    []byte // that record so far; empty if its start was not read
	start    uint64 // where it starts
	previous uint64 // where the record before it starts, or 0 if that was not read
	record   Record
	end      uint64 // of record, aligned
}

// Begin starts on the segment that has this first header. Segments may be left out.
func (r *Reader) Begin(first PageHeader) {
	if r.switched {
		r.nextPage = r.segmentEnd()
	}
	if first.LSN != r.nextPage || first.SystemID != r.first.SystemID {
		r.loseTrack()
	}
	r.first, r.nextPage, r.written = first, first.LSN, first.LSN
	r.switched, r.stop, r.damaged = false, nil, false
}

// Stop returns nil if a recovery gets through all of the segment that has been read.
func (r *Reader) Stop() *Stop { return r.stop }

// Ending says how the segment ends, once all its pages have been read.
func (r *Reader) Ending() Ending {
	switch {
	case r.damaged:
		return Damaged
	case r.stop != nil:
		return Unfinished
	}
	return Whole
}

// Switched reports whether a switch record has closed the segment. Its later pages hold nothing.
func (r *Reader) Switched() bool { return r.switched }

// Written returns the end of the segment's last page so far that the server has written.
func (r *Reader) Written() uint64 { return r.written }

// Position returns the earliest place at which a recovery's next record can start.
func (r *Reader) Position() uint64 {
	switch {
	case r.stop != nil:
		return r.stop.LSN
	case len(r.begun) > 0:
		return r.start
	case r.switched || r.nextPage == r.segmentEnd():
		return r.segmentEnd() + LongHeaderSize
	case r.nextPage == r.first.LSN:
		return r.nextPage + LongHeaderSize
	}
	return r.nextPage + ShortHeaderSize
}

func (r *Reader) segmentEnd() uint64 { return r.first.LSN + uint64(r.first.SegmentSize) }

// Records takes the segment's next page, and yields the records that end on it. Each is valid
// until the next. A recovery replays those that come while Stop is nil.
func (r *Reader) Records(page []byte) iter.Seq[*Record] {
	return func(yield func(*Record) bool) {
		h, ok := r.turnPage(page)
		if !ok {
			return
		}
		at := h.Size()
		if r.owed > 0 {
			rest := page[at:min(at+r.owed, PageSize)]
			if r.owed -= len(rest); len(r.begun) > 0 {
				r.begun = append(r.begun, rest...)
			}
			at += Align(len(rest))
			switch whole := r.begun; {
			case r.owed > 0:
				return
			case len(whole) > 0:
				if r.begun = r.begun[:0]; !r.accept(whole, page, at) || !yield(&r.record) {
					return
				}
			case h.IsLong() && endsSwitch(rest, page[at:]):
				r.switched = true
			}
		}
		for at < PageSize && !r.switched {
			r.start = h.LSN + uint64(at)
			rest, size := page[at:], int(le.Uint32(page[at:]))
			switch {
			case size < RecordHeaderSize:
				r.stopOnPage(page, "no record starts there")
				return
			case len(rest) >= 16 && !r.follows(le.Uint64(rest[8:])):
				r.stopOnPage(page, "the record there does not point to the one before it")
				return
			case size > len(rest):
				r.begun, r.owed = append(r.begun, rest...), size-len(rest)
				return
			}
			if at += Align(size); !r.accept(rest[:size], page, at) || !yield(&r.record) {
				return
			}
		}
	}
}

// turnPage checks a page's header, and reports whether the page has anything to read.
func (r *Reader) turnPage(page []byte) (PageHeader, bool) {
	h, _ := ParsePageHeader(page)
	address, position := r.nextPage, r.Position()
	if r.nextPage += PageSize; r.switched {
		return h, false
	}
	if h.LSN != address || h.Magic != r.first.Magic {
		r.stopAt(position, "the page that should follow is unwritten, or left from the file's last use")
		return h, false
	}
	continued := 0
	if h.Flags&flagContinues != 0 {
		continued = int(h.Remaining)
	}
	switch {
	case h.Flags > allPageFlags || h.IsLong() != (address == r.first.LSN):
		r.stopAt(position, "a page header has wrong flags")
	case h.Flags&flagOverwrites != 0:
		r.begun = r.begun[:0]
	case r.inStep && continued != r.owed:
		r.stopAt(position, "a page does not continue the one before it")
	}
	r.written, r.damaged = r.nextPage, r.stop != nil
	r.inStep, r.owed = true, continued
	return h, true
}

// endsSwitch tells a switch record from the part of it that reaches into a segment.
func endsSwitch(part, after []byte) bool {
	return (len(part) == 8 || len(part) == 16) && le.Uint32(part[len(part)-8:]) == infoSwitch && len(bytes.TrimLeft(after, "\x00")) == 0
}

// follows checks xl_prev. A standby overwrites a recycled page bit by bit, so a record with a good checksum may be an old one.
func (r *Reader) follows(prev uint64) bool { return r.previous == 0 || prev == r.previous }

// accept parses a whole record, which ends at an offset of the current page.
func (r *Reader) accept(raw, page []byte, end int) bool {
	record := &r.record
	switch {
	case !record.parse(raw, r.first.Magic):
		r.stopOnPage(page, "the record there has a wrong checksum or form")
		return false
	case !r.follows(record.Prev):
		r.stopOnPage(page, "the record there does not point to the one before it")
		return false
	}
	r.end = r.nextPage - PageSize + uint64(end)
	record.LSN, record.End = r.start, r.end
	record.Size, record.Magic, r.previous = len(raw), r.first.Magic, r.start
	if r.switched = record.IsSwitch(); r.switched {
		record.End = r.segmentEnd()
	}
	return true
}

// stopOnPage stops at the current record. A sound record after it on the page
// shows that this is damage, even if the page is the last that was written.
func (r *Reader) stopOnPage(page []byte, cause string) {
	r.stopAt(r.start, cause)
	address := r.nextPage - PageSize
	for at := int(max(r.start, address) - address); at+RecordHeaderSize <= PageSize && !r.damaged; at += 8 {
		size, prev := int(le.Uint32(page[at:])), le.Uint64(page[at+8:])
		// Records that are left from the file's last use point to an earlier segment.
		r.damaged = prev >= min(r.start, r.first.LSN) && prev < address+uint64(at) &&
			size <= PageSize-at && r.record.parse(page[at:at+size], r.first.Magic)
	}
}

func (r *Reader) stopAt(lsn uint64, cause string) {
	if r.loseTrack(); r.stop == nil {
		r.stop = &Stop{lsn, cause}
	}
}

func (r *Reader) loseTrack() { r.inStep, r.begun, r.previous = false, r.begun[:0], 0 }
