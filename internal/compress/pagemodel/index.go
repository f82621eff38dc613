package pagemodel

import (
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
	itemEarlier // the earlier version has it

	// Only in an Extended Set:
	itemRemembered // a GIN entry, or another tuple that joins the History
	itemPending    // of GIN's pending list
)

// A Method is what the encoder knows about the index that some tuples belong to.
type Method uint8

// The methods.
const (
	OtherMethod Method = iota
	GinPending
	Gist
)

// MethodOf returns the method of a page's tuples.
func MethodOf(image page.Image) Method {
	switch {
	case page.GinFlags(image)&(page.GinPending|page.GinDeleted) != 0:
		return GinPending
	case page.IsGist(image):
		return Gist
	}
	return OtherMethod
}

func newIndexState(form, pointer, extra uint32) uint32 {
	return form | (pointer^page.Normal)<<3 | extra<<5
}

func (s indexState) form() uint32    { return uint32(s & 7) }
func (s indexState) pointer() uint32 { return uint32(s>>3&3) ^ page.Normal }
func (s indexState) extra() uint32   { return uint32(s >> 5 & 7) }

// IndexGroups hold index tuples: those on a relation's pages, which are in key
// order, or those that one kind of WAL record inserts.
type IndexGroups struct {
	states, sources              column.Ints
	keys, pivotKeys              column.Rows
	others                       column.Rows
	postingCounts, postingBlocks column.Ints
	tids, pivotTIDs              tidGroups
	recall                       recallGroups
	relation                     *Relation
}

// tidGroups hold a series of TIDs. Within one block they tend to follow each other.
type tidGroups struct {
	blocks, offsets, steps column.Ints
	last                   page.TID
}

// NewIndexGroups returns further groups, for tuples that do not come in key order.
func (r *Relation) NewIndexGroups() *IndexGroups { return r.newIndexGroups(KindInsertedKey) }

func (r *Relation) newTIDGroups() tidGroups {
	return tidGroups{blocks: r.ints(kindTIDBlock), offsets: r.ints(kindTIDOffset), steps: r.ints(kindTIDStep)}
}

func (r *Relation) newIndexGroups(keys Kind) *IndexGroups {
	tids := r.newTIDGroups()
	return &IndexGroups{
		relation:      r,
		recall:        recallGroups{codes: r.ints(kindRecall), distances: r.ints(kindRecallDistance)},
		states:        r.ints(kindIndexState),
		keys:          r.rows(keys, column.Fields, 0),
		pivotKeys:     r.rows(kindPivotKey, column.Fields, 0),
		others:        r.rows(kindOtherItem, column.Structs, 0),
		sources:       r.ints(kindItemSource),
		postingCounts: r.ints(kindPostingCount),
		postingBlocks: r.ints(kindPostingBlock),
		tids:          tids,
		pivotTIDs:     tids,
	}
}

// IndexGroups returns the groups for the tuples on the relation's pages.
func (r *Relation) IndexGroups() *IndexGroups {
	if r.index == nil {
		r.index = r.newIndexGroups(kindIndexKey)
	}
	return r.index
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

func (g *IndexGroups) putTuple(tuple []byte, pointer uint32, method Method) {
	flags, form, tids, keys := page.IndexFlags(tuple), uint32(itemTuple), &g.tids, &g.keys
	switch {
	case method == OtherMethod && !page.MayBeGinEntry(tuple) || !g.relation.set.Extended:
	case isEntry(tuple) || method == Gist && g.relation.History != nil:
		g.states.Put(newIndexState(itemRemembered, pointer, flags))
		g.putRemembered(tuple)
		return
	case method == GinPending:
		g.states.Put(newIndexState(itemPending, pointer, flags))
		g.relation.pendingGroups().put(tuple)
		return
	}
	if flags&page.IndexAlternate != 0 {
		if key, postings := page.Postings(tuple); len(postings) > 0 {
			g.states.Put(newIndexState(itemPosting, pointer, flags))
			g.putPostings(key, postings)
			return
		}
		form, tids, keys = itemPivot, &g.pivotTIDs, &g.pivotKeys
	}
	g.states.Put(newIndexState(form, pointer, flags))
	putPlain(keys, tids, tuple)
}

func putPlain(keys *column.Rows, tids *tidGroups, tuple []byte) {
	keys.Put(tuple[page.IndexHeaderSize:])
	tid := page.ReadTID(tuple)
	tids.blocks.Put(tid.Block)
	tids.putOffset(tid)
}

// takeIndexTuple pushes a tuple on the builder's items, and returns its length.
func (d *Decoder) takeIndexTuple(g *IndexGroups, state indexState) int {
	switch form, flags := state.form(), state.extra(); {
	case form == itemTuple:
		return len(d.takePlain(g.keys.Take(), &g.tids, flags))
	case form == itemPivot:
		return len(d.takePlain(g.pivotKeys.Take(), &g.pivotTIDs, flags))
	case form == itemPosting:
		return d.takePostings(g, g.keys.Take(), flags)
	case !d.require(form >= itemRemembered && g.relation.set.Extended):
		return 0
	case form == itemRemembered:
		return d.takeRemembered(g, flags)
	default:
		return d.takePending(g.relation.pendingGroups(), flags)
	}
}

// takePlain pushes a tuple that is a TID and a key on the builder's items, and returns it.
func (d *Decoder) takePlain(key []byte, tids *tidGroups, flags uint32) []byte {
	length := page.IndexHeaderSize + len(key)
	if !d.require(length < page.Size && length%8 == 0) {
		return nil
	}
	tuple := d.builder.Items.Push(length)
	page.PutIndexHeader(tuple, tids.takeOffset(tids.blocks.Take()), flags)
	copy(tuple[page.IndexHeaderSize:], key)
	return tuple
}

// takePlainTuples adds count tuples of the form itemTuple to the page. They are most of a B-tree.
func (d *Decoder) takePlainTuples(g *IndexGroups, state indexState, count int) {
	b, keys := &d.builder, g.keys.TakeMany(count)
	blocks, pointer, flags := g.tids.blocks.TakeMany(keys.Len()), state.pointer(), state.extra()
	for i := 0; i < len(blocks); {
		// After the first TID of a block, the others are steps.
		g.tids.takeOffset(blocks[i])
		tid, steps := g.tids.last, g.tids.steps.TakeMany(runLength(blocks[i+1:], blocks[i]))
		for n := 0; ; n++ {
			key := keys.At(i)
			length := page.IndexHeaderSize + len(key)
			if length >= page.Size || length%8 != 0 {
				d.failed = true
				return
			}
			tuple := b.Items.Push(length)
			if page.PutIndexHeader(tuple, tid, flags); len(key) == 8 {
				*(*[8]byte)(tuple[page.IndexHeaderSize:]) = [8]byte(key)
			} else {
				copy(tuple[page.IndexHeaderSize:], key)
			}
			b.Pointers = append(b.Pointers, page.NewPointer(0, pointer, length))
			if i++; n == len(steps) {
				break
			}
			tid.Offset += uint16(column.Unzigzag(steps[n]))
		}
		g.tids.last = tid
	}
}

func (g *IndexGroups) putPostings(key, postings []byte) {
	g.keys.Put(key)
	g.postingCounts.Put(uint32(len(postings) / page.TIDSize))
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

func (d *Decoder) takePostings(g *IndexGroups, key []byte, flags uint32) int {
	count, listAt := int(g.postingCounts.Take()), page.IndexHeaderSize+len(key)
	length := listAt + count*page.TIDSize
	if !d.require(count > 0 && count <= page.MaxPostings && length < page.Size && listAt%8 == 0) {
		return 0
	}
	tuple := d.builder.Items.Push(length)
	page.PutPadding(tuple, length, 0)
	page.PutIndexHeader(tuple, page.PostingTID(listAt, count), flags)
	copy(tuple[page.IndexHeaderSize:], key)
	g.tids.takeOffset(g.tids.blocks.Take()).Put(tuple[listAt:])
	for i, distance := range g.postingBlocks.TakeMany(count - 1) {
		g.tids.takeOffset(g.tids.last.Block + distance).Put(tuple[listAt+(i+1)*page.TIDSize:])
	}
	return len(tuple)
}

func putIndexItems(c *Context, image page.Image) {
	g, pages := c.Relation.IndexGroups(), c.Relation.pages
	method := MethodOf(image)
	next, missed := 0, 0 // where to look in the earlier version; how many items were not found there since the last that was
	for i := range image.Count() {
		lp := image.Pointer(i)
		if lp.Length() == 0 {
			g.states.Put(newIndexState(itemBare, lp.State(), 0))
			pages.putBarePointer(lp)
			continue
		}
		item := image.Item(lp)
		if c.Earlier != nil {
			if skipped := c.findItem(next, missed, item, lp); skipped >= 0 {
				g.states.Put(newIndexState(itemEarlier, lp.State(), 0))
				g.sources.Put(uint32(skipped))
				next, missed = next+skipped+1, 0
				continue
			}
			missed++
		}
		if page.IndexTupleSize(item) == lp.Length() {
			g.putTuple(item, lp.State(), method)
		} else {
			g.states.Put(newIndexState(itemOther, lp.State(), uint32(len(item)-lp.Length())))
			g.others.Put(item)
		}
	}
}

// findItem returns how far after next the earlier version has item, or -1. It looks
// past a few items that were deleted, and past as many as may have been replaced.
func (c *Context) findItem(next, missed int, item []byte, lp page.Pointer) int {
	for _, skipped := range [...]int{0, 1, 2, 3, missed, 2 * missed} {
		if c.hasItem(next+skipped, item, lp) {
			return skipped
		}
	}
	return -1
}

func (d *Decoder) takeIndexItems(c *Context, count int) {
	g, pages, b := c.Relation.IndexGroups(), c.Relation.pages, &d.builder
	next := 0
	states := g.states.TakeMany(count)
	for i := 0; i < len(states); i++ {
		var lp page.Pointer
		state := indexState(states[i])
		d.require(state < 1<<8)
		switch state.form() {
		case itemTuple:
			n := runLength(states[i:], states[i])
			d.takePlainTuples(g, state, n)
			i += n - 1
			continue
		case itemBare:
			d.require(state.extra() == 0)
			lp = pages.takeBarePointer(state.pointer())
		case itemEarlier:
			d.require(state.extra() == 0)
			next += int(g.sources.Take()) + 1
			lp = d.takeEarlierItem(c, next-1, state.pointer())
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

// PutTuple codes an index tuple that is not on a page. It must be a slice of the Set's buffer.
func (g *IndexGroups) PutTuple(tuple []byte, method Method) { g.putTuple(tuple, page.Normal, method) }

// AppendTuples takes count tuples that PutTuple has put, and appends them from the last to the first.
func (d *Decoder) AppendTuples(dst []byte, g *IndexGroups, count int) ([]byte, bool) {
	d.builder.Reset()
	d.failed = false
	for range count {
		state := indexState(g.states.Take())
		d.require(state < 1<<8 && state.pointer() == page.Normal)
		d.takeIndexTuple(g, state)
	}
	tuples, ok := d.builder.Items.Bytes()
	return append(dst, tuples...), ok && !d.failed
}
