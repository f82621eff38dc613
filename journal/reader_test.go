package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/simfs"
)

// eachSetting runs a test in each mode with each codec.
func eachSetting(t *testing.T, test func(*testing.T, Options)) {
	for _, mode := range modes {
		for _, codec := range codecs {
			t.Run(fmt.Sprint(mode, "-", codec), func(t *testing.T) { test(t, Options{Mode: mode, Codec: codec}) })
		}
	}
}

func TestSeekAnywhereWithATinyDictionary(t *testing.T) {
	eachSetting(t, func(t *testing.T, options Options) {
		options.DictionaryKeys, options.RestartSize, options.SegmentSize = 2, 1500, 3000
		dir, random := simfs.New(1), seeded(1)
		entries := appendRandom(t, mustOpen(t, dir, options), random, max(8, scaled(25)), 300)
		r := outsideReader(t, dir, 0)
		for _, i := range random.Perm(len(entries)) {
			check(t, r.Seek(entries[i].Seq))
			for _, want := range entries[i:min(i+2, len(entries))] {
				got, err := r.Next()
				check(t, err)
				wantEntries(t, []Entry{got}, []Entry{want})
			}
		}
		wantError(t, r.Seek(uint64(len(entries))+2), ErrOutOfRange)
	})
}

func TestSeekReadsLittle(t *testing.T) {
	dir, random := simfs.New(1), seeded(1)
	j := mustOpen(t, dir, Options{Codec: None, RestartSize: 16 << 10, Sync: SyncNever})
	value := text(random, 8<<10)
	for range 2000 {
		mustAppend(t, j, Entry{Value: value})
	}
	before := dir.BytesRead()
	_, err := outsideReader(t, dir, 1900).Next()
	if check(t, err); dir.BytesRead()-before > j.Stats().StoredBytes/8 {
		t.Errorf("a seek read %d of %d bytes", dir.BytesRead()-before, j.Stats().StoredBytes)
	}
}

// The sizes lie around the blocks and windows of the codecs, and the buffers of this package.
func TestSizesAroundEveryBuffer(t *testing.T) {
	source := slices.Concat(noise(seeded(1), 40<<10), bytes.Repeat(text(seeded(1), 20<<10), 210))
	eachSetting(t, func(t *testing.T, options Options) {
		edges := []int{128, maxDictionaryKey, 32 << 10, lz4Window, readAhead, 1 << 20, 2 << 20, keptBuffer}
		if options.Mode == Images || options.Codec == LZMA || options.Codec == ZstdBest {
			edges = edges[:4]
		}
		if testing.Short() {
			edges = edges[:2]
		}
		dir := realDir(t)
		options.Sync = SyncNever
		j, r := mustOpen(t, dir, options), outsideReader(t, dir, 0)
		for _, edge := range edges {
			var want []Entry
			// In a stream, the lengths before a value count too.
			for _, size := range []int{edge - 5, edge - 4, edge - 1, edge, edge + 1} {
				want = append(want, mustAppend(t, j, Entry{Value: source[:size], Image: options.Mode == Images})...)
				want = append(want, mustAppend(t, j, Entry{})...)
				want = append(want, mustAppend(t, j, Entry{Key: source[:min(size, 1000)]}, Entry{})...)
			}
			wantRest(t, r, want)
		}
	})
}

const lz4Window = 64 << 10

func TestWhatEachModeCompresses(t *testing.T) {
	plain := func(n int) []byte { return bytes.Repeat([]byte("ab"), n/2) }
	record := Options{Mode: Record, MinRecordSize: 500, MaxRecordSize: 1000}
	for name, c := range map[string]struct {
		options  Options
		entry    Entry
		verbatim bool
	}{
		"below the lower size": {record, Entry{Value: plain(498)}, true},
		"at the lower size":    {record, Entry{Value: plain(500)}, false},
		"at the upper size":    {record, Entry{Value: plain(1000)}, false},
		"above the upper size": {record, Entry{Value: plain(1002)}, true},
		"noise":                {record, Entry{Value: noise(seeded(1), 800)}, true},
		"no image":             {Options{Mode: Images}, Entry{Value: plain(800)}, true},
		"an image":             {Options{Mode: Images}, Entry{Value: plain(100), Image: true}, false},
		"a stream":             {Options{}, Entry{Value: plain(100)}, false},
	} {
		dir := simfs.New(1)
		wantContent(t, dir, mustAppend(t, mustOpen(t, dir, c.options), c.entry))
		if bytes.Contains(dir.Get(segmentsOf(t, dir)[0].name()), c.entry.Value) != c.verbatim {
			t.Errorf("%s: stored verbatim is not %v", name, c.verbatim)
		}
	}
}

func TestHolesAndRepeatedKeysAndHistoryAreNotStored(t *testing.T) {
	page := noise(seeded(1), 8192)
	for name, c := range map[string]struct {
		options Options
		entry   Entry
	}{
		"hole":    {Options{Codec: None}, Entry{Value: page, Hole: Hole{4, 8184}}},
		"key":     {Options{Codec: None}, Entry{Key: page[:maxDictionaryKey]}},
		"history": {Options{}, Entry{Value: page}},
	} {
		j := mustOpen(t, simfs.New(1), c.options)
		mustAppend(t, j, c.entry)
		before := j.Stats().WrittenBytes
		if mustAppend(t, j, c.entry); j.Stats().WrittenBytes-before > 40 {
			t.Errorf("%s: the entry took %d bytes", name, j.Stats().WrittenBytes-before)
		}
	}
}

func TestTruncateAtEachIndexAndReopen(t *testing.T) {
	all, _, entries := smallJournal(t)
	options := Options{Codec: LZ4, SegmentSize: 450}
	for i := range len(entries) + 1 {
		for _, front := range []bool{true, false} {
			dir := all.with("", nil)
			j, want := mustOpen(t, dir, options), entries[i:]
			if front {
				check(t, j.TruncateFront(uint64(i)+1))
			} else {
				want = entries[:i]
				check(t, j.TruncateBack(uint64(i)))
			}
			dir = dir.AfterPowerCut()
			wantContent(t, dir, want)
			wantContent(t, dir, slices.Concat(want, mustAppend(t, mustOpen(t, dir, options), Entry{Key: []byte("key1")})))
		}
	}
}

func TestReaderLearnsOfTruncation(t *testing.T) {
	j := mustOpen(t, realDir(t), Options{})
	entries := appendRandom(t, j, seeded(1), 5, 100)
	behind, err := j.NewReader(1)
	check(t, err)
	defer behind.Close()
	ahead := outsideReader(t, j.writer.dir, 0)
	wantRest(t, ahead, entries)

	check(t, j.TruncateFront(2))
	check(t, j.TruncateBack(3))
	appendRandom(t, j, seeded(2), 20, 100) // which reuses the numbers that were read
	for _, r := range []*Reader{behind, ahead} {
		_, err = r.Next()
		wantError(t, err, ErrTruncated)
	}
	wantError(t, j.TruncateBack(0), ErrOutOfRange)
	wantError(t, j.TruncateFront(1000), ErrOutOfRange)
}

func TestFollowEnds(t *testing.T) {
	j := mustOpen(t, realDir(t), Options{})
	r, err := j.NewReader(0)
	check(t, err)
	defer r.Close()
	ctx, cancel := context.WithCancel(t.Context())
	go cancel()
	_, err = r.Follow(ctx)
	wantError(t, err, context.Canceled)
	go func() { _ = j.Close() }()
	_, err = r.Follow(t.Context())
	wantError(t, err, ErrClosed)
}

// Readers inside and outside follow several writers, while the front is truncated under them.
func TestConcurrentWritersReadersAndTruncation(t *testing.T) {
	const writers, each = 8, 150
	dir := realDir(t)
	j := mustOpen(t, dir, Options{Sync: SyncInterval, Interval: 1, SegmentSize: 4000, RestartSize: 2000})
	var running sync.WaitGroup
	var appended, read sync.Map // values by number
	agree := func(m *sync.Map, seq uint64, value string) {
		if other, _ := m.LoadOrStore(seq, value); other != value {
			t.Errorf("entry %d is both %q and %q", seq, value, other)
		}
	}
	follow := func(r *Reader) {
		for seq := uint64(0); seq < writers*each; {
			e, err := r.Follow(t.Context())
			if errors.Is(err, ErrTruncated) {
				err = r.Seek(0)
			} else if seq = e.Seq; err == nil {
				agree(&read, seq, string(e.Value))
			}
			if err != nil {
				t.Error(err)
				return
			}
		}
	}
	for range 2 {
		inside, err := j.NewReader(0)
		check(t, err)
		defer inside.Close()
		outside := outsideReader(t, dir, 0)
		running.Go(func() { follow(inside) })
		running.Go(func() { follow(outside) })
	}
	for writer := range writers {
		running.Go(func() {
			for i := range each {
				value := fmt.Sprint("entry ", i, " of writer ", writer)
				seq, err := j.Append(fmt.Append(nil, writer), []byte(value))
				if agree(&appended, seq, value); err == nil && seq%200 == 0 {
					err = j.TruncateFront(seq - 100)
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	running.Wait()
	for seq, value := range read.Range {
		agree(&appended, seq.(uint64), value.(string))
	}
}
