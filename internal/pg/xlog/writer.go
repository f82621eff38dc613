package xlog

import "slices"

// Writer lays records out on pages with short headers, for a log that no server wrote.
type Writer struct {
	Magic Magic
	// LSN is that of the first page.
	LSN uint64
	// Log is what has been written. Its last page is not filled up.
	Log []byte

	previous uint64
	raw      []byte
}

// Append adds a record, after setting its Prev.
func (w *Writer) Append(r *Record) {
	r.Prev = w.previous
	w.raw = r.Encode(w.raw)
	w.turnPage(0)
	w.previous = w.LSN + uint64(len(w.Log))
	for rest := w.raw; len(rest) > 0; {
		w.turnPage(len(rest))
		n := min(len(rest), PageSize-len(w.Log)%PageSize)
		w.Log, rest = append(w.Log, rest[:n]...), rest[n:]
	}
	w.Log = append(w.Log, make([]byte, Align(len(w.Log))-len(w.Log))...)
}

// turnPage starts a page if the last one is full.
func (w *Writer) turnPage(remaining int) {
	if len(w.Log)%PageSize != 0 {
		return
	}
	const timeline = 1
	lsn, flags := w.LSN+uint64(len(w.Log)), uint16(min(remaining, flagContinues))
	w.Log = le.AppendUint32(le.AppendUint16(le.AppendUint16(w.Log, uint16(w.Magic)), flags), timeline)
	w.Log = le.AppendUint64(le.AppendUint64(w.Log, lsn), uint64(remaining))
}

// Encode returns the whole record. It overwrites buf, if that has the room.
func (r *Record) Encode(buf []byte) []byte {
	size := r.HeadersSize()
	buf = slices.Grow(buf[:0], size)[:size]
	for i := range r.Blocks {
		buf = append(append(buf, r.Blocks[i].Image...), r.Blocks[i].Data...)
	}
	buf = append(buf, r.Main...)
	r.Seal(buf)
	return buf
}
