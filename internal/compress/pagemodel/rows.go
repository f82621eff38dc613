package pagemodel

import (
	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/pg/page"
)

// TupleUse separates rows that come in the order of their insertion from those that do not.
type TupleUse uint8

// The uses.
const (
	NewTuples TupleUse = iota // inserted, or on a page
	UpdatedTuples
	OldTuples
	tupleUses
)

// tupleGroup holds a relation's rows that have the same number of attributes,
// and that either all have a null bitmap or all lack one.
type tupleGroup struct {
	masks page.Masks
	rows  column.Rows
}

// maxTupleGroups is how many tuple groups a relation has for one use. The last takes all further rows.
const maxTupleGroups = 8

// TupleRows returns the group for the rows of heap tuples with these masks.
func (r *Relation) TupleRows(use TupleUse, masks page.Masks) *column.Rows {
	masks &= page.AttributeCount | page.HasNulls
	for i, g := range r.tuples[use] {
		if g.masks == masks || i == maxTupleGroups-1 {
			return &g.rows
		}
	}
	content := column.PaddedFields
	if masks&page.HasNulls != 0 {
		content = column.SparseFields
	}
	g := &tupleGroup{masks, r.rows(kindTuple+Kind(use), content, uint16(masks&page.AttributeCount))}
	r.tuples[use] = append(r.tuples[use], g)
	return &g.rows
}
