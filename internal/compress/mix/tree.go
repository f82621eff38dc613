package mix

import (
	"bytes"
	"cmp"
	"math"
	"slices"
)

// A tree spells each symbol in one to three digits, and frequent ones in fewer.
type tree struct {
	paths [256]uint16      // each digit plus 1, the first in the lowest four bits
	next  [64][Base]uint16 // by node and digit: a symbol, or firstNode plus a node
}

const (
	firstNode = 256
	maxDepth  = 3
)

// depthsFor returns, in two bits each, how many digits each byte gets. That is 0 for one that is not among the symbols.
func depthsFor(symbols []byte) []byte {
	var counts [256]int
	for _, s := range symbols {
		counts[s]++
	}
	var ranked []int
	for s, count := range &counts {
		if count > 0 {
			ranked = append(ranked, s)
		}
	}
	slices.SortStableFunc(ranked, func(a, b int) int { return cmp.Compare(counts[b], counts[a]) })

	var best [256 / 4]byte
	fewest := math.MaxInt
	for short := range Base + 1 {
		// Of the places at depth 2, one that leads deeper makes room for Base-1 more symbols.
		spare := (Base-short)*Base*Base - (len(ranked) - short)
		depths, digits := [len(best)]byte{}, 0
		for rank, s := range ranked {
			depth := maxDepth
			if rank < short {
				depth = 1
			} else if rank-short < spare/(Base-1) {
				depth = 2
			}
			depths[s/4] |= byte(depth) << (s % 4 * 2)
			digits += depth * counts[s]
		}
		if spare >= 0 && digits < fewest {
			best, fewest = depths, digits
		}
	}
	return bytes.TrimRight(best[:], "\x00")
}

// build counts through the paths, shortest first, and reports whether there are enough.
func (t *tree) build(depths []byte) bool {
	*t = tree{}
	if len(depths) > len(t.paths)/4 {
		return false
	}
	nodes, code := uint16(1), 0
	for depth, first := 1, 1; depth <= maxDepth; depth, first, code = depth+1, first*Base, code*Base {
		for s := range 4 * len(depths) {
			if int(depths[s/4]>>(s%4*2)&3) != depth {
				continue
			} else if code == first*Base {
				return false
			}
			node := uint16(0)
			for place, shift := first, 0; place > 0; place, shift = place/Base, shift+4 {
				digit := code / place % Base
				t.paths[s] |= uint16(digit+1) << shift
				if next := &t.next[node][digit]; place == 1 {
					*next = uint16(s)
				} else if *next == 0 {
					*next, node, nodes = firstNode+nodes, nodes, nodes+1
				} else {
					node = *next - firstNode
				}
			}
			code++
		}
	}
	return true
}
