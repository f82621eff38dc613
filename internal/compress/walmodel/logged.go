package walmodel

import (
	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/compress/pagemodel"
	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// This file codes heap tuples as records carry them: the masks, and the row.

func (r role) tuples() pagemodel.TupleUse {
	if r == roleUpdate {
		return pagemodel.UpdatedTuples
	}
	return pagemodel.NewTuples
}

func (e *Encoder) putTuple(masks *column.Ints, r *relation, use pagemodel.TupleUse, logged []byte) {
	m := page.ReadMasks(logged)
	masks.Put(uint32(m))
	r.items.TupleRows(use, m).Put(logged[page.LoggedHeaderSize:])
}

func (d *Decoder) takeTuple(masks *column.Ints, r *relation, use pagemodel.TupleUse) (page.Masks, []byte) {
	m := page.Masks(masks.Take())
	return m, r.items.TupleRows(use, m).Take()
}

// A multi-insert has, for each tuple, padding to an even offset, the row's
// length in two bytes, and the tuple as an insert has it.

// nextLoggedTuple returns the tuple whose length is at an offset in data, or nil.
func nextLoggedTuple(data []byte, at int) []byte {
	if at+2 > len(data) {
		return nil
	}
	end := at + 2 + page.LoggedHeaderSize + int(le.Uint16(data[at:]))
	if end > len(data) || !page.IsLoggedTuple(data[at+2:end]) {
		return nil
	}
	return data[at+2 : end]
}

// countLoggedTuples returns 0 unless data is that of a multi-insert.
func countLoggedTuples(data []byte) (count int) {
	for at := 0; at < len(data); count++ {
		at += at & 1
		tuple := nextLoggedTuple(data, at)
		if tuple == nil {
			return 0
		}
		at += 2 + len(tuple)
	}
	return count
}

func (e *Encoder) putTuples(b *shapeBlock, data []byte) {
	b.counts.Put(uint32(countLoggedTuples(data)))
	for at := 0; at < len(data); {
		if at&1 != 0 {
			e.frame.oddBytes.Put(uint32(data[at] ^ b.stale(at)))
			at++
		}
		tuple := nextLoggedTuple(data, at)
		e.putTuple(&b.masks, b.relation, pagemodel.NewTuples, tuple)
		at += 2 + len(tuple)
	}
	if e.Set.Extended {
		b.lastTuples = data
	}
}

// stale predicts a byte of padding. The server makes each record in the buffer that held the one before, and does not clear it.
func (b *shapeBlock) stale(at int) byte {
	if at >= len(b.lastTuples) {
		return 0
	}
	return b.lastTuples[at]
}

func (d *Decoder) takeTuples(b *shapeBlock) {
	start := len(d.out)
	for count := b.counts.Take(); count > 0 && d.valid(); count-- {
		if (len(d.out)-start)&1 != 0 {
			d.out = append(d.out, byte(d.frame.oddBytes.Take())^b.stale(len(d.out)-start))
		}
		masks, row := d.takeTuple(&b.masks, b.relation, pagemodel.NewTuples)
		d.out = append(page.AppendLoggedHeader(le.AppendUint16(d.out, uint16(len(row))), masks), row...)
	}
	if d.Set.Extended {
		b.lastTuples = d.out[start:]
	}
}

// Where the line pointer numbers are in the main data of an insert and an update.
const (
	insertOffsetAt = 0
	oldOffsetAt    = 4
	newOffsetAt    = 12
)

// newOffset returns the place in a record's main data of the line pointer number
// of the tuple that it writes, or nil if it writes none.
func (s *shape) newOffset(main []byte) []byte {
	at := insertOffsetAt
	if s.role == roleUpdate {
		at = newOffsetAt
	}
	if s.role == roleNone || s.role == rolePrune || len(s.blocks) == 0 || len(main) < at+2 {
		return nil
	}
	return main[at : at+2]
}

// lastOffset returns the slot with the line pointer number that was last used in
// the record's first block. It is kept by block, since each client fills a block of
// its own. An update within one block takes any free line pointer, so the first edition gives it a zero.
func (m *model) lastOffset(s *shape, r *xlog.Record) *uint16 {
	if s.role == roleUpdate && len(s.blocks) == 1 {
		if m.Set.Extended {
			if m.chains == nil {
				m.chains = new(hotChains)
			}
			p, _ := m.chains.page(s.owner(), r)
			return &p.newOffset
		}
		m.known.noOffset = 0
		return &m.known.noOffset
	}
	key := keyOf(s.owner(), 0, r.Blocks[0].Number)
	slot := &m.known.offsets[uint8(s.owner().id*101+r.Blocks[0].Number)]
	if slot.key != key {
		slot.key, slot.offset = key, 0
	}
	return &slot.offset
}

// noteTuple remembers the heap tuple that a record wrote.
func (m *model) noteTuple(stream []byte, s *shape, r *xlog.Record, tx *transaction, offset uint16) {
	first := &r.Blocks[0]
	tx.tid, tx.row = page.TID{Block: first.Number, Offset: offset}, first.Data
	if form := s.blocks[0].head.data(); (form == dataTuple || form == dataEditedTuple) && len(first.Data) >= page.LoggedHeaderSize {
		m.known.remember(stream, s.owner(), tx.tid, first.Data[page.LoggedHeaderSize:])
	}
}

// findOldRow returns the row that an update replaces, if the frame has seen it.
// Its page is the record's block 1, or block 0 if the update stays within a page.
func (m *model) findOldRow(stream []byte, owner *relation, r *xlog.Record) []byte {
	if len(r.Main) < oldOffsetAt+2 {
		return nil
	}
	block := &r.Blocks[0]
	if len(r.Blocks) > 1 && r.Blocks[1].ID == 1 {
		block = &r.Blocks[1]
	}
	tid := page.TID{Block: block.Number, Offset: le.Uint16(r.Main[oldOffsetAt:])}
	if m.History != nil {
		if row := m.History.Row(owner.name, tid); row != nil {
			return row
		}
	}
	return m.known.find(stream, owner, tid)
}
