package datafile

import (
	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/compress/pagemodel"
)

// model is the state that the encoder and the decoder both build up over one chunk.
// Each put function has its take function next to it, which uses the same groups in the same order.
type model struct {
	set      *column.Set
	relation pagemodel.Relation
	groups
	inserted   *pagemodel.IndexGroups // index tuples that were added to a page
	recentXids recentXids

	// These start afresh with each page. Updates tend to take its tuples in order, and to add line pointers.
	lastCtid   uint32 // the offset of the last ctid that pointed to another tuple of the page
	nextSource int    // the place among the dropped tuples after the last one that was edited
}

type groups struct {
	// Of pages.
	pageCodes, checksums  column.Ints
	pageLSNs              [2]column.Ints
	pageFlags, pruneXids  column.Ints
	special               column.Rows
	unparsed, free, edits patchGroups

	// Of pages that are coded by their changes.
	changeCounts, kept, changeCodes column.Ints
	redirects, sources, lengths     column.Ints
	arrangements, late              column.Ints
	tidBlocks, tidOffsets           column.Ints
	headers                         [2]headerGroups // of tuples with a new row, and with the same
	pruneCodes, xids                column.Ints
	paddings                        column.Rows
}

func (m *model) reset() {
	m.relation, m.groups, m.recentXids = pagemodel.NewRelation(m.set, 0), groups{}, recentXids{}
	m.inserted = m.relation.NewIndexGroups()

	// Groups with the same label would share their code tables.
	label := column.Label{Kind: uint8(pagemodel.KindCount)}
	ints := func(groups ...*column.Ints) {
		for _, g := range groups {
			label.Variant++
			*g = m.set.Ints(label)
		}
	}
	rows := func(content column.Content, g *column.Rows) {
		label.Variant++
		*g = m.set.Rows(column.Label{Kind: label.Kind, Variant: label.Variant, Content: content})
	}
	ints(&m.pageCodes, &m.checksums, &m.pageLSNs[0], &m.pageLSNs[1], &m.pageFlags, &m.pruneXids)
	ints(&m.changeCounts, &m.kept, &m.changeCodes, &m.redirects, &m.sources, &m.lengths, &m.arrangements, &m.late)
	ints(&m.tidBlocks, &m.tidOffsets, &m.pruneCodes, &m.xids)
	rows(column.Structs, &m.special)
	rows(column.Opaque, &m.paddings)
	for _, g := range []*patchGroups{&m.unparsed, &m.free, &m.edits} {
		ints(&g.copies, &g.shifts)
		rows(column.Opaque, &g.literals)
	}
	for i := range m.headers {
		g := &m.headers[i]
		ints(&g.masks, &g.fields, &g.cids, &g.ctidBlocks, &g.ctidOffsets, &g.ctidSteps)
	}
}
