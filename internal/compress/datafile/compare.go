package datafile

import (
	"bytes"

	"github.com/pgcinch/pgcinch/internal/compress/pagemodel"
	"github.com/pgcinch/pgcinch/internal/pg/page"
)

// A change is one step from a page's old line pointers to its new ones. It keeps
// some of the old, drops some, and then adds at most one.
type change struct {
	kept, dropped int
	oldAt         int // the first old line pointer after the kept ones
	newAt         int // the line pointer that is added, or noPointer
	code          uint32
	source        int // the encoder's: the dropped tuple that an edited row is a patch of
}

const noPointer = -1

// A differ finds the changes between two versions of a page.
type differ struct {
	page, old page.Image
	changes   []change
	// origins has, for each new line pointer, the old offset of the item that it keeps or replaces, or 0.
	origins [page.MaxItems]uint16

	keptFrom int // the first old line pointer that no change has kept or dropped
	indexed  bool
	byHash   [1 << wordHashBits]uint16 // an old line pointer, counted from 1

	dropped, fresh []uint16
	byRank         [page.MaxItems]uint16
}

// compare fills f.changes, and reports whether the page has enough in common with the old one.
func (f *differ) compare(p, old *page.Page, form pagemodel.Form) bool {
	f.page, f.old, f.changes, f.keptFrom, f.indexed = p.Image, old.Image, f.changes[:0], 0, false
	var shared int
	if form == pagemodel.Heap {
		shared = f.compareInPlace()
	} else {
		shared = f.compareInOrder()
	}
	return 4*shared >= p.Count() && (shared > 0 || p.Count() == 0)
}

// same reports whether new line pointer i stands for the same as old line pointer j.
func (f *differ) same(i, j int) bool {
	lp, old := f.page.Pointer(i), f.old.Pointer(j)
	if lp.Length() == 0 {
		return lp == old
	}
	return lp.WithOffset(0) == old.WithOffset(0) && bytes.Equal(f.page.Item(lp), f.old.Item(old))
}

func (f *differ) add(oldAt, dropped, newAt int) {
	f.changes = append(f.changes, change{kept: oldAt - f.keptFrom, dropped: dropped, oldAt: oldAt, newAt: newAt})
	if f.keptFrom = oldAt + dropped; newAt != noPointer {
		f.origins[newAt] = 0
		if dropped > 0 {
			f.inherit(newAt, oldAt)
		}
	}
}

func (f *differ) inherit(i, j int) {
	if f.origins[i] = 0; f.old.Pointer(j).Length() > 0 {
		f.origins[i] = uint16(f.old.Pointer(j).Offset())
	}
}

// compareInPlace is for heap pages, whose tuples never change their line pointer. It returns how many rows remain.
func (f *differ) compareInPlace() (shared int) {
	count, oldCount := f.page.Count(), f.old.Count()
	for i := range count {
		switch {
		case i >= oldCount:
			f.add(oldCount, 0, i)
		case f.same(i, i):
			f.inherit(i, i)
			shared++
		default:
			if f.add(i, 1, i); bytes.Equal(page.Row(f.page.Find(i)), page.Row(f.old.Find(i))) {
				shared++
			}
		}
	}
	if oldCount > count {
		f.add(count, oldCount-count, noPointer)
	}
	return shared
}

// compareInOrder is for index pages, whose items keep their order as others come and go. It returns how many remain.
func (f *differ) compareInOrder() (shared int) {
	count, oldCount := f.page.Count(), f.old.Count()
	firstNew, next := 0, 0 // the first new line pointer that is not accounted for, and the first old one
	for i := range count {
		j := next
		if j == oldCount || !f.same(i, j) {
			if j == oldCount || i+1 < count && f.same(i+1, j) {
				continue
			} else if j = f.find(i); j < next {
				continue
			}
		}
		if firstNew < i || next < j {
			shared += f.replace(next, j, firstNew, i)
		}
		f.inherit(i, j)
		firstNew, next, shared = i+1, j+1, shared+1
	}
	return shared + f.replace(next, oldCount, firstNew, count)
}

// replace adds the changes that turn a range of old line pointers into a range of new ones.
// It returns how many of the new items are long, and resemble an old one.
func (f *differ) replace(oldAt, oldEnd, newAt, newEnd int) (similar int) {
	for ; newAt < newEnd; newAt++ {
		dropped := 0
		if oldAt < oldEnd && sameStart(f.page.Find(newAt), f.old.Find(oldAt)) {
			if dropped = 1; f.page.Pointer(newAt).Length() >= longItem {
				similar++
			}
		} else if oldEnd-oldAt >= newEnd-newAt {
			dropped = 1
		}
		if newAt == newEnd-1 {
			dropped = oldEnd - oldAt
		}
		f.add(oldAt, dropped, newAt)
		oldAt += dropped
	}
	if oldAt < oldEnd {
		f.add(oldAt, oldEnd-oldAt, noPointer)
	}
	return similar
}

// longItem is the length from which an index tuple is likely to hold a list of TIDs.
const longItem = 128

// sameStart reports whether the keys of two index tuples start with the same word.
func sameStart(a, b []byte) bool {
	const end = page.IndexHeaderSize + 8
	return len(a) >= end && len(b) >= end && le.Uint64(a[page.IndexHeaderSize:]) == le.Uint64(b[page.IndexHeaderSize:])
}

// find returns an old line pointer that is the same as new line pointer i, or noPointer.
func (f *differ) find(i int) int {
	if !f.indexed {
		f.indexed = true
		clear(f.byHash[:])
		for j := f.old.Count() - 1; j >= 0; j-- {
			f.byHash[hashItem(f.old, j)] = uint16(j + 1)
		}
	}
	if j := int(f.byHash[hashItem(f.page, i)]) - 1; j >= 0 && f.same(i, j) {
		return j
	}
	return noPointer
}

func hashItem(image page.Image, i int) uint64 {
	lp := image.Pointer(i)
	if lp.Length() == 0 {
		return 0
	}
	item := image.Item(lp)
	return hashWord(le.Uint64(item) + 31*le.Uint64(item[len(item)/16*8:]) + 961*le.Uint64(item[len(item)-8:]))
}
