package wal

import (
	"bytes"
	"cmp"
	"errors"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/storage/location"
	"github.com/pgcinch/pgcinch/internal/storage/s3"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/testutil/faultfs"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/internal/testutil/s3test"
	"github.com/pgcinch/pgcinch/internal/wal/index"
)

const (
	ourCluster, otherCluster = 7000000000000000001, 7000000000000000002

	segment1 = "000000010000000000000001"
	segment2 = "000000010000000000000002"
	history  = "00000002.history"
)

var historyText = []byte("1\t0/3000000\tno recovery target specified\n")

// segmentOf returns a cluster's 1 MiB segment with the given number.
func segmentOf(systemID, number uint64) []byte {
	return pgtest.FakeSegment{SystemID: systemID, LSN: number << 20, Size: 1 << 20}.Bytes()
}

// settings are all that a test may set.
type settings struct {
	FetchOptions
	Codec    archive.Codec
	Keys     seal.Keys
	Parallel int
	CacheDir string
	S3       s3.Options
}

type fixture struct {
	*Archive
	settings settings
	t        *testing.T
	dir      string
	fs       *faultfs.FS
	log      bytes.Buffer
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	return openFixture(t, t.TempDir(), settings{})
}

func openFixture(t *testing.T, url string, s settings) *fixture {
	t.Helper()
	if s.S3 == (s3.Options{}) {
		s.S3.RetryFor = s3.DefaultRetryFor
	}
	s.CacheDir = cmp.Or(s.CacheDir, filepath.Join(t.TempDir(), "cache"))
	f := &fixture{t: t, settings: s, fs: &faultfs.FS{}}
	disk := durable.NewDisk(f.fs)
	store, err := location.Open(t.Context(), url, location.Options{Disk: disk, S3: s.S3})
	pgtest.Must(t, err)
	t.Cleanup(func() { pgtest.Must(t, store.Close()) })
	core := archive.New(store, archive.Config{Log: slog.New(slog.NewTextHandler(&f.log, nil)), Keys: s.Keys, Parallel: s.Parallel})
	f.Archive, f.dir = New(core, Config{Disk: disk, Codec: s.Codec, CacheDir: s.CacheDir}), store.Path("")
	return f
}

// wrapStore puts another store in the place of the archive's.
func (f *fixture) wrapStore(wrap func(storage.Store) storage.Store) {
	f.core.Store = wrap(f.core.Store)
	f.index.Store = f.core.Store
}

func (f *fixture) fetchTo(name, dest string) error {
	return f.Fetch(f.t.Context(), name, dest, f.settings.FetchOptions)
}

// age makes stored files older.
func (f *fixture) age(by time.Duration, names ...string) {
	f.t.Helper()
	for _, name := range names {
		pgtest.Must(f.t, os.Chtimes(f.path(name+".cinch"), time.Time{}, time.Now().Add(-by)))
	}
}

// nested returns where the newest layout has an object that the first would have at the top.
func nested(object string) string {
	if e, ok := index.Parse(object); ok && e.Codec == archive.Cinch && e.Name.HoldsWAL() {
		return object[:16] + "/" + object
	}
	return object
}

// with returns the same archive under another configuration.
func (f *fixture) with(config settings) *fixture {
	f.t.Helper()
	return openFixture(f.t, f.dir, config)
}

// onEachStore runs a test on an empty folder, and on an empty prefix in S3.
func onEachStore(t *testing.T, test func(t *testing.T, f *fixture)) {
	t.Run("folder", func(t *testing.T) { test(t, newFixture(t)) })
	t.Run("S3", func(t *testing.T) {
		s3test.Start(t)
		test(t, openFixture(t, "s3://"+s3test.Bucket+"/main", settings{}))
	})
}

// nameOf names a 1 MiB segment.
func nameOf(timeline uint32, number uint64) string {
	return walfile.SegmentAt(timeline, walfile.LSN(number<<20), 1<<20).Text
}

// fill pushes ourCluster's segments from first to last.
func (f *fixture) fill(timeline uint32, first, last uint64) {
	f.t.Helper()
	for number := first; number <= last; number++ {
		pgtest.Must(f.t, f.push(nameOf(timeline, number), segmentOf(ourCluster, number)))
	}
}

// wantObjects checks all that the store holds but for our own notes.
func (f *fixture) wantObjects(want ...string) {
	f.t.Helper()
	var got []string
	for object, err := range f.index.Objects(f.t.Context()) {
		if pgtest.Must(f.t, err); !strings.HasPrefix(object.Name, "pgcinch.") {
			got = append(got, path.Base(object.Name))
		}
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		f.t.Errorf("the archive holds %q, want %q", got, want)
	}
}

// withSegment1 returns an archive that is bound to ourCluster.
func withSegment1(t *testing.T) *fixture {
	t.Helper()
	f := newFixture(t)
	pgtest.Must(t, f.push(segment1, segmentOf(ourCluster, 1)))
	return f
}

func (f *fixture) path(entry string) string { return filepath.Join(f.dir, nested(entry)) }

func (f *fixture) push(name string, content []byte) error {
	file := filepath.Join(f.t.TempDir(), name)
	return errors.Join(os.WriteFile(file, content, 0o600), f.Push(f.t.Context(), file))
}

// fetch also makes sure that a failure leaves nothing behind.
func (f *fixture) fetch(name string) ([]byte, error) {
	f.t.Helper()
	dir := f.t.TempDir()
	dest := filepath.Join(dir, "RECOVERYXLOG")
	if err := f.fetchTo(name, dest); err != nil {
		if left := pgtest.Files(f.t, dir); len(left) > 0 {
			f.t.Errorf("a failed fetch left %q", left)
		}
		return nil, err
	}
	defer os.Remove(dest)
	return os.ReadFile(dest)
}

func (f *fixture) wantFile(name string, want []byte) {
	f.t.Helper()
	if got, err := f.fetch(name); err != nil || !bytes.Equal(got, want) {
		f.t.Errorf("fetch %s: got %d bytes, %v; want the %d that were pushed", name, len(got), err, len(want))
	}
}

func (f *fixture) wantAbsent(name string) {
	f.t.Helper()
	if _, err := f.fetch(name); !errors.Is(err, ErrAbsent) {
		f.t.Errorf("fetch %s: got %v, want ErrAbsent", name, err)
	}
}

// wantFailure demands an error that is not absence, and that holds the phrases.
func wantFailure(t *testing.T, err error, phrases ...string) {
	t.Helper()
	if err == nil || errors.Is(err, ErrAbsent) {
		t.Fatalf("got %v, want a failure", err)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("%q is missing from: %v", phrase, err)
		}
	}
}

func TestEveryKindOfFileRoundTripsAndIsPrivate(t *testing.T) {
	future := segmentOf(ourCluster, 2)
	future[0], future[1], future[37] = 0x99, 0xD2, 0x80 // an unknown magic, and 32 KiB pages
	files := map[string][]byte{
		segment1:                      segmentOf(ourCluster, 1),
		segment1 + ".partial":         pgtest.FakeSegment{SystemID: ourCluster, LSN: 1 << 20, Size: 1 << 20, Seed: 1}.Bytes(),
		segment1 + ".00000028.backup": []byte("START WAL LOCATION: 0/100028\nLABEL: d\xe9j\xe0 vu\n"),
		segment2:                      future,
		"000000020000000000000001":    segmentOf(ourCluster, 1), // its header says timeline 1
		"000000010000000000000FFF":    segmentOf(ourCluster, 0xFFF),
		"000000010000000100000000":    segmentOf(ourCluster, 0x1000),
		history:                       historyText,
		"00000003.history":            {},
	}
	f := newFixture(t)
	for name, content := range files {
		pgtest.Must(t, f.push(name, content))
	}
	for name, content := range files {
		f.wantFile(name, content)
	}
	for _, entry := range pgtest.Files(t, f.dir) {
		info, err := os.Stat(filepath.Join(f.dir, entry))
		pgtest.Must(t, err)
		if info.Mode() != 0o600 {
			t.Errorf("%s has mode %v", entry, info.Mode())
		}
	}
	if f.log.Len() > 0 {
		t.Errorf("unexpected warning: %s", &f.log)
	}
}

// Archives outlive releases, so this content must never change.
func TestLayoutIsFrozen(t *testing.T) {
	f := withSegment1(t)
	if got, want := strings.Join(pgtest.Files(t, f.dir), " "), "0000000100000000/"+segment1+".cinch pgcinch.archive pgcinch.cluster"; got != want {
		t.Errorf("the folder holds %s, want %s", got, want)
	}
	got := string(pgtest.ReadFile(t, f.path(archive.LayoutMarker))) + string(pgtest.ReadFile(t, f.path(archive.ClusterMarker)))
	if want := "pgcinch archive, layout 2\nsystem identifier 7000000000000000001\ncrc32 0e8336c5\n"; got != want {
		t.Errorf("the markers hold %q, want %q", got, want)
	}
}

func TestNamesThatPostgreSQLNeverArchivesAreRefused(t *testing.T) {
	f := withSegment1(t)
	for _, name := range []string{
		"%f", "RECOVERYXLOG", segment1[1:], segment1 + "0", segment1 + ".cinch", "00000001000000000000000a",
		"XXXXXXXX.history", "2.history", segment1 + ".backup", archive.ClusterMarker,
	} {
		wantFailure(t, f.push(name, historyText), "is not the name")
		_, err := f.fetch(name)
		wantFailure(t, err, "is not the name")
	}
	_, err := f.fetch("pg_wal/" + segment1)
	wantFailure(t, err, "is not the name")
}
