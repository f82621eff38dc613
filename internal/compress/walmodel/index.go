package walmodel

import (
	"math"
	"slices"

	"github.com/pgcinch/pgcinch/internal/compress/pagemodel"
	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// indexGroups returns the groups for a record's index tuples. A record with many
// is a page split, whose tuples are in key order like those of a page. One with few inserts them.
func (b *shapeBlock) indexGroups(count int) *pagemodel.IndexGroups {
	if count > 2 {
		return b.relation.items.IndexGroups()
	}
	if b.index == nil {
		b.index = b.relation.items.NewIndexGroups()
	}
	return b.index
}

// inPageOrder reports whether a record's tuples are coded from the first to the last. A B-tree's
// split logs them as they lie in the page, so that key order is the reverse. GIN and GiST list them in order.
func (m *model) inPageOrder(s *shape) bool { return m.Set.Extended && s.rmgr >= xlog.RmgrGin }

func (h head) method() pagemodel.Method {
	switch {
	case h.rmgr == xlog.RmgrGin && (h.info == xlog.GinUpdateMeta || h.info == xlog.GinInsertListPage):
		return pagemodel.GinPending
	case h.rmgr == xlog.RmgrGist:
		return pagemodel.Gist
	}
	return pagemodel.OtherMethod
}

// putIndexTuples codes a record's tuples.
// Some records have a few other bytes before them.
func (e *Encoder) putIndexTuples(s *shape, b *shapeBlock, data []byte) {
	prefix := len(data) % 8
	e.itemSizes = e.itemSizes[:0]
	for at := prefix; at < len(data); {
		size := page.IndexTupleSize(data[at:])
		e.itemSizes, at = append(e.itemSizes, uint16(size)), at+size
	}
	if b.counts.Put(uint32(len(e.itemSizes)<<1 | min(prefix, 1))); prefix > 0 {
		b.data.Put(data[:prefix])
	}
	g := b.indexGroups(len(e.itemSizes))
	if e.inPageOrder(s) {
		data = data[prefix:]
		for _, size := range e.itemSizes {
			g.PutTuple(data[:size], s.method())
			data = data[size:]
		}
		return
	}
	for _, size := range slices.Backward(e.itemSizes) {
		at := len(data) - int(size)
		g.PutTuple(data[at:], pagemodel.OtherMethod)
		data = data[:at]
	}
}

func (d *Decoder) takeIndexTuples(s *shape, b *shapeBlock) {
	count := b.counts.Take()
	if count&1 != 0 {
		d.out = append(d.out, b.data.Take()...)
	}
	if count >>= 1; !d.require(count < 1<<16/page.IndexHeaderSize) {
		return
	}
	g, atOnce := b.indexGroups(int(count)), count
	if d.inPageOrder(s) {
		atOnce = 1
	}
	for ; count > 0 && d.valid(); count -= atOnce {
		var ok bool
		d.out, ok = d.items.AppendTuples(d.out, g, int(atOnce))
		d.require(ok)
	}
}

// hasLists reports whether a record's opaque data is coded as GIN's posting lists.
func (m *model) hasLists(s *shape) bool { return m.Set.Extended && s.rmgr == xlog.RmgrGin }

// actionLists is the pagemodel.ListFinder for the changes to a posting tree's leaf:
// a count, and then a ginxlogSegmentAction for each.
func actionLists(b []byte, at int) int {
	const insert, replace, addItems = 2, 3, 4
	for at = max(at, 2); at+4 <= len(b); at += 2 {
		switch b[at+1] {
		case insert, replace:
			return at + 2
		case addItems:
			at += 2 + page.TIDSize*int(le.Uint16(b[at+2:]))
		}
	}
	return len(b)
}

func (d *Decoder) appendLists(dst []byte, r *relation) []byte {
	dst, ok := d.items.AppendLists(dst, &r.items, math.MaxUint16)
	d.require(ok)
	return dst
}
