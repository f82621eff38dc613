package replay

import (
	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// From nbtxlog.h and nbtree.h.
const (
	btreeOperation  = 0xF0
	btreeInsertLeaf = 0x00
	btreeInsertUp   = 0x10
	btreeInsertMeta = 0x20
	btreeSplitLeft  = 0x30 // the new tuple goes to the left page
	btreeSplitRight = 0x40
	btreeInsertPost = 0x50 // the new TID falls within a posting list
	btreeDedup      = 0x60
	btreeDelete     = 0x70
	btreeVacuum     = 0xC0

	btreeSpecialSize = 16
	btreePrevAt      = page.Size - btreeSpecialSize
	btreeNextAt      = btreePrevAt + 4
	btreeLevelAt     = btreePrevAt + 8
	btreeFlagsAt     = btreePrevAt + 12
	btreeLeaf        = 1
	btreeHasGarbage  = 0x40

	firstRightAt = 4
	newItemAt    = 6
	postingAt    = 8
	splitSize    = 10
)

func isSplit(r *xlog.Record) bool {
	operation := r.Info & btreeOperation
	return (operation == btreeSplitLeft || operation == btreeSplitRight) && len(r.Main) >= splitSize && len(r.Blocks) > 1
}

func (rp *Replayer) applyBtree(p *Page, c *Change) {
	r := c.Record
	if isSplit(r) {
		rp.split(p, c)
	}
	if c.Block != 0 {
		return
	}
	switch operation := r.Info & btreeOperation; operation {
	case btreeInsertLeaf, btreeInsertPost, btreeInsertUp, btreeInsertMeta:
		n, tuple, inPosting := u16(r.Main, 0), c.Data, operation == btreeInsertPost
		if c.Data == nil && (inPosting || operation == btreeInsertLeaf) {
			tuple = rp.guessEntry(p, r.Xid, n, inPosting)
		} else if inPosting {
			_, tuple = cut(tuple, 2)
		}
		if p.insert(n, tuple); inPosting {
			swapPosting(p.item(n-1), p.item(n))
		}
	case btreeDedup:
		rp.deduplicate(p, c.Data)
	case btreeDelete:
		rp.deleteEntries(p, c, 4)
	case btreeVacuum:
		rp.deleteEntries(p, c, 0)
	}
}

func tidOrder(t page.TID) uint64 { return uint64(t.Block)<<16 | uint64(t.Offset) }

// entry returns the key and the heap TIDs of a leaf's tuple, or nil.
func entry(tuple []byte) (key, tids []byte) {
	switch {
	case len(tuple) == 0 || page.IndexTupleSize(tuple) != len(tuple):
		return nil, nil
	case page.IndexFlags(tuple)&page.IndexAlternate != 0:
		return page.Postings(tuple)
	}
	return tuple[page.IndexHeaderSize:], tuple[:page.TIDSize]
}

// appendEntry appends a tuple with the key and flags of like, and with at least one TID.
func appendEntry(dst, like, tids []byte) []byte {
	key, _ := entry(like)
	at, tid, flags := len(dst), page.ReadTID(tids), page.IndexFlags(like)&^page.IndexAlternate
	dst = append(le.AppendUint64(dst, 0), key...)
	if len(tids) > page.TIDSize {
		tid, flags = page.PostingTID(len(dst)-at, len(tids)/page.TIDSize), flags|page.IndexAlternate
		dst = append(append(dst, tids...), make([]byte, -len(tids)&7)...)
	}
	page.PutIndexHeader(dst[at:], tid, flags)
	return dst
}

// guessEntry returns the entry of the transaction's last heap tuple, if its key has not changed.
// Equal keys are in the order of their TIDs, so the neighbour on the old tuple's side has that key.
func (rp *Replayer) guessEntry(p *Page, xid uint32, n int, inPosting bool) []byte {
	w := rp.writes[uint8(xid)]
	if inPosting || tidOrder(w.old) < tidOrder(w.tid) {
		n--
	}
	if _, tids := entry(p.item(n)); w.xid != xid || len(tids) == 0 {
		return nil
	}
	var tid [page.TIDSize]byte
	w.tid.Put(tid[:])
	return appendEntry(rp.scratch[:0], p.item(n), tid[:])
}

// swapPosting sorts the TID of a new tuple into a posting list, and gives the tuple the list's highest.
func swapPosting(posting, tuple []byte) {
	_, tids := entry(posting)
	for ; len(tids) > 0 && len(tuple) >= page.TIDSize; tids = tids[page.TIDSize:] {
		if listed, carried := page.ReadTID(tids), page.ReadTID(tuple); tidOrder(listed) > tidOrder(carried) {
			carried.Put(tids)
			listed.Put(tuple)
		}
	}
}

// nextTuple cuts an index tuple off data. It is empty if there is none.
func nextTuple(data []byte) (tuple, rest []byte) { return cut(data, page.IndexTupleSize(data)) }

func (rp *Replayer) split(p *Page, c *Change) {
	r := c.Record
	switch r.Blocks[c.Block].ID {
	case 0:
		rp.splitLeft(p, c)
	case 1:
		// The data has the tuples as they lie in the page, the last one first.
		for tuple, rest := nextTuple(c.Data); len(tuple) > 0; tuple, rest = nextTuple(rest) {
			p.insert(1, tuple)
		}
		rp.compact(p, true)
		le.PutUint32(p[btreePrevAt:], r.Blocks[0].Number)
		if len(r.Blocks) > 2 && r.Blocks[2].ID == 2 {
			le.PutUint32(p[btreeNextAt:], r.Blocks[2].Number)
		}
		if copy(p[btreeLevelAt:], r.Main[:4]); le.Uint32(r.Main) == 0 {
			p[btreeFlagsAt] = btreeLeaf
		}
	case 2:
		le.PutUint32(p[btreePrevAt:], r.Blocks[1].Number)
	}
}

func (rp *Replayer) splitLeft(p *Page, c *Change) {
	r, data := c.Record, c.Data
	p.keep(min(max(u16(r.Main, firstRightAt)-1, 0), p.count()))
	if le.Uint32(p[btreeNextAt:]) != 0 {
		p.setPointer(1, 0) // the old high key
	}
	rp.compact(p, true)
	if left, inPosting := r.Info&btreeOperation == btreeSplitLeft, u16(r.Main, postingAt) != 0; left || inPosting {
		var tuple []byte
		tuple, data = nextTuple(data)
		tuple = append(rp.scratch[:0], tuple...)
		if n := u16(r.Main, newItemAt); inPosting {
			swapPosting(p.item(n-1), tuple)
		}
		if left {
			p.insert(u16(r.Main, newItemAt), tuple)
		}
	}
	p.closeRanks()
	p.insert(1, data)
	rp.compact(p, true)
	le.PutUint32(p[btreeNextAt:], r.Blocks[1].Number)
	p[btreeFlagsAt] &= btreeLeaf
}

// deduplicate merges tuples with equal keys. Each interval is a first line pointer and a count.
func (rp *Replayer) deduplicate(p *Page, intervals []byte) {
	var merged Page
	merged.init(btreeSpecialSize)
	for n := 1; n <= p.count(); n++ {
		tuple := p.item(n)
		if u16(intervals, 0) == n {
			tids := rp.scratch[:0]
			for end := min(n+u16(intervals, 2), p.count()+1); n < end && len(tids) < page.Size; n++ {
				_, more := entry(p.item(n))
				tids = append(tids, more...)
			}
			if _, own := entry(tuple); len(own) == 0 || len(tids) == 0 {
				return
			}
			n, tuple = n-1, appendEntry(tids[len(tids):], tuple, tids)
			_, intervals = cut(intervals, 4)
		}
		merged.insert(merged.count()+1, tuple)
	}
	copy(p[lowerAt:btreePrevAt], merged[lowerAt:])
	p[btreeFlagsAt] &^= btreeHasGarbage
}

// deleteEntries removes tuples, and TIDs from posting lists. The main data has their two counts at countsAt.
func (rp *Replayer) deleteEntries(p *Page, c *Change, countsAt int) {
	deleted, rest := cut(c.Data, 2*u16(c.Record.Main, countsAt))
	updated, rest := cut(rest, 2*u16(c.Record.Main, countsAt+2))
	for at := 0; at < len(updated); at += 2 {
		var gone []byte // places in the posting list, ascending
		gone, rest = cut(rest, 2+2*u16(rest, 0))
		_, gone = cut(gone, 2)
		n, kept := u16(updated, at), rp.scratch[:0]
		_, tids := entry(p.item(n))
		for i := range len(tids) / page.TIDSize {
			if len(gone) > 0 && u16(gone, 0) == i {
				_, gone = cut(gone, 2)
			} else {
				kept = append(kept, tids[i*page.TIDSize:][:page.TIDSize]...)
			}
		}
		if lp := p.pointer(n); len(kept) > 0 {
			length := copy(p.item(n), appendEntry(kept[len(kept):], p.item(n), kept))
			p.setPointer(n, page.NewPointer(lp.Offset(), lp.State(), length))
		}
	}
	for at := 0; at < len(deleted); at += 2 {
		p.setPointer(u16(deleted, at), 0)
	}
	p.closeRanks()
	// PageIndexMultiDelete removes up to two tuples one by one, which keeps the others' order.
	rp.compact(p, len(deleted) > 2*2 && c.Record.Magic >= postgres14)
	p[btreeFlagsAt] &^= btreeHasGarbage
}
