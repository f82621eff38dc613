package replay

import (
	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// From heapam_xlog.h.
const (
	heapInitPage = 0x80

	// The main data of a delete, a lock and an update starts with xmax, the line pointer and some bits.
	oldOffsetAt = 4
	infoBitsAt  = 6
	stampSize   = 8

	updateFlagsAt = 7
	newXmaxAt     = 8
	newOffsetAt   = 12
	updateSize    = 14
	keepsPrefix   = 0x20
	keepsSuffix   = 0x40
)

// Bits of a tuple's masks, from htup_details.h.
const (
	keysUpdated   page.Masks = 0x2000
	hotUpdated    page.Masks = 0x4000
	heapOnly      page.Masks = 0x8000
	xmaxKeyShare  page.Masks = 0x0010 << 16
	xmaxExclusive page.Masks = 0x0040 << 16
	xmaxLockOnly  page.Masks = 0x0080 << 16
	xminCommitted page.Masks = 0x0100 << 16
	xminInvalid   page.Masks = 0x0200 << 16
	xmaxCommitted page.Masks = 0x0400 << 16
	xmaxInvalid   page.Masks = 0x0800 << 16
	xmaxIsMulti   page.Masks = 0x1000 << 16

	xmaxBits = keysUpdated | hotUpdated | xmaxKeyShare | xmaxExclusive | xmaxLockOnly | xmaxCommitted | xmaxInvalid | xmaxIsMulti
)

// infoBits are the masks that the bits of a record's infobits_set stand for.
var infoBits = [...]page.Masks{xmaxIsMulti, xmaxLockOnly, xmaxExclusive, xmaxKeyShare, keysUpdated}

// OldTID returns the tuple that a record replaces, if it is an update.
func OldTID(r *xlog.Record) (page.TID, bool) {
	operation := r.Info & xlog.HeapOperation
	if r.Rmgr != xlog.RmgrHeap || operation != xlog.HeapUpdate && operation != xlog.HeapHotUpdate || len(r.Main) < updateSize || len(r.Blocks) == 0 {
		return page.TID{}, false
	}
	return page.TID{Block: r.Blocks[min(1, len(r.Blocks)-1)].Number, Offset: le.Uint16(r.Main[oldOffsetAt:])}, true
}

// tuple returns the heap tuple of line pointer n and its header, or nil.
func (p *Page) tuple(n int) ([]byte, page.HeapHeader) {
	if item := p.item(n); page.IsHeapTuple(item) {
		return item, page.ReadHeapHeader(item)
	}
	return nil, page.HeapHeader{}
}

// addTuple adds a tuple at its own ctid.
func (p *Page) addTuple(h page.HeapHeader, row []byte) {
	if item := p.add(int(h.Ctid.Offset), page.HeapHeaderSize+len(row), false); item != nil {
		h.Put(item)
		copy(item[page.HeapHeaderSize:], row)
	}
	p[flagsAt] &^= allVisible
}

// addLogged adds a tuple as an insert logs it.
func (p *Page) addLogged(xid uint32, tid page.TID, logged []byte) {
	if len(logged) >= page.LoggedHeaderSize {
		p.addTuple(page.HeapHeader{Xmin: xid, Ctid: tid, Masks: page.ReadMasks(logged)}, logged[page.LoggedHeaderSize:])
	}
}

func (rp *Replayer) applyHeap(p *Page, c *Change) {
	r := c.Record
	block := r.Blocks[c.Block].Number
	if _, ok := OldTID(r); ok {
		rp.update(p, c)
		return
	}
	switch operation := r.Info & xlog.HeapOperation; {
	case operation == xlog.HeapInsert:
		p.addLogged(r.Xid, page.TID{Block: block, Offset: uint16(u16(r.Main, 0))}, c.Data)
	case (operation == xlog.HeapDelete || operation == xlog.HeapLock) && len(r.Main) >= stampSize:
		p.stamp(r, page.TID{Block: block, Offset: le.Uint16(r.Main[oldOffsetAt:])}, 0)
		if operation == xlog.HeapDelete {
			p.setPrunable(r.Xid)
		}
	}
}

// stamp gives the tuple that a record deletes, locks or updates its xmax.
func (p *Page) stamp(r *xlog.Record, ctid page.TID, masks page.Masks) {
	item, h := p.tuple(u16(r.Main, oldOffsetAt))
	if item == nil {
		return
	}
	for bit, mask := range infoBits {
		if r.Main[infoBitsAt]>>bit&1 != 0 {
			masks |= mask
		}
	}
	if h.Xmin != r.Xid { // the transaction has seen the tuple, and left a hint
		masks |= xminCommitted
	}
	h.Xmax, h.Ctid, h.Masks = le.Uint32(r.Main), ctid, h.Masks&^xmaxBits|masks
	h.Put(item)
}

func (p *Page) setPrunable(xid uint32) {
	if p[flagsAt] &^= allVisible; p.image().PruneXid() == 0 {
		le.PutUint32(p[pruneXidAt:], xid)
	}
}

func (rp *Replayer) update(p *Page, c *Change) {
	r := c.Record
	h := page.HeapHeader{Xmin: r.Xid, Xmax: le.Uint32(r.Main[newXmaxAt:]), Ctid: page.TID{Block: r.Blocks[0].Number, Offset: le.Uint16(r.Main[newOffsetAt:])}}
	var hot page.Masks
	if r.Info&xlog.HeapOperation == xlog.HeapHotUpdate {
		hot, h.Masks = hotUpdated, heapOnly
	}
	old := c.Old
	if c.Block == len(r.Blocks)-1 {
		old = p.item(u16(r.Main, oldOffsetAt))
		p.stamp(r, h.Ctid, hot)
		if p.setPrunable(r.Xid); c.Block > 0 {
			p[flagsAt] |= pageFull
		}
	}
	if c.Block > 0 {
		return
	}
	if c.Data == nil {
		// The old row is the best guess, and what the image's is coded against.
		if page.IsHeapTuple(old) {
			h.Masks |= page.ReadHeapHeader(old).Masks&^(xmaxBits|heapOnly|xminCommitted|xminInvalid) | xmaxInvalid | page.Updated
			p.addTuple(h, page.Row(old))
		}
		return
	}

	data, prefix, suffix := c.Data, 0, 0
	if r.Main[updateFlagsAt]&keepsPrefix != 0 {
		prefix = u16(data, 0)
		_, data = cut(data, 2)
	}
	if r.Main[updateFlagsAt]&keepsSuffix != 0 {
		suffix = u16(data, 0)
		_, data = cut(data, 2)
	}
	if len(data) < page.LoggedHeaderSize {
		return
	}
	var oldData []byte
	if page.IsHeapTuple(old) {
		_, oldData = cut(old, page.ReadHeapHeader(old).Masks.HeaderSize())
	}
	if prefix > len(oldData) || suffix > len(oldData) {
		return
	}
	h.Masks = page.ReadMasks(data)
	nulls, changed := cut(data[page.LoggedHeaderSize:], h.Masks.HeaderSize()-page.HeapHeaderSize)
	row := append(append(rp.scratch[:0], nulls...), oldData[:prefix]...)
	p.addTuple(h, append(append(row, changed...), oldData[len(oldData)-suffix:]...))
}

// multiInsert adds the tuples of a COPY.
func (p *Page) multiInsert(c *Change) {
	const countAt, offsetsAt = 2, 4
	r, data := c.Record, c.Data
	for i := 0; i < u16(r.Main, countAt) && len(data) > 0; i++ {
		tid := page.TID{Block: r.Blocks[c.Block].Number, Offset: uint16(i + 1)}
		if r.Info&heapInitPage == 0 {
			tid.Offset = uint16(u16(r.Main, offsetsAt+2*i))
		}
		size := page.LoggedHeaderSize + u16(data, 0)
		_, data = cut(data, 2)
		logged, _ := cut(data, size)
		p.addLogged(r.Xid, tid, logged)
		_, data = cut(data, size+size&1)
	}
}
