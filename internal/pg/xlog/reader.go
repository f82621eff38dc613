package xlog

import "iter"

// Reader puts records together from whole pages, as the server's own reader
// does. Pages may be left out: a record that lacks a part is dropped.
type Reader struct {
	// Unsound counts the records that had all their parts, and a wrong checksum or form.
	Unsound int64

	record   Record
	size     int    // of record
	start    uint64 // its LSN
	end      uint64 // the LSN after its last byte
	begun    []byte // of a record that goes on at the page nextPage
	nextPage uint64
	previous uint64 // the LSN of the record just before, or 0 if that was not read
}

// Size returns the length of the latest record, xl_tot_len.
func (r *Reader) Size() int { return r.size }

// Records yields the records that end on a page. Each is valid until the next.
func (r *Reader) Records(h PageHeader, page []byte) iter.Seq[*Record] {
	return func(yield func(*Record) bool) {
		at, remaining := h.Size(), int(h.Remaining)
		if h.LSN != r.nextPage || len(r.begun) > 0 && remaining != r.size-len(r.begun) {
			r.begun, r.previous = r.begun[:0], 0
		}
		r.nextPage = h.LSN + PageSize
		if len(r.begun) > 0 {
			if r.begun = append(r.begun, page[at:min(at+remaining, PageSize)]...); len(r.begun) < r.size {
				return
			}
			whole := r.begun
			r.end = h.LSN + uint64(at+remaining)
			if r.begun = r.begun[:0]; r.accept(whole, h.Magic) && !yield(&r.record) {
				return
			}
		}
		for at += Align(remaining); at < PageSize; at += Align(r.size) {
			r.start, r.size = h.LSN+uint64(at), int(le.Uint32(page[at:]))
			r.end = r.start + uint64(r.size)
			switch {
			case r.size == 0: // the server has written no further
				r.previous = 0
				return
			case at+r.size > PageSize:
				r.begun = append(r.begun, page[at:]...)
				return
			case !r.accept(page[at:at+r.size], h.Magic) || !yield(&r.record):
				return
			}
		}
	}
}

// accept parses a record. A standby overwrites a recycled page bit by bit, so a
// sound record may be an old one; then it does not point to the one before.
func (r *Reader) accept(raw []byte, magic Magic) bool {
	if !r.record.parse(raw, magic) || r.previous != 0 && r.record.Prev != r.previous {
		r.Unsound, r.previous = r.Unsound+1, 0
		return false
	}
	r.record.LSN, r.previous = r.start, r.start
	return true
}
