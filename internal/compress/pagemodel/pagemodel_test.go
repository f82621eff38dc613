package pagemodel

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/compress/general"
	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/sys/workers"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// transfer codes the values that were put into set, and returns a Set to take them from.
func transfer(t *testing.T, set *column.Set) (_ *column.Set, codedSize int) {
	t.Helper()
	zstd := general.ZstdBlocks{Level: general.ZstdFastest}
	encoder := &column.Encoder{Effort: column.Effort{Sample: 64, BlockCount: 1 << 15}, Text: zstd, Bulk: zstd}
	coded, err := set.Encode(nil, encoder, workers.New(1, func() *column.Encoder { return nil }))
	pgtest.Must(t, err)
	decoded := &column.Set{Extended: set.Extended}
	pgtest.Must(t, decoded.Decode(coded, 1<<24, new(column.Decoder), workers.New(1, func() *column.Decoder { return nil })))
	return decoded, len(coded)
}

// roundTrip codes image against earlier, and returns the coded size.
func roundTrip(t *testing.T, image, earlier []byte, want Form) int {
	t.Helper()
	image = slices.Grow(image, column.Slack)
	var p page.Page
	if !p.Parse(image, 0) || FormOf(&p) != want {
		t.Fatalf("the page does not parse as form %d", want)
	}
	var set column.Set
	set.Collect(image)
	PutItems(&Context{Relation: new(NewRelation(&set, 0)), Form: want, Block: 3, Earlier: earlier}, &p)
	decoded, size := transfer(t, &set)
	again, ok := new(Decoder).AppendPage(nil, &Context{Relation: new(NewRelation(decoded, 0)), Form: want, Block: 3, Earlier: earlier}, &p, false)
	if !ok || !bytes.Equal(again, image) {
		t.Fatalf("other bytes came back; accepted: %v", ok)
	}
	pgtest.Must(t, decoded.Finish())
	return size
}

// randomItem returns an item with its padding, and its length. Some have none.
func randomItem(random *rand.Rand, form Form) (item []byte, length int) {
	length = page.HeapHeaderSize + 1 + random.IntN(40)
	item = make([]byte, page.Align(length))
	for i := range item {
		item[i] = byte(random.Uint32())
	}
	few := func() uint32 { return random.Uint32N(4) }
	switch choice := random.IntN(8); {
	case choice == 0:
		return nil, 0
	case form == Heap:
		masks := page.Masks(random.Uint32())&^page.AttributeCount | page.Masks(random.IntN(12))
		(&page.HeapHeader{Xmin: few(), Xmax: few(), Cid: few(), Ctid: page.TID{Block: few(), Offset: uint16(few())}, Masks: masks}).Put(item)
		return item, length
	case choice == 1:
		return item, length
	case choice == 2:
		item = item[:24]
		clear(item[22:])
		page.PutIndexHeader(item, page.PostingTID(16, 1), page.IndexAlternate)
	default:
		page.PutIndexHeader(item, page.TID{Block: few(), Offset: uint16(random.Uint32())}, random.Uint32N(8))
	}
	return item, len(item)
}

// randomPage returns a page of 100 items. Those that a seed makes stay the same, but for the ones in changed.
func randomPage(t *testing.T, seed uint64, form Form, changed ...int) []byte {
	var b page.Builder
	b.Reset()
	p := page.Page{Special: make([]byte, 16*(form-Heap))}
	used := page.HeaderSize + len(p.Special)
	for i := range 100 {
		stream := uint64(i)
		if slices.Contains(changed, i) {
			stream += 1000
		}
		item, length := randomItem(rand.New(rand.NewPCG(seed, stream)), form)
		lp := page.NewPointer(i, page.Redirect, 0)
		if used += 4 + len(item); length > 0 {
			copy(b.Items.Push(length), item)
			lp, p.Ranks = page.NewPointer(0, page.Normal, length), append(p.Ranks, uint16(len(p.Ranks)))
		}
		b.Pointers = append(b.Pointers, lp)
	}
	if seed%2 == 0 {
		rand.New(rand.NewPCG(seed, 0)).Shuffle(len(p.Ranks), func(i, j int) { p.Ranks[i], p.Ranks[j] = p.Ranks[j], p.Ranks[i] })
	}
	p.Free = make([]byte, page.Size-used)
	image, ok := b.Append(nil, &p, false)
	if !ok {
		t.Fatal("the items do not fit a page")
	}
	return image
}

func TestPagesRoundTripAndEarlierItemsAreCheap(t *testing.T) {
	for seed := range uint64(40) {
		for _, form := range []Form{Heap, Index} {
			image := randomPage(t, seed, form)
			alone := roundTrip(t, image, nil, form)
			roundTrip(t, image, randomPage(t, seed+1, Heap+Form(seed%2)), form)
			if difference := roundTrip(t, image, randomPage(t, seed, form, 5, 50, 51), form); 4*difference > alone {
				t.Errorf("seed %d, form %d: three changed items cost %d bytes, and the page alone %d", seed, form, difference, alone)
			}
		}
	}
}

func TestUndefinedStatesAreRefused(t *testing.T) {
	var earlier page.Image
	for seed := uint64(0); earlier.Find(0) == nil; seed++ {
		earlier = randomPage(t, seed, Heap)
	}
	for _, c := range []struct {
		name           string
		form           Form
		valid, invalid uint32
	}{
		{"xmin class 3", Heap, uint32(formSameRow | xminXmax), uint32(formSameRow | xminUndefined)},
		{"flags of a bare heap pointer", Heap, uint32(formBare), uint32(formBare | newCid)},
		{"flags of an unchanged tuple", Heap, uint32(formSame), uint32(formSame | newCid)},
		{"high bits of an index state", Index, itemBare, itemBare | 1<<8},
		{"flags of a bare index pointer", Index, itemBare, newIndexState(itemBare, page.Normal, 1)},
		{"index form 6", Index, itemBare, 6},
	} {
		for state, want := range map[uint32]bool{c.valid: true, c.invalid: false} {
			var set column.Set
			set.Collect(nil)
			r := NewRelation(&set, 0)
			if r.pageGroups().itemCounts.Put(1 << 1); c.form == Heap {
				r.heapGroups().heapStates.Put(state)
			} else {
				r.IndexGroups().states.Put(state)
			}
			decoded, _ := transfer(t, &set)
			context := Context{Relation: new(NewRelation(decoded, 0)), Form: c.form, Earlier: earlier}
			if _, ok := new(Decoder).AppendPage(nil, &context, new(page.Page), true); ok != want {
				t.Errorf("%s: state %#x accepted: %v", c.name, state, ok)
			}
		}
	}
}
