package xlog

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

const testSegmentSize = 16 << 20

// segmentWriter has written the first header of a segment.
func segmentWriter(number uint64) *Writer {
	w := &Writer{Magic: FirstWithMergedPrune, LSN: number * testSegmentSize}
	w.turnPage(0)
	w.Log[2] = flagLong
	w.Log = le.AppendUint32(le.AppendUint32(le.AppendUint64(w.Log, 7), testSegmentSize), PageSize)
	return w
}

// writeLog returns whole pages, and for each record its main data and the pages that it touches.
func writeLog(seed uint64) (log []byte, mains [][]byte, pages [][2]int) {
	random, w := rand.New(rand.NewPCG(seed, 0)), segmentWriter(1)
	for i := range 300 {
		main, first := bytes.Repeat([]byte{byte(i)}, 1+random.IntN(1<<random.IntN(16))), len(w.Log)/PageSize
		w.Append(&Record{Extras: HasLongMain, Main: main})
		mains, pages = append(mains, main), append(pages, [2]int{first, (len(w.Log) - 1) / PageSize})
	}
	return append(w.Log, make([]byte, -len(w.Log)&(PageSize-1))...), mains, pages
}

func readLog(r *Reader, log []byte) (mains [][]byte) {
	first, _ := ParsePageHeader(log)
	r.Begin(first)
	for page := range slices.Chunk(log, PageSize) {
		for record := range r.Records(page) {
			mains = append(mains, bytes.Clone(record.Main))
		}
	}
	return mains
}

func TestReaderLosesOnlyTheRecordsOfAMissingPage(t *testing.T) {
	log, mains, pages := writeLog(1)
	for missing := 1; missing < len(log)/PageSize-1; missing++ {
		var want [][]byte
		for i, main := range mains {
			if missing < pages[i][0] || missing > pages[i][1] {
				want = append(want, main)
			}
		}
		var r Reader
		got := readLog(&r, slices.Concat(log[:missing*PageSize], make([]byte, PageSize), log[(missing+1)*PageSize:]))
		if !slices.EqualFunc(got, want, bytes.Equal) || r.Ending() != Damaged {
			t.Fatalf("without page %d: got %d records and the ending %d, want %d", missing, len(got), r.Ending(), len(want))
		}
	}
}

func TestReaderStopsAtAnOldRecordOfARecycledPage(t *testing.T) {
	old, fresh := segmentWriter(1), segmentWriter(9)
	for _, w := range []*Writer{old, old, fresh} {
		w.Append(&Record{Extras: HasShortMain, Main: []byte("same size")})
	}
	page := make([]byte, PageSize)
	copy(page, old.Log)
	copy(page, fresh.Log)
	if got := readLog(new(Reader), page); len(got) != 1 {
		t.Errorf("got %q", got)
	}
}

func TestReaderSurvivesDamage(t *testing.T) {
	log, mains, _ := writeLog(2)
	random := rand.New(rand.NewPCG(2, 2))
	for range 100 {
		damaged := bytes.Clone(log)
		for page := range slices.Chunk(damaged, PageSize) {
			page[random.IntN(1<<random.IntN(14))] = byte(random.Uint32())
		}
		for _, main := range readLog(new(Reader), damaged) {
			if !slices.ContainsFunc(mains, func(written []byte) bool { return bytes.Equal(main, written) }) {
				t.Fatalf("%.20q was never written", main)
			}
		}
	}
}
