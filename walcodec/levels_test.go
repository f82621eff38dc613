package walcodec

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// insertsInto returns a segment of inserts, in which table chooses where the i-th goes.
func insertsInto(table func(i int) int, text func(i int) string) []byte {
	const segmentSize, perPage, transaction = 16 << 20, 100, 750
	out, rows := xlog.Writer{Magic: 0xD118}, map[int]int{}
	for i := 0; len(out.Log) < segmentSize; i++ {
		t, s := table(i), text(i)
		data := le.AppendUint32([]byte{2, 0, 2, 8, 24, 0}, uint32(i))
		data = append(append(data, byte(len(s)+1)<<1|1), s...)
		out.Append(&xlog.Record{
			Xid: transaction, Rmgr: xlog.RmgrHeap, Extras: xlog.HasShortMain, Main: []byte{byte(rows[t]%perPage + 1), 0, 0},
			Blocks: []xlog.Block{{Flags: xlog.BlockHasData, Relation: xlog.Relation{1663, 5, uint32(16384 + 3*t)}, Number: uint32(rows[t] / perPage), Data: data}},
		})
		rows[t]++
	}
	return out.Log[:segmentSize]
}

func TestAHigherLevelIsNeverLarger(t *testing.T) {
	if testing.Short() {
		t.Skip("-short is for the race detector, which adds allocations")
	}
	random := rand.New(rand.NewPCG(7, 7))
	constant := func(int) string { return "x" }
	words := func(int) string { return fmt.Sprintf("order %x of customer %d", random.IntN(16), random.IntN(8)) }
	lateAndBusy := func(i int) int {
		if i > 20_000 && i%2 == 0 {
			return 20_000
		}
		return i % 20_000
	}
	inputs := map[string][]byte{
		"1,000 tables with text": insertsInto(func(i int) int { return i % 1000 }, words),
		"2,000 tables":           insertsInto(func(i int) int { return i % 2000 }, constant),
		"20,000 tables":          insertsInto(func(i int) int { return i % 20_000 }, constant),
		"20,000 and a busy one":  insertsInto(lateAndBusy, constant),
	}
	for _, f := range fixtures(t) {
		inputs[f.name] = f.wal
	}
	for name, wal := range inputs {
		least := len(wal)
		for _, level := range []Level{Fast, Default, Max} {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			stored := compress(t, wal, WithLevel(level), WithThreads(1))
			runtime.ReadMemStats(&after)
			// The buffer's spare room for opened images is never touched here.
			spare := newFrameEncoder(levelSettings[level]).model.BufferSize(levelSettings[level].frameSize) - levelSettings[level].frameSize
			if allocated := (int(after.TotalAlloc-before.TotalAlloc) - spare) >> 20; len(stored) > least+least/50 || allocated > 150 {
				t.Errorf("%s at %v: %d bytes with %d MiB of memory; a lower level gives %d", name, level, len(stored), allocated, least)
			}
			if unparsed := storedOf(inspect(t, stored), "unparsed"); unparsed > 10_000 {
				t.Errorf("%s at %v: %d bytes are for what was left unparsed", name, level, unparsed)
			}
			least = min(least, len(stored))
		}
	}
}

func storedOf(report *Report, kind string) (stored int64) {
	for _, p := range report.Parts {
		if p.Kind == kind {
			stored += p.StoredBytes
		}
	}
	return stored
}
