package walcodec

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/pgcinch/pgcinch/internal/compress/frame"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// severalFrames returns all the fixtures' WAL, as often as it takes to fill three frames of the fast level.
func severalFrames(t *testing.T) (wal []byte) {
	for all := fixtures(t); len(wal) <= 3*levelSettings[Fast].frameSize; {
		for _, f := range all {
			wal = append(wal, f.wal...)
		}
	}
	return wal
}

func TestOutputDependsOnlyOnInputAndLevel(t *testing.T) {
	wal := severalFrames(t)
	for _, level := range []Level{Fast, Default} {
		want := roundTrip(t, wal, WithLevel(level), WithThreads(1))
		for _, threads := range []int{2, 8} {
			var got bytes.Buffer
			w := NewWriter(&got, WithLevel(level), WithThreads(threads))
			_, err := w.ReadFrom(iotest.DataErrReader(iotest.HalfReader(bytes.NewReader(wal))))
			pgtest.Must(t, errors.Join(err, w.Close()))
			if !bytes.Equal(got.Bytes(), want) {
				t.Errorf("%v: %d threads and small reads change the output", level, threads)
			}
			if restored, err := decompress(want, WithThreads(threads)); err != nil || !bytes.Equal(restored, wal) {
				t.Errorf("%v: %d threads do not restore it: %v", level, threads, err)
			}
		}
	}
}

func TestSizesAroundBuffers(t *testing.T) {
	wal := severalFrames(t)
	for _, size := range []int{0, xlog.LongHeaderSize, xlog.PageSize, 64 << 10, levelSettings[Fast].frameSize} {
		for n := max(size-1, 0); n <= size+1; n++ {
			roundTrip(t, wal[:n], WithLevel(Fast))
			roundTrip(t, make([]byte, n), WithLevel(Fast))
		}
	}
}

func TestReaderKeepsIOContract(t *testing.T) {
	wal := fixtures(t)[0].wal[:50000]
	r := NewReader(iotest.OneByteReader(bytes.NewReader(compress(t, wal))))
	defer r.Close()
	pgtest.Must(t, iotest.TestReader(r, wal))
}

func TestConcatenatedFiles(t *testing.T) {
	all := fixtures(t)
	stored := slices.Concat(all[0].stored, compress(t, nil), all[1].stored)
	if got, err := decompress(stored); err != nil || !bytes.Equal(got, slices.Concat(all[0].wal, all[1].wal)) {
		t.Errorf("got other bytes, and the error %v", err)
	}
	report, sum := inspect(t, stored), int64(0)
	for _, p := range report.Parts {
		sum += p.StoredBytes
	}
	if report.Files != 3 || sum != int64(len(stored)) || report.OriginalBytes != int64(len(all[0].wal)+len(all[1].wal)) {
		t.Errorf("the report has %d files, %d original bytes, and %d of %d stored ones", report.Files, report.OriginalBytes, sum, len(stored))
	}
}

func TestEveryCutAndFlipIsReported(t *testing.T) {
	stored := compress(t, fixtures(t)[0].wal[:4000])
	isRefusal := func(damaged []byte) bool {
		_, err := decompress(damaged)
		return errors.Is(err, ErrCorrupt) || errors.Is(err, ErrFormat) || errors.Is(err, ErrUnsupported)
	}
	for i := range stored {
		if !isRefusal(stored[:i]) {
			t.Errorf("a cut at byte %d went unnoticed", i)
		}
		for bit := range 8 {
			if stored[i] ^= 1 << bit; !isRefusal(stored) {
				t.Errorf("a flip of bit %d of byte %d went unnoticed", bit, i)
			}
			stored[i] ^= 1 << bit
		}
	}
}

// framesOf returns the frames of a file, and what comes before and after them.
func framesOf(t *testing.T, stored []byte) (pieces [][]byte) {
	r, start := NewReader(bytes.NewReader(stored)), int64(0)
	for f := new(frame.Frame); r.in.Next(f) == nil; start = r.in.Offset() {
		if start == 0 {
			pieces = append(pieces, stored[:f.Offset])
		}
		pieces = append(pieces, stored[f.Offset:r.in.Offset()])
	}
	if len(pieces) < 3 {
		t.Fatal("the file has fewer than two frames")
	}
	return append(pieces, stored[start:])
}

func TestRefusals(t *testing.T) {
	stored := compress(t, make([]byte, 3*levelSettings[Fast].frameSize), WithLevel(Fast))
	p := framesOf(t, stored)
	withByte := func(at int, b byte) []byte { return slices.Concat(stored[:at], []byte{b}, stored[at+1:]) }
	withFrame := func(f frame.Frame) []byte {
		var b bytes.Buffer
		w := frame.NewWriter(&b)
		pgtest.Must(t, errors.Join(w.Write(&f), w.End()))
		return b.Bytes()
	}
	for _, c := range []struct {
		name    string
		stored  []byte
		want    error
		mention string
	}{
		{"empty", nil, ErrFormat, "empty"},
		{"text", []byte("hello, world"), ErrFormat, ""},
		{"newer version", withByte(4, FormatVersion+1), ErrUnsupported, "upgrade"},
		{"dictionary", withByte(5, 0x01), ErrUnsupported, "dictionary"},
		{"unknown feature", withByte(5, 0x40), ErrUnsupported, "0x40"},
		{"unknown frame", withFrame(frame.Frame{Kind: 9}), ErrUnsupported, "kind 9"},
		{"huge frame", withFrame(frame.Frame{Kind: frame.Zstd, Size: frame.MaxSize + 1}), ErrCorrupt, "out of range"},
		{"wrong content", withFrame(frame.Frame{Kind: frame.Zstd, Size: 1, Payload: zstdOf([]byte{7})}), ErrCorrupt, "restored bytes"},
		{"lost frame", slices.Concat(p[0], p[1], p[3], p[4]), ErrCorrupt, "checksum"},
		{"swapped frames", slices.Concat(p[0], p[2], p[1], p[3], p[4]), ErrCorrupt, "checksum"},
		{"no end", slices.Concat(p[:4]...), ErrCorrupt, "cut short"},
		{"trailing bytes", append(slices.Clone(stored), 0), ErrCorrupt, "follows the end"},
	} {
		if _, err := decompress(c.stored); !errors.Is(err, c.want) || !strings.Contains(err.Error(), c.mention) {
			t.Errorf("%s: got %v, want %v with %q", c.name, err, c.want, c.mention)
		}
	}
}

// fullDisk takes some writes, and fails the rest.
type fullDisk struct{ writes int }

var errFull = errors.New("full")

func (d *fullDisk) Write(p []byte) (int, error) {
	if d.writes--; d.writes < 0 {
		return 0, errFull
	}
	return len(p), nil
}

func TestFailuresOfDestinationAndSourceStick(t *testing.T) {
	input := bytes.Repeat([]byte("no WAL"), levelSettings[Fast].frameSize/4)
	var counter fullDisk
	counter.writes = 1000
	w := NewWriter(&counter, WithLevel(Fast))
	_, err := w.Write(input)
	pgtest.Must(t, errors.Join(err, w.Close()))
	for writes := range 1000 - counter.writes {
		w := NewWriter(&fullDisk{writes}, WithLevel(Fast))
		_, _ = w.Write(input) // whether this meets the failure depends on the number of cores
		if first, second := w.Close(), w.Close(); !errors.Is(first, errFull) || !errors.Is(second, errFull) {
			t.Errorf("after %d writes: Close returned %v, then %v", writes, first, second)
		}
	}

	var stored bytes.Buffer
	w = NewWriter(&stored)
	_, err = w.ReadFrom(io.MultiReader(strings.NewReader("a part"), iotest.ErrReader(errFull)))
	if closeErr := w.Close(); !errors.Is(err, errFull) || !errors.Is(closeErr, errFull) {
		t.Errorf("a failing source gave %v, then %v", err, closeErr)
	}

	r := NewReader(io.MultiReader(bytes.NewReader(compress(t, input)[:20]), iotest.ErrReader(errFull)))
	defer r.Close()
	if _, err := io.ReadAll(r); !errors.Is(err, errFull) || errors.Is(err, ErrCorrupt) {
		t.Errorf("a failing source is reported as %v", err)
	}
}

func TestResetForgetsWhatCameBefore(t *testing.T) {
	long := severalFrames(t)
	w, r := NewWriter(&fullDisk{}, WithLevel(Fast)), NewReader(bytes.NewReader(compress(t, long, WithLevel(Fast))))
	defer r.Close()
	_, _ = w.Write(long)           // leaves a failure, or frames in flight
	_, _ = r.Read(make([]byte, 1)) // leaves frames in flight
	for _, f := range fixtures(t) {
		var stored bytes.Buffer
		w.Reset(&stored)
		_, err := w.Write(f.wal)
		pgtest.Must(t, errors.Join(err, w.Close()))
		if !bytes.Equal(stored.Bytes(), compress(t, f.wal, WithLevel(Fast))) {
			t.Errorf("%s: a used Writer writes other bytes than a new one", f.name)
		}
		r.Reset(&stored)
		if got, err := io.ReadAll(r); err != nil || !bytes.Equal(got, f.wal) {
			t.Errorf("%s: a used Reader returns other bytes, and %v", f.name, err)
		}
	}
}

func TestMisuse(t *testing.T) {
	if _, err := NewWriter(io.Discard, WithLevel(7)).Write([]byte{1}); err == nil {
		t.Error("an unknown level was accepted")
	}
	w, r := NewWriter(io.Discard), NewReader(bytes.NewReader(fixtures(t)[0].stored))
	pgtest.Must(t, errors.Join(w.Close(), w.Close(), r.Close()))
	_, writeErr := w.Write([]byte{1})
	_, readErr := r.Read(make([]byte, 1))
	if !errors.Is(writeErr, errClosed) || !errors.Is(readErr, errClosed) {
		t.Errorf("after Close, Write returned %v and Read %v", writeErr, readErr)
	}
}

func TestNoAllocationPerRecord(t *testing.T) {
	if testing.Short() {
		t.Skip("-short is for the race detector, which adds allocations")
	}
	f := fixtures(t)[0]
	allocations := func(copies int) float64 {
		wal := bytes.Repeat(f.wal, copies)
		return testing.AllocsPerRun(1, func() { roundTrip(t, wal, WithThreads(1)) })
	}
	// Groups that grow past pooling get plans of their own, which takes a few.
	records := 2 * inspect(t, f.stored).Records
	if more := allocations(4) - allocations(2); more > float64(records)/4 {
		t.Errorf("%d more records take %.0f more allocations", records, more)
	}
}

func TestWriterKeepsToItsFrameKinds(t *testing.T) {
	wal := fixtures(t)[1].wal
	kindsOf := func(stored []byte) (kinds []FrameKind) {
		for r, f := frame.NewReader(bytes.NewReader(stored)), new(frame.Frame); r.Next(f) == nil; {
			kinds = append(kinds, FrameKind(f.Kind))
		}
		return slices.Compact(kinds)
	}
	const future FrameKind = 200
	for _, c := range []struct {
		allowed []FrameKind
		want    FrameKind
	}{
		{[]FrameKind{FrameZstd}, FrameZstd},
		{[]FrameKind{FrameZstd, future}, FrameZstd},
		{[]FrameKind{FrameWAL, FrameZstd}, FrameWAL},
		{[]FrameKind{FrameWAL2, FrameZstd}, FrameWAL2},
		{knownKinds, FrameWAL2},
	} {
		if got := kindsOf(roundTrip(t, wal, WithFrameKinds(c.allowed...))); !slices.Equal(got, []FrameKind{c.want}) {
			t.Errorf("allowed %v, the writer used %v", c.allowed, got)
		}
	}
	for _, kinds := range [][]FrameKind{nil, {FrameWAL}} {
		if err := NewWriter(io.Discard, WithFrameKinds(kinds...)).Close(); err == nil || !strings.Contains(err.Error(), "FrameZstd") {
			t.Errorf("allowed %v, the writer's error is %v", kinds, err)
		}
	}
}
