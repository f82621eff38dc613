package walmodel

import (
	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/pg/page"
)

// heapState describes one line pointer of a heap page. It holds the tuple's
// flags and says which of its other fields are the expected ones. These go
// together, so a relation has only a few states.
type heapState uint32

const (
	// The flags of page.Masks stay where they are. The rest takes the place of the attribute count.
	heapFlags = heapState(^page.AttributeCount)

	heapForm    heapState = 3 << 0
	formBare    heapState = 0 << 0 // no tuple; the line pointer's state is in the next two bits
	formNew     heapState = 1 << 0
	formSameRow heapState = 2 << 0 // the earlier image has the row under this line pointer
	formSame    heapState = 3 << 0 // it has the whole tuple

	xminClass heapState = 3 << 2
	xminSame  heapState = 0 << 2
	xminXmax  heapState = 1 << 2 // the last xmax, whose update made this tuple
	xminOther heapState = 2 << 2

	xmaxClass heapState = 3 << 4
	xmaxNone  heapState = 0 << 4
	xmaxSame  heapState = 1 << 4
	xmaxOwn   heapState = 2 << 4 // the record's xid
	xmaxOther heapState = 3 << 4

	ctidOffset heapState = 1 << 6
	ctidBlock  heapState = 1 << 7
	newCid     heapState = 1 << 8
	newCount   heapState = 1 << 9
	stale      heapState = 1 << 10 // the padding is not zero
)

// heapGroups hold the headers of the tuples in a relation's images.
type heapGroups struct {
	states, counts          column.Ints
	xmaxes                  column.Ints
	ctidBlocks, ctidOffsets column.Ints
	count                   page.Masks
	xmax                    uint32
	// First versions of rows have ids that rise through a page, and later versions do not.
	versions [2]heapVersions
}

type heapVersions struct {
	xmins, cids column.Ints
	xmin, cid   uint32
}

func (m *model) heapGroups(r *relation) *heapGroups {
	if r.heap == nil {
		versions := heapVersions{xmins: m.ints(kindXmin, r), cids: m.ints(kindCid, r)}
		r.heap = &heapGroups{
			states:      m.ints(kindHeapState, r),
			counts:      m.ints(kindAttributeCount, r),
			xmaxes:      m.ints(kindXmax, r),
			ctidBlocks:  m.ints(kindCtidBlock, r),
			ctidOffsets: m.ints(kindCtidOffset, r),
			versions:    [2]heapVersions{versions, versions},
		}
	}
	return r.heap
}

func (g *heapGroups) versionsOf(masks page.Masks) *heapVersions {
	return &g.versions[min(masks&page.Updated, 1)]
}

func (e *Encoder) putHeapItems(c itemContext, image page.Image) {
	g, images := e.heapGroups(c.relation), c.relation.images
	for i := range image.Count() {
		lp := image.Pointer(i)
		if lp.Length() == 0 {
			g.states.Put(uint32(formBare) | lp.State()<<2)
			images.putBarePointer(lp)
			continue
		}
		item := image.Item(lp)
		row, state := item[page.HeapHeaderSize:lp.Length()], formNew
		if c.earlier != nil {
			if c.hasItem(i, item, lp) {
				g.states.Put(uint32(formSame))
				continue
			} else if string(rowOf(c.earlier.Find(i))) == string(row) {
				state = formSameRow
			}
		}
		padding := page.Padding(item, lp.Length())
		if padding != 0 {
			state |= stale
		}
		h := page.ReadHeapHeader(item)
		g.putHeader(&h, state, page.TID{Block: c.block, Offset: uint16(i + 1)}, c.xid)
		if state&heapForm == formNew {
			e.tupleRows(c.relation, newTuples, h.Masks).Put(row)
		}
		if padding != 0 {
			images.putPadding(padding, lp.Length())
		}
	}
}

func (d *Decoder) takeHeapItems(c itemContext, count int) {
	g, images, b := d.heapGroups(c.relation), c.relation.images, &d.builder
	for i := range count {
		state := heapState(g.states.Take())
		switch state & heapForm {
		case formBare:
			b.Pointers = append(b.Pointers, images.takeBarePointer(uint32(state>>2&3)))
			continue
		case formSame:
			b.Pointers = append(b.Pointers, d.takeEarlierItem(&c, i, page.Normal))
			continue
		}
		h := page.HeapHeader{Ctid: page.TID{Block: c.block, Offset: uint16(i + 1)}}
		g.takeHeader(&h, state, c.xid)
		var row []byte
		if state&heapForm == formNew {
			row = d.tupleRows(c.relation, newTuples, h.Masks).Take()
		} else {
			row = rowOf(c.earlier.Find(i))
		}
		length, padding := page.HeapHeaderSize+len(row), uint64(0)
		if !d.require(length < page.Size) {
			return
		}
		if state&stale != 0 {
			padding = images.takePadding(length)
		}
		item := b.Items.Push(length)
		page.PutPadding(item, length, padding)
		h.Put(item)
		copy(item[page.HeapHeaderSize:], row)
		b.Pointers = append(b.Pointers, page.NewPointer(0, page.Normal, length))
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
		flagIf(h.Cid != v.cid, newCid) | flagIf(h.Masks&page.AttributeCount != g.count, newCount)
	g.states.Put(uint32(state | heapState(h.Masks)&heapFlags))
	if state&^(heapForm|stale) == 0 {
		return
	}

	if state&newCount != 0 {
		g.count = h.Masks & page.AttributeCount
		g.counts.Put(uint32(g.count))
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
		g.count = page.Masks(g.counts.Take()) & page.AttributeCount
	}
	h.Masks = page.Masks(state&heapFlags) | g.count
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
