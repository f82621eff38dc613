package datafile

import (
	"bytes"

	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/compress/pagemodel"
	"github.com/pgcinch/pgcinch/internal/pg/page"
)

// A change's code says what it adds, the state of that line pointer, and how many
// it drops. The item of the first one that it drops is the replaced item.
const (
	addNothing     = iota
	addBare        // a line pointer with no item
	addSameItem    // the replaced item
	addSameRow     // a heap tuple with the replaced tuple's row
	addEditedRow   // a heap tuple whose row is a patch of any dropped tuple's
	addNewRow      // a heap tuple
	addKeyBefore   // an index tuple with the key of the old item before
	addKeyAfter    // an index tuple with the key of the replaced item, or else of the next old one
	addIndexTuple  // any index tuple
	addPatched     // any item, as a patch of the replaced one, if there is one
	addEditedEntry // the replaced GIN entry with other postings
	addLimit

	addMask      = 15
	stateShift   = 4
	droppedShift = 6
)

func (c *change) adds() uint32 { return c.code & addMask }

// isFresh reports whether the change adds an item that is likely to lie below all the old ones.
func (c *change) isFresh() bool { return c.adds() > addSameRow }

// replaced returns the replaced item without its padding, or nil.
func (c *change) replaced(old page.Image) []byte {
	if c.dropped == 0 {
		return nil
	}
	return old.Find(c.oldAt)
}

// neighbour returns the old item whose key an added index tuple has.
func (c *change) neighbour(old page.Image, adds uint32) []byte {
	if adds == addKeyBefore {
		return old.Find(c.oldAt - 1)
	}
	return old.Find(c.oldAt)
}

// appendDropped appends the old line pointers that the change drops, if they have an item.
func (c *change) appendDropped(dst []uint16, old page.Image) []uint16 {
	for j := c.oldAt; j < c.oldAt+c.dropped; j++ {
		if old.Pointer(j).Length() > 0 {
			dst = append(dst, uint16(j))
		}
	}
	return dst
}

// keyOf returns the key of an index tuple, and the flags of a plain tuple with that key.
func keyOf(tuple []byte) (key []byte, flags uint32, ok bool) {
	if len(tuple) == 0 || page.IndexTupleSize(tuple) != len(tuple) {
		return nil, 0, false
	}
	key, flags = tuple[page.IndexHeaderSize:], page.IndexFlags(tuple)
	if flags&page.IndexAlternate != 0 {
		key, _ = page.Postings(tuple)
	}
	return key, flags &^ page.IndexAlternate, true
}

// putChanges codes what e.differ has found. The codes of all changes come before
// their items, since an updated row may stand before the old one that it is a patch of.
func (e *encoder) putChanges(form pagemodel.Form, block uint32) {
	f := &e.differ
	f.dropped, f.fresh = f.dropped[:0], f.fresh[:0]
	for i := range f.changes {
		f.dropped = f.changes[i].appendDropped(f.dropped, f.old)
	}
	e.lastCtid, e.nextSource = uint32(f.old.Count()), 0
	e.changeCounts.Put(uint32(len(f.changes)))
	for i := range f.changes {
		c := &f.changes[i]
		if c.code = uint32(c.dropped) << droppedShift; c.newAt != noPointer {
			c.code |= f.page.Pointer(c.newAt).State()<<stateShift | e.chooseAdd(c, form)
		}
		if c.oldAt == f.old.Count() {
			e.kept.Put(0)
		} else {
			e.kept.Put(uint32(c.kept + 1))
		}
		e.changeCodes.Put(c.code)
	}
	for i := range f.changes {
		if c := &f.changes[i]; c.newAt != noPointer {
			if e.putAdded(c, block); c.isFresh() {
				f.fresh = append(f.fresh, uint16(c.newAt))
			}
		}
	}
	e.pruneCodes.Put(e.xidCode(e.page.Header.PruneXid, e.old.Header.PruneXid))
	e.putXid(e.page.Header.PruneXid, e.old.Header.PruneXid)
	e.putArrangement()
}

// minPatched is the length below which a row is not worth a patch.
const minPatched = 40

func (e *encoder) chooseAdd(c *change, form pagemodel.Form) uint32 {
	f := &e.differ
	lp, item, replaced := f.page.Pointer(c.newAt), f.page.Find(c.newAt), c.replaced(f.old)
	switch {
	case item == nil:
		return addBare
	case len(replaced) == len(item) && bytes.Equal(f.page.Item(lp), f.old.Item(f.old.Pointer(c.oldAt))):
		return addSameItem
	case form == pagemodel.Heap:
		if len(replaced) == len(item) && bytes.Equal(page.Row(item), page.Row(replaced)) {
			return addSameRow
		} else if c.source = f.findSource(page.Row(item)); c.source >= 0 && e.patchPays(page.Row(item), f.droppedRow(c.source)) {
			return addEditedRow
		}
		return addNewRow
	case page.IndexTupleSize(item) != len(item):
		return addPatched
	case e.relation.PlanEntryEdit(item, replaced):
		return addEditedEntry
	}
	for _, adds := range [...]uint32{addKeyBefore, addKeyAfter} {
		if key, flags, ok := keyOf(c.neighbour(f.old, adds)); ok && flags == page.IndexFlags(item) && bytes.Equal(key, item[page.IndexHeaderSize:]) {
			return adds
		}
	}
	// A short tuple is cheaper in columns, unless it is a GIN entry whose list of TIDs has changed.
	listChanged := page.IndexFlags(item)&page.IndexAlternate == 0 && len(item) >= minPatched && sameStart(item, replaced)
	if (len(item) >= longItem || listChanged) && e.patchPays(item, replaced) {
		return addPatched
	}
	return addIndexTuple
}

func (e *encoder) patchPays(target, base []byte) bool {
	if len(base) == 0 {
		return false
	}
	e.patcher.plan(target, base, 0, 1)
	return 2*e.patcher.copied >= len(target)
}

func (f *differ) droppedRow(place int) []byte { return page.Row(f.old.Find(int(f.dropped[place]))) }

// findSource returns the place among the dropped tuples of the one whose row starts most
// like this one, since a table's key tends to come first. It returns -1 if none has that much in common.
func (f *differ) findSource(row []byte) int {
	const looked = 32
	if len(row) < minPatched {
		return -1
	}
	best, longest := -1, 4
	for place := range f.dropped {
		if n := column.CommonPrefix(row[:min(len(row), looked)], f.droppedRow(place)); n > longest {
			best, longest = place, n
		}
	}
	return best
}

func (e *encoder) putAdded(c *change, block uint32) {
	f := &e.differ
	lp, item := f.page.Pointer(c.newAt), f.page.Find(c.newAt)
	switch c.adds() {
	case addBare:
		if lp.State() == page.Redirect {
			e.redirects.Put(column.Zigzag(uint32(lp.Offset() - f.old.Count())))
		}
	case addSameRow, addEditedRow, addNewRow:
		e.putTuple(c, block)
	case addKeyBefore, addKeyAfter:
		e.tidBlocks.Put(page.ReadTID(item).Block)
		e.tidOffsets.Put(uint32(page.ReadTID(item).Offset))
	case addIndexTuple:
		e.inserted.PutTuple(item, pagemodel.MethodOf(f.page))
	case addEditedEntry:
		e.relation.PlanEntryEdit(item, c.replaced(f.old))
		e.relation.PutEntryEdit()
	case addPatched:
		e.putEdit(len(item), f.page.Item(lp), c.replaced(f.old))
	}
}

// putEdit codes length, and then target as a patch of base.
func (e *encoder) putEdit(length int, target, base []byte) {
	e.lengths.Put(column.Zigzag(uint32(length - len(base))))
	e.patcher.plan(target, base, 0, 1)
	e.patcher.put(&e.edits, target)
}

func (d *decoder) takeLength(base []byte) int {
	return len(base) + int(int32(column.Unzigzag(d.lengths.Take())))
}

// An editor applies changes to a page.
type editor struct {
	// items has the old page, and after it the added items.
	items [2 * page.Size]byte
	used  int
	// pointers are the new line pointers, with offsets into items.
	pointers       []page.Pointer
	changes        []change
	dropped, fresh []uint16

	late     []uint16
	isLate   [page.MaxItems]bool
	byOrigin [page.Size / 8]uint16 // a line pointer, counted from 1
}

// room returns the memory for an added item with its padding, or nil if it cannot fit the page.
func (d *decoder) room(c *change, length int) []byte {
	ed := &d.editor
	if !d.require(length > 0 && length <= len(ed.items)-ed.used) {
		return nil
	}
	ed.pointers[c.newAt] = page.NewPointer(ed.used, c.code>>stateShift&3, length)
	ed.used += page.Align(length)
	return ed.items[ed.used-page.Align(length) : ed.used]
}

// takeChanges fills data but for its free space. It still has the bytes of old, which is the start of d.editor.items.
func (d *decoder) takeChanges(data []byte, old page.Image, block uint32) {
	ed := &d.editor
	if d.takeChangeCodes(old); d.failed {
		return
	}
	d.lastCtid, d.nextSource = uint32(old.Count()), 0
	ed.used, ed.fresh = page.Size, ed.fresh[:0]
	for i := range ed.changes {
		c := &ed.changes[i]
		if d.takeAdded(c, old, block); d.failed {
			return
		} else if c.isFresh() {
			ed.fresh = append(ed.fresh, uint16(c.newAt))
		}
	}
	d.page.Header.PruneXid = d.takeXid(d.pruneCodes.Take(), old.PruneXid())
	d.takeArrangement(data, old)
}

func (d *decoder) takeChangeCodes(old page.Image) {
	ed := &d.editor
	ed.pointers, ed.changes, ed.dropped = ed.pointers[:0], ed.changes[:0], ed.dropped[:0]
	count, next := d.changeCounts.Take(), 0
	if !d.require(count <= 2*page.MaxItems) {
		return
	}
	for range count {
		c := change{kept: int(d.kept.Take()) - 1, code: d.changeCodes.Take(), newAt: noPointer}
		if c.kept < 0 {
			c.kept = old.Count() - next
		}
		c.oldAt, c.dropped = next+c.kept, int(c.code>>droppedShift)
		if !d.require(c.oldAt+c.dropped <= old.Count() && c.adds() < addLimit) {
			return
		}
		if ed.pointers = old.AppendPointers(ed.pointers, next, c.oldAt); c.adds() != addNothing {
			c.newAt, ed.pointers = len(ed.pointers), append(ed.pointers, 0)
		}
		ed.changes, ed.dropped, next = append(ed.changes, c), c.appendDropped(ed.dropped, old), c.oldAt+c.dropped
	}
	ed.pointers = old.AppendPointers(ed.pointers, next, old.Count())
	d.require(len(ed.pointers) <= page.MaxItems)
}

func (d *decoder) takeAdded(c *change, old page.Image, block uint32) {
	switch state := c.code >> stateShift & 3; c.adds() {
	case addNothing:
		d.require(state == 0)
	case addBare:
		offset := 0
		if state == page.Redirect {
			offset = old.Count() + int(int32(column.Unzigzag(d.redirects.Take())))
		}
		d.editor.pointers[c.newAt] = page.NewPointer(offset, state, 0)
	case addSameItem:
		if item := d.room(c, len(c.replaced(old))); item != nil {
			copy(item, old.Item(old.Pointer(c.oldAt)))
		}
	case addSameRow, addEditedRow, addNewRow:
		d.takeTuple(c, old, block)
	case addKeyBefore, addKeyAfter:
		key, flags, ok := keyOf(c.neighbour(old, c.adds()))
		if tuple := d.room(c, page.IndexHeaderSize+len(key)); d.require(ok) && tuple != nil {
			page.PutIndexHeader(tuple, page.TID{Block: d.tidBlocks.Take(), Offset: uint16(d.tidOffsets.Take())}, flags)
			copy(tuple[page.IndexHeaderSize:], key)
		}
	case addIndexTuple:
		tuple, ok := d.items.AppendTuples(d.editor.items[d.editor.used:d.editor.used], d.inserted, 1)
		d.require(ok)
		d.room(c, len(tuple))
	case addEditedEntry:
		tuple := d.items.TakeEntryEdit(&d.relation, c.replaced(old))
		copy(d.room(c, len(tuple)), tuple)
	case addPatched:
		base := c.replaced(old)
		d.takePatch(&d.edits, d.room(c, d.takeLength(base)), base, 0)
	}
}
