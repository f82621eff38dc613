package walmodel

import (
	"slices"

	"github.com/pgcinch/pgcinch/internal/compress/pagemodel"
	"github.com/pgcinch/pgcinch/internal/pg/page"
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
	g := b.indexGroups(len(e.itemSizes))
	for _, size := range slices.Backward(e.itemSizes) {
		at := len(data) - int(size)
		g.PutTuple(data[at:])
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
	var ok bool
	d.out, ok = d.items.AppendTuples(d.out, b.indexGroups(int(count)), int(count))
	d.require(ok)
}
