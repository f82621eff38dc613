package pagemodel

import (
	"bytes"

	"github.com/cespare/xxhash/v2"

	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/pg/page"
)

// pendingGroups hold the tuples of a GIN index's pending list: for each heap row, its keys in order.
// A key is stored once, and then known by its number. Similar rows have the same key after the same.
type pendingGroups struct {
	codes, numbers column.Ints
	keys           column.Rows
	tids           tidGroups

	terms  []term            // term 0 stands before the first
	last   uint32            // the term of the last tuple
	byHash map[uint64]uint32 // the encoder's
}

type term struct {
	key  []byte
	next [2]uint32 // the terms that have followed it, the latest first
}

// The codes of a pending tuple.
const (
	termNext = iota
	termNextBefore
	termNumbered
	termNew

	termForm   = 3
	termNewRow = 4 // its TID is not that of the last
)

func (r *Relation) pendingGroups() *pendingGroups {
	if r.pending == nil {
		r.pending = &pendingGroups{
			codes: r.ints(kindTermCode), numbers: r.ints(kindTermNumber), keys: r.rows(kindTerm, column.Fields, 0),
			tids: r.newTIDGroups(), terms: make([]term, 1), byHash: map[uint64]uint32{},
		}
	}
	return r.pending
}

func (g *pendingGroups) follow(number uint32) {
	if next := &g.terms[g.last].next; next[0] != number {
		*next = [2]uint32{number, next[0]}
	}
	g.last = number
}

func (g *pendingGroups) put(tuple []byte) {
	key, tid, next := tuple[page.IndexHeaderSize:], page.ReadTID(tuple), g.terms[g.last].next
	code, number := uint32(termNext), next[0]
	if !bytes.Equal(key, g.terms[number].key) {
		hash := xxhash.Sum64(key)
		switch number = g.byHash[hash]; {
		case !bytes.Equal(key, g.terms[number].key):
			code, number = termNew, uint32(len(g.terms))
			g.terms, g.byHash[hash] = append(g.terms, term{key: key}), number
		case number == next[1]:
			code = termNextBefore
		default:
			code = termNumbered
		}
	}
	switch g.codes.Put(code | flagIf(tid != g.tids.last, uint32(termNewRow))); code {
	case termNumbered:
		g.numbers.Put(number)
	case termNew:
		g.keys.Put(key)
	}
	if g.follow(number); tid != g.tids.last {
		g.tids.blocks.Put(tid.Block)
		g.tids.putOffset(tid)
	}
}

// takePending pushes a tuple on the builder's items, and returns its length.
func (d *Decoder) takePending(g *pendingGroups, flags uint32) int {
	code, number := g.codes.Take(), uint32(len(g.terms))
	switch code & termForm {
	case termNumbered:
		number = g.numbers.Take()
	case termNew:
		g.terms = append(g.terms, term{key: g.keys.Take()})
	default:
		number = g.terms[g.last].next[code&1]
	}
	if !d.require(code < 2*termNewRow && number < uint32(len(g.terms))) {
		return 0
	}
	if g.follow(number); code&termNewRow != 0 {
		g.tids.takeOffset(g.tids.blocks.Take())
	}
	key := g.terms[number].key
	length := page.IndexHeaderSize + len(key)
	if !d.require(length < page.Size && length%8 == 0) {
		return 0
	}
	tuple := d.builder.Items.Push(length)
	page.PutIndexHeader(tuple, g.tids.last, flags)
	copy(tuple[page.IndexHeaderSize:], key)
	return length
}
