package journal

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/pgcinch/pgcinch/internal/testutil/simfs"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(victimVariable); dir != "" {
		appendUntilKilled(dir, SyncPolicy(os.Args[1]))
	}
	goleak.VerifyTestMain(m)
}

func TestSecondWriterIsKeptOut(t *testing.T) {
	dir := t.TempDir()
	j, err := Open(dir, Options{})
	check(t, err)
	_, err = Verify(dir) // which opens and closes the locked file
	check(t, err)
	_, err = Open(dir, Options{})
	wantError(t, err, ErrLocked)

	check(t, os.Remove(filepath.Join(dir, lockName)))
	_, err = Open(dir, Options{})
	wantError(t, err, ErrLocked)

	check(t, j.Close())
	j, err = Open(dir, Options{})
	check(t, err)
	check(t, j.Close())
}

func TestFolders(t *testing.T) {
	t.Chdir(t.TempDir())
	_, err := OpenReader("a/b", 0)
	wantError(t, err, fs.ErrNotExist)
	_, err = Verify(".")
	wantError(t, err, fs.ErrNotExist)
	if _, err := Open("", Options{}); err == nil {
		t.Error("an empty name was opened")
	}

	j, err := Open("a/b/", Options{SegmentSize: 1})
	check(t, err)
	check(t, os.WriteFile("a/b/1-1.seg", []byte("not ours"), 0o600))
	t.Chdir("a")
	want := appendRandom(t, j, seeded(1), 3, 100)
	check(t, j.TruncateFront(2))
	check(t, j.Close())
	r, err := OpenReader("b", 0)
	check(t, err)
	defer r.Close()
	wantRest(t, r, want[1:])
	for _, name := range []string{"b", "b/1-1.seg", "b/" + stateName} {
		if info, err := os.Stat(name); err != nil || info.Mode()&0o077 != 0 {
			t.Errorf("%s is not there and private: %v, %v", name, info, err)
		}
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	for phrase, options := range map[string]Options{
		"zstd-best": {Codec: "brotli"},
		"record":    {Mode: "block"},
		"interval":  {Sync: "sometimes"},
		"negative":  {SegmentSize: -1},
		"above":     {MinRecordSize: 10, MaxRecordSize: 5},
		"65535":     {DictionaryKeys: 65536},
	} {
		dir := filepath.Join(t.TempDir(), "new")
		if _, err := Open(dir, options); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("%+v gave the error %v, want one with %q", options, err, phrase)
		}
		_, err := os.Stat(dir)
		wantError(t, err, fs.ErrNotExist)
	}
}

func TestBadEntriesAreRefused(t *testing.T) {
	dir := simfs.New(1)
	j := mustOpen(t, dir, Options{SegmentSize: 1000})
	huge := make([]byte, MaxEntrySize) // never touched
	_, err := j.Append([]byte("k"), huge)
	wantError(t, err, ErrTooLarge)
	_, err = j.AppendBatch([]Entry{{Value: huge}, {Value: huge}, {Value: huge}, {Value: huge}})
	wantError(t, err, ErrTooLarge)
	for _, hole := range []Hole{{-1, 1}, {0, -1}, {3, 2}, {5, 0}, {1 << 62, 1 << 62}} {
		if _, err := j.AppendBatch([]Entry{{}, {Value: []byte("page"), Hole: hole}}); err == nil {
			t.Errorf("the hole %v was accepted", hole)
		}
	}
	if seq, err := j.AppendBatch(nil); seq != 0 || err != nil {
		t.Errorf("an empty batch gave %d, %v", seq, err)
	}
	wantContent(t, dir, mustAppend(t, j, Entry{Value: []byte("fine")}))
}

func heapInUse() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestLargestEntryIsStoredAndForgotten(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs a gigabyte")
	}
	dir := realDir(t)
	j := mustOpen(t, dir, Options{Codec: ZstdFastest})
	r := outsideReader(t, dir, 0)
	before := heapInUse()
	for _, value := range [][]byte{bytes.Repeat(noise(seeded(1), 1<<16), MaxEntrySize>>16), []byte("small")} {
		want := mustAppend(t, j, Entry{Value: value})
		got, err := r.Next()
		check(t, err)
		wantEntries(t, []Entry{got}, want)
	}
	if grown := heapInUse() - before; grown > 32<<20 {
		t.Errorf("the writer and the reader still hold %d bytes", grown)
	}
}

func TestMemoryDoesNotGrowWithTheJournal(t *testing.T) {
	dir := realDir(t)
	j := mustOpen(t, dir, Options{Sync: SyncNever, Codec: LZ4, RestartSize: 256 << 10, SegmentSize: 1 << 20})
	r := outsideReader(t, dir, 0)
	batch := make([]Entry, 100)
	heapAfter := func(entries int) int64 {
		for n := 0; n < entries; n += len(batch) {
			for i := range batch {
				batch[i].Key = fmt.Append(nil, "a key that never returns ", entries, n, i)
			}
			wantRest(t, r, mustAppend(t, j, batch...))
		}
		return heapInUse()
	}
	if early, late := heapAfter(20_000), heapAfter(scaled(500_000)); late-early > 300<<10 {
		t.Errorf("the heap grew from %d to %d bytes", early, late)
	}
}

func TestClosedJournalRefusesEverything(t *testing.T) {
	j := mustOpen(t, realDir(t), Options{Sync: SyncInterval})
	check(t, j.Close())
	_, appendErr := j.Append(nil, nil)
	_, readerErr := j.NewReader(0)
	for _, err := range []error{appendErr, readerErr, j.Sync(), j.TruncateFront(1), j.TruncateBack(0), j.Close()} {
		wantError(t, err, ErrClosed)
	}
}

func TestStats(t *testing.T) {
	dir := realDir(t)
	j := mustOpen(t, dir, Options{Sync: SyncNever, SegmentSize: 500})
	if s := j.Stats(); s != (Stats{First: 1, Segments: 1, StoredBytes: headerSize}) {
		t.Errorf("a new journal has %+v", s)
	}
	entries := appendRandom(t, j, seeded(1), 20, 300)
	var size int64
	for _, e := range entries {
		size += int64(len(e.Key) + len(e.Value))
	}
	s := j.Stats()
	check(t, j.Close())
	var stored int64
	files := segmentsOf(t, dir)
	for _, file := range files {
		stored += file.size
	}
	want := Stats{
		First: 1, Last: uint64(len(entries)), Synced: files[len(files)-1].first - 1, Segments: len(files), StoredBytes: stored,
		Commits: 20, Syncs: int64(len(files) - 1), AppendedBytes: size, WrittenBytes: stored - int64(len(files))*headerSize,
	}
	if s != want || len(files) < 3 {
		t.Errorf("got  %+v\nwant %+v", s, want)
	}
	report, err := verify(dir)
	check(t, err)
	if report.Contents != (Contents{int64(len(entries)), 20, size, stored}) || len(report.Segments) != len(files) {
		t.Errorf("Verify reports %+v", report)
	}
}

// A synchronous standby counts on this: each commit is one write to the segment,
// which seldom has to grow, and one sync.
func TestCommitCostsOneSync(t *testing.T) {
	for _, policy := range []SyncPolicy{SyncAlways, SyncNever} {
		dir := simfs.New(1)
		j := mustOpen(t, dir, Options{Sync: policy})
		var calls []string
		dir.Fault = func(op simfs.Op, name string) error {
			if name != stateName || op != simfs.Write {
				calls = append(calls, string(op))
			}
			return nil
		}
		for range 100 {
			mustAppend(t, j, Entry{Value: []byte("commit")})
			check(t, j.Sync())
		}
		if got := strings.Join(calls, " "); got != "write"+strings.Repeat(" write sync", 100) {
			t.Errorf("%s: the calls were %s", policy, got)
		}
		if size := segmentsOf(t, dir)[0].size; size < minPadding {
			t.Errorf("%s: the tail has only %d bytes", policy, size)
		}
	}
}

// await polls for what other goroutines will do.
func await(condition func() bool) {
	for !condition() {
		time.Sleep(time.Millisecond)
	}
}

// Appends that arrive during a sync share the next one, and its fate.
func TestGroupCommit(t *testing.T) {
	for _, fate := range []error{nil, fs.ErrInvalid} {
		dir := simfs.New(1)
		j := mustOpen(t, dir, Options{SegmentSize: 10_000})
		const latecomers = 31
		var writers sync.WaitGroup
		syncs := 0
		dir.Fault = func(op simfs.Op, _ string) error {
			if op != simfs.Sync {
				return nil
			}
			if syncs++; syncs == 2 {
				return fate
			} else if syncs > 2 {
				return nil
			}
			for range latecomers {
				writers.Go(func() {
					if _, err := j.Append(nil, []byte("late")); !errors.Is(err, fate) {
						t.Errorf("got the error %v, want %v", err, fate)
					}
				})
			}
			await(func() bool {
				j.mu.Lock()
				defer j.mu.Unlock()
				return j.forming != nil && len(j.forming.entries) == latecomers
			})
			return nil
		}
		mustAppend(t, j, Entry{Value: []byte("first")})
		writers.Wait()
		if s := j.Stats(); fate == nil && (s.Last != 1+latecomers || s.Syncs != 2) || fate != nil && s.Last != 1 {
			t.Errorf("with the error %v: %+v", fate, s)
		}
	}
}

func TestIntervalSyncsWithoutHoldingAppendsUp(t *testing.T) {
	dir := simfs.New(1)
	var mu sync.Mutex
	var gate chan struct{} // if set, the next sync announces itself on it, and waits for it
	dir.Fault = func(op simfs.Op, _ string) error {
		if op != simfs.Sync {
			return nil
		}
		mu.Lock()
		g := gate
		gate = nil
		mu.Unlock()
		if g == nil {
			return nil
		}
		g <- struct{}{}
		<-g
		return fs.ErrInvalid
	}
	j := mustOpen(t, dir, Options{Sync: SyncInterval, Interval: time.Millisecond, SegmentSize: 10_000})
	g := make(chan struct{})
	mu.Lock()
	gate = g
	mu.Unlock()

	want := appendRandom(t, j, seeded(1), 1, 500)
	<-g
	want = append(want, appendRandom(t, j, seeded(2), 5, 500)...)
	close(g) // and the sync fails
	await(func() bool { return j.Stats().Synced == uint64(len(want)) })
	wantContent(t, dir.AfterPowerCut(), want)
}
