package column

// A group with fewer values is pooled: its own plan and code tables would cost too much.
const (
	minOwnInts = 192
	minOwnRows = 64
)

// Groups of up to middling times those sizes are pooled too, if their kind has a crowd
// of them and a trial shows that they are alike, as the partitions of a table are.
const (
	middling    = 16
	crowd       = 32
	trialGroups = 6
)

// assignPools closes the groups, and puts the small ones of a kind in one pool.
// Pool 0 has the groups that are coded alone.
func (t *table) assignPools(minOwn int, trials *Encoder) {
	var (
		pools      = map[Label]int{}
		candidates = map[Label][]*entry{}
		crowds     []Label
	)
	for i := range t.entries {
		e := &t.entries[i]
		g := e.group
		t.chunks[e.last].values = g.values
		e.count -= (cap(g.values) - len(g.values)) / t.stride
		kind := g.label
		kind.Owner = 0
		switch {
		case e.count < minOwn:
			if pools[kind] == 0 {
				pools[kind] = len(pools) + 1
			}
			e.pool = pools[kind]
		case e.count < middling*minOwn:
			if candidates[kind] = append(candidates[kind], e); len(candidates[kind]) == crowd {
				crowds = append(crowds, kind)
			}
		}
	}
	for i, kind := range crowds {
		if t.areAlike(candidates[kind], trials) {
			for _, e := range candidates[kind] {
				e.pool = len(pools) + 1 + i
			}
		}
	}
}

// areAlike reports whether a few of the groups take less room together than each alone.
func (t *table) areAlike(groups []*entry, e *Encoder) bool {
	const directoryBytes = 3 // of a block
	var pieces [][]uint32
	together, alone := block{table: t, label: groups[0].group.label}, 0
	for i := range trialGroups {
		g := groups[samplePosition(i, trialGroups, len(groups))]
		b, first := block{table: t, label: together.label}, len(pieces)
		for c := g.first; b.count < g.count; c = t.chunks[c].next {
			values := t.chunks[c].values
			pieces, b.count = append(pieces, values), b.count+len(values)/t.stride
			for j := 1; j < len(values) && t.stride == 2; j += 2 {
				b.rowBytes += int(values[j])
			}
		}
		if b.rowBytes > blockRowBytes/middling {
			return false // large enough to pay for its own plan
		}
		e.block(&b, pieces[first:])
		together.count, together.rowBytes, alone = together.count+b.count, together.rowBytes+b.rowBytes, alone+len(b.coded)+directoryBytes
	}
	e.block(&together, pieces)
	return len(together.coded) < alone
}
