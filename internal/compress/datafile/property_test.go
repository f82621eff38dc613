package datafile

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/sys/workers"
)

func damage(random *rand.Rand, b []byte, times int) {
	for i := 0; i < times && len(b) > 0; i++ {
		at := random.IntN(len(b))
		if random.IntN(2) == 0 { // a page's header and line pointers matter most
			at = min(at/page.Size*page.Size+random.IntN(1<<random.IntN(10)), len(b)-1)
		}
		switch random.IntN(4) {
		case 0:
			b[at] ^= 1 << random.IntN(8)
		case 1:
			b[at] += byte(random.IntN(3) - 1)
		case 2:
			b[at] = []byte{0, 1, 0x7F, 0xFF}[random.IntN(4)]
		default:
			copy(b[at:min(len(b), at+1+random.IntN(16))], b[random.IntN(len(b)):])
		}
	}
}

// somePages returns a copy of a few pages of a fixture, and of its previous version.
func somePages(random *rand.Rand, all []fixture, pages int) (chunk Chunk, previous []byte) {
	f := all[random.IntN(len(all))]
	first := random.IntN(max(len(f.data)/page.Size, 1))
	part := func(b []byte) []byte {
		return slices.Clone(b[min(first*page.Size, len(b)):min((first+pages)*page.Size, len(b))])
	}
	return Chunk{part(f.data), uint32(first)}, part(f.previous)
}

func TestDamagedAndUnrelatedPagesRoundTrip(t *testing.T) {
	t.Parallel()
	random, all := rand.New(rand.NewPCG(1, 1)), fixtures(t)
	var c Coder
	for i := range 3000 {
		chunk, previous := somePages(random, all, 1+random.IntN(6))
		switch half := len(chunk.Data) / page.Size * page.Size / 2; i % 10 {
		case 0:
			_, previous = somePages(random, all, 6)
		case 1:
			chunk.Data, previous = previous, chunk.Data
		case 2: // a torn page
			copy(chunk.Data[half:min(half+4096, len(chunk.Data))], previous[min(half, len(previous)):])
		case 3:
			chunk.Data, previous = chunk.Data[:random.IntN(len(chunk.Data)+1)], previous[:random.IntN(len(previous)+1)]
		case 4:
			previous = nil
		}
		damage(random, chunk.Data, random.IntN(1<<random.IntN(7)))
		damage(random, previous, random.IntN(1<<random.IntN(7)))
		coded := roundTrip(t, &c, chunk, previous)
		if i%100 == 0 {
			roundTripSame(t, &c, chunk, previous)
			if !bytes.Equal(coded, encode(t, new(Coder), chunk, Previous{Data: previous})) {
				t.Fatal("a coding depends on what the Coder has done before")
			}
		}
	}
}

// survive demands that a damaged coding is either decoded to something, or refused in good order.
func survive(t *testing.T, c *Coder, previous, coded []byte) {
	t.Helper()
	data, err := c.Decode(slices.Clone(previous), coded)
	if len(data) > MaxChunk || errors.Is(err, workers.ErrPanic) || err != nil && !errors.Is(err, ErrCorrupt) && !errors.Is(err, ErrUnsupported) {
		t.Fatalf("%d bytes, and %v", len(data), err)
	}
}

func TestDamagedCodingsAndWrongPreviousVersionsDoNoHarm(t *testing.T) {
	t.Parallel()
	random, all := rand.New(rand.NewPCG(2, 2)), fixtures(t)
	var c Coder
	for range 400 {
		chunk, previous := somePages(random, all, 2)
		coded := roundTrip(t, &c, chunk, previous)
		for range 30 {
			damaged, other := slices.Clone(coded), slices.Clone(previous)
			damage(random, damaged, 1+random.IntN(2))
			survive(t, &c, previous, damaged)
			damage(random, other, 1+random.IntN(40))
			survive(t, &c, other, coded)
		}
		mustDecodeTo(t, &c, previous, coded, chunk.Data)
	}
}

// pageOf returns a page of size bytes with as many items as fit, each made by item.
func pageOf(size, length int, item func(i int, b []byte)) []byte {
	b, count := make([]byte, size), (size-page.HeaderSize)/(page.Align(length)+4)
	upper := size
	for i := range count {
		lp := page.NewPointer(count-i, page.Redirect, 0)
		if length > 0 {
			upper -= page.Align(length)
			item(i, b[upper:upper+length])
			lp = page.NewPointer(upper, page.Normal, length)
		}
		le.PutUint32(b[page.HeaderSize+4*i:], uint32(lp))
	}
	for i, field := range []int{page.HeaderSize + 4*count, upper, size, size | 4} {
		le.PutUint16(b[12+2*i:], uint16(field))
	}
	return b
}

// tableOf returns 1 MiB of heap pages of a size, with rows of 64 bytes.
func tableOf(size int, row func(b []byte)) (file []byte) {
	for block := range uint32(1 << 20 / size) {
		b := pageOf(size, 24+64, func(i int, b []byte) {
			(&page.HeapHeader{Xmin: 700, Ctid: page.TID{Block: block, Offset: uint16(i + 1)}, Masks: 8}).Put(b)
			row(b[24:])
		})
		le.PutUint16(b[page.ChecksumAt:], page.Checksum(b, block))
		file = append(file, b...)
	}
	return file
}

func TestOddTablesCostAboutWhatZstdDoes(t *testing.T) {
	t.Parallel()
	source := rand.NewChaCha8([32]byte{})
	random := func(b []byte) { _, _ = source.Read(b) } // never fails
	few := noise(3, 64*7)
	var c Coder
	for name, file := range map[string][]byte{
		"columns that repeat each other": tableOf(page.Size, func(b []byte) { random(b[:32]); copy(b[32:], b) }),
		"random rows":                    tableOf(page.Size, random),
		"a few distinct rows":            tableOf(page.Size, func(b []byte) { copy(b, few[source.Uint64()%7*64:]) }),
		"4 KiB pages":                    tableOf(4<<10, func(b []byte) { random(b[:4]) }),
		"16 KiB pages":                   tableOf(16<<10, func(b []byte) { random(b[:4]) }),
	} {
		if ours, zstds := len(roundTrip(t, &c, Chunk{Data: file}, nil)), zstdSize(file); ours > zstds+zstds/50 {
			t.Errorf("%s: %d bytes, and zstd has %d", name, ours, zstds)
		}
	}
}

// TestDensestPagesStayWithinTheLimits has pages with the most values that a chunk can have.
func TestDensestPagesStayWithinTheLimits(t *testing.T) {
	t.Parallel()
	var c Coder
	for _, length := range []int{0, 1, 8, 24} {
		var versions [2][]byte
		for v := range versions {
			versions[v] = bytes.Repeat(pageOf(page.Size, length, func(i int, b []byte) { copy(b, noise(byte(i+v*min(i%3, 1)), 8)) }), 16)
		}
		roundTrip(t, &c, Chunk{Data: versions[1]}, nil)
		roundTrip(t, &c, Chunk{Data: versions[1]}, versions[0])
	}
	largest := bytes.Repeat(tableOf(page.Size, func([]byte) {}), MaxChunk>>20)
	roundTrip(t, &c, Chunk{Data: largest}, largest[page.Size:])
}

func FuzzRoundTrip(f *testing.F) {
	random, all := rand.New(rand.NewPCG(3, 3)), fixtures(f)
	for range 40 {
		chunk, previous := somePages(random, all, 2)
		f.Add(chunk.Data, previous, chunk.FirstBlock)
	}
	var c Coder
	f.Fuzz(func(t *testing.T, data, previous []byte, block uint32) {
		roundTrip(t, &c, Chunk{data, block}, previous)
	})
}

func FuzzDecode(f *testing.F) {
	random, all := rand.New(rand.NewPCG(4, 4)), fixtures(f)
	var c Coder
	for range 60 {
		chunk, previous := somePages(random, all, 2)
		f.Add(previous, roundTrip(f, &c, chunk, previous))
	}
	f.Fuzz(func(t *testing.T, previous, coded []byte) { survive(t, &c, previous, coded) })
}
