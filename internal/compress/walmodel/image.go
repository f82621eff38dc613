package walmodel

import (
	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/compress/pagemodel"
	"github.com/pgcinch/pgcinch/internal/pg/imagelz"
	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// imageGroups hold what a relation's pages have besides their items.
type imageGroups struct {
	opaque, special  column.Rows
	holes, pruneXids column.Ints
}

func (m *model) imageGroups(r *relation) *imageGroups {
	if r.images == nil {
		r.images = &imageGroups{
			opaque:    m.rows(kindImageOpaque, column.Opaque, 0, r),
			special:   m.rows(kindSpecial, column.Structs, 0, r),
			holes:     m.ints(kindImageHole, r),
			pruneXids: m.ints(kindPruneXid, r),
		}
	}
	return r.images
}

func (e *Encoder) putImage(sb *shapeBlock, b *xlog.Block, p *page.Page, xid uint32) {
	g := e.imageGroups(sb.relation)
	if sb.head.opened() != imagelz.Closed {
		e.countOpened()
	}
	if form := sb.head.image(); form == pagemodel.Opaque || form == pagemodel.Lists {
		if g.holes.Put(uint32(b.HoleOffset) | uint32(b.HoleLength)<<16); form == pagemodel.Lists {
			sb.relation.items.PutLists(b.Image, pagemodel.LeafLists)
		} else {
			g.opaque.Put(b.Image)
		}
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
	key := keyOf(sb.relation, b.Flags, b.Number)
	pagemodel.PutItems(&pagemodel.Context{Relation: &sb.relation.items, Form: sb.head.image(), Block: b.Number, Xid: xid, Earlier: e.known.images[key]}, p)
	e.known.images[key] = p.Image
}

func (d *Decoder) takeImage(sb *shapeBlock, b *xlog.Block, xid uint32, recalled bool) {
	at := len(d.out)
	if sb.head.opened() == imagelz.Closed {
		d.out = d.appendFollowed(d.out, sb, b, xid, recalled)
	} else if opened := d.appendFollowed(d.roomForOpened(), sb, b, xid, recalled); d.require(len(opened) <= page.Size) && d.valid() {
		// A compressor asks for room to spare, which would move d.out away from the caller's buffer.
		d.closed = d.compressor.Append(d.closed[:0], opened, sb.head.opened())
		d.out = append(d.out, d.closed...)
		d.openedBytes += len(opened)
	}
	b.Image = d.out[at:]
}

// appendImage appends the image as it is before any compression, and sets b's hole.
func (d *Decoder) appendImage(dst []byte, sb *shapeBlock, b *xlog.Block, xid uint32) []byte {
	g, p, at := d.imageGroups(sb.relation), &d.page, len(dst)
	if form := sb.head.image(); form == pagemodel.Opaque || form == pagemodel.Lists {
		hole := g.holes.Take()
		if b.HoleOffset, b.HoleLength = uint16(hole), uint16(hole>>16); form == pagemodel.Lists {
			return d.appendLists(dst, sb.relation)
		}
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
	key := keyOf(sb.relation, b.Flags, b.Number)
	c := pagemodel.Context{Relation: &sb.relation.items, Form: sb.head.image(), Block: b.Number, Xid: xid, Earlier: d.known.images[key]}
	dst, ok := d.items.AppendPage(dst, &c, p, b.HasHole())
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
