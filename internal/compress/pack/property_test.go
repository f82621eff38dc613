package pack

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/sys/workers"
)

// distort returns WAL whose records have valid checksums, and some wrong bytes in their main data, images and data.
func distort(random *rand.Rand, wal []byte) []byte {
	stream, pages := xlog.Unpage(slices.Clone(wal), nil)
	var s xlog.Scanner
	s.Reset(stream, pages)
	w, rarity := xlog.Writer{Magic: s.Magic(), LSN: 1 << 24}, 2+random.IntN(20)
	change := func(b []byte) {
		if len(b) > 0 && random.IntN(rarity) == 0 {
			// Counts, offsets and line pointers come first.
			b[random.IntN(min(len(b), 8<<random.IntN(11)))] += byte(1 << random.IntN(8))
		}
	}
	for s.Scan() {
		r := &s.Record
		if random.IntN(8*rarity) == 0 {
			r.Info = uint8(random.Uint32()) & 0xF0
		}
		change(r.Main)
		for i := range r.Blocks {
			change(r.Blocks[i].Data)
			if b := &r.Blocks[i]; !b.Compressed {
				change(b.Image)
			}
		}
		w.Append(r)
	}
	return w.Log
}

func TestRecordsThatNoServerWroteComeBack(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 1))
	for _, wal := range realWAL(t) {
		roundTrip(t, pagesInMemory, wal, distort(random, wal), distort(random, wal))
	}
}

func FuzzRoundTrip(f *testing.F) {
	all := realWAL(f)
	f.Add(uint64(1), []byte("no WAL"))
	f.Fuzz(func(t *testing.T, seed uint64, other []byte) {
		random := rand.New(rand.NewPCG(seed, 0))
		wal := all[random.IntN(len(all))]
		roundTrip(t, 1+random.IntN(500), distort(random, wal), other, distort(random, wal))
	})
}

// survive reads any bytes as a pack, once their checks are mended so that the decoder meets the damage.
func survive(t testing.TB, pack []byte) {
	check, start := uint32(0), len(Magic)+1
	for _, end := range frameEnds(pack) {
		check = extend(check, pack[start:end-4])
		le.PutUint32(pack[end-4:], check)
		start = end
	}
	if _, err := read(pack); errors.Is(err, workers.ErrPanic) || err != nil && !errors.Is(err, ErrCorrupt) && !errors.Is(err, ErrUnsupported) {
		t.Fatal(err)
	}
}

func TestDamageBehindValidChecksIsSurvived(t *testing.T) {
	t.Parallel()
	random, segment := rand.New(rand.NewPCG(2, 2)), someSegments(t)[1]
	pack := write(t, pagesInMemory, segment, distort(random, segment))
	second := frameEnds(pack)[0]
	for range 150 {
		damaged := slices.Clone(pack)
		damaged[second+random.IntN(len(pack)-second)] ^= 1 << random.IntN(8)
		survive(t, damaged)
	}
}

func FuzzRead(f *testing.F) {
	segment := someSegments(f)[1][:40<<10]
	f.Add(write(f, pagesInMemory, segment, distort(rand.New(rand.NewPCG(3, 3)), segment), []byte("no WAL")))
	f.Fuzz(func(t *testing.T, pack []byte) { survive(t, slices.Clone(pack)) })
}
