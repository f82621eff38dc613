package pagemodel

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func entryOf(key string, postings []page.Posting) []byte {
	tuple := page.AppendPostingList(append(make([]byte, page.IndexHeaderSize), key...), postings)
	tuple = append(tuple, make([]byte, -len(tuple)&7)...)
	page.PutIndexHeader(tuple, page.GinEntryTID(page.IndexHeaderSize+len(key), len(postings)), 0)
	return tuple
}

// roundTripTuples codes tuples one by one with a History, and returns the coded size.
func roundTripTuples(t *testing.T, tuples [][]byte, method Method) int {
	t.Helper()
	groups := func(set *column.Set) *IndexGroups {
		r := NewRelation(set, 0)
		r.History = new(History)
		return r.IndexGroups()
	}
	set, buf := column.Set{Extended: true}, slices.Grow(slices.Concat(tuples...), column.Slack)
	set.Collect(buf)
	g := groups(&set)
	for _, tuple := range tuples {
		g.PutTuple(buf[:len(tuple)], method)
		buf = buf[len(tuple):]
	}
	decoded, size := transfer(t, &set)
	g = groups(decoded)
	var d Decoder
	for i, want := range tuples {
		if got, ok := d.AppendTuples(nil, g, 1); !ok || !bytes.Equal(got, want) {
			t.Fatalf("tuple %d is %x, want %x; accepted: %v", i, got, want, ok)
		}
	}
	pgtest.Must(t, decoded.Finish())
	return size
}

// versionsOfEntries returns count tuples of some keys, whose lists grow at the end and in the middle, and shrink.
func versionsOfEntries(random *rand.Rand, keys, count int, blocks uint32) (tuples [][]byte) {
	lists := make([][]page.Posting, keys)
	for range count {
		key := random.IntN(keys)
		list := lists[key]
		switch change := random.IntN(8); {
		case change == 0 && len(list) > 1 || len(list) > 300:
			at := random.IntN(len(list))
			list = slices.Delete(list, at, at+1)
		case change == 1 || len(list) == 0:
			list = append(list, page.NewPosting(random.Uint32N(blocks), 1+random.Uint32N(200)))
		case change > 2:
			list = append(list, page.NewPosting(slices.Max(list).Block()+random.Uint32N(3), 1+random.Uint32N(200)))
		}
		slices.Sort(list)
		lists[key] = slices.Compact(list)
		tuples = append(tuples, entryOf(fmt.Sprintf("%08d", key), lists[key]))
	}
	return tuples
}

// The first case passes the History's limit on bytes, and the second that on tuples.
func TestAnEntryCostsOnlyItsChange(t *testing.T) {
	t.Parallel()
	for keys, count := range map[int]int{10: 12000, 9000: maxHistoryTuples + 1000} {
		tuples := versionsOfEntries(rand.New(rand.NewPCG(1, 1)), keys, count, 100)
		if size := roundTripTuples(t, tuples, OtherMethod); size > 7*count {
			t.Errorf("%d versions of %d entries take %d bytes", count, keys, size)
		}
	}
}

func TestTuplesThatOnlyLookLikeEntriesRoundTrip(t *testing.T) {
	t.Parallel()
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 2))
		tuples := versionsOfEntries(random, 5, 300, ^uint32(0)>>(seed%30))
		for range 100 {
			tuple := tuples[random.IntN(len(tuples))]
			if at := random.IntN(len(tuple)); at != 6 && at != 7 { // the size stays right
				tuple[at] = []byte{0, 0x80, 0xFF, tuple[at] + 1, tuple[at] ^ 4}[random.IntN(5)]
			}
		}
		roundTripTuples(t, tuples, Method(seed%3))
	}
}

func TestPendingKeysThatFollowEachOtherAreCheap(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	var tuples [][]byte
	const rows = 2000
	for row := range rows {
		topic := random.IntN(16)
		for word := range 10 {
			tuple := fmt.Appendf(make([]byte, page.IndexHeaderSize), "%04d%04d", word, topic)
			page.PutIndexHeader(tuple, page.TID{Block: uint32(row / 100), Offset: uint16(1 + row%100)}, 0)
			tuples = append(tuples, tuple)
		}
	}
	if size := roundTripTuples(t, tuples, GinPending); size > 2*rows {
		t.Errorf("%d rows of one of 16 topics take %d bytes", rows, size)
	}
}

func TestAnyBytesRoundTripAsLists(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 4))
		var b []byte
		for _, tuple := range versionsOfEntries(random, 2, 30, 1000) {
			_, list, _ := page.GinEntry(tuple)
			b = append(append(b, list...), make([]byte, len(list)&1)...)
		}
		for range seed % 3 {
			b[random.IntN(len(b))] = []byte{0, 0x80, 0xFF}[random.IntN(3)]
		}
		b = slices.Grow(b[:len(b)-int(seed%2)], column.Slack)
		set := column.Set{Extended: true}
		set.Collect(b)
		new(NewRelation(&set, 0)).PutLists(b, func(_ []byte, at int) int { return at })
		for limit, want := range map[int]bool{len(b): true, len(b) - 1: false} {
			decoded, _ := transfer(t, &set)
			if got, ok := new(Decoder).AppendLists(nil, new(NewRelation(decoded, 0)), limit); ok != want || ok && !bytes.Equal(got, b) {
				t.Fatalf("seed %d, limit %d: %d bytes came back as %d; accepted: %v", seed, limit, len(b), len(got), ok)
			}
			set.Collect(b)
			new(NewRelation(&set, 0)).PutLists(b, func(_ []byte, at int) int { return at })
		}
	}
}
