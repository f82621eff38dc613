package datafile

import (
	"slices"

	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/pg/page"
)

// An arrangement says where in a changed page the items lie. From the end of the page
// down, most of them follow a rule. The late ones, below those, are listed.
const (
	// arrangeUnmoved has each item at its origin: the old offset of the item that it keeps or replaces.
	arrangeUnmoved = iota
	// arrangeByOrigin closes the gaps between them, as deleting an index tuple does.
	arrangeByOrigin
	// arrangeByPointer packs them in the order of their line pointers, as pruning does.
	arrangeByPointer

	arrangeBits = 2
)

// ranked returns the line pointers of p that have an item, from the end of the page down.
func (f *differ) ranked(p *page.Page) []uint16 {
	n := 0
	for i := range p.Count() {
		if p.Pointer(i).Length() > 0 {
			if len(p.Ranks) > 0 {
				f.byRank[p.Ranks[n]] = uint16(i)
			} else {
				f.byRank[n] = uint16(i)
			}
			n++
		}
	}
	return f.byRank[:n]
}

func (e *encoder) putArrangement() {
	f := &e.differ
	order := f.ranked(&e.page)
	// Each rule explains the items up to some rank.
	unmoved, end := 0, f.page.SpecialAt()
	for ; unmoved < len(order) && int(f.origins[order[unmoved]]) == f.page.Pointer(int(order[unmoved])).Offset(); unmoved++ {
		end = int(f.origins[order[unmoved]])
	}
	rule, regular := arrangeUnmoved, unmoved
	if end != f.old.Upper() {
		byOrigin, byPointer := 0, min(len(order), 1)
		for last := uint16(page.Size); byOrigin < len(order) && f.origins[order[byOrigin]]-1 < last-1; byOrigin++ {
			last = f.origins[order[byOrigin]]
		}
		for byPointer < len(order) && order[byPointer] > order[byPointer-1] {
			byPointer++
		}
		if rule, regular = arrangeByPointer, byPointer; byOrigin > byPointer {
			rule, regular = arrangeByOrigin, byOrigin
		}
	}

	late := order[regular:]
	e.arrangements.Put(column.Zigzag(uint32(len(late)-len(f.fresh)))<<arrangeBits | uint32(rule))
	for _, i := range late {
		if place := slices.Index(f.fresh, i); place >= 0 {
			e.late.Put(uint32(place) << 1)
			f.fresh = slices.Delete(f.fresh, place, place+1)
		} else {
			e.late.Put(uint32(i)<<1 | 1)
		}
	}
}

// takeLate fills the editor's late and isLate.
func (d *decoder) takeLate(count int) {
	ed := &d.editor
	ed.late = ed.late[:0]
	clear(ed.isLate[:len(ed.pointers)])
	for d.require(count >= 0); count > 0; count-- {
		code := d.late.Take()
		i := int(code >> 1)
		if code&1 == 0 {
			if !d.require(i < len(ed.fresh)) {
				return
			}
			place := i
			i = int(ed.fresh[place])
			ed.fresh = slices.Delete(ed.fresh, place, place+1)
		}
		if !d.require(i < len(ed.pointers) && !ed.isLate[i] && ed.pointers[i].Length() > 0) {
			return
		}
		ed.late, ed.isLate[i] = append(ed.late, uint16(i)), true
	}
}

// takeArrangement writes the items, the line pointers, the special space and the header into data.
func (d *decoder) takeArrangement(data []byte, old page.Image) {
	ed, p := &d.editor, &d.page
	code := d.arrangements.Take()
	d.takeLate(len(ed.fresh) + int(int32(column.Unzigzag(code>>arrangeBits))))
	upper := page.Size - len(p.Special)
	if !d.require(upper >= page.HeaderSize) || d.failed {
		return
	}
	switch code & (1<<arrangeBits - 1) {
	case arrangeUnmoved:
		upper = old.Upper()
		for _, c := range ed.changes {
			if origin, ok := d.origin(&c, old); ok {
				d.place(data, c.newAt, origin+page.Align(ed.pointers[c.newAt].Length()))
			}
		}
	case arrangeByOrigin:
		upper = d.placeByOrigin(data, old, upper)
	case arrangeByPointer:
		for i, lp := range ed.pointers {
			if lp.Length() > 0 && !ed.isLate[i] {
				upper = d.place(data, i, upper)
			}
		}
	default:
		d.failed = true
	}
	for _, i := range ed.late {
		upper = d.place(data, int(i), upper)
	}
	d.require(!d.failed && p.PutFrame((*[page.Size]byte)(data), ed.pointers, upper))
}

// origin returns the offset of the replaced item, if c adds an item that is not late.
func (d *decoder) origin(c *change, old page.Image) (int, bool) {
	if c.adds() <= addBare || d.editor.isLate[c.newAt] || !d.require(c.replaced(old) != nil) {
		return 0, false
	}
	return old.Pointer(c.oldAt).Offset(), true
}

// place copies the item of line pointer i so that it ends at end, and returns where it starts.
func (d *decoder) place(data []byte, i, end int) int {
	ed := &d.editor
	lp := ed.pointers[i]
	size := page.Align(lp.Length())
	if !d.require(size <= end && end <= len(data) && lp.Offset()+size <= len(ed.items)) {
		return 0
	}
	copy(data[end-size:end], ed.items[lp.Offset():])
	ed.pointers[i] = lp.WithOffset(end - size)
	return end - size
}

func (d *decoder) placeByOrigin(data []byte, old page.Image, upper int) int {
	ed := &d.editor
	clear(ed.byOrigin[:])
	for i, lp := range ed.pointers {
		if lp.Length() > 0 && !ed.isLate[i] && lp.Offset() < page.Size {
			ed.byOrigin[lp.Offset()/8] = uint16(i + 1)
		}
	}
	for _, c := range ed.changes {
		if origin, ok := d.origin(&c, old); ok {
			ed.byOrigin[origin/8] = uint16(c.newAt + 1)
		}
	}
	for _, i := range slices.Backward(ed.byOrigin[:]) {
		if i > 0 {
			upper = d.place(data, int(i-1), upper)
		}
	}
	return upper
}
