package pagemodel

import (
	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/pg/page"
)

// heapState describes one line pointer of a heap page. It holds the tuple's
// flags and says which of its other fields are the expected ones. These go
// together, so a relation has only a few states.
type heapState uint32

const (
	// The flags of page.Masks keep their bits. The other fields use the 11 bits of the attribute count.
	heapFlags = heapState(^page.AttributeCount)

	heapForm    heapState = 3 << 0
	formBare    heapState = 0 << 0 // no tuple; the line pointer's state is in the next two bits
	formNew     heapState = 1 << 0
	formSameRow heapState = 2 << 0 // the earlier version has the row under this line pointer
	formSame    heapState = 3 << 0 // it has the whole tuple

	xminClass     heapState = 3 << 2
	xminSame      heapState = 0 << 2
	xminXmax      heapState = 1 << 2 // the last xmax, whose update made this tuple
	xminOther     heapState = 2 << 2
	xminUndefined heapState = 3 << 2

	xmaxClass heapState = 3 << 4
	xmaxNone  heapState = 0 << 4
	xmaxSame  heapState = 1 << 4
	xmaxOwn   heapState = 2 << 4 // the Context's Xid
	xmaxOther heapState = 3 << 4

	ctidOffset   heapState = 1 << 6
	ctidBlock    heapState = 1 << 7
	newCid       heapState = 1 << 8
	newCount     heapState = 1 << 9
	stalePadding heapState = 1 << 10 // the padding is not zero
)

// heapGroups hold the headers of the tuples on a relation's pages.
type heapGroups struct {
	heapStates, attributeCounts column.Ints
	xmaxes                      column.Ints
	ctidBlocks, ctidOffsets     column.Ints
	lowPadding, highPadding     column.Ints

	attributes page.Masks // the last attribute count
	xmax       uint32     // the last xmax that was not 0
	// Inserted tuples have xids that rise through a page and updated ones do not, so they are kept apart.
	versions [2]heapVersions
}

type heapVersions struct {
	xmins, cids column.Ints
	xmin, cid   uint32
}

func (r *Relation) heapGroups() *heapGroups {
	if r.heap == nil {
		versions := heapVersions{xmins: r.ints(kindXmin), cids: r.ints(kindCid)}
		r.heap = &heapGroups{
			lowPadding:      r.ints(KindPadding),
			highPadding:     r.ints(KindPadding),
			heapStates:      r.ints(kindHeapState),
			attributeCounts: r.ints(kindAttributeCount),
			xmaxes:          r.ints(kindXmax),
			ctidBlocks:      r.ints(kindCtidBlock),
			ctidOffsets:     r.ints(kindCtidOffset),
			versions:        [2]heapVersions{versions, versions},
		}
	}
	return r.heap
}

func (g *heapGroups) versionsOf(masks page.Masks) *heapVersions {
	return &g.versions[min(masks&page.Updated, 1)]
}

// repeatedState returns the state of a tuple with a new row whose header is like h but for
// its ctid, which is its own place. Loaded and frozen tables have long runs of such tuples.
func repeatedState(h *page.HeapHeader) heapState {
	return formNew | heapState(h.Masks)&heapFlags | flagIf(h.Xmax != 0, xmaxSame)
}

func putHeapItems(c *Context, image page.Image) {
	g, pages := c.Relation.heapGroups(), c.Relation.pages
	var (
		rows     *column.Rows // of the last tuple, if the next may repeat its header
		last     page.HeapTemplate
		repeated heapState
	)
	for i := range image.Count() {
		lp := image.Pointer(i)
		if lp.Length() == 0 {
			g.heapStates.Put(uint32(formBare) | lp.State()<<2)
			pages.putBarePointer(lp)
			continue
		}
		item := image.Item(lp)
		row, padding, state := item[page.HeapHeaderSize:lp.Length()], page.Padding(item, lp.Length()), formNew
		if rows != nil && padding == 0 && last.Matches(item, i+1) {
			g.heapStates.Put(uint32(repeated))
			rows.Put(row)
			continue
		}
		if c.Earlier != nil {
			if c.hasItem(i, item, lp) {
				g.heapStates.Put(uint32(formSame))
				continue
			} else if string(page.Row(c.Earlier.Find(i))) == string(row) {
				state = formSameRow
			}
		}
		if padding != 0 {
			state |= stalePadding
		}
		h := page.ReadHeapHeader(item)
		g.putHeader(&h, state, page.TID{Block: c.Block, Offset: uint16(i + 1)}, c.Xid)
		if state&heapForm == formNew {
			rows = c.Relation.TupleRows(NewTuples, h.Masks)
			rows.Put(row)
		}
		if padding != 0 {
			g.putPadding(padding, lp.Length())
		}
		if last, repeated = page.ReadHeapTemplate(item), repeatedState(&h); c.Earlier != nil || h.Ctid.Block != c.Block {
			rows = nil
		}
	}
}

func (d *Decoder) takeHeapItems(c *Context, count int) {
	g, pages, b := c.Relation.heapGroups(), c.Relation.pages, &d.builder
	states := g.heapStates.TakeMany(count)
	for i := 0; i < len(states); i++ {
		state := heapState(states[i])
		switch state & heapForm {
		case formBare:
			d.require(state>>4 == 0)
			b.Pointers = append(b.Pointers, pages.takeBarePointer(uint32(state>>2&3)))
			continue
		case formSame:
			d.require(state == formSame)
			b.Pointers = append(b.Pointers, d.takeEarlierItem(c, i, page.Normal))
			continue
		}
		h := page.HeapHeader{Ctid: page.TID{Block: c.Block, Offset: uint16(i + 1)}}
		g.takeHeader(&h, state, c.Xid)
		var row []byte
		if state&heapForm == formNew {
			row = c.Relation.TupleRows(NewTuples, h.Masks).Take()
		} else {
			row = page.Row(c.Earlier.Find(i))
		}
		length, padding := page.HeapHeaderSize+len(row), uint64(0)
		if !d.require(length < page.Size && state&xminClass != xminUndefined) {
			return
		}
		if state&stalePadding != 0 {
			padding = g.takePadding(length)
		}
		item := b.Items.Push(length)
		page.PutPadding(item, length, padding)
		h.Put(item)
		copy(item[page.HeapHeaderSize:], row)
		b.Pointers = append(b.Pointers, page.NewPointer(0, page.Normal, length))

		if n := runLength(states[i+1:], uint32(repeatedState(&h))); n > 0 && state&ctidBlock == 0 {
			d.takeRepeatedTuples(page.ReadHeapTemplate(item), c.Relation.TupleRows(NewTuples, h.Masks).TakeMany(n))
			i += n
		}
	}
}

// runLength returns how many of the first states are this one.
func runLength(states []uint32, state uint32) int {
	for n, s := range states {
		if s != state {
			return n
		}
	}
	return len(states)
}

func (d *Decoder) takeRepeatedTuples(header page.HeapTemplate, rows column.RowList) {
	b := &d.builder
	for i := range rows.Len() {
		row := rows.At(i)
		length := page.HeapHeaderSize + len(row)
		if length >= page.Size {
			d.failed = true
			return
		}
		b.Pointers = append(b.Pointers, page.NewPointer(0, page.Normal, length))
		item := b.Items.Push(length)
		page.PutPadding(item, length, 0)
		header.Put(item, len(b.Pointers))
		copy(item[page.HeapHeaderSize:], row)
	}
}

func (g *heapGroups) putHeader(h *page.HeapHeader, state heapState, self page.TID, xid uint32) {
	v := g.versionsOf(h.Masks)
	switch h.Xmin {
	case v.xmin:
	case g.xmax:
		state |= xminXmax
	default:
		state |= xminOther
	}
	switch h.Xmax {
	case 0:
	case g.xmax:
		state |= xmaxSame
	case xid:
		state |= xmaxOwn
	default:
		state |= xmaxOther
	}
	state |= flagIf(h.Ctid.Offset != self.Offset, ctidOffset) | flagIf(h.Ctid.Block != self.Block, ctidBlock) |
		flagIf(h.Cid != v.cid, newCid) | flagIf(h.Masks&page.AttributeCount != g.attributes, newCount)
	g.heapStates.Put(uint32(state | heapState(h.Masks)&heapFlags))
	if state&^(heapForm|stalePadding) == 0 {
		return
	}

	if state&newCount != 0 {
		g.attributes = h.Masks & page.AttributeCount
		g.attributeCounts.Put(uint32(g.attributes))
	}
	if v.xmin = h.Xmin; state&xminClass == xminOther {
		v.xmins.Put(h.Xmin)
	}
	if state&xmaxClass == xmaxOther {
		g.xmaxes.Put(h.Xmax)
	}
	if h.Xmax != 0 {
		g.xmax = h.Xmax
	}
	if v.cid = h.Cid; state&newCid != 0 {
		v.cids.Put(h.Cid)
	}
	if state&ctidBlock != 0 {
		g.ctidBlocks.Put(h.Ctid.Block)
	}
	if state&ctidOffset != 0 {
		g.ctidOffsets.Put(uint32(h.Ctid.Offset))
	}
}

func flagIf[T ~uint32](condition bool, flag T) T {
	if condition {
		return flag
	}
	return 0
}

// takeHeader completes h, whose Ctid is the tuple's own place.
func (g *heapGroups) takeHeader(h *page.HeapHeader, state heapState, xid uint32) {
	if state&newCount != 0 {
		g.attributes = page.Masks(g.attributeCounts.Take()) & page.AttributeCount
	}
	h.Masks = page.Masks(state&heapFlags) | g.attributes
	v := g.versionsOf(h.Masks)
	switch state & xminClass {
	case xminXmax:
		v.xmin = g.xmax
	case xminOther:
		v.xmin = v.xmins.Take()
	}
	switch state & xmaxClass {
	case xmaxOwn:
		g.xmax = xid
	case xmaxOther:
		g.xmax = g.xmaxes.Take()
	}
	h.Xmax = flagIf(state&xmaxClass != xmaxNone, g.xmax)
	if state&newCid != 0 {
		v.cid = v.cids.Take()
	}
	h.Xmin, h.Cid = v.xmin, v.cid
	if state&ctidBlock != 0 {
		h.Ctid.Block = g.ctidBlocks.Take()
	}
	if state&ctidOffset != 0 {
		h.Ctid.Offset = uint16(g.ctidOffsets.Take())
	}
}

// The server does not clear an item's padding, which keeps whatever the page had there before.
func (g *heapGroups) putPadding(padding uint64, length int) {
	if g.lowPadding.Put(uint32(padding)); -length&7 > 4 {
		g.highPadding.Put(uint32(padding >> 32))
	}
}

func (g *heapGroups) takePadding(length int) uint64 {
	padding := uint64(g.lowPadding.Take())
	if -length&7 > 4 {
		padding |= uint64(g.highPadding.Take()) << 32
	}
	return padding
}
