package walmodel

import (
	"github.com/pgcinch/pgcinch/internal/compress/pagemodel"
	"github.com/pgcinch/pgcinch/internal/pg/imagelz"
	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// This file holds all that the encoder knows about types of records. A wrong
// guess here costs size and nothing else: each form is checked against the bytes.

// Sizes of main data, from heapam_xlog.h.
const (
	deleteSize = 8
	updateSize = 14

	updateFlagsAt = 7
	updateTrimmed = 0x20 | 0x40 // the new tuple leaves out a prefix or suffix of the old one
)

// classify chooses the shape of the scanner's record.
func (e *Encoder) classify(r *xlog.Record) {
	h := head{rmgr: r.Rmgr, info: r.Info, extras: r.Extras, blocks: uint8(len(r.Blocks))}
	first := dataOpaque // of block 0
	switch operation := r.Info & xlog.HeapOperation; {
	case r.Rmgr == xlog.RmgrHeap:
		first = h.readHeap(operation, r.Main)
	case r.Rmgr == xlog.RmgrHeap2 && operation == xlog.Heap2MultiInsert:
		first = dataTuples
	case r.Rmgr == xlog.RmgrHeap2 && operation == xlog.Heap2Prune:
		if h.xidEnds[0] = 4; e.scanner.Magic() >= xlog.FirstWithMergedPrune {
			h.xidEnds[0] = 6
		}
		// An image may be predicted from the main data, which therefore has to stay as it is.
		if e.Set.Extended && len(r.Blocks) == 1 && len(r.Blocks[0].Image) == 0 {
			h.role = rolePrune
		}
	}
	e.head = h

	for i := range r.Blocks {
		b := &r.Blocks[i]
		image, opened, data := pagemodel.Opaque, imagelz.Closed, dataOpaque
		if len(b.Image) > 0 {
			image, opened = e.classifyImage(i, b)
		}
		switch {
		case len(b.Data) == 0:
		case r.Rmgr >= xlog.RmgrBtree && r.Rmgr <= xlog.RmgrGist:
			data = e.classifyIndexData(r, b.Data)
		case i > 0:
		case first == dataTuple && page.IsLoggedTuple(b.Data):
			if data = dataTuple; h.role == roleUpdate && e.tryEdit(r) {
				data = dataEditedTuple
			}
		case first == dataOpaque && h.role == roleUpdate && e.Set.Extended:
			data = e.classifyTrimmed(r)
		case first == dataTuples && countLoggedTuples(b.Data) > 0:
			data = dataTuples
		}
		e.blockHeads[i] = newBlockHead(b, image, opened, data)
	}
}

func (h *head) readHeap(operation uint8, main []byte) dataForm {
	findOldRow := func(at int) {
		if h.blocks > 0 && len(main) > at && page.IsLoggedTuple(main[at:]) {
			h.oldRowAt = uint8(at)
		}
	}
	switch operation {
	case xlog.HeapInsert:
		h.role = roleInsert
		return dataTuple
	case xlog.HeapUpdate, xlog.HeapHotUpdate:
		h.role, h.xidEnds = roleUpdate, [2]uint8{4, 12}
		findOldRow(updateSize)
		if len(main) >= updateSize && main[updateFlagsAt]&updateTrimmed == 0 {
			return dataTuple
		}
	case xlog.HeapDelete:
		h.xidEnds[0] = 4
		findOldRow(deleteSize)
	case xlog.HeapLock:
		h.xidEnds[0] = 4
	}
	return dataOpaque
}

func (e *Encoder) classifyIndexData(r *xlog.Record, data []byte) dataForm {
	tx := &e.transactions.recent[uint8(r.Xid)]
	if page.IndexTupleSize(data) == len(data) && r.Xid != 0 && tx.xid == r.Xid && page.ReadTID(data) == tx.tid {
		return dataIndexEntry
	}
	if len(data) < page.IndexHeaderSize {
		return dataOpaque
	}
	for data = data[len(data)%8:]; len(data) > 0; {
		size := page.IndexTupleSize(data)
		if size == 0 {
			return dataOpaque
		}
		data = data[size:]
	}
	return dataIndexTuples
}

// classifyImage leaves the parsed page of block i in e.pages, and the opened image in b.
func (e *Encoder) classifyImage(i int, b *xlog.Block) (pagemodel.Form, imagelz.Method) {
	if e.pages[i] == nil {
		e.pages[i] = new(page.Page)
	}
	method := imagelz.Closed
	if b.Compressed {
		if method = e.openImage(b); method == imagelz.Closed {
			return pagemodel.Opaque, imagelz.Closed
		}
	}
	if e.Set.Extended && page.GinFlags(b.Image) == page.GinPostingLeaf {
		return pagemodel.Lists, method
	}
	return classifyPage(e.pages[i], b), method
}

func classifyPage(p *page.Page, b *xlog.Block) pagemodel.Form {
	if b.HasHole() != (b.HoleOffset != 0) || !p.Parse(b.Image, int(b.HoleOffset)) {
		return pagemodel.Opaque
	}
	return pagemodel.FormOf(p)
}
