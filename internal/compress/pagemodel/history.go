package pagemodel

import (
	"bytes"

	"github.com/cespare/xxhash/v2"

	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/pg/page"
)

// A History has the latest tuples of GIN and GiST indexes. WAL repeats them: GIN logs an entry's
// whole list whenever that grows, and both log all the tuples of a page that splits.
// The zero value is empty.
type History struct {
	entries []entry
	memory  []byte
	byHash  *[1 << 17]uint16 // the encoder's: an entry, counted from 1
}

// A History starts afresh before it would pass one of these. They reach disk.
const (
	maxHistoryTuples = 1<<16 - 1
	maxHistoryBytes  = 4 << 20
)

// Reset empties the History.
func (h *History) Reset() {
	if h.entries, h.memory = h.entries[:0], h.memory[:0]; h.byHash != nil {
		clear(h.byHash[:])
	}
}

func (h *History) add(e entry) {
	if h.memory == nil {
		h.memory = make([]byte, 0, maxHistoryBytes)
	} else if len(h.entries) == maxHistoryTuples || len(h.memory)+len(e.tuple) > maxHistoryBytes {
		h.Reset()
	}
	h.memory = append(h.memory, e.tuple...)
	h.entries = append(h.entries, entry{h.memory[len(h.memory)-len(e.tuple):], e.last})
}

// slot returns where the encoder notes the latest tuple of a relation with this key.
func (h *History) slot(owner uint32, key []byte) *uint16 {
	if h.byHash == nil {
		h.byHash = new([1 << 17]uint16)
	}
	return &h.byHash[(xxhash.Sum64(key)+uint64(owner))%uint64(len(h.byHash))]
}

// recallGroups say which tuple of the History an index tuple repeats. A page that
// splits has the tuples of its last image and those inserted since, hence two cursors.
type recallGroups struct {
	codes, distances column.Ints
	cursors          [2]uint32 // tuples of the History, counted from 1; the one used last comes first
}

// The codes of a tuple that joins the History.
const (
	sourceNone = iota
	sourceNext
	sourceOther // the one after the other cursor
	sourceFar

	sourceForm = 3
	// hasList means, with no source, that the tuple is a GIN entry. With one, its list is an edit of the source's.
	hasList = 4
)

func (g *recallGroups) move(form, source uint32) {
	if form != sourceNext {
		g.cursors[1] = g.cursors[0]
	}
	g.cursors[0] = source
}

func (g *recallGroups) put(source, list uint32) {
	form := uint32(sourceFar)
	switch source {
	case g.cursors[0] + 1:
		form = sourceNext
	case g.cursors[1] + 1:
		form = sourceOther
	}
	if g.codes.Put(form | list); form == sourceFar {
		g.distances.Put(column.Zigzag(source - g.cursors[0]))
	}
	g.move(form, source)
}

func (g *recallGroups) takeSource(form uint32) uint32 {
	if form == sourceFar {
		g.move(form, g.cursors[0]+column.Unzigzag(g.distances.Take()))
	} else {
		g.move(form, g.cursors[form-sourceNext]+1)
	}
	return g.cursors[0]
}

// putRemembered codes a tuple of the form itemRemembered.
func (g *IndexGroups) putRemembered(tuple []byte) {
	r, h := g.relation, g.relation.History
	key, list, _ := page.GinEntry(tuple)
	if list == nil {
		key = tuple
	}
	var slot *uint16
	e, known := entry{tuple, unknownLast}, false
	if h != nil {
		if slot = h.slot(r.owner, key); *slot > 0 {
			e.last, known = g.putKnown(tuple, uint32(*slot))
		}
	}
	switch {
	case known:
	case list != nil && r.ginGroups().readEntry(tuple):
		g.recall.codes.Put(sourceNone | hasList)
		e.last = r.gin.putEntry(&g.keys, tuple)
	default:
		g.recall.codes.Put(sourceNone)
		putPlain(&g.keys, &g.tids, tuple)
	}
	if h != nil {
		h.add(e)
		*slot = uint16(len(h.entries))
	}
}

// putKnown codes tuple by a source in the History, if that is the same or an earlier version. It returns the last posting.
func (g *IndexGroups) putKnown(tuple []byte, source uint32) (page.Posting, bool) {
	r := g.relation
	old := r.History.entries[source-1]
	if bytes.Equal(tuple, old.tuple) {
		g.recall.put(source, 0)
		return old.last, true
	}
	if isEntry(tuple) {
		if last, ok := r.ginGroups().planEdit(tuple, old); ok {
			g.recall.put(source, hasList)
			r.gin.putEdit()
			return last, true
		}
	}
	return unknownLast, false
}

// takeRemembered pushes a tuple on the builder's items, and returns its length.
func (d *Decoder) takeRemembered(g *IndexGroups, flags uint32) int {
	r, h, code := g.relation, g.relation.History, g.recall.codes.Take()
	var e entry
	switch {
	case code == sourceNone:
		e = entry{d.takePlain(g.keys.Take(), &g.tids, flags), unknownLast}
	case code == sourceNone|hasList:
		e = d.takeEntry(r.ginGroups(), &g.keys, flags)
	case d.require(h != nil && code < 2*hasList):
		if source := g.recall.takeSource(code&sourceForm) - 1; !d.require(source < uint32(len(h.entries))) {
			return 0
		} else if e = h.entries[source]; code&hasList != 0 {
			e = d.takeEdit(r.ginGroups(), e, flags)
		}
	}
	if d.failed {
		return 0
	}
	if code != sourceNone {
		copy(d.builder.Items.Push(len(e.tuple)), e.tuple)
	}
	if h != nil {
		h.add(e)
	}
	return len(e.tuple)
}
