package catalog

import (
	"bytes"
	"slices"

	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// heap is the tuples in a catalog's file, live or dead. The WAL names a deleted tuple only by its place, and may give an
// updated one as a difference from the old. Pruning can be ignored, since it moves no tuple to another line pointer.
type heap struct {
	catalog ID
	// pages are indexed by line pointer, from 0. A nil tuple is unused or unknown.
	pages map[uint32][]*tuple
}

// tuple never changes, so that copies of a database can share it.
type tuple struct {
	xmin, xmax uint32
	infomask   uint16
	data       []byte // from t_hoff on
}

// Bits of t_infomask, from htup_details.h.
const (
	xmaxLockOnly  = 0x0080
	xminCommitted = 0x0100
	xminInvalid   = 0x0200
	xmaxCommitted = 0x0400
	xmaxInvalid   = 0x0800
	xmaxIsMulti   = 0x1000
)

type outcome uint8

const (
	running outcome = iota
	committed
	aborted
)

// outcomes says what became of a tuple's insertion and of its deletion. It asks status where the hint bits do not tell.
func (t *tuple) outcomes(status func(xid uint32) outcome) (inserted, deleted outcome) {
	const firstNormalXid = 3
	switch {
	case t.infomask&xminCommitted != 0 || t.xmin != 0 && t.xmin < firstNormalXid:
		inserted = committed
	case t.infomask&xminInvalid != 0 || t.xmin == 0:
		inserted = aborted
	default:
		inserted = status(t.xmin)
	}
	switch {
	case t.xmax == 0 || t.infomask&(xmaxInvalid|xmaxLockOnly) != 0:
		return inserted, aborted
	case t.infomask&(xmaxCommitted|xmaxIsMulti) != 0: // a multixact takes an explicit row lock on a catalog, and is not looked up
		return inserted, committed
	}
	return inserted, status(t.xmax)
}

func (h *heap) get(block uint32, offset uint16) *tuple {
	if tuples := h.pages[block]; offset >= 1 && int(offset) <= len(tuples) {
		return tuples[offset-1]
	}
	return nil
}

func (h *heap) put(block uint32, offset uint16, t *tuple) {
	if offset >= 1 && offset <= page.MaxItems {
		tuples := h.pages[block]
		tuples = append(tuples, make([]*tuple, max(0, int(offset)-len(tuples)))...)
		tuples[offset-1], h.pages[block] = t, tuples
	}
}

func (h *heap) clone() *heap {
	copied := &heap{h.catalog, make(map[uint32][]*tuple, len(h.pages))}
	for block, tuples := range h.pages {
		copied.pages[block] = slices.Clone(tuples)
	}
	return copied
}

// readPage replaces a block's tuples. A page that is new or torn gives few or none.
func (h *heap) readPage(block uint32, im page.Image) {
	var tuples []*tuple
	if len(im) <= page.Size && page.HasValidBounds(im) && im.Lower() <= len(im) {
		tuples = make([]*tuple, im.Count())
	}
	for i := range tuples {
		if item := im.Find(i); im.Pointer(i).State() == page.Normal && page.IsHeapTuple(item) {
			header := page.ReadHeapHeader(item)
			tuples[i] = &tuple{header.Xmin, header.Xmax, uint16(header.Masks >> 16), bytes.Clone(item[header.Masks.HeaderSize():])}
		}
	}
	h.pages[block] = tuples
}

// loggedData returns the data of a tuple as an insertion or an update logs it.
func loggedData(logged []byte) (data []byte, ok bool) {
	if len(logged) < page.LoggedHeaderSize {
		return nil, false
	}
	start := page.LoggedHeaderSize + int(logged[4]) - page.HeapHeaderSize
	if start < page.LoggedHeaderSize || start > len(logged) {
		return nil, false
	}
	return logged[start:], true
}

// newTuple returns what an insertion or an update logs in a block, or nil if that needs an old tuple which is unknown.
// An update may leave out a prefix and a suffix that equal the old tuple's.
func newTuple(xid uint32, b *xlog.Block, updateFlags byte, old *tuple) *tuple {
	const prefixFromOld, suffixFromOld = 1 << 5, 1 << 6
	logged := b.Data
	var kept [2]int
	for i, flag := range [...]byte{prefixFromOld, suffixFromOld} {
		if updateFlags&flag != 0 && len(logged) >= 2 {
			kept[i], logged = int(le.Uint16(logged)), logged[2:]
		}
	}
	var before []byte
	if old != nil {
		before = old.data
	}
	middle, ok := loggedData(logged)
	if !ok || max(kept[0], kept[1]) > len(before) {
		return nil
	}
	return &tuple{xmin: xid, data: slices.Concat(before[:kept[0]], middle, before[len(before)-kept[1]:])}
}
