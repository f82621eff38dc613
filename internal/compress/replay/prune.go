package replay

import (
	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// Operations of RmgrHeap2, beside xlog's.
const (
	heap2Vacuum  = 0x20 // in PostgreSQL 14 to 16; from 17 on it prunes
	heap2Cleanup = 0x30 // from 17 on
	heap2Visible = 0x40
)

// pruning has lists of line pointer numbers; redirects are pairs.
type pruning struct{ redirects, dead, unused []byte }

func (rp *Replayer) applyHeap2(p *Page, c *Change) {
	r := c.Record
	operation, merged := r.Info&xlog.HeapOperation, r.Magic >= postgres17
	switch {
	case operation == xlog.Heap2MultiInsert:
		p.multiInsert(c)
	case operation == heap2Visible:
		p[flagsAt] |= allVisible
	case operation == xlog.Heap2Prune || merged && operation == heap2Vacuum:
		rp.prune(p, c)
	case merged && operation == heap2Cleanup || !merged && r.Magic >= postgres14 && operation == heap2Vacuum:
		// The second pass of a vacuum frees all dead line pointers, and moves no item.
		for n := 1; n <= p.count(); n++ {
			if p.pointer(n) == page.NewPointer(0, page.Dead, 0) {
				p.setPointer(n, 0)
			}
		}
		p.trimPointers(1)
	}
}

// readPruning takes a record's data apart.
func readPruning(r *xlog.Record, data []byte) (lists pruning) {
	if r.Magic < postgres17 {
		const redirectsAt, deadAt = 4, 6
		lists.redirects, data = cut(data, 4*u16(r.Main, redirectsAt))
		lists.dead, lists.unused = cut(data, 2*u16(r.Main, deadAt))
		return lists
	}
	const hasFreezePlans, hasRedirects, planSize = 1 << 4, 1 << 5, 12
	flags := u16(r.Main, 0) >> 8
	if flags&hasFreezePlans != 0 {
		_, data = cut(data, 4+planSize*u16(data, 0))
	}
	for i, list := range [...]*[]byte{&lists.redirects, &lists.dead, &lists.unused} {
		if flags&(hasRedirects<<i) == 0 {
			continue
		}
		size := 2 * u16(data, 0)
		if _, data = cut(data, 2); i == 0 {
			size *= 2
		}
		*list, data = cut(data, size)
	}
	return lists
}

func (rp *Replayer) prune(p *Page, c *Change) {
	if c.Data == nil {
		p.guessPruning()
	}
	lists := readPruning(c.Record, c.Data)
	for at := 0; at < len(lists.redirects); at += 4 {
		p.setPointer(u16(lists.redirects, at), page.NewPointer(u16(lists.redirects, at+2), page.Redirect, 0))
	}
	for at := 0; at < len(lists.dead); at += 2 {
		p.setPointer(u16(lists.dead, at), page.NewPointer(0, page.Dead, 0))
	}
	for at := 0; at < len(lists.unused); at += 2 {
		p.setPointer(u16(lists.unused, at), 0)
	}
	p.leaveHints()
	if c.Record.Magic >= postgres15 {
		p.trimPointers(0)
	}
	p[flagsAt] &^= pageFull
	le.PutUint32(p[pruneXidAt:], 0)
	rp.compact(p, c.Record.Magic >= postgres14)
}

// leaveHints marks each tuple's xmin as committed, as pruning does when it looks at them.
func (p *Page) leaveHints() {
	const masksAt = page.HeapHeaderSize - page.LoggedHeaderSize
	upper, special := p.image().Upper(), p.image().SpecialAt()
	for pointers := p[page.HeaderSize:p.image().Lower()]; len(pointers) >= pointerSize; pointers = pointers[pointerSize:] {
		lp := page.Pointer(le.Uint32(pointers))
		if !hasItem(lp, upper, special) || lp.Length() < page.HeapHeaderSize {
			continue
		}
		logged := p[lp.Offset()+masksAt:]
		if masks := page.ReadMasks(logged); masks&(xminCommitted|xminInvalid) == 0 && page.IsLoggedTuple(logged) {
			le.PutUint32(logged, uint32(masks|xminCommitted))
		}
	}
}

// guessPruning removes every tuple that was updated or deleted.
func (p *Page) guessPruning() {
	for root := 1; root <= p.count(); root++ {
		n := root
		if lp := p.pointer(root); lp.State() == page.Redirect {
			n = lp.Offset()
		} else if item, h := p.tuple(root); item == nil || h.Masks&heapOnly != 0 {
			continue
		}
		// Each step frees a line pointer, so a chain that loops ends too.
		item, h := p.tuple(n)
		for item != nil && h.Masks&(xmaxInvalid|xmaxLockOnly) == 0 {
			p.setPointer(n, 0)
			if n = 0; h.Masks&hotUpdated != 0 {
				n = int(h.Ctid.Offset)
			}
			item, h = p.tuple(n)
		}
		if item == nil {
			p.setPointer(root, page.NewPointer(0, page.Dead, 0))
		} else if n != root {
			p.setPointer(root, page.NewPointer(n, page.Redirect, 0))
		}
	}
}

// trimPointers drops the unused line pointers at the end, but leaves least, and notes whether others remain.
func (p *Page) trimPointers(least int) {
	count := p.count()
	for count > least && p.pointer(count) == 0 {
		count--
	}
	p.keep(count)
	p[flagsAt] &^= hasFreeLines
	for n := 1; n <= count; n++ {
		if p.pointer(n) == 0 {
			p[flagsAt] |= hasFreeLines
			return
		}
	}
}
