package xlog

import (
	"errors"
	"io"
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
	// Damaged means that a recovery stops early, although later pages were written.
	Damaged
)

// Extent is the part of a segment that a recovery replays.
type Extent struct {
	// Size is in bytes, and ends with the last record.
	Size    int64
	Records int
	Ending  Ending
}

// flagOverwrites is on the page that follows a record which a crash left unfinished.
const flagOverwrites = 0x08

// Measure follows the records of one segment.
func Measure(segment io.Reader) (Extent, error) {
	var m measurer
	for page := make([]byte, PageSize); ; m.offset += PageSize {
		if _, err := io.ReadFull(segment, page); errors.Is(err, io.EOF) {
			return m.finish(), nil
		} else if err != nil {
			return m.Extent, err
		}
		h, _ := ParsePageHeader(page)
		if m.offset == 0 {
			if m.first = h; h.PageSize != PageSize || h.Magic.Major() == 0 {
				return m.Extent, nil
			}
		}
		if m.addPage(h, page); m.Ending == Whole || m.Ending == Damaged {
			return m.Extent, nil
		}
	}
}

type measurer struct {
	Extent
	reader Reader
	first  PageHeader
	offset int64 // of the page
}

func (m *measurer) addPage(h PageHeader, page []byte) {
	r := &m.reader
	switch written := h.LSN == m.first.LSN+uint64(m.offset) && h.Magic == m.first.Magic; {
	case !written:
		m.Ending = Unfinished
		return
	case m.Ending == Unfinished, len(r.begun) > 0 && h.Flags&flagOverwrites == 0 && int(h.Remaining) != r.size-len(r.begun):
		m.Ending = Damaged
		return
	case m.Records == 0 && len(r.begun) == 0: // the rest of a record from an earlier segment, if any
		m.Size = m.offset + min(int64(h.Size())+int64(h.Remaining), PageSize)
	}
	for record := range r.Records(h, page) {
		if r.Unsound > 0 {
			break
		}
		m.Size, m.Records = int64(r.end-m.first.LSN), m.Records+1
		if record.IsSwitch() {
			m.Ending = Whole
			return
		}
	}
	if r.Unsound > 0 || len(r.begun) == 0 && int64(Align(int(m.Size))) < m.offset+PageSize {
		m.Ending = Unfinished
	}
}

// finish tells a record that goes on in the next segment from stale bytes, which do not point to the record before.
func (m *measurer) finish() Extent {
	if r := &m.reader; m.Ending == Unknown && m.offset > 0 {
		if m.Ending = Whole; len(r.begun) >= 16 && r.previous != 0 && le.Uint64(r.begun[8:]) != r.previous {
			m.Ending = Unfinished
		}
	}
	return m.Extent
}
