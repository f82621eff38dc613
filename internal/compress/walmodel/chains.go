package walmodel

import "github.com/pgcinch/pgcinch/internal/pg/xlog"

// hotChains remember the updates that stayed within a page. The record that later prunes the
// page lists their line pointers in the order of the chain, and names the last one's transaction.
// Nothing tells one page's slot from another's: a wrong prediction costs only size.
type hotChains struct {
	pages    [1 << 14]hotPage
	next     [1 << 16]uint16 // the line pointer of a tuple's new version
	counters [1 << 16]uint32 // what counterOf found in the update that made a tuple
}

// hotPage describes the last update in a page.
type hotPage struct {
	xid                  uint32
	oldOffset, newOffset uint16
}

func (c *hotChains) page(owner *relation, r *xlog.Record) (*hotPage, uint16) {
	number := owner.id*4099 + r.Blocks[0].Number
	return &c.pages[number%uint32(len(c.pages))], uint16(number * 293)
}

// noteUpdate comes after a record that has written a tuple at an offset, and after its lastOffset.
func (m *model) noteUpdate(s *shape, r *xlog.Record, main []byte, offset uint16) {
	if !m.Set.Extended || s.role != roleUpdate || len(s.blocks) != 1 {
		return
	}
	p, start := m.chains.page(s.owner(), r)
	p.xid, p.oldOffset = r.Xid, le.Uint16(main[oldOffsetAt:])
	m.chains.next[start+p.oldOffset] = offset
	if m.chains.counters[start+offset] = 0; r.Blocks[0].Flags&xlog.BlockHasData != 0 {
		m.chains.counters[start+offset], _ = counterOf(main, r.Blocks[0].Data)
	}
}

// swapped returns b for a, a for b, and otherwise v.
func swapped[T comparable](v, a, b T) T {
	switch v {
	case a:
		return b
	case b:
		return a
	}
	return v
}

// togglePrune turns what the chains predict of a pruning record into constants, or back when decoding.
func (m *model) togglePrune(s *shape, r *xlog.Record, main []byte, decoding bool) {
	if m.chains == nil || len(s.blocks) == 0 {
		return
	}
	p, start := m.chains.page(s.owner(), r)
	if p.xid == 0 {
		return
	}
	if end := int(s.xidEnds[0]); end >= 4 && end <= len(main) {
		// toggleRelativeXids makes a 1 of this constant.
		le.PutUint32(main[end-4:], swapped(le.Uint32(main[end-4:]), p.xid, m.transactions.newest+127))
	}
	if r.Blocks[0].Flags&xlog.BlockHasData == 0 {
		return
	}
	// From PostgreSQL 17 on, a count stands before the first line pointer.
	data, last := r.Blocks[0].Data, uint16(0)
	for at := 0; at+2 <= len(data); at += 2 {
		predicted := m.chains.next[start+last]
		if at <= 2 && last != p.oldOffset {
			predicted = p.oldOffset
		}
		last = le.Uint16(data[at:])
		if le.PutUint16(data[at:], swapped(last, predicted, 0)); decoding {
			last = le.Uint16(data[at:])
		}
	}
}
