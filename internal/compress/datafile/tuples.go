package datafile

import (
	"slices"

	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/compress/pagemodel"
	"github.com/pgcinch/pgcinch/internal/pg/page"
)

// headerGroups hold the headers of the heap tuples that changes add. Each is coded by
// how it differs from an expected header.
type headerGroups struct {
	masks, fields                            column.Ints
	cids, ctidBlocks, ctidOffsets, ctidSteps column.Ints
}

// A value of the group fields has the codes of xmin and xmax, and tells which other fields are not as expected.
const (
	xmaxShift       = xidCodeBits
	otherCid        = 1 << (2 * xidCodeBits)
	otherCtidBlock  = otherCid << 1
	otherCtidOffset = otherCid << 2
	otherPadding    = otherCid << 3
	fieldsLimit     = otherCid << 4
)

// expected returns the groups for the tuple that c adds, its expected header, and its expected padding.
func (m *model) expected(c *change, old page.Image, block uint32) (*headerGroups, page.HeapHeader, []byte) {
	if c.adds() != addSameRow {
		return &m.headers[0], page.HeapHeader{Ctid: page.TID{Block: block, Offset: uint16(c.newAt + 1)}}, zeroPage[:7]
	}
	lp := old.Pointer(c.oldAt)
	return &m.headers[1], page.ReadHeapHeader(old.Item(lp)), old.Item(lp)[lp.Length():]
}

func flagIf(condition bool, flag uint32) uint32 {
	if condition {
		return flag
	}
	return 0
}

func (e *encoder) putTuple(c *change, block uint32) {
	f := &e.differ
	lp := f.page.Pointer(c.newAt)
	item := f.page.Item(lp)
	h, row, padding := page.ReadHeapHeader(item), page.Row(item[:lp.Length()]), item[lp.Length():]
	g, want, wantPadding := e.expected(c, f.old, block)

	// The code of xmax is taken after xmin has joined the recent ones.
	fields := e.xidCode(h.Xmin, want.Xmin) | flagIf(h.Cid != want.Cid, otherCid) | flagIf(h.Ctid.Block != want.Ctid.Block, otherCtidBlock) |
		flagIf(h.Ctid.Offset != want.Ctid.Offset, otherCtidOffset) | flagIf(string(padding) != string(wantPadding[:len(padding)]), otherPadding)
	before := e.recentXids
	e.recentXids.note(fields, h.Xmin)
	fields |= e.xidCode(h.Xmax, want.Xmax) << xmaxShift
	e.recentXids = before

	g.masks.Put(uint32(h.Masks ^ want.Masks))
	g.fields.Put(fields)
	e.putXid(h.Xmin, want.Xmin)
	e.putXid(h.Xmax, want.Xmax)
	if fields&otherCid != 0 {
		g.cids.Put(h.Cid)
	}
	if fields&otherCtidBlock != 0 {
		g.ctidBlocks.Put(h.Ctid.Block)
	}
	if fields&otherCtidOffset != 0 {
		e.putCtidOffset(g, fields, uint32(h.Ctid.Offset))
	}
	switch c.adds() {
	case addEditedRow:
		e.sources.Put(uint32((c.source - e.nextSource + len(f.dropped)) % len(f.dropped)))
		e.nextSource = c.source + 1
		e.putEdit(len(row), row, f.droppedRow(c.source))
	case addNewRow:
		e.relation.TupleRows(pagemodel.NewTuples, h.Masks).Put(row)
	}
	if fields&otherPadding != 0 {
		e.paddings.Put(padding)
	}
}

func (m *model) putCtidOffset(g *headerGroups, fields, offset uint32) {
	if fields&otherCtidBlock != 0 {
		g.ctidOffsets.Put(offset)
		return
	}
	g.ctidSteps.Put(column.Zigzag(offset - m.lastCtid))
	m.lastCtid = offset
}

func (m *model) takeCtidOffset(g *headerGroups, fields uint32) uint32 {
	if fields&otherCtidBlock != 0 {
		return g.ctidOffsets.Take()
	}
	m.lastCtid += column.Unzigzag(g.ctidSteps.Take())
	return m.lastCtid
}

func (d *decoder) takeTuple(c *change, old page.Image, block uint32) {
	if !d.require(c.adds() != addSameRow || len(c.replaced(old)) >= page.HeapHeaderSize) {
		return
	}
	g, h, padding := d.expected(c, old, block)
	h.Masks ^= page.Masks(g.masks.Take())
	fields := g.fields.Take()
	d.require(fields < fieldsLimit)
	h.Xmin = d.takeXid(fields&xidCodeMask, h.Xmin)
	h.Xmax = d.takeXid(fields>>xmaxShift&xidCodeMask, h.Xmax)
	if fields&otherCid != 0 {
		h.Cid = g.cids.Take()
	}
	if fields&otherCtidBlock != 0 {
		h.Ctid.Block = g.ctidBlocks.Take()
	}
	if fields&otherCtidOffset != 0 {
		h.Ctid.Offset = uint16(d.takeCtidOffset(g, fields))
	}

	var row []byte
	var length int
	switch c.adds() {
	case addSameRow:
		row = page.Row(c.replaced(old))
		length = len(row)
	case addEditedRow:
		if skipped, dropped := int(d.sources.Take()), d.editor.dropped; d.require(skipped < len(dropped)) {
			source := (d.nextSource + skipped) % len(dropped)
			row, d.nextSource = page.Row(old.Find(int(dropped[source]))), source+1
		}
		length = d.takeLength(row)
	default:
		row = d.relation.TupleRows(pagemodel.NewTuples, h.Masks).Take()
		length = len(row)
	}
	item := d.room(c, page.HeapHeaderSize+length)
	if !d.require(item != nil && length >= 0) {
		return
	}
	h.Put(item)
	if item = item[page.HeapHeaderSize:]; c.adds() == addEditedRow {
		d.takePatch(&d.edits, item[:length], row, 0)
	} else {
		copy(item, row)
	}
	if fields&otherPadding != 0 {
		padding = d.paddings.Take()
		d.require(len(padding) == len(item)-length)
	}
	copy(item[length:], padding)
}

// The codes of a transaction id. An update's xid is the old tuple's xmax, the new
// one's xmin and often the page's pd_prune_xid, so most are among the recent ones.
const (
	xidExpected = iota
	xidZero
	xidNew
	xidRecent // and up: the latest new one, the one before, and so on

	xidCodeBits = 4
	xidCodeMask = 1<<xidCodeBits - 1
)

// recentXids are the last that were coded as xidNew, the latest first.
type recentXids [xidCodeMask + 1 - xidRecent]uint32

func (r *recentXids) note(code, xid uint32) {
	if code&xidCodeMask == xidNew {
		copy(r[1:], r[:])
		r[0] = xid
	}
}

func (e *encoder) xidCode(xid, expected uint32) uint32 {
	switch xid {
	case expected:
		return xidExpected
	case 0:
		return xidZero
	}
	return uint32(xidRecent + slices.Index(e.recentXids[:], xid)) // xidNew if it is not there
}

// putXid comes after the xid's code has been put.
func (e *encoder) putXid(xid, expected uint32) {
	if e.xidCode(xid, expected) == xidNew {
		e.xids.Put(xid)
		e.recentXids.note(xidNew, xid)
	}
}

func (d *decoder) takeXid(code, expected uint32) uint32 {
	switch {
	case code == xidExpected:
		return expected
	case code == xidZero || !d.require(code <= xidCodeMask):
		return 0
	case code == xidNew:
		d.recentXids.note(xidNew, d.xids.Take())
		return d.recentXids[0]
	}
	return d.recentXids[code-xidRecent]
}
