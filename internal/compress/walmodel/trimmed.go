package walmodel

import (
	"bytes"
	"math/bits"

	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// An update within a page is trimmed: it leaves out what the new row shares with the old at either
// end. The second edition has two forms for the middle that remains. A counter's is a step from its
// last value. Where a field has changed its length, all after it is logged, and is a copy from the old row.

// counterOf returns the middle of a trimmed update if it has at most four bytes, and else nothing.
func counterOf(main, data []byte) (value uint32, size int) {
	lengths := 2 * bits.OnesCount8(main[updateFlagsAt]&updateTrimmed)
	if len(data) < lengths+page.LoggedHeaderSize {
		return 0, 0
	}
	// The null bitmap and its padding are always there.
	at := lengths + page.LoggedHeaderSize + int(data[lengths+page.LoggedHeaderSize-1]) - page.HeapHeaderSize
	if size = len(data) - at; size < 1 || size > 4 {
		return 0, 0
	}
	return le.Uint32(data[len(data)-4:]) >> (32 - 8*size), size
}

// counterStep returns how far apart the low size bytes of two values are.
func counterStep(from, to uint32, size int) uint32 {
	unused := 32 - 8*size
	return column.Zigzag(uint32(int32((to-from)<<unused) >> unused))
}

// oldCounter returns the counter of the tuple that an update replaces.
func (c *hotChains) oldCounter(owner *relation, r *xlog.Record) uint32 {
	_, start := c.page(owner, r)
	return c.counters[start+le.Uint16(r.Main[oldOffsetAt:])]
}

// A counterGuess tells whether a relation's updates change counters. A time is not
// one: it is nearer to that of the last update, whichever row that had.
type counterGuess struct {
	last  uint32
	score int // changes slowly, since each change of form costs too
}

func (g *counterGuess) suits(old, value uint32, size int) bool {
	const highest = 8
	last := g.last
	if g.last = value; old == 0 {
		return false
	}
	if step := counterStep(old, value, size); step < counterStep(last, value, size)/2 {
		g.score = min(g.score+1, highest)
	} else if old != last {
		g.score = max(g.score-1, 0)
	}
	return g.score > highest/2
}

// classifyTrimmed chooses the form of a trimmed update's data, and leaves an edit in e.edit.
func (e *Encoder) classifyTrimmed(r *xlog.Record) dataForm {
	b, owner := &r.Blocks[0], e.relationByName[r.Blocks[0].Relation]
	if owner == nil || len(r.Blocks) > 1 || len(b.Image) > 0 || len(r.Main) != updateSize {
		return dataOpaque
	}
	if value, size := counterOf(r.Main, b.Data); size > 0 && e.chains != nil {
		if owner.counter.suits(e.chains.oldCounter(owner, r), value, size) {
			return dataCounter
		}
		return dataOpaque
	}
	const leastCopied = 32
	if len(b.Data) >= leastCopied && e.hasSpare(b.Data) && e.edit.findMiddle(e.findOldRow(e.buf, owner, r), b.Data) >= leastCopied {
		return dataEditedMiddle
	}
	return dataOpaque
}

// findMiddle makes an edit that copies the stretch around the middle of target from base, and returns its length.
func (ed *edit) findMiddle(base, target []byte) int {
	const probeSize = 8
	at := len(target) / 2
	from := bytes.Index(base[:min(len(base), page.Size)], target[at:][:probeSize])
	if from < 0 {
		return 0
	}
	for at > 0 && from > 0 && target[at-1] == base[from-1] {
		at, from = at-1, from-1
	}
	n := column.CommonPrefix(target[at:], base[from:])
	ed.reset()
	ed.copy(target, at, from, n)
	ed.finish(target)
	return n
}

func (e *Encoder) putCounter(s *shape, b *shapeBlock, data []byte) {
	r := &e.scanner.Record
	value, size := counterOf(r.Main, data)
	b.data.Put(data[:len(data)-size])
	b.counts.Put(uint32(size))
	b.masks.Put(counterStep(e.chains.oldCounter(s.owner(), r), value, size))
}

func (d *Decoder) takeCounter(s *shape, b *shapeBlock) {
	d.out = append(d.out, b.data.Take()...)
	if size := b.counts.Take(); d.require(size >= 1 && size <= 4 && d.chains != nil && len(s.record.Main) >= updateSize) {
		var value [4]byte
		le.PutUint32(value[:], d.chains.oldCounter(s.owner(), &s.record)+column.Unzigzag(b.masks.Take()))
		d.out = append(d.out, value[:size]...)
	}
}
