package wal

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

const mib = 1 << 20

var firstHeader = segmentOf(ourCluster, 0)[:xlog.LongHeaderSize]

// madeLog is WAL of ourCluster from segment 1 on, for faults that must lie at exact places.
type madeLog struct {
	bytes  []byte // from position 0
	starts []walfile.LSN
}

// add appends a record of a size, and after a switch the rest of the segment.
func (l *madeLog) add(info uint8, size int) {
	le := binary.LittleEndian
	turnPage := func(remaining int) {
		at := len(l.bytes)
		if at%xlog.PageSize != 0 {
			return
		}
		header := slices.Clone(firstHeader)
		if at%mib != 0 {
			header, header[2] = header[:xlog.ShortHeaderSize], 0
		}
		header[2] |= byte(min(remaining, 1))
		le.PutUint64(header[8:], uint64(at))
		le.PutUint32(header[16:], uint32(remaining))
		l.bytes = append(l.bytes, header...)
	}
	r := xlog.Record{Info: info, Prev: 1}
	if size > xlog.RecordHeaderSize {
		r.Extras, r.Main = xlog.HasLongMain, bytes.Repeat([]byte{7}, size-xlog.RecordHeaderSize-5)
	}
	if len(l.starts) > 0 {
		r.Prev = uint64(l.starts[len(l.starts)-1])
	}
	turnPage(0)
	l.starts = append(l.starts, walfile.LSN(len(l.bytes)))
	for rest := r.Encode(nil); len(rest) > 0; {
		turnPage(len(rest))
		n := min(len(rest), -len(l.bytes)&(xlog.PageSize-1))
		l.bytes, rest = append(l.bytes, rest[:n]...), rest[n:]
	}
	if l.bytes = append(l.bytes, make([]byte, -len(l.bytes)&7)...); r.IsSwitch() {
		l.bytes = append(l.bytes, make([]byte, -len(l.bytes)&(mib-1))...)
	}
}

// fillTo adds records until the log ends exactly at a position near the end of a page.
func (l *madeLog) fillTo(end int) {
	for end-len(l.bytes) > 4000 {
		l.add(0, 3000)
	}
	l.add(0, end-len(l.bytes))
}

// makeLog has records across the ends of segments 1 and 2, a switch across that of 3, and three records in 5.
func makeLog() *madeLog {
	l := &madeLog{bytes: make([]byte, mib)}
	l.fillTo(2*mib - 8)
	l.add(0, mib+20_000)
	l.fillTo(4*mib - 16)
	l.add(0x40, xlog.RecordHeaderSize)
	l.add(0, 100)
	l.add(0, 100)
	l.add(0x40, xlog.RecordHeaderSize)
	return l
}

func (l *madeLog) segment(number uint64) []byte { return l.bytes[number*mib : (number+1)*mib] }

func (l *madeLog) between(from, to walfile.LSN) []walfile.LSN {
	return slices.DeleteFunc(slices.Clone(l.starts), func(lsn walfile.LSN) bool { return lsn < from || to != 0 && lsn >= to })
}

// archive stores some segments on timeline 1, long enough ago that no gap is about to fill.
func (l *madeLog) archive(t *testing.T, numbers ...uint64) *fixture {
	f := openFixture(t, t.TempDir(), settings{Codec: archive.None})
	for _, number := range numbers {
		f.pushOld(nameOf(1, number), l.segment(number))
	}
	return f
}

func (f *fixture) pushOld(name string, content []byte) {
	f.t.Helper()
	pgtest.Must(f.t, f.push(name, content))
	pgtest.Must(f.t, os.Chtimes(f.path(name), time.Time{}, time.Now().Add(-time.Hour)))
}

func spanOf(timeline uint32, history string, from, to walfile.LSN) Span {
	ancestry, _ := walfile.ParseHistory(timeline, history)
	return Span{Ancestry: ancestry, SegmentSize: mib, From: from, To: to}
}

// wantRecords demands the records that start at want, and then an error of a kind, or none.
func (f *fixture) wantRecords(span Span, want []walfile.LSN, kind error, phrases ...string) {
	f.t.Helper()
	var got []walfile.LSN
	var failure error
	for r, err := range f.Records(f.t.Context(), span) {
		if failure = err; err == nil {
			got = append(got, walfile.LSN(r.LSN))
		}
	}
	if !slices.Equal(got, want) || !errors.Is(failure, kind) {
		f.t.Fatalf("from %s to %s: got %d records and %v, want %d and %v", span.From, span.To, len(got), failure, len(want), kind)
	}
	if kind != nil {
		wantFailure(f.t, failure, phrases...)
	}
}

func TestRecordsStartInTheSpan(t *testing.T) {
	t.Parallel()
	l := makeLog()
	f, random := l.archive(t, 1, 2, 3, 4, 5), rand.New(rand.NewPCG(1, 1))
	places := []walfile.LSN{mib, 2*mib - 8, 2*mib - 7, 2 * mib, 3 * mib, 4*mib - 16, 4 * mib, 4*mib + 500, 5*mib + 40, 5*mib + 41, 6 * mib, 9 * mib}
	for _, from := range append(places, l.starts[random.IntN(len(l.starts))], walfile.LSN(mib+random.IntN(mib))) {
		for _, to := range []walfile.LSN{0, from + 1, places[random.IntN(len(places))]} {
			f.wantRecords(spanOf(1, "", from, to), l.between(from, to), nil)
		}
	}
}

func TestRecordsTellAGapFromTheEnd(t *testing.T) {
	t.Parallel()
	l, all := makeLog(), spanOf(1, "", mib, 0)
	l.archive(t, 1, 2).wantRecords(all, l.between(0, 2*mib-8), nil)
	f := l.archive(t, 1, 2, 5)
	f.wantRecords(all, l.between(0, 2*mib-8), ErrGap, nameOf(1, 3)+" is missing", "0/300000", nameOf(1, 5))
	f.wantRecords(spanOf(1, "", mib, 2*mib-8), l.between(0, 2*mib-8), nil)
	f.wantRecords(spanOf(1, "", 0, 0), nil, ErrGap, nameOf(1, 0))
	l.archive(t, 1, 2, 3, 4).wantRecords(spanOf(2, "1 0/600100", mib, 0), l.between(0, 5*mib), ErrGap, "timeline 2 goes on from 0/600100")

	for _, err := range newFixture(t).Records(t.Context(), all) {
		wantFailure(t, err)
		return
	}
	t.Error("an empty folder was taken for the end of WAL")
}

func TestRecordsStopAtDamage(t *testing.T) {
	t.Parallel()
	starts := makeLog().starts
	last := starts[len(starts)-3]
	for name, c := range map[string]struct {
		flipped, stop walfile.LSN
		phrase        string
	}{
		"checksum":             {starts[9] + 100, starts[9], "checksum"},
		"length":               {starts[9] + 2, starts[9], "does not continue"},
		"link":                 {starts[9] + 8, starts[9], "does not point"},
		"link across segments": {2*mib + 40, 2*mib - 8, "checksum"},
		"page address":         {2*mib + 5*xlog.PageSize + 10, 2*mib - 8, "unwritten"},
		"page flags":           {2*mib + 5*xlog.PageSize + 3, 2*mib - 8, "flags"},
		"page timeline":        {2*mib + 5*xlog.PageSize + 5, 2*mib - 8, "timeline 257"},
		"continuation":         {3*mib + 16, 2*mib - 8, "does not continue"},
		"last page of all":     {last + 1, last, "checksum"},
	} {
		t.Run(name, func(t *testing.T) {
			l := makeLog()
			l.bytes[c.flipped] ^= 1
			l.archive(t, 1, 2, 3, 4, 5).wantRecords(spanOf(1, "", mib, 0), l.between(0, c.stop), ErrDamagedWAL, c.phrase, "00000001000000000000000")
		})
	}

	l := makeLog()
	f := l.archive(t, 1, 2, 3, 4, 5)
	pgtest.Must(t, os.Truncate(f.path(nameOf(1, 5)), 100))
	f.wantRecords(spanOf(1, "", mib, 0), l.between(0, 5*mib), archive.ErrUnusable, nameOf(1, 5))
	l.bytes[mib]++
	l.archive(t, 1).wantRecords(spanOf(1, "", mib, 0), nil, ErrUnknownWAL, "D119")
}

func TestRecordsOfAnotherPastDoNotJoin(t *testing.T) {
	t.Parallel()
	l, other := makeLog(), &madeLog{bytes: make([]byte, 5*mib)}
	other.add(0, 100)
	other.add(0x40, xlog.RecordHeaderSize)
	f := l.archive(t, 1, 2, 3, 4)
	f.pushOld(nameOf(1, 5), other.segment(5))
	f.wantRecords(spanOf(1, "", mib, 0), l.between(0, 5*mib), ErrDamagedWAL, nameOf(1, 5)+" is damaged at 0/500028", "does not point")
}

func TestRecordsEndAtAStaleTail(t *testing.T) {
	t.Parallel()
	l := makeLog()
	cut := l.between(3*mib, 0)[20]
	copy(l.bytes[cut:4*mib], l.bytes[l.starts[1]:])
	l.archive(t, 1, 2, 3).wantRecords(spanOf(1, "", mib, 0), l.between(0, cut), nil)
	for _, later := range []uint64{4, 5} {
		l.archive(t, 1, 2, 3, later).wantRecords(spanOf(1, "", mib, 0), l.between(0, cut), ErrGap, nameOf(1, 3)+" is unfinished at "+cut.String(), nameOf(1, later))
	}
}

func TestRecordsLeaveAParentAtTheFork(t *testing.T) {
	t.Parallel()
	l := makeLog()
	f, forks := l.archive(t, 1, 2, 3, 4, 5), l.between(3*mib, 0)
	f.wantRecords(spanOf(2, "1 0/500000", mib, 0), l.between(0, 5*mib), nil)
	twice := spanOf(3, "1 "+forks[5].String()+"\n2 "+forks[9].String(), mib, 0)
	f.wantRecords(twice, l.between(0, forks[5]), nil)
	f.pushOld(nameOf(2, 3), l.segment(3))
	f.wantRecords(twice, l.between(0, forks[9]), nil)
	f.pushOld(nameOf(3, 4), l.segment(4))
	f.wantRecords(twice, l.between(0, 2*mib-8), ErrGap, nameOf(3, 3))
	f.pushOld(nameOf(3, 3), l.segment(3))
	f.wantRecords(twice, l.between(0, 5*mib), nil)
}

func TestRecordsReachIntoTheSpool(t *testing.T) {
	t.Parallel()
	l, span := makeLog(), spanOf(1, "", mib, 0)
	f, dir, cut := l.archive(t, 1), t.TempDir(), l.between(3*mib, 0)[20]
	f.receive(dir, nameOf(1, 2), l.segment(2), mib, 0)
	f.receive(dir, nameOf(1, 3), l.segment(3), int64(cut)-3*mib+100, 0)
	f.wantRecords(span, l.between(0, cut), nil)
	f.receive(dir, nameOf(1, 5), l.segment(5), 100, 0)
	f.wantRecords(span, l.between(0, 2*mib-8), ErrGap, "spool has "+nameOf(1, 5))
	span.Spool = NoSpool
	f.wantRecords(span, l.between(0, 2*mib-8), nil)
}

// stallingStore gives segment 1, and holds a request for a later one until that is cancelled.
type stallingStore struct {
	storage.Store
	waiting *atomic.Int32
}

func (s stallingStore) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	if parsed, err := walfile.Parse(name); err != nil || parsed.Place == 1 {
		return s.Store.Get(ctx, name)
	}
	s.waiting.Add(1)
	defer s.waiting.Add(-1)
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestRecordsReadAheadUntilTheLoopIsLeft(t *testing.T) {
	t.Parallel()
	var waiting atomic.Int32
	f := makeLog().archive(t, 1, 2, 3, 4, 5)
	f.wrapStore(func(s storage.Store) storage.Store { return stallingStore{s, &waiting} })
	for _, err := range f.Records(t.Context(), spanOf(1, "", mib, 0)) {
		pgtest.Must(t, err)
		pgtest.WaitFor(t, "a request for the next segment", func() bool { return waiting.Load() > 0 })
		break
	}
	if waiting.Load() != 0 {
		t.Error("requests outlive the loop")
	}
}
