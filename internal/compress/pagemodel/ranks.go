package pagemodel

import (
	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/pg/page"
)

// Codes of an item's rank, which is its position counted from the end of the page.
// Compaction leaves items in the order of their line pointers, and later items
// get the highest ranks. So an unexpected rank is coded by its distance from the highest.
const (
	rankLowestFree = iota
	rankFollowing
	rankFromEnd
)

func putRanks(order *column.Ints, ranks []uint16) {
	var used [page.MaxItems + 1]bool
	lowestFree, following := uint16(0), uint16(0)
	for _, rank := range ranks {
		switch rank {
		case lowestFree:
			order.Put(rankLowestFree)
		case following:
			order.Put(rankFollowing)
		default:
			order.Put(rankFromEnd + uint32(len(ranks)-1) - uint32(rank))
		}
		if used[rank] = true; rank != lowestFree {
			following = rank + 1
		}
		for used[lowestFree] {
			lowestFree++
		}
	}
}

func (d *Decoder) takeRanks(order *column.Ints, ranks []uint16) []uint16 {
	var used [page.MaxItems + 1]bool
	var count, lowestFree, following uint32
	for _, lp := range d.builder.Pointers {
		count += uint32(min(lp.Length(), 1))
	}
	for _, code := range order.TakeMany(int(count)) {
		rank := lowestFree
		if code == rankFollowing {
			rank = following
		} else if code != rankLowestFree {
			rank = count - 1 - (code - rankFromEnd)
		}
		if !d.require(rank < count && !used[rank]) {
			return ranks
		}
		if used[rank] = true; rank != lowestFree {
			following = rank + 1
		}
		for used[lowestFree] {
			lowestFree++
		}
		ranks = append(ranks, uint16(rank))
	}
	d.require(len(ranks) == int(count))
	return ranks
}
