package column

import (
	"cmp"
	"slices"
)

// A Set is the groups of one frame. The zero value is ready for Collect or
// Decode, and either reuses the memory of the call before.
type Set struct {
	// Extended selects the second edition of the format, here and in the models that fill the Set.
	// Frames of the kind WAL2 and data chunks use it.
	Extended bool
	// MixSteps is how many steps of package mix an Extended Set may ask of its decoder.
	MixSteps int

	ints, rows table
	blocks     []block
	pieces     [][]uint32
	directory  []byte
	rowBytes   []byte
}

// block is a stretch of a table's sequence that is coded on its own.
type block struct {
	table        *table
	start, count int
	rowBytes     int // the sum of its rows' sizes
	coded        []byte

	label      Label // when encoding
	firstPiece int
	full       bool
	mixable    mixable
	rowsAt     int // when decoding: where its rows go
}

// Ints returns an empty group of numbers, which must not be copied once in use.
func (s *Set) Ints(label Label) Ints { return Ints{group{table: &s.ints, label: label}} }

// Rows returns an empty group of rows, which must not be copied once in use.
func (s *Set) Rows(label Label) Rows { return Rows{group{table: &s.rows, label: label}} }

func (s *Set) tables() [2]*table { return [2]*table{&s.ints, &s.rows} }

// sequence returns the entries in the order in which their values are laid end
// to end, and sets where each starts.
func (t *table) sequence() []*entry {
	order := make([]*entry, len(t.entries))
	for i := range order {
		order[i] = &t.entries[i]
	}
	slices.SortStableFunc(order, func(a, b *entry) int { return cmp.Compare(a.pool, b.pool) })
	start := 0
	for _, e := range order {
		e.start = start
		start += e.count
	}
	return order
}

// Usage calls report for each group of a Set that was decoded and taken whole.
// Groups that share a block share its bytes by their numbers of values.
func (s *Set) Usage(report func(label Label, values, codedBytes int)) {
	blocks := s.blocks
	for _, t := range s.tables() {
		for _, e := range t.sequence() {
			coded := 0
			for at, end := e.start, e.start+e.count; at < end; {
				b := &blocks[0]
				upTo := min(end, b.start+b.count)
				coded += len(b.coded)*(upTo-b.start)/b.count - len(b.coded)*(at-b.start)/b.count
				if at = upTo; at == b.start+b.count {
					blocks = blocks[1:]
				}
			}
			report(e.group.label, e.count, coded)
		}
	}
}
