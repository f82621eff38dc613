package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// unfinished returns segment 1 with so many records, and then what a recycled file would hold.
func unfinished(records int, lastFiller byte, stale uint64) []byte {
	write := func(lsn uint64, records int) []byte {
		w := xlog.Writer{Magic: 0xD118, LSN: lsn}
		for i := range records {
			main := bytes.Repeat([]byte{byte(i)}, 200)
			if i == records-1 {
				main[0] += lastFiller
			}
			w.Append(&xlog.Record{Rmgr: xlog.RmgrHeap, Xid: uint32(lsn >> 20), Extras: xlog.HasShortMain, Main: main})
		}
		return w.Log
	}
	segment := make([]byte, 1<<20)
	copy(segment[xlog.PageSize:], write(stale<<20+xlog.PageSize, 3000))
	// The first page is filled by the rest of a record from the segment before.
	copy(segment, segmentOf(ourCluster, 1)[:xlog.LongHeaderSize])
	segment[2] |= 1 // XLP_FIRST_IS_CONTRECORD
	binary.LittleEndian.PutUint32(segment[16:], xlog.PageSize-xlog.LongHeaderSize)
	copy(segment[xlog.PageSize:], write(1<<20+xlog.PageSize, records))
	return segment
}

func TestVersionsOfAnUnfinishedSegment(t *testing.T) {
	stored := unfinished(100, 0, 7)
	flipped := bytes.Clone(stored)
	flipped[xlog.PageSize+500] ^= 1
	keys := newKeyPair(t)
	const accepted, keptToo, refused = 1, 2, 0
	for name, c := range map[string]struct {
		offered []byte
		// for a segment, one that the next timeline repeats, and a .partial file
		plain, withoutPrivateKey [3]int
	}{
		"another stale tail": {unfinished(100, 0, 8), [3]int{accepted, accepted, accepted}, [3]int{refused, keptToo, keptToo}},
		"fewer records":      {unfinished(90, 0, 8), [3]int{accepted, accepted, accepted}, [3]int{refused, keptToo, keptToo}},
		"more records":       {unfinished(110, 0, 8), [3]int{refused, keptToo, keptToo}, [3]int{refused, keptToo, keptToo}},
		"past the fork":      {unfinished(900, 0, 8), [3]int{refused, keptToo, keptToo}, [3]int{refused, keptToo, keptToo}},
		"another record":     {unfinished(100, 1, 7), [3]int{}, [3]int{refused, keptToo, keptToo}},
		"damage":             {flipped, [3]int{}, [3]int{}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for i, want := range slices.Concat(c.plain[:], c.withoutPrivateKey[:]) {
				f, walDir, file := newFixture(t), newWALDir(t), segment1
				if i >= 3 {
					f = f.with(settings{Keys: keys.public})
				}
				switch i % 3 {
				case 1:
					pgtest.WriteFile(t, walDir+"/"+history, []byte("1\t0/110000\n"))
				case 2:
					file += ".partial"
				}
				pgtest.Must(t, f.push(file, stored))
				pgtest.WriteFile(t, walDir+"/"+file, c.offered)
				for range 2 {
					err := f.Push(t.Context(), walDir+"/"+file)
					if want == refused && !errors.Is(err, ErrConflict) || want != refused && err != nil {
						t.Errorf("case %d: got %v", i, err)
					}
				}
				reader := f.with(settings{Keys: keys.private})
				reader.wantFile(file, stored)
				outcome, err := reader.Verify(t.Context())
				wantOutcome(t, outcome, err, int64(max(want, 1)))
			}
		})
	}
}

func TestVerifyFollowsTheRecordsOfFilesWithNoChecksum(t *testing.T) {
	f := newFixture(t).with(settings{Codec: archive.None})
	pgtest.Must(t, f.push(segment1, unfinished(100, 0, 7)))
	f.fill(1, 2, 2)
	outcome, err := f.Verify(t.Context())
	wantOutcome(t, outcome, err, 1, segment1+" has no sound record after byte")
	wantFailure(t, errors.New(strings.Join(outcome.Warnings, "\n")), "2 segments", "no checksum")
}
