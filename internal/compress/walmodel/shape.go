package walmodel

import (
	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/compress/pagemodel"
	"github.com/pgcinch/pgcinch/internal/pg/imagelz"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// Limits per frame, which bound the model's memory. An encoder that reaches one
// leaves the records that would pass it unparsed.
const (
	maxShapes      = 1 << 14
	maxShapeBlocks = 1 << 15
)

// role tells where in its main data a record names heap tuples.
type role uint8

const (
	roleNone role = iota
	roleInsert
	roleUpdate
	rolePrune // only in an Extended Set
)

// dataForm is how a block's data is taken apart.
type dataForm uint8

const (
	dataOpaque dataForm = iota
	dataTuple
	dataEditedTuple
	dataTuples
	dataIndexTuples
	dataIndexEntry
	dataCounter // this and the next only in an Extended Set
	dataEditedMiddle
)

// head is the part of a shape that does not concern blocks. Beside what the
// record's header says, it carries the encoder's reading of the main data, so
// that the decoder needs to know no record type.
type head struct {
	rmgr, info uint8
	extras     xlog.Extras
	blocks     uint8

	role     role
	xidEnds  [2]uint8 // where transaction ids end in the main data, or 0
	oldRowAt uint8    // where a heap tuple starts in the main data, or 0
}

func (h head) pack() uint64 {
	return le.Uint64([]byte{h.rmgr, h.info, byte(h.extras), h.blocks, byte(h.role), h.xidEnds[0], h.xidEnds[1], h.oldRowAt})
}

func unpackHead(packed uint64) head {
	var b [8]byte
	le.PutUint64(b[:], packed)
	return head{b[0], b[1], xlog.Extras(b[2]), b[3], role(b[4]), [2]uint8{b[5], b[6]}, b[7]}
}

// defined reports whether the format gives h a meaning.
func (h head) defined(extended bool) bool {
	const bothMains = xlog.HasShortMain | xlog.HasLongMain
	return (h.role <= roleUpdate || h.role == rolePrune && extended) && h.extras < bothMains && (h.oldRowAt == 0 || h.blocks > 0)
}

// blockHead is a block reference without its numbers and lengths.
type blockHead uint32

const (
	compressedImage blockHead = 1 << 24
	// zstdImage is the method's third bit, which only the second edition has. No block id is that high.
	zstdImage blockHead = 1 << 7
)

func newBlockHead(b *xlog.Block, image pagemodel.Form, opened imagelz.Method, data dataForm) blockHead {
	h := blockHead(b.ID) | blockHead(b.Flags)<<8 | blockHead(b.ImageFlags)<<16 | blockHead(image)<<25 | blockHead(opened&3)<<27 | blockHead(data)<<29
	if b.Compressed {
		h |= compressedImage
	}
	if opened >= imagelz.Zstd {
		h |= zstdImage
	}
	return h
}

func (h blockHead) block(name xlog.Relation) xlog.Block {
	return xlog.Block{ID: uint8(h &^ zstdImage), Flags: uint8(h >> 8), ImageFlags: uint8(h >> 16), Compressed: h&compressedImage != 0, Relation: name}
}

func (h blockHead) image() pagemodel.Form  { return pagemodel.Form(h >> 25 & 3) }
func (h blockHead) opened() imagelz.Method { return imagelz.Method(h>>27&3 | h&zstdImage>>5) }
func (h blockHead) data() dataForm         { return dataForm(h >> 29) }

// A shape is all that records of one kind on the same relations have in common,
// and the groups for the rest.
type shape struct {
	head
	id     uint32 // counts from 1
	blocks []shapeBlock
	main   column.Rows

	// What follows a record of this shape.
	nextXids column.Ints // the next record's xid
	next     context     // the next record's shape, if that has no xid
	nextInTx context     // the shape of the same transaction's next record

	record      xlog.Record // the decoder's, with the shape's own fields set
	headersSize int
}

type shapeBlock struct {
	head         blockHead
	relation     *relation
	steps, jumps column.Ints

	// Which of these are in use depends on the form of the data.
	counts, masks column.Ints
	data, edits   column.Rows
	index         *pagemodel.IndexGroups
	lastTuples    []byte // the data of the last multi-insert
	lastEdit      []byte // the encoder's last script, which is often used again
}

func (m *model) addShape(h head, blocks []shapeBlock) *shape {
	var owner *relation
	if len(blocks) > 0 {
		owner = blocks[0].relation
	}
	variant := uint16(h.rmgr)<<8 | uint16(h.info) | 1
	s := &shape{
		head:     h,
		id:       uint32(len(m.shapes) + 1),
		blocks:   blocks,
		main:     m.rows(kindMain, column.Structs, variant, owner),
		nextXids: m.ints(kindXid, nil),
		next:     m.newContext(),
		nextInTx: m.newContext(),
	}
	for i := range blocks {
		b := &blocks[i]
		b.steps, b.jumps = m.ints(kindBlockStep, b.relation), m.ints(kindBlockJump, b.relation)
		b.counts, b.masks = m.ints(kindTupleCount, b.relation), m.ints(kindLoggedMasks, b.relation)
		b.edits = m.rows(kindEdit, column.Structs, uint16(b.head.data()), b.relation)
		switch b.head.data() {
		case dataCounter:
			b.masks = m.ints(kindCounterStep, b.relation)
			b.data = m.rows(kindBlockData, column.Structs, variant, b.relation)
		case dataEditedTuple, dataEditedMiddle:
			b.data = m.rows(kindEditLiterals, column.Structs, 0, b.relation)
		case dataIndexEntry:
			b.data = m.rows(pagemodel.KindInsertedKey, column.Fields, 1, b.relation)
		default:
			b.data = m.rows(kindBlockData, column.Structs, variant, b.relation)
		}
	}
	m.shapes = append(m.shapes, s)
	m.shapeBlocks += len(blocks)
	return s
}

func (m *model) hasRoomFor(h head) bool {
	return len(m.shapes) < maxShapes && h.blocks <= xlog.MaxBlocks && m.shapeBlocks+int(h.blocks) <= maxShapeBlocks
}

// A context holds the first shapes that have followed one situation, such as a
// record of some shape. A shape is coded by its place among them, so the codes are few and small.
type context struct {
	shapes      []*shape
	places, ids column.Ints
}

const maxContextShapes = 16

func (m *model) newContext() context {
	return context{places: m.ints(kindShape, nil), ids: m.ints(kindRareShape, nil)}
}

func (c *context) add(s *shape) {
	if len(c.shapes) < maxContextShapes {
		c.shapes = append(c.shapes, s)
	}
}

// fits reports whether s is the shape of the record that is being encoded.
func (e *Encoder) fits(s *shape) bool {
	if s.head != e.head {
		return false
	}
	for i := range s.blocks {
		if b := &s.blocks[i]; b.head != e.blockHeads[i] || b.relation.name != e.names[i] {
			return false
		}
	}
	return true
}

// shapeKey returns the record's key in e.shapeByKey, valid until the next call.
func (e *Encoder) shapeKey() []byte {
	e.key = le.AppendUint64(e.key[:0], e.head.pack())
	for i, name := range e.names[:e.head.blocks] {
		for _, word := range [...]uint32{uint32(e.blockHeads[i]), name[0], name[1], name[2]} {
			e.key = le.AppendUint32(e.key, word)
		}
	}
	return e.key
}

func (e *Encoder) putShape(c *context) *shape {
	for i, s := range c.shapes {
		if e.fits(s) {
			c.places.Put(uint32(i + 1))
			return s
		}
	}
	c.places.Put(0)
	s := e.shapeByKey[string(e.shapeKey())]
	if s != nil {
		c.ids.Put(s.id)
	} else {
		c.ids.Put(0)
		s = e.defineShape()
		e.shapeByKey[string(e.key)] = s
	}
	c.add(s)
	return s
}

func (d *Decoder) takeShape(c *context) *shape {
	if place := c.places.Take(); place > uint32(len(c.shapes)) {
		return nil
	} else if place > 0 {
		return c.shapes[place-1]
	}
	var s *shape
	if id := c.ids.Take(); id == 0 {
		s = d.defineShape()
	} else if id <= uint32(len(d.shapes)) {
		s = d.shapes[id-1]
	}
	c.add(s)
	return s
}

func (e *Encoder) defineShape() *shape {
	packed := e.head.pack()
	e.frame.shapeHeads[0].Put(uint32(packed))
	e.frame.shapeHeads[1].Put(uint32(packed >> 32))
	blocks := make([]shapeBlock, e.head.blocks)
	for i := range blocks {
		name := e.names[i]
		r := e.relationByName[name]
		e.frame.blockHeads.Put(uint32(e.blockHeads[i]))
		if r != nil {
			e.frame.relationAges.Put(uint32(len(e.relations)) + 1 - r.id)
		} else {
			e.frame.relationAges.Put(0)
			for j, part := range name {
				e.frame.relationNames[j].Put(part)
			}
			r = e.addRelation(name)
			e.relationByName[name] = r
		}
		blocks[i].head, blocks[i].relation = e.blockHeads[i], r
	}
	return e.addShape(e.head, blocks)
}

func (d *Decoder) defineShape() *shape {
	h := unpackHead(uint64(d.frame.shapeHeads[0].Take()) | uint64(d.frame.shapeHeads[1].Take())<<32)
	if !d.hasRoomFor(h) || !h.defined(d.Set.Extended) {
		return nil
	}
	blocks := make([]shapeBlock, h.blocks)
	record := xlog.Record{Rmgr: h.rmgr, Info: h.info, Extras: h.extras, Blocks: make([]xlog.Block, h.blocks)}
	for i := range blocks {
		b := &blocks[i]
		if b.head = blockHead(d.frame.blockHeads.Take()); b.head.image() > pagemodel.Index && !d.Set.Extended || b.head.data() > dataIndexEntry && !d.Set.Extended ||
			b.head&zstdImage != 0 && !d.Set.Extended {
			return nil
		}
		switch age, names := d.frame.relationAges.Take(), &d.frame.relationNames; {
		case age == 0:
			b.relation = d.addRelation(xlog.Relation{names[0].Take(), names[1].Take(), names[2].Take()})
		case age <= uint32(len(d.relations)):
			b.relation = d.relations[len(d.relations)-int(age)]
		default:
			return nil
		}
		record.Blocks[i] = b.head.block(b.relation.name)
	}
	s := d.addShape(h, blocks)
	s.record, s.headersSize = record, record.HeadersSize()
	return s
}
