// Package walmodel sorts the bytes of WAL into groups of similar values, leaving
// out what can be recomputed or was seen before, and rebuilds WAL from them.
//
// An Encoder and a Decoder keep the same state, and use the groups in the same
// order. Each file here holds one part of the model, with its put and take
// functions side by side. docs/formats/wal-records.md specifies them.
package walmodel

import (
	"encoding/binary"

	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/compress/pagemodel"
	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

var le = binary.LittleEndian

// model is the state that both sides build up over one frame.
type model struct {
	// Set holds the groups.
	Set column.Set
	// History is nil, except in a pack.
	History    History
	forHistory xlog.Record
	magic      xlog.Magic // of the frame's first page

	frame        frameGroups
	shapes       []*shape
	shapeBlocks  int
	relations    []*relation
	transactions transactions
	known        knownTuples
	chains       *hotChains // made on first use
	history      pagemodel.History
}

// frameGroups are the groups that a frame has only once.
type frameGroups struct {
	counts, pageSizes    column.Ints
	pageHeaders          [xlog.LongHeaderSize / 4]column.Ints
	gaps                 column.Rows
	shapeHeads           [2]column.Ints
	blockHeads           column.Ints
	relationAges         column.Ints
	relationNames        [3]column.Ints
	sharedNames          [3]column.Ints
	origins, topXids     column.Ints
	firstPrev            column.Ints
	oldMasks, oddBytes   column.Ints
	recalled             column.Ints
	pageLSNs             [2]column.Ints
	checksums, pageFlags column.Ints
	free                 column.Rows
}

func (m *model) reset() {
	m.frame = frameGroups{
		counts:       m.ints(kindPageHeader, nil),
		pageSizes:    m.ints(kindPageHeader, nil),
		gaps:         m.rows(kindUnparsed, column.Opaque, 0, nil),
		blockHeads:   m.ints(kindDefinition, nil),
		relationAges: m.ints(kindDefinition, nil),
		origins:      m.ints(kindMain, nil),
		topXids:      m.ints(kindXid, nil),
		firstPrev:    m.ints(kindPageHeader, nil),
		recalled:     m.ints(kindImageHole, nil),
		oldMasks:     m.ints(kindLoggedMasks, nil),
		oddBytes:     m.ints(pagemodel.KindPadding, nil),
		checksums:    m.ints(kindImageChecksum, nil),
		pageFlags:    m.ints(kindImageHeader, nil),
		free:         m.rows(kindImageOpaque, column.Opaque, 0, nil),
	}
	m.fill(m.frame.pageHeaders[:], kindPageHeader)
	m.fill(m.frame.shapeHeads[:], kindDefinition)
	m.fill(m.frame.relationNames[:], kindDefinition)
	m.fill(m.frame.sharedNames[:], kindSharedName)
	m.fill(m.frame.pageLSNs[:], kindImageLSN)

	clear(m.shapes)
	clear(m.relations)
	m.shapes, m.shapeBlocks, m.relations = m.shapes[:0], 0, m.relations[:0]
	m.transactions.reset(m)
	m.known.reset()
	m.history.Reset()
	m.chains = nil
}

func (m *model) fill(groups []column.Ints, k pagemodel.Kind) {
	for i := range groups {
		groups[i] = m.Set.Ints(column.Label{Kind: uint8(k), Variant: uint16(i + 1)})
	}
}

func (m *model) ints(k pagemodel.Kind, owner *relation) column.Ints {
	return m.Set.Ints(column.Label{Kind: uint8(k), Owner: owner.number()})
}

func (m *model) rows(k pagemodel.Kind, content column.Content, variant uint16, owner *relation) column.Rows {
	return m.Set.Rows(column.Label{Kind: uint8(k), Content: content, Variant: variant, Owner: owner.number()})
}

// relation is what is kept about one table, index or sequence.
type relation struct {
	id     uint32 // counts from 1
	name   xlog.Relation
	shared bool // it stands for many
	// lastBlock is the latest block of the main fork, and of any other.
	lastBlock [2]uint32
	counter   counterGuess // the encoder's

	items  pagemodel.Relation
	images *imageGroups // made on first use

}

func (r *relation) number() uint32 {
	if r == nil {
		return 0
	}
	return r.id
}

func (m *model) addRelation(name xlog.Relation) *relation {
	r := &relation{id: uint32(len(m.relations) + 1), name: name, shared: m.Set.Extended && name == xlog.Relation{}}
	r.items = pagemodel.NewRelation(&m.Set, r.id)
	r.items.History = &m.history
	m.relations = append(m.relations, r)
	return r
}

// knownTuples remembers where heap tuples were, so that a later version can be
// coded as an edit of them.
type knownTuples struct {
	images map[blockKey]page.Image
	opened int // how many compressed images the frame has opened so far
	logged *[1 << loggedBits]loggedTuple

	// offsets holds the line pointer number that was last used in some recent blocks.
	offsets [256]struct {
		key    blockKey
		offset uint16
	}
	noOffset uint16
}

type blockKey uint64

func keyOf(r *relation, fork uint8, block uint32) blockKey {
	return blockKey(r.id)<<36 | blockKey(fork&xlog.BlockFork)<<32 | blockKey(block)
}

const loggedBits = 13

// loggedTuple is a tuple that came in a record. A later one may take its slot.
type loggedTuple struct {
	key      uint64
	at, size uint32
}

func (k *knownTuples) reset() {
	if k.images == nil {
		k.images, k.logged = map[blockKey]page.Image{}, new([1 << loggedBits]loggedTuple)
		return
	}
	k.opened = 0
	clear(k.images)
	clear(k.offsets[:])
	clear(k.logged[:])
}

func (k *knownTuples) slot(r *relation, tid page.TID) (*loggedTuple, uint64) {
	key := uint64(r.id)<<48 | uint64(tid.Block)<<16 | uint64(tid.Offset)
	return &k.logged[(r.id*1021+tid.Block*131+uint32(tid.Offset))%(1<<loggedBits)], key
}

// remember notes where in stream the row of a tuple is.
func (k *knownTuples) remember(stream []byte, r *relation, tid page.TID, row []byte) {
	slot, key := k.slot(r, tid)
	*slot = loggedTuple{key, uint32(cap(stream) - cap(row)), uint32(len(row))}
}

// find returns the row of a tuple: all that follows its fixed header.
func (k *knownTuples) find(stream []byte, r *relation, tid page.TID) []byte {
	if slot, key := k.slot(r, tid); slot.key == key {
		return stream[slot.at:][:slot.size]
	}
	return page.Row(k.images[keyOf(r, 0, tid.Block)].Find(int(tid.Offset) - 1))
}
