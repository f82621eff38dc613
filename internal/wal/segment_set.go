package wal

import (
	"maps"
	"math/bits"
	"slices"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
)

// segmentSet is a bitmap of places, in words of 64.
type segmentSet map[uint64]uint64

func (s segmentSet) add(place uint64) { s[place/64] |= 1 << (place % 64) }

func (s segmentSet) has(place uint64) bool { return s[place/64]>>(place%64)&1 != 0 }

// run is the WAL from begin up to end, which are segment boundaries.
type run struct{ begin, end walfile.LSN }

// runs returns the stretches without a gap, in order.
func (s segmentSet) runs(segmentSize int64) (runs []run) {
	for _, index := range slices.Sorted(maps.Keys(s)) {
		for word := s[index]; word != 0; word &= word - 1 {
			start := walfile.Name{Place: index*64 + uint64(bits.TrailingZeros64(word))}.Start(segmentSize)
			if len(runs) == 0 || runs[len(runs)-1].end != start {
				runs = append(runs, run{begin: start})
			}
			runs[len(runs)-1].end = start + walfile.LSN(segmentSize)
		}
	}
	return runs
}
