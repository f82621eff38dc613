package walmodel

import (
	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/compress/pagemodel"
	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

func (e *Encoder) putRecord(r *xlog.Record) {
	e.transactions.putXid(r.Xid)
	tx, shapes := e.transactions.enter(r.Xid)
	s := e.putShape(shapes)
	if s.extras&xlog.HasOrigin != 0 {
		e.frame.origins.Put(uint32(r.Origin))
	}
	if s.extras&xlog.HasTopXid != 0 {
		e.frame.topXids.Put(r.Xid - r.TopXid)
	}
	for i := range s.blocks {
		if s.blocks[i].putNumber(&r.Blocks[i]); s.blocks[i].relation.shared {
			e.putSharedName(r.Blocks[i].Relation)
		}
	}

	main := r.Main
	if s.oldRowAt > 0 {
		main = main[:s.oldRowAt]
	}
	if s.extras >= xlog.HasShortMain {
		s.main.Put(main)
	}
	if s.oldRowAt > 0 {
		e.putTuple(&e.frame.oldMasks, s.owner(), pagemodel.OldTuples, r.Main[s.oldRowAt:])
	}
	for i := range s.blocks {
		b := &r.Blocks[i]
		if b.Flags&xlog.BlockHasImage != 0 && !e.putRecalled(s, r, main, i) {
			e.putImage(&s.blocks[i], b, e.pages[i], r.Xid)
		}
		if b.Flags&xlog.BlockHasData != 0 {
			e.putData(s, &s.blocks[i], b.Data, tx)
		}
	}
	e.replay(r, r.LSN, e.scanner.End-e.scanner.Start)
	if field := s.newOffset(main); field != nil {
		offset, last := le.Uint16(field), e.lastOffset(s, r)
		le.PutUint16(field, offset-*last)
		*last = offset
		e.noteTuple(e.buf, s, r, tx, offset)
		e.noteUpdate(s, r, main, offset)
	} else if s.role == rolePrune {
		e.togglePrune(s, r, main, false)
	}
	e.transactions.toggleRelativeXids(main, s, r.Xid)
	e.transactions.leave(r.Xid, s)
}

// takeRecord appends a record to d.out, and reports whether the decoder is still valid.
func (d *Decoder) takeRecord(prev uint64) bool {
	xid := d.transactions.takeXid()
	tx, shapes := d.transactions.enter(xid)
	s := d.takeShape(shapes)
	if s == nil {
		return false
	}
	r := &s.record
	r.Xid, r.Prev, r.Main = xid, prev, nil
	if s.extras&xlog.HasOrigin != 0 {
		r.Origin = uint16(d.frame.origins.Take())
	}
	if s.extras&xlog.HasTopXid != 0 {
		r.TopXid = xid - d.frame.topXids.Take()
	}
	for i := range s.blocks {
		if s.blocks[i].takeNumber(&r.Blocks[i]); s.blocks[i].relation.shared {
			r.Blocks[i].Relation = d.takeSharedName()
		}
	}

	// The main data comes last in the record, but the blocks depend on it.
	var oldMasks page.Masks
	var oldRow []byte
	if s.extras >= xlog.HasShortMain {
		r.Main = s.main.Take()
	}
	if s.oldRowAt > 0 {
		oldMasks, oldRow = d.takeTuple(&d.frame.oldMasks, s.owner(), pagemodel.OldTuples)
	}
	start := len(d.out)
	d.out = append(d.out, make([]byte, s.headersSize)...)
	for i := range s.blocks {
		b := &r.Blocks[i]
		if b.Flags&xlog.BlockHasImage != 0 && d.valid() {
			d.takeImage(&s.blocks[i], b, xid, d.isRecalled(s, r, i))
		}
		if b.Flags&xlog.BlockHasData != 0 && d.valid() {
			at := len(d.out)
			d.takeData(s, &s.blocks[i], oldRow, tx)
			b.Data = d.out[at:]
		}
	}
	at := len(d.out)
	d.out = append(d.out, r.Main...)
	d.transactions.toggleRelativeXids(d.out[at:], s, xid)
	if field := s.newOffset(d.out[at:]); field != nil && d.valid() {
		last := d.lastOffset(s, r)
		*last += le.Uint16(field)
		le.PutUint16(field, *last)
		d.noteTuple(d.out, s, r, tx, *last)
		d.noteUpdate(s, r, d.out[at:], *last)
	} else if s.role == rolePrune && d.valid() {
		d.togglePrune(s, r, d.out[at:], true)
	}
	if s.oldRowAt > 0 {
		d.out = append(page.AppendLoggedHeader(d.out, oldMasks), oldRow...)
	}
	if !d.valid() {
		return false
	}
	r.Main = d.out[at:]
	r.Seal(d.out[start:])
	d.transactions.leave(xid, s)
	return true
}

// owner returns the relation of the first block, or nil.
func (s *shape) owner() *relation {
	if len(s.blocks) == 0 {
		return nil
	}
	return s.blocks[0].relation
}

// blockJump is the code of a block that is not near the relation's last one.
const blockJump = 32

func (b *shapeBlock) lastBlock(flags uint8) *uint32 {
	return &b.relation.lastBlock[min(flags&xlog.BlockFork, 1)]
}

func (b *shapeBlock) putNumber(block *xlog.Block) {
	last := b.lastBlock(block.Flags)
	step := min(column.Zigzag(block.Number-*last), blockJump)
	if b.steps.Put(step); step == blockJump {
		b.jumps.Put(block.Number)
	}
	*last = block.Number
}

func (b *shapeBlock) takeNumber(block *xlog.Block) {
	last := b.lastBlock(block.Flags)
	if step := b.steps.Take(); step == blockJump {
		*last = b.jumps.Take()
	} else {
		*last += column.Unzigzag(step)
	}
	block.Number = *last
}

func (e *Encoder) putData(s *shape, b *shapeBlock, data []byte, tx *transaction) {
	switch b.head.data() {
	case dataTuple:
		e.putTuple(&b.masks, b.relation, s.role.tuples(), data)
	case dataEditedTuple:
		b.masks.Put(uint32(page.ReadMasks(data)))
		e.putEdit(b)
	case dataTuples:
		e.putTuples(b, data)
	case dataIndexTuples:
		e.putIndexTuples(s, b, data)
	case dataIndexEntry:
		e.putIndexEntry(b, data, tx)
	case dataCounter:
		e.putCounter(s, b, data)
	case dataEditedMiddle:
		e.putEdit(b)
	default:
		if e.hasLists(s) {
			b.relation.items.PutLists(data, actionLists)
		} else {
			b.data.Put(data)
		}
	}
}

func (d *Decoder) takeData(s *shape, b *shapeBlock, oldRow []byte, tx *transaction) {
	switch b.head.data() {
	case dataOpaque:
		if d.hasLists(s) {
			d.out = d.appendLists(d.out, b.relation)
		} else {
			d.out = append(d.out, b.data.Take()...)
		}
	case dataTuple:
		masks, row := d.takeTuple(&b.masks, b.relation, s.role.tuples())
		d.out = append(page.AppendLoggedHeader(d.out, masks), row...)
	case dataEditedTuple:
		d.out = page.AppendLoggedHeader(d.out, page.Masks(b.masks.Take()))
		if s.oldRowAt == 0 {
			oldRow = d.findOldRow(d.out, s.owner(), &s.record)
		}
		d.takeEdit(b, oldRow)
	case dataTuples:
		d.takeTuples(b)
	case dataIndexTuples:
		d.takeIndexTuples(s, b)
	case dataIndexEntry:
		d.takeIndexEntry(b, tx)
	case dataCounter:
		d.takeCounter(s, b)
	case dataEditedMiddle:
		d.takeEdit(b, d.findOldRow(d.out, s.owner(), &s.record))
	}
}
