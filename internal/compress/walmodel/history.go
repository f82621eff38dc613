package walmodel

import (
	"github.com/pgcinch/pgcinch/internal/pg/imagelz"
	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// A History follows pages from frame to frame, and codes the images of those that it knows.
// Only packs have one. An Encoder and a Decoder make the same calls, but for Put and Take.
type History interface {
	// Predict reports whether the page of block i is known, and prepares for its image.
	// Of the record, it may read all but the LSN and the blocks' images and data.
	Predict(r *xlog.Record, i int) bool
	// Put codes the image of the block that was just predicted, or declines.
	Put(b *xlog.Block) bool
	// Take appends what Put has coded, sets b's hole, and reports whether that was valid.
	Take(dst []byte, b *xlog.Block) ([]byte, bool)
	// Learn is told of each uncompressed or opened image that Put did not code.
	Learn(b *xlog.Block, image []byte)
	// Replay is told of each record after its images.
	Replay(r *xlog.Record)
	// Row returns the row of a heap tuple, or nil. It is valid until the next call.
	Row(relation xlog.Relation, tid page.TID) []byte
}

// shown returns the record as a History sees it.
func (m *model) shown(r *xlog.Record, main []byte) *xlog.Record {
	m.forHistory = *r
	m.forHistory.Main, m.forHistory.Magic = main, m.magic
	return &m.forHistory
}

// follows reports whether a History is to see the block's image.
func (m *model) follows(sb *shapeBlock, b *xlog.Block) bool {
	return m.History != nil && (!b.Compressed || sb.head.opened() != imagelz.Closed)
}

// putRecalled reports whether the History has coded the image of block i.
func (e *Encoder) putRecalled(s *shape, r *xlog.Record, main []byte, i int) bool {
	sb, b := &s.blocks[i], &r.Blocks[i]
	if !e.follows(sb, b) {
		return false
	}
	known := e.History.Predict(e.shown(r, main), i)
	if !known || !e.History.Put(b) {
		if e.History.Learn(b, b.Image); known {
			e.frame.recalled.Put(0)
		}
		return false
	}
	if e.frame.recalled.Put(1); sb.head.opened() != imagelz.Closed {
		e.countOpened()
	}
	// The History has the later version, for the rows that updates replace.
	delete(e.known.images, keyOf(sb.relation, b.Flags, b.Number))
	return true
}

// isRecalled reports whether the History has the image of block i.
func (d *Decoder) isRecalled(s *shape, r *xlog.Record, i int) bool {
	if !d.follows(&s.blocks[i], &r.Blocks[i]) {
		return false
	}
	// The record has its main data as it was coded.
	d.main = append(d.main[:0], r.Main...)
	d.transactions.toggleRelativeXids(d.main, s, r.Xid)
	if field := s.newOffset(d.main); field != nil {
		le.PutUint16(field, le.Uint16(field)+*d.lastOffset(s, r))
	}
	return d.History.Predict(d.shown(r, d.main), i) && d.frame.recalled.Take() != 0
}

// appendFollowed is appendImage with regard to the History.
func (d *Decoder) appendFollowed(dst []byte, sb *shapeBlock, b *xlog.Block, xid uint32, recalled bool) []byte {
	if recalled {
		delete(d.known.images, keyOf(sb.relation, b.Flags, b.Number))
		dst, ok := d.History.Take(dst, b)
		d.require(ok)
		return dst
	}
	at := len(dst)
	if dst = d.appendImage(dst, sb, b, xid); d.follows(sb, b) {
		d.History.Learn(b, dst[at:])
	}
	return dst
}

// replay ends a record that starts at lsn and has size bytes.
func (m *model) replay(r *xlog.Record, lsn uint64, size int) {
	if m.History != nil {
		r = m.shown(r, r.Main)
		r.LSN, r.Size = lsn, size
		m.History.Replay(r)
	}
}
