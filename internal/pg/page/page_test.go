package page

import (
	"bytes"
	"path/filepath"
	"slices"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// rebuild makes the parsed page again from its parts.
func rebuild(p *Page, hasHole bool) ([]byte, bool) {
	var b Builder
	b.Reset()
	for i := range p.Count() {
		lp := p.Pointer(i)
		if lp.Length() > 0 {
			copy(b.Items.Push(lp.Length()), p.Item(lp))
			lp = NewPointer(0, lp.State(), lp.Length())
		}
		b.Pointers = append(b.Pointers, lp)
	}
	return b.Append(nil, p, hasHole)
}

func TestPagesOfARealServer(t *testing.T) {
	s := pgtest.Start(t, pgtest.Options{InitdbArgs: []string{"--data-checksums"}})
	s.SQL("CREATE TABLE t (id int PRIMARY KEY, parity int, note text)", "CREATE INDEX parities ON t (parity)",
		"INSERT INTO t SELECT g, g % 2, nullif(repeat('x', g % 30), '') FROM generate_series(1, 3000) g",
		"UPDATE t SET note = 'new' WHERE id % 7 = 0", "VACUUM t", "UPDATE t SET note = 'newer' WHERE id % 11 = 0", "CHECKPOINT")
	var p Page
	var ranked, postings, heapTuples int
	for _, relation := range []string{"t", "t_pkey", "parities"} {
		file := pgtest.ReadFile(t, filepath.Join(s.DataDir, s.SQL("SELECT pg_relation_filepath('"+relation+"')")))
		for block := range len(file) / Size {
			whole := file[block*Size:][:Size]
			stored := le.Uint16(whole[ChecksumAt:])
			if got := Checksum(whole, uint32(block)); got != stored || Checksum(whole, uint32(block+1)) == stored {
				t.Errorf("block %d of %s has the checksum %d, and we compute %d", block, relation, stored, got)
			}
			if relation != "t" && block == 0 {
				continue // a metapage has no line pointers
			}
			lower, upper := int(le.Uint16(whole[12:])), int(le.Uint16(whole[14:]))
			for holeOffset, image := range map[int][]byte{0: whole, lower: slices.Concat(whole[:lower], whole[upper:])} {
				if !p.Parse(image, holeOffset) {
					t.Fatalf("block %d of %s does not parse", block, relation)
				}
				if again, ok := rebuild(&p, holeOffset > 0); !ok || !bytes.Equal(again, image) {
					t.Fatalf("block %d of %s is rebuilt to other bytes", block, relation)
				}
			}
			ranked += min(len(p.Ranks), 1)
			for i := range p.Count() {
				switch item := p.Find(i); {
				case relation == "t" && IsHeapTuple(item):
					h, again := ReadHeapHeader(item), make([]byte, HeapHeaderSize)
					if h.Put(again); !bytes.Equal(slices.Concat(again, Row(item)), item) {
						t.Fatalf("tuple (%d,%d) is rebuilt to other bytes", block, i+1)
					}
					heapTuples++
				case relation == "parities" && IndexFlags(item)&IndexAlternate != 0:
					_, tids := Postings(item)
					postings += len(tids) / TIDSize
				}
			}
		}
	}
	if ranked == 0 || postings < 2000 || heapTuples < 3000 {
		t.Errorf("found %d pages with items out of order, %d postings and %d heap tuples", ranked, postings, heapTuples)
	}
}

// pageWith returns a page without special space that has these line pointers.
func pageWith(upper int, pointers ...Pointer) []byte {
	b := make([]byte, Size)
	for i, field := range []int{HeaderSize + pointerSize*len(pointers), upper, Size} {
		le.PutUint16(b[12+2*i:], uint16(field))
	}
	for i, lp := range pointers {
		le.PutUint32(b[HeaderSize+pointerSize*i:], uint32(lp))
	}
	return b
}

func TestParseRefusesWhatCannotBeRebuilt(t *testing.T) {
	item := func(fromEnd, length int) Pointer { return NewPointer(Size-fromEnd, Normal, length) }
	var p Page
	if !p.Parse(pageWith(Size-48, item(48, 30), NewPointer(1, Redirect, 0), item(16, 16)), 0) || !slices.Equal(p.Ranks, []uint16{1, 0}) {
		t.Fatalf("a valid page is refused, or has the ranks %v", p.Ranks)
	}
	for name, image := range map[string][]byte{
		"zeros":                        make([]byte, Size),
		"a short page":                 pageWith(Size)[:Size/2],
		"upper past the end":           pageWith(Size + 8),
		"upper below lower":            pageWith(16),
		"a gap between items":          pageWith(Size-40, item(16, 16), item(40, 16)),
		"two pointers to one item":     pageWith(Size-32, item(16, 16), item(16, 16)),
		"an item past the end":         pageWith(Size-16, item(8, 16)),
		"an unaligned item":            pageWith(Size-32, item(16, 16), item(31, 16)),
		"a dead pointer with a target": pageWith(Size, NewPointer(5, Dead, 0)),
	} {
		if p.Parse(image, 0) {
			t.Errorf("%s is accepted", name)
		}
	}
}

func TestBuilderRefusesItemsThatDoNotFit(t *testing.T) {
	for _, count := range []int{3, 40} {
		var b Builder
		b.Reset()
		for range count {
			b.Items.Push(4000)
			b.Pointers = append(b.Pointers, NewPointer(0, Normal, 4000))
		}
		if _, ok := b.Append(nil, new(Page), true); ok {
			t.Errorf("%d items of 4000 bytes make a page", count)
		}
	}
}

func TestChecksumCoversEveryBlockSize(t *testing.T) {
	for size := 1 << 10; size <= 32<<10; size *= 2 {
		b := make([]byte, size)
		before := Checksum(b, 7)
		if b[ChecksumAt] = 1; Checksum(b, 7) != before {
			t.Errorf("%d bytes: the checksum depends on its own field", size)
		}
		if b[size-1] = 1; Checksum(b, 7) == before {
			t.Errorf("%d bytes: the checksum ignores the last byte", size)
		}
	}
}
