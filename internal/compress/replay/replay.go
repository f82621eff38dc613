// Package replay predicts what WAL records do to heap and B-tree pages, so that a
// page's next image costs only what no record has told.
//
// It is not recovery. It knows the common records only, imitates the primary rather
// than a standby, and guesses where a record has an image in place of its data. A wrong
// prediction costs size and nothing else. But a pack's decoder makes the same ones, so
// all of this reaches disk: docs/formats/pack-replay.md specifies it.
package replay

import (
	"encoding/binary"

	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

var le = binary.LittleEndian

// The magics of the versions whose records or pages differ from their predecessor's.
const (
	postgres14 xlog.Magic = 0xD10D
	postgres15 xlog.Magic = 0xD110
	postgres17            = xlog.FirstWithMergedPrune
)

// A Replayer remembers what recent transactions did. The zero value is ready to use.
type Replayer struct {
	writes  [256]write
	scratch [page.Size]byte
	order   [page.MaxItems]uint32
}

// A write is the last heap tuple of a transaction, to which its next index entries point.
type write struct {
	xid      uint32
	tid, old page.TID // old is zero for an insert
}

// A Change is what one record does to one of its blocks.
type Change struct {
	Record *xlog.Record
	Block  int // an index into Record.Blocks
	// Data is the block's, or nil if the block has an image.
	Data []byte
	// Old is, for an update's new page that has an image, the tuple at OldTID if that is known.
	Old []byte
}

// Creates reports whether a record makes the page of its block i from nothing.
func Creates(r *xlog.Record, i int) bool {
	if id := r.Blocks[i].ID; r.Rmgr == xlog.RmgrBtree {
		return id == 1 && isSplit(r)
	} else if id != 0 {
		return false
	}
	return (r.Rmgr == xlog.RmgrHeap || r.Rmgr == xlog.RmgrHeap2) && r.Info&heapInitPage != 0
}

// Apply changes a page, which may hold any bytes, as the server is likely to have done.
func (rp *Replayer) Apply(p *Page, c *Change) {
	r := c.Record
	if Creates(r, c.Block) {
		if r.Rmgr == xlog.RmgrBtree {
			p.init(btreeSpecialSize)
		} else {
			p.init(0)
		}
	}
	if r.Blocks[c.Block].Flags&xlog.BlockFork != 0 || !page.HasValidBounds(p[:]) {
		return
	}
	switch special := page.Size - p.image().SpecialAt(); {
	case r.Rmgr == xlog.RmgrHeap && special == 0:
		rp.applyHeap(p, c)
	case r.Rmgr == xlog.RmgrHeap2 && special == 0:
		rp.applyHeap2(p, c)
	case r.Rmgr == xlog.RmgrBtree && special == btreeSpecialSize:
		rp.applyBtree(p, c)
	}
}

// Note comes after the changes of each record.
func (rp *Replayer) Note(r *xlog.Record) {
	if r.Rmgr != xlog.RmgrHeap || len(r.Blocks) == 0 {
		return
	}
	w := write{xid: r.Xid, tid: page.TID{Block: r.Blocks[0].Number}}
	if old, ok := OldTID(r); ok {
		w.old, w.tid.Offset = old, le.Uint16(r.Main[newOffsetAt:])
	} else if r.Info&xlog.HeapOperation == xlog.HeapInsert {
		w.tid.Offset = uint16(u16(r.Main, 0))
	} else {
		return
	}
	rp.writes[uint8(r.Xid)] = w
}

// u16 reads a number at an offset, and yields 0 if b is too short.
func u16(b []byte, at int) int {
	if at+2 > len(b) {
		return 0
	}
	return int(le.Uint16(b[at:]))
}

// cut splits b after n bytes, or at its end if that comes first.
func cut(b []byte, n int) (first, rest []byte) {
	n = min(n, len(b))
	return b[:n], b[n:]
}
