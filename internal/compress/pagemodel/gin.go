package pagemodel

import (
	"bytes"
	"slices"

	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/pg/page"
)

// ginGroups hold what a GIN index has besides keys. Only an Extended Set has them,
// and docs/formats/index-pages.md specifies them.
type ginGroups struct {
	fresh, added, trees *postingGroups
	dropCounts, drops   column.Ints
	between             column.Rows

	postings, old, gained []page.Posting
	dropped               []uint32
	tuple                 []byte
}

func (r *Relation) ginGroups() *ginGroups {
	if r.gin == nil {
		r.gin = &ginGroups{
			fresh: r.newPostingGroups(), added: r.newPostingGroups(), trees: r.newPostingGroups(),
			dropCounts: r.ints(kindListCount), drops: r.ints(kindListDrop),
			between: r.rows(kindBetweenLists, column.Structs, 0),
		}
	}
	return r.gin
}

// An entry is an index tuple. If that has a key and a posting list, last may be the list's last posting.
type entry struct {
	tuple []byte
	last  page.Posting
}

const unknownLast = ^page.Posting(0)

// readEntry leaves in g.postings those of a tuple, and reports whether it is an entry.
func (g *ginGroups) readEntry(tuple []byte) (ok bool) {
	_, list, count := page.GinEntry(tuple)
	if list == nil {
		return false
	}
	g.postings, ok = list.AppendTo(g.postings[:0])
	return ok && len(g.postings) == count
}

// putEntry codes the tuple that readEntry has read, and returns its last posting.
func (g *ginGroups) putEntry(keys *column.Rows, tuple []byte) page.Posting {
	key, _, _ := page.GinEntry(tuple)
	keys.Put(key)
	g.fresh.put(g.postings)
	return g.postings[len(g.postings)-1]
}

func (d *Decoder) takeEntry(g *ginGroups, keys *column.Rows, flags uint32) entry {
	key := keys.Take()
	g.postings = d.takePostingList(g.postings[:0], g.fresh)
	return d.buildEntry(g, key, flags)
}

// buildEntry makes the entry that has g.postings.
func (d *Decoder) buildEntry(g *ginGroups, key []byte, flags uint32) entry {
	if !d.require(len(g.postings) > 0 && len(key) < page.Size) {
		return entry{}
	}
	g.tuple = page.AppendPostingList(append(append(g.tuple[:0], make([]byte, page.IndexHeaderSize)...), key...), g.postings)
	return d.sealEntry(g, len(key), len(g.postings), flags, g.postings[len(g.postings)-1])
}

// sealEntry adds the padding and the header to g.tuple.
func (d *Decoder) sealEntry(g *ginGroups, keySize, count int, flags uint32, last page.Posting) entry {
	if g.tuple = append(g.tuple, make([]byte, -len(g.tuple)&7)...); !d.require(len(g.tuple) < page.Size) {
		return entry{}
	}
	page.PutIndexHeader(g.tuple, page.GinEntryTID(page.IndexHeaderSize+keySize, count), flags)
	return entry{g.tuple, last}
}

// planEdit finds the postings that tuple has gained and dropped since old. It
// returns the last, and false unless the two are entries with the same key.
func (g *ginGroups) planEdit(tuple []byte, old entry) (page.Posting, bool) {
	key, list, count := page.GinEntry(tuple)
	oldKey, oldList, oldCount := page.GinEntry(old.tuple)
	if list == nil || oldList == nil || !bytes.Equal(key, oldKey) {
		return 0, false
	}
	g.dropped, g.gained = g.dropped[:0], g.gained[:0]
	// Mostly the list has only grown at its end, and need not be read.
	const steps = page.PostingListHeaderSize
	if old.last != unknownLast && len(list) > len(oldList) && page.ReadTID(list) == page.ReadTID(oldList) && bytes.HasPrefix(list[steps:], oldList[steps:]) {
		var ok bool
		if g.gained, ok = page.AppendSteps(g.gained, old.last, list[len(oldList):]); !ok || oldCount+len(g.gained) != count {
			return 0, false
		}
		return g.gained[len(g.gained)-1], true
	}
	if !g.readEntry(old.tuple) {
		return 0, false
	}
	if g.old, g.postings = g.postings, g.old; !g.readEntry(tuple) {
		return 0, false
	}
	rest, kept := g.postings, uint32(0)
	for _, p := range g.old {
		for len(rest) > 0 && rest[0] < p {
			g.gained, rest = append(g.gained, rest[0]), rest[1:]
		}
		if len(rest) > 0 && rest[0] == p {
			rest, kept = rest[1:], kept+1
		} else {
			g.dropped, kept = append(g.dropped, kept), 0
		}
	}
	g.gained = append(g.gained, rest...)
	// This also keeps the number of values below that of the tuple's bytes.
	return g.postings[count-1], len(g.dropped)+2*len(g.gained) <= len(list)
}

// putEdit codes what planEdit has found.
func (g *ginGroups) putEdit() {
	g.dropCounts.Put(uint32(len(g.dropped)))
	for _, kept := range g.dropped {
		g.drops.Put(kept)
	}
	g.added.put(g.gained)
}

func (d *Decoder) takeEdit(g *ginGroups, old entry, flags uint32) entry {
	key, list, count := page.GinEntry(old.tuple)
	drops := g.drops.TakeMany(int(g.dropCounts.Take()))
	g.gained = d.takePostingList(g.gained[:0], g.added)
	if list != nil && len(drops) == 0 && len(g.gained) > 0 && g.gained[0] > old.last {
		listAt := page.IndexHeaderSize + len(key)
		g.tuple = page.ExtendPostingList(append(g.tuple[:0], old.tuple[:listAt+len(list)]...), listAt, old.last, g.gained)
		return d.sealEntry(g, len(key), count+len(g.gained), flags, g.gained[len(g.gained)-1])
	}
	if !d.require(g.readEntry(old.tuple)) {
		return entry{}
	}
	rest := g.postings
	g.old = g.old[:0]
	for _, kept := range drops {
		if !d.require(int(kept) < len(rest)) {
			return entry{}
		}
		g.old, rest = append(g.old, rest[:kept]...), rest[kept+1:]
	}
	g.old, g.postings = append(g.old, rest...), g.postings[:0]
	rest = g.old
	for _, p := range g.gained {
		before, _ := slices.BinarySearch(rest, p)
		g.postings, rest = append(append(g.postings, rest[:before]...), p), rest[before:]
	}
	g.postings = append(g.postings, rest...)
	return d.buildEntry(g, key, flags)
}

// PlanEntryEdit reports whether two index tuples are versions of one GIN entry, which PutEntryEdit can code.
func (r *Relation) PlanEntryEdit(tuple, old []byte) bool {
	if len(old) == 0 || page.IndexTupleSize(old) != len(old) || page.IndexFlags(tuple) != page.IndexFlags(old) || !isEntry(tuple) {
		return false
	}
	_, ok := r.ginGroups().planEdit(tuple, entry{old, unknownLast})
	return ok
}

// PutEntryEdit codes the tuple of the last PlanEntryEdit.
func (r *Relation) PutEntryEdit() { r.gin.putEdit() }

// TakeEntryEdit returns that tuple, which is valid until the next call, or nil if the values make none.
func (d *Decoder) TakeEntryEdit(r *Relation, old []byte) []byte {
	if d.failed = false; len(old) == 0 || page.IndexTupleSize(old) != len(old) {
		return nil
	}
	if e := d.takeEdit(r.ginGroups(), entry{old, unknownLast}, page.IndexFlags(old)); !d.failed {
		return e.tuple
	}
	return nil
}

func isEntry(tuple []byte) bool {
	_, list, _ := page.GinEntry(tuple)
	return list != nil
}
