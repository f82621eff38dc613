package xlog

import "bytes"

// magicHigh is the high byte of every page magic since PostgreSQL 12. A version
// newer than ours is parsed too: each record's CRC tells whether that worked.
const magicHigh = 0xD1

// Page is a page header that was taken out of the log. What remains without the
// headers is the stream, in which every record is contiguous.
type Page struct {
	At     int // where in the stream the header belongs
	Header [LongHeaderSize]byte
}

// HeaderSize returns how much of Header is in use.
func (p *Page) HeaderSize() int {
	if p.Header[2]&flagLong != 0 {
		return LongHeaderSize
	}
	return ShortHeaderSize
}

// Magic returns the magic of the page.
func (p *Page) Magic() Magic { return Magic(le.Uint16(p.Header[:])) }

func (p *Page) lsn() uint64    { return le.Uint64(p.Header[8:]) }
func (p *Page) remaining() int { return int(le.Uint32(p.Header[16:])) }

// Unpage finds the pages in wal, which may start anywhere and hold anything,
// and removes their headers in place. It appends them to pages.
func Unpage(wal []byte, pages []Page) ([]byte, []Page) {
	size, moved := 0, 0
	for at := findPage(wal, 0); at >= 0; at = findPage(wal, at+PageSize) {
		size += copy(wal[size:], wal[moved:at])
		p := Page{At: size}
		p.Header[2] = wal[at+2]
		moved = at + copy(p.Header[:p.HeaderSize()], wal[at:])
		pages = append(pages, p)
	}
	if moved == 0 {
		return wal, pages
	}
	return wal[:size+copy(wal[size:], wal[moved:])], pages
}

// findPage returns where the first likely page starts at or after from, or -1.
func findPage(wal []byte, from int) int {
	for from+LongHeaderSize <= len(wal) {
		b := wal[from:]
		if b[1] == magicHigh && le.Uint16(b[2:]) <= allPageFlags && le.Uint32(b[4:]) != 0 &&
			le.Uint64(b[8:])%PageSize == 0 && le.Uint32(b[20:]) == 0 {
			return from
		}
		skip := bytes.IndexByte(b[2:], magicHigh)
		if skip < 0 {
			break
		}
		from += skip + 1
	}
	return -1
}

// Repage undoes Unpage in place. The stream is at the start of wal, which has
// room for exactly the headers after it, and the pages are in order.
func Repage(wal []byte, streamSize int, pages []Page) {
	end := len(wal)
	for i := len(pages) - 1; i >= 0; i-- {
		p := &pages[i]
		end -= streamSize - p.At
		copy(wal[end:], wal[p.At:streamSize])
		end -= p.HeaderSize()
		copy(wal[end:], p.Header[:p.HeaderSize()])
		streamSize = p.At
	}
}

// Walk follows records through the pages, in order.
type Walk struct {
	Pages []Page // not empty
	page  int    // the last one that starts at or before the latest record
}

// LSN returns the log position of the record that starts at a stream offset.
func (w *Walk) LSN(start int) uint64 {
	for w.page+1 < len(w.Pages) && w.Pages[w.page+1].At <= start {
		w.page++
	}
	p := &w.Pages[w.page]
	return p.lsn() + uint64(p.HeaderSize()+start-p.At)
}

// ToggleContinuations takes what the latest record, which ends at end, implies
// out of the headers of the pages that continue it. Doing so again puts it back.
func (w *Walk) ToggleContinuations(end int) {
	for i := w.page + 1; i < len(w.Pages) && w.Pages[i].At < end; i++ {
		p := &w.Pages[i]
		p.Header[2] ^= flagContinues
		le.PutUint32(p.Header[16:], uint32(p.remaining()^(end-p.At)))
	}
}

// Align rounds n up to the boundary on which records and page items start.
func Align(n int) int { return (n + 7) &^ 7 }
