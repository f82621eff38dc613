package walmodel

import (
	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// imageGroups hold what a relation's pages have besides their items.
type imageGroups struct {
	opaque, special           column.Rows
	holes, pruneXids, counts  column.Ints
	order, sources, redirects column.Ints
	lowPadding, highPadding   column.Ints
}

func (m *model) imageGroups(r *relation) *imageGroups {
	if r.images == nil {
		r.images = &imageGroups{
			opaque:      m.rows(kindImageOpaque, column.Opaque, 0, r),
			special:     m.rows(kindSpecial, column.Structs, 0, r),
			holes:       m.ints(kindImageHole, r),
			pruneXids:   m.ints(kindPruneXid, r),
			counts:      m.ints(kindItemCount, r),
			order:       m.ints(kindItemOrder, r),
			sources:     m.ints(kindItemSource, r),
			redirects:   m.ints(kindRedirect, r),
			lowPadding:  m.ints(kindPadding, r),
			highPadding: m.ints(kindPadding, r),
		}
	}
	return r.images
}

// itemContext is what the items of one image are coded against.
type itemContext struct {
	relation *relation
	block    uint32
	xid      uint32
	earlier  page.Image // the frame's last image of the same block, if any
}

func (e *Encoder) putImage(sb *shapeBlock, b *xlog.Block, p *page.Page, xid uint32) {
	g := e.imageGroups(sb.relation)
	if sb.head.opened() != closed {
		e.countOpened()
	}
	if sb.head.image() == imageOpaque {
		g.holes.Put(uint32(b.HoleOffset) | uint32(b.HoleLength)<<16)
		g.opaque.Put(b.Image)
		return
	}
	e.frame.pageLSNs[0].Put(uint32(p.Header.LSN))
	e.frame.pageLSNs[1].Put(uint32(p.Header.LSN >> 32))
	e.frame.checksums.Put(uint32(p.Header.Checksum))
	e.frame.pageFlags.Put(p.Header.Flags)
	g.pruneXids.Put(p.Header.PruneXid)
	g.special.Put(p.Special)
	if !b.HasHole() {
		e.frame.free.Put(p.Free)
	}
	g.counts.Put(uint32(p.Count()<<1 | min(len(p.Ranks), 1)))

	key := keyOf(sb.relation, b.Flags, b.Number)
	c := itemContext{sb.relation, b.Number, xid, e.known.images[key]}
	if sb.head.image() == imageHeap {
		e.putHeapItems(c, p.Image)
	} else {
		e.putIndexItems(c, p.Image)
	}
	putRanks(&g.order, p.Ranks)
	e.known.images[key] = p.Image
}

func (d *Decoder) takeImage(sb *shapeBlock, b *xlog.Block, xid uint32) {
	at := len(d.out)
	if sb.head.opened() == closed {
		d.out = d.appendImage(d.out, sb, b, xid)
	} else if opened := d.appendImage(d.roomForOpened(), sb, b, xid); d.require(len(opened) <= page.Size) && d.sound() {
		d.out = d.closeImage(d.out, opened, sb.head.opened())
		d.openedBytes += len(opened)
	}
	b.Image = d.out[at:]
}

// appendImage also sets b's hole.
func (d *Decoder) appendImage(dst []byte, sb *shapeBlock, b *xlog.Block, xid uint32) []byte {
	g, p, at := d.imageGroups(sb.relation), &d.page, len(dst)
	if sb.head.image() == imageOpaque {
		hole := g.holes.Take()
		b.HoleOffset, b.HoleLength = uint16(hole), uint16(hole>>16)
		return append(dst, g.opaque.Take()...)
	}
	p.Header = page.Header{
		LSN:      uint64(d.frame.pageLSNs[0].Take()) | uint64(d.frame.pageLSNs[1].Take())<<32,
		Checksum: uint16(d.frame.checksums.Take()),
		Flags:    d.frame.pageFlags.Take(),
		PruneXid: g.pruneXids.Take(),
	}
	p.Special = g.special.Take()
	if !b.HasHole() {
		p.Free = d.frame.free.Take()
	}
	count := g.counts.Take()
	if !d.require(count>>1 <= page.MaxItems && sb.head.image() <= imageIndex) {
		return dst
	}

	key := keyOf(sb.relation, b.Flags, b.Number)
	c := itemContext{sb.relation, b.Number, xid, d.known.images[key]}
	d.builder.Reset()
	if sb.head.image() == imageHeap {
		d.takeHeapItems(c, int(count>>1))
	} else {
		d.takeIndexItems(c, int(count>>1))
	}
	if p.Ranks = p.Ranks[:0]; count&1 != 0 {
		d.takeRanks(&g.order)
	}
	if !d.sound() {
		return dst
	}
	dst, ok := d.builder.Append(dst, p, b.HasHole())
	if !d.require(ok) {
		return dst
	}
	image := page.Image(dst[at:])
	if b.HoleOffset, b.HoleLength = 0, 0; b.HasHole() {
		b.HoleOffset, b.HoleLength = le.Uint16(image[12:]), uint16(page.Size-len(image))
	}
	d.known.images[key] = image
	return dst
}

// Codes of an item's rank. A page is mostly in order as of its last compaction,
// and the items added since lie lowest, so other ranks count from the end.
const (
	rankLowestFree = iota
	rankNext
	rankFromEnd
)

func putRanks(order *column.Ints, ranks []uint16) {
	var used [page.MaxItems + 1]bool
	lowestFree, next := uint16(0), uint16(0)
	for _, rank := range ranks {
		switch rank {
		case lowestFree:
			order.Put(rankLowestFree)
		case next:
			order.Put(rankNext)
		default:
			order.Put(rankFromEnd + uint32(len(ranks)-1) - uint32(rank))
		}
		if used[rank] = true; rank != lowestFree {
			next = rank + 1
		}
		for used[lowestFree] {
			lowestFree++
		}
	}
}

func (d *Decoder) takeRanks(order *column.Ints) {
	var used [page.MaxItems + 1]bool
	var count, lowestFree, next uint32
	for _, lp := range d.builder.Pointers {
		count += uint32(min(lp.Length(), 1))
	}
	for range count {
		rank := lowestFree
		if code := order.Take(); code == rankNext {
			rank = next
		} else if code != rankLowestFree {
			rank = count - 1 - (code - rankFromEnd)
		}
		if !d.require(rank < count && !used[rank]) {
			return
		}
		if used[rank] = true; rank != lowestFree {
			next = rank + 1
		}
		for used[lowestFree] {
			lowestFree++
		}
		d.page.Ranks = append(d.page.Ranks, uint16(rank))
	}
}

// putBarePointer and takeBarePointer code a line pointer that has no item, after its state.
func (g *imageGroups) putBarePointer(lp page.Pointer) {
	if lp.State() == page.Redirect {
		g.redirects.Put(uint32(lp.Offset()))
	}
}

func (g *imageGroups) takeBarePointer(state uint32) page.Pointer {
	offset := 0
	if state == page.Redirect {
		offset = int(g.redirects.Take())
	}
	return page.NewPointer(offset, state, 0)
}

// Padding holds whatever the page had there before the item came.
func (g *imageGroups) putPadding(padding uint64, length int) {
	if g.lowPadding.Put(uint32(padding)); -length&7 > 4 {
		g.highPadding.Put(uint32(padding >> 32))
	}
}

func (g *imageGroups) takePadding(length int) uint64 {
	padding := uint64(g.lowPadding.Take())
	if -length&7 > 4 {
		padding |= uint64(g.highPadding.Take()) << 32
	}
	return padding
}

// earlierItem returns item i of the earlier image with its padding, and its line pointer.
func (c *itemContext) earlierItem(i int) ([]byte, page.Pointer) {
	if i < 0 || i >= c.earlier.Count() || c.earlier.Pointer(i).Length() == 0 {
		return nil, 0
	}
	lp := c.earlier.Pointer(i)
	return c.earlier.Item(lp), lp
}

// hasItem reports whether item i of the earlier image is the same as the one with lp.
func (c *itemContext) hasItem(i int, item []byte, lp page.Pointer) bool {
	earlier, earlierLP := c.earlierItem(i)
	return earlierLP.Length() == lp.Length() && string(earlier) == string(item)
}

// takeEarlierItem adds item i of the earlier image to the page.
func (d *Decoder) takeEarlierItem(c *itemContext, i int, state uint32) page.Pointer {
	item, lp := c.earlierItem(i)
	d.require(item != nil)
	copy(d.builder.Items.Push(len(item)), item)
	return page.NewPointer(0, state, lp.Length())
}
