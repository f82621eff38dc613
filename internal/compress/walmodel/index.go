package walmodel

import (
	"slices"

	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/pg/page"
)

// indexState describes one item of a page that is not a heap's, or one index
// tuple of a record: its form, the line pointer's state, and three bits more.
// Those are an index tuple's flags, or the length of another item's padding.
type indexState uint32

const (
	itemTuple = iota
	itemPivot
	itemPosting
	itemOther
	itemBare    // a line pointer with no item
	itemEarlier // the earlier image has it
)

func newIndexState(form, pointer, extra uint32) uint32 {
	return form | (pointer^page.Normal)<<3 | extra<<5
}

func (s indexState) form() uint32    { return uint32(s & 7) }
func (s indexState) pointer() uint32 { return uint32(s>>3&3) ^ page.Normal }
func (s indexState) extra() uint32   { return uint32(s >> 5 & 7) }

// indexGroups hold index tuples: a relation's, in key order, or those that
// records of one shape insert.
type indexGroups struct {
	states                column.Ints
	keys, pivotKeys       column.Rows
	others                column.Rows
	counts, postingBlocks column.Ints
	tids, pivotTIDs       tidGroups
}

// tidGroups hold a series of TIDs. Within one block they tend to follow each other.
type tidGroups struct {
	blocks, offsets, steps column.Ints
	last                   page.TID
}

func (m *model) newIndexGroups(r *relation, keys kind) *indexGroups {
	tids := tidGroups{blocks: m.ints(kindTIDBlock, r), offsets: m.ints(kindTIDOffset, r), steps: m.ints(kindTIDStep, r)}
	return &indexGroups{
		states:        m.ints(kindIndexState, r),
		keys:          m.rows(keys, column.Fields, 0, r),
		pivotKeys:     m.rows(kindPivotKey, column.Fields, 0, r),
		others:        m.rows(kindOtherItem, column.Structs, 0, r),
		counts:        m.ints(kindPostingCount, r),
		postingBlocks: m.ints(kindPostingBlock, r),
		tids:          tids,
		pivotTIDs:     tids,
	}
}

func (m *model) indexGroups(r *relation) *indexGroups {
	if r.index == nil {
		r.index = m.newIndexGroups(r, kindIndexKey)
	}
	return r.index
}

// groupsFor returns the groups for a record's index tuples. Many of them are
// the half of a page that a split moves, and a few are new.
func (m *model) groupsFor(b *shapeBlock, count int) *indexGroups {
	if count > 2 {
		return m.indexGroups(b.relation)
	}
	if b.index == nil {
		b.index = m.newIndexGroups(b.relation, kindInsertedKey)
	}
	return b.index
}

func (g *tidGroups) putOffset(tid page.TID) {
	if tid.Block == g.last.Block {
		g.steps.Put(column.Zigzag(uint32(tid.Offset) - uint32(g.last.Offset)))
	} else {
		g.offsets.Put(uint32(tid.Offset))
	}
	g.last = tid
}

func (g *tidGroups) takeOffset(block uint32) page.TID {
	if block == g.last.Block {
		g.last.Offset += uint16(column.Unzigzag(g.steps.Take()))
	} else {
		g.last = page.TID{Block: block, Offset: uint16(g.offsets.Take())}
	}
	return g.last
}

func (g *indexGroups) putTuple(tuple []byte, pointer uint32) {
	flags, form, tids, keys := page.IndexFlags(tuple), uint32(itemTuple), &g.tids, &g.keys
	if flags&page.IndexAlternate != 0 {
		if key, postings := page.Postings(tuple); len(postings) > 0 {
			g.states.Put(newIndexState(itemPosting, pointer, flags))
			g.putPostings(key, postings)
			return
		}
		form, tids, keys = itemPivot, &g.pivotTIDs, &g.pivotKeys
	}
	g.states.Put(newIndexState(form, pointer, flags))
	keys.Put(tuple[page.IndexHeaderSize:])
	tid := page.ReadTID(tuple)
	tids.blocks.Put(tid.Block)
	tids.putOffset(tid)
}

// takeIndexTuple pushes a tuple on the builder's items, and returns its length.
func (d *Decoder) takeIndexTuple(g *indexGroups, state indexState) int {
	tids, keys := &g.tids, &g.keys
	if state.form() == itemPivot {
		tids, keys = &g.pivotTIDs, &g.pivotKeys
	}
	key := keys.Take()
	length := page.IndexHeaderSize + len(key)
	if !d.require(length < page.Size && length%8 == 0 && state.form() <= itemPosting) {
		return 0
	}
	if state.form() == itemPosting {
		return d.takePostings(g, key, state.extra())
	}
	tuple := d.builder.Items.Push(length)
	page.PutIndexHeader(tuple, tids.takeOffset(tids.blocks.Take()), state.extra())
	copy(tuple[page.IndexHeaderSize:], key)
	return length
}

func (g *indexGroups) putPostings(key, postings []byte) {
	g.keys.Put(key)
	g.counts.Put(uint32(len(postings) / page.TIDSize))
	for at := 0; at < len(postings); at += page.TIDSize {
		tid := page.ReadTID(postings[at:])
		if at == 0 {
			g.tids.blocks.Put(tid.Block)
		} else {
			g.postingBlocks.Put(tid.Block - g.tids.last.Block)
		}
		g.tids.putOffset(tid)
	}
}

func (d *Decoder) takePostings(g *indexGroups, key []byte, flags uint32) int {
	count, listAt := int(g.counts.Take()), page.IndexHeaderSize+len(key)
	length := listAt + count*page.TIDSize
	if !d.require(count > 0 && count <= page.MaxPostings && length < page.Size) {
		return 0
	}
	tuple := d.builder.Items.Push(length)
	page.PutPadding(tuple, length, 0)
	page.PutIndexHeader(tuple, page.PostingTID(listAt, count), flags)
	copy(tuple[page.IndexHeaderSize:], key)
	g.tids.takeOffset(g.tids.blocks.Take()).Put(tuple[listAt:])
	for at := listAt + page.TIDSize; at < length; at += page.TIDSize {
		g.tids.takeOffset(g.tids.last.Block + g.postingBlocks.Take()).Put(tuple[at:])
	}
	return len(tuple)
}

// putIndexTuples codes a record's tuples from the last to the first, which is key order.
// Some records have a few other bytes before them.
func (e *Encoder) putIndexTuples(b *shapeBlock, data []byte) {
	prefix := len(data) % 8
	e.itemSizes = e.itemSizes[:0]
	for at := prefix; at < len(data); {
		size := page.IndexTupleSize(data[at:])
		e.itemSizes, at = append(e.itemSizes, uint16(size)), at+size
	}
	if b.counts.Put(uint32(len(e.itemSizes)<<1 | min(prefix, 1))); prefix > 0 {
		b.data.Put(data[:prefix])
	}
	g := e.groupsFor(b, len(e.itemSizes))
	for _, size := range slices.Backward(e.itemSizes) {
		at := len(data) - int(size)
		g.putTuple(data[at:], page.Normal)
		data = data[:at]
	}
}

func (d *Decoder) takeIndexTuples(b *shapeBlock) {
	count := b.counts.Take()
	if count&1 != 0 {
		d.out = append(d.out, b.data.Take()...)
	}
	if count >>= 1; !d.require(count < 1<<16/page.IndexHeaderSize) {
		return
	}
	g := d.groupsFor(b, int(count))
	d.builder.Reset()
	for range count {
		d.takeIndexTuple(g, indexState(g.states.Take()))
	}
	tuples, ok := d.builder.Items.Bytes()
	d.require(ok)
	d.out = append(d.out, tuples...)
}

func (e *Encoder) putIndexItems(c itemContext, image page.Image) {
	g, images := e.indexGroups(c.relation), c.relation.images
	next, missed := 0, 0 // the earlier image's item after the last one found; items since then
	for i := range image.Count() {
		lp := image.Pointer(i)
		if lp.Length() == 0 {
			g.states.Put(newIndexState(itemBare, lp.State(), 0))
			images.putBarePointer(lp)
			continue
		}
		item := image.Item(lp)
		if c.earlier != nil {
			if skipped := c.findItem(next, missed, item, lp); skipped >= 0 {
				g.states.Put(newIndexState(itemEarlier, lp.State(), 0))
				images.sources.Put(uint32(skipped))
				next, missed = next+skipped+1, 0
				continue
			}
			missed++
		}
		if page.IndexTupleSize(item) == lp.Length() {
			g.putTuple(item, lp.State())
		} else {
			g.states.Put(newIndexState(itemOther, lp.State(), uint32(len(item)-lp.Length())))
			g.others.Put(item)
		}
	}
}

// findItem returns how far after next the earlier image has item, or -1. It looks
// past a few items that were deleted, and past as many as may have been replaced.
func (c *itemContext) findItem(next, missed int, item []byte, lp page.Pointer) int {
	for _, skipped := range [...]int{0, 1, 2, 3, missed, 2 * missed} {
		if c.hasItem(next+skipped, item, lp) {
			return skipped
		}
	}
	return -1
}

func (d *Decoder) takeIndexItems(c itemContext, count int) {
	g, images, b := d.indexGroups(c.relation), c.relation.images, &d.builder
	next := 0
	for range count {
		var lp page.Pointer
		switch state := indexState(g.states.Take()); state.form() {
		case itemBare:
			lp = images.takeBarePointer(state.pointer())
		case itemEarlier:
			next += int(images.sources.Take()) + 1
			lp = d.takeEarlierItem(&c, next-1, state.pointer())
		case itemOther:
			item := g.others.Take()
			if !d.require(len(item) > 0 && len(item) < page.Size && len(item)%8 == 0) {
				return
			}
			copy(b.Items.Push(len(item)), item)
			lp = page.NewPointer(0, state.pointer(), len(item)-int(state.extra()))
		default:
			lp = page.NewPointer(0, state.pointer(), d.takeIndexTuple(g, state))
		}
		b.Pointers = append(b.Pointers, lp)
	}
}
