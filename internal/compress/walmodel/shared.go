package walmodel

import "github.com/pgcinch/pgcinch/internal/pg/xlog"

// A relation's shapes and groups take kilobytes, which a few records do not repay. So in the
// second edition, rare relations can share the one whose name is zero, and each record names its own.

// The numbers of shapes from which new relations are shared unless they are busy, and from which all are.
const (
	shareRareFrom = maxShapes / 4
	shareAllFrom  = maxShapes * 7 / 8
)

// busyRecords is how many records a relation must have in a short while to get groups of its own.
const busyRecords = 32

// sightings counts the records of the latest shared relations.
type sightings [64]struct {
	name    xlog.Relation
	records int
}

// chooseRelations sets the names that the record's shape has for its blocks.
func (e *Encoder) chooseRelations(r *xlog.Record) {
	used := max(len(e.shapes), e.shapeBlocks*maxShapes/maxShapeBlocks)
	for i := range r.Blocks {
		name := &r.Blocks[i].Relation
		if e.names[i] = *name; used >= shareRareFrom && e.Set.Extended && (used >= shareAllFrom || e.isRare(*name)) {
			e.names[i] = xlog.Relation{}
		}
	}
}

func (e *Encoder) isRare(name xlog.Relation) bool {
	if e.relationByName[name] != nil {
		return false
	}
	s := &e.sightings[name[2]%uint32(len(e.sightings))]
	if s.name != name {
		s.name, s.records = name, 0
	}
	s.records++
	return s.records < busyRecords
}

func (e *Encoder) putSharedName(name xlog.Relation) {
	for i, part := range name {
		e.frame.sharedNames[i].Put(part)
	}
}

func (d *Decoder) takeSharedName() xlog.Relation {
	names := &d.frame.sharedNames
	return xlog.Relation{names[0].Take(), names[1].Take(), names[2].Take()}
}
