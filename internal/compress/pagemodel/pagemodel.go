// Package pagemodel sorts the items of PostgreSQL's pages into groups of similar
// values, and rebuilds them from those groups. WAL's page images and the pages
// of data files share it; each codes a page's header and free space in its own way.
//
// Both sides keep the same state and use the groups in the same order, so each
// put function stands next to the take function that undoes it. All of this
// reaches disk: docs/formats/wal-records.md specifies it under "Page items".
package pagemodel

import (
	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/pg/page"
)

// Form says how a page's items are coded. Its values reach disk.
type Form uint8

// The forms.
const (
	Opaque Form = iota // not taken apart: the caller codes the bytes
	Heap
	Index // also any page with items that are not heap tuples
	Lists // the leaf of a GIN posting tree, which has no items: the caller uses PutLists
)

// FormOf returns the form that suits a parsed page.
func FormOf(p *page.Page) Form {
	if len(p.Special) > 0 {
		return Index
	}
	for i := range p.Count() {
		if lp := p.Pointer(i); lp.Length() > 0 && (lp.State() != page.Normal || !page.IsHeapTuple(p.Item(lp)[:lp.Length()])) {
			return Index
		}
	}
	return Heap
}

// A Relation holds the groups of one table or index.
type Relation struct {
	// History is shared by the relations of a frame of WAL. It is nil where tuples do not repeat.
	History *History

	set   *column.Set
	owner uint32

	// Made on first use, since a frame of WAL can have thousands of relations.
	tuples  [tupleUses][]*tupleGroup
	pages   *pageGroups
	heap    *heapGroups
	index   *IndexGroups
	gin     *ginGroups
	pending *pendingGroups
}

// NewRelation returns a relation whose groups are in set, and have owner in their labels.
func NewRelation(set *column.Set, owner uint32) Relation { return Relation{set: set, owner: owner} }

func (r *Relation) ints(k Kind) column.Ints {
	return r.set.Ints(column.Label{Kind: uint8(k), Owner: r.owner})
}

func (r *Relation) rows(k Kind, content column.Content, variant uint16) column.Rows {
	return r.set.Rows(column.Label{Kind: uint8(k), Content: content, Variant: variant, Owner: r.owner})
}

// pageGroups are the groups that pages of both forms use.
type pageGroups struct {
	itemCounts, order, redirects column.Ints
}

func (r *Relation) pageGroups() *pageGroups {
	if r.pages == nil {
		r.pages = &pageGroups{itemCounts: r.ints(kindItemCount), order: r.ints(kindItemOrder), redirects: r.ints(kindRedirect)}
	}
	return r.pages
}

// Context is what both sides know about a page before its items are coded.
type Context struct {
	Relation *Relation
	Form     Form
	Block    uint32
	Xid      uint32     // a likely xmax, or 0
	Earlier  page.Image // an earlier version of the page, or nil
}

// PutItems codes p's line pointers and items, and their order in the page.
// p must be a slice of the buffer of the relation's Set.
func PutItems(c *Context, p *page.Page) {
	g := c.Relation.pageGroups()
	g.itemCounts.Put(uint32(p.Count()<<1 | min(len(p.Ranks), 1)))
	if c.Form == Heap {
		putHeapItems(c, p.Image)
	} else {
		putIndexItems(c, p.Image)
	}
	putRanks(&g.order, p.Ranks)
}

// A Decoder rebuilds pages and index tuples. The zero value is ready to use.
type Decoder struct {
	builder page.Builder
	failed  bool
}

func (d *Decoder) require(ok bool) bool {
	d.failed = d.failed || !ok
	return ok
}

// AppendPage takes what PutItems has put, and appends the image of a page with
// those items and with p's Header, Free and Special. It overwrites p.Ranks, and
// reports whether the values made up a page.
func (d *Decoder) AppendPage(dst []byte, c *Context, p *page.Page, hasHole bool) ([]byte, bool) {
	if d.builder.Reset(); !d.takeItems(c, p, c.Relation.pageGroups().itemCounts.Take()) {
		return dst, false
	}
	return d.builder.Append(dst, p, hasHole)
}

// FillPage is like AppendPage, but writes a whole page in place, and leaves its free space to the caller.
func (d *Decoder) FillPage(dst *[page.Size]byte, c *Context, p *page.Page) bool {
	code := c.Relation.pageGroups().itemCounts.Take()
	if d.builder.Reset(); code&1 == 0 && len(p.Special) <= page.Size {
		d.builder.ResetIn(dst[:page.Size-len(p.Special)])
	}
	return d.takeItems(c, p, code) && d.builder.Fill(dst, p)
}

// takeItems fills the builder and p.Ranks, given the page's value of itemCounts.
func (d *Decoder) takeItems(c *Context, p *page.Page, code uint32) bool {
	count, ranked := int(code>>1), code&1 != 0
	switch d.failed = false; {
	case count > page.MaxItems:
		return false
	case c.Form == Heap:
		d.takeHeapItems(c, count)
	case c.Form == Index:
		d.takeIndexItems(c, count)
	default:
		return false
	}
	if p.Ranks = p.Ranks[:0]; ranked {
		p.Ranks = d.takeRanks(&c.Relation.pages.order, p.Ranks)
	}
	return !d.failed
}

// putBarePointer and takeBarePointer code the rest of a line pointer that has no item, once its state is known.
func (g *pageGroups) putBarePointer(lp page.Pointer) {
	if lp.State() == page.Redirect {
		g.redirects.Put(uint32(lp.Offset()))
	}
}

func (g *pageGroups) takeBarePointer(state uint32) page.Pointer {
	offset := 0
	if state == page.Redirect {
		offset = int(g.redirects.Take())
	}
	return page.NewPointer(offset, state, 0)
}

// earlierItem returns item i of the earlier version with its padding, and its line pointer.
func (c *Context) earlierItem(i int) ([]byte, page.Pointer) {
	if i < 0 || i >= c.Earlier.Count() || c.Earlier.Pointer(i).Length() == 0 {
		return nil, 0
	}
	lp := c.Earlier.Pointer(i)
	return c.Earlier.Item(lp), lp
}

// hasItem reports whether item i of the earlier version equals item, whose line pointer is lp.
func (c *Context) hasItem(i int, item []byte, lp page.Pointer) bool {
	earlier, earlierLP := c.earlierItem(i)
	return earlierLP.Length() == lp.Length() && string(earlier) == string(item)
}

// takeEarlierItem adds item i of the earlier version to the page.
func (d *Decoder) takeEarlierItem(c *Context, i int, state uint32) page.Pointer {
	item, lp := c.earlierItem(i)
	d.require(item != nil)
	copy(d.builder.Items.Push(len(item)), item)
	return page.NewPointer(0, state, lp.Length())
}
