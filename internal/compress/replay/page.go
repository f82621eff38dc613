package replay

import (
	"slices"

	"github.com/pgcinch/pgcinch/internal/pg/page"
)

// A Page may hold any bytes. Its unexported methods need valid bounds, and keep them so.
// They count line pointers from 1, as records do, and ignore those that the page lacks.
type Page [page.Size]byte

// Offsets of the fields of PageHeaderData, and bits of pd_flags.
const (
	flagsAt    = 10
	lowerAt    = 12
	upperAt    = 14
	specialAt  = 16
	versionAt  = 18
	pruneXidAt = 20

	hasFreeLines = 1
	pageFull     = 2
	allVisible   = 4

	pointerSize   = 4
	layoutVersion = 4
)

// Item returns the item of line pointer n, counting from 1, or nil.
func (p *Page) Item(n int) []byte {
	if !page.HasValidBounds(p[:]) {
		return nil
	}
	return p.item(n)
}

func (p *Page) image() page.Image { return p[:] }
func (p *Page) count() int        { return (p.image().Lower() - page.HeaderSize) / pointerSize }
func (p *Page) set(at, value int) { le.PutUint16(p[at:], uint16(value)) }

func pointerAt(n int) int { return page.HeaderSize + pointerSize*(n-1) }

func (p *Page) init(special int) {
	clear(p[:])
	p.set(lowerAt, page.HeaderSize)
	p.set(upperAt, page.Size-special)
	p.set(specialAt, page.Size-special)
	p.set(versionAt, page.Size|layoutVersion)
}

func (p *Page) pointer(n int) page.Pointer {
	if n < 1 || n > p.count() {
		return 0
	}
	return p.image().Pointer(n - 1)
}

func (p *Page) setPointer(n int, lp page.Pointer) {
	if n >= 1 && n <= p.count() {
		le.PutUint32(p[pointerAt(n):], uint32(lp))
	}
}

func hasItem(lp page.Pointer, upper, special int) bool {
	return lp.Length() > 0 && lp.Offset() >= upper && lp.Offset()+page.Align(lp.Length()) <= special
}

func (p *Page) item(n int) []byte {
	lp := p.pointer(n)
	if !hasItem(lp, p.image().Upper(), p.image().SpecialAt()) {
		return nil
	}
	return p[lp.Offset():][:lp.Length()]
}

// add returns the zeroed room of a new item, or nil if it does not fit. With shift, the line
// pointers from n on move up; without, line pointer n has no item or is the first after the last.
func (p *Page) add(n, length int, shift bool) []byte {
	lower, upper := p.image().Lower(), p.image().Upper()-page.Align(length)
	if shift || n > p.count() {
		lower += pointerSize
	}
	if n < 1 || n > p.count()+1 || length == 0 || upper < lower || !shift && p.pointer(n).Length() > 0 {
		return nil
	}
	if shift {
		copy(p[pointerAt(n+1):lower], p[pointerAt(n):])
	}
	p.set(lowerAt, lower)
	p.set(upperAt, upper)
	p.setPointer(n, page.NewPointer(upper, page.Normal, length))
	clear(p[upper:][:page.Align(length)])
	return p[upper:][:length]
}

// insert adds an index tuple.
func (p *Page) insert(n int, tuple []byte) { copy(p.add(n, len(tuple), true), tuple) }

// keep cuts the line pointers down to the first count.
func (p *Page) keep(count int) {
	clear(p[pointerAt(count+1):p.image().Lower()])
	p.set(lowerAt, pointerAt(count+1))
}

// closeRanks removes the line pointers that are zero.
func (p *Page) closeRanks() {
	kept := 0
	for n := 1; n <= p.count(); n++ {
		if lp := p.pointer(n); lp != 0 {
			kept++
			p.setPointer(kept, lp)
		}
	}
	p.keep(kept)
}

// compact closes the gaps between the items. They keep their order in the page, or get that of their line pointers.
func (rp *Replayer) compact(p *Page, byPointer bool) {
	lower, oldUpper, special := p.image().Lower(), p.image().Upper(), p.image().SpecialAt()
	order := rp.order[:0] // where each line pointer is, after how far up its item is
	for at := page.HeaderSize; at < lower; at += pointerSize {
		if lp := page.Pointer(le.Uint32(p[at:])); hasItem(lp, oldUpper, special) {
			order = append(order, uint32(page.Size-lp.Offset())<<16|uint32(at))
		}
	}
	if !byPointer {
		slices.Sort(order)
	}
	copy(rp.scratch[oldUpper:special], p[oldUpper:])
	// Neighbours that stay neighbours are moved as one run.
	upper, runAt, runEnd := special, special, special
	for _, key := range order {
		field := p[uint16(key):]
		lp := page.Pointer(le.Uint32(field))
		size := page.Align(lp.Length())
		if upper-size < lower { // items overlapped
			break
		}
		if lp.Offset()+size != runAt {
			copy(p[upper:], rp.scratch[runAt:runEnd])
			runEnd = lp.Offset() + size
		}
		upper, runAt = upper-size, lp.Offset()
		le.PutUint32(field, uint32(lp.WithOffset(upper)))
	}
	copy(p[upper:], rp.scratch[runAt:runEnd])
	clear(p[lower:upper])
	p.set(upperAt, upper)
}
