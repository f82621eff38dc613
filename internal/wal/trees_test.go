package wal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/compress/frame"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func snappyOf(t *testing.T, content []byte) []byte {
	var stored bytes.Buffer
	w := s2.NewWriter(&stored, s2.WriterSnappyCompat())
	_, err := w.Write(content)
	pgtest.Must(t, errors.Join(err, w.Close()))
	return stored.Bytes()
}

func TestOtherToolsTreesAreReadInPlace(t *testing.T) {
	pgtest.Need(t, "zstd", "lz4")
	historyText := []byte("1\t0/300000\tno recovery target specified\n")
	const folder = "0000000100000000/"
	sum := "-" + strings.Repeat("5a", 20)
	zstd := func(number uint64) []byte { return filter(t, "zstd", segmentOf(ourCluster, number)) }
	for name, tree := range map[string]map[string][]byte{
		"pgBackRest": {folder + segment1 + sum + ".zst": zstd(1), folder + segment2 + sum: segmentOf(ourCluster, 2), history: historyText},
		"Barman":     {folder + segment1: zstd(1), folder + segment2: snappyOf(t, segmentOf(ourCluster, 2)), history: snappyOf(t, historyText), "xlog.db": nil},
		"WAL-G": {
			segment1 + ".zst": zstd(1), segment2 + ".lz4": filter(t, "lz4", segmentOf(ourCluster, 2)), history + ".lz4": filter(t, "lz4", historyText),
			segment1 + ".json": []byte("{}"), nameOf(1, 3) + ".json": []byte("{}"), segment1 + "_delta.lz4": nil,
		},
	} {
		t.Run(name, func(t *testing.T) {
			above := newFixture(t)
			for object, content := range tree {
				path := filepath.Join(above.dir, "archive/main/17-1", object)
				pgtest.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
				pgtest.WriteFile(t, path, content)
			}
			_, err := above.Convert(t.Context(), false)
			wantFailure(t, err, "name that folder: "+above.dir+"/archive/main/17-1")

			f := openFixture(t, above.dir+"/archive/main/17-1", settings{})
			for range 2 {
				f.wantFile(segment1, segmentOf(ourCluster, 1))
				f.wantFile(segment2, segmentOf(ourCluster, 2))
				f.wantFile(history, historyText)
				f.wantAbsent(nameOf(1, 3))
				outcome, err := f.Verify(t.Context())
				wantOutcome(t, outcome, err, 3)
				outcome, err = f.Convert(t.Context(), false)
				wantOutcome(t, outcome, err, outcome.Files)
			}
			if all, err := f.List(t.Context()); err != nil || fmt.Sprint(all.Codecs) != "map[cinch:3]" {
				t.Errorf("listed %+v, %v", all, err)
			}

			above.fill(1, 1, 1)
			above.convert(settings{}, false, 0, "17-1 holds WAL that no recovery finds")
		})
	}
}

func TestAHistoryFileInAnUnknownCompressionIsNotServed(t *testing.T) {
	f := withSegment1(t)
	pgtest.WriteFile(t, f.path(history), append([]byte{0x8B, 0x14, 0x80}, historyText...)) // as Brotli stores it
	_, err := f.fetch(history)
	wantFailure(t, err, "neither text nor")
}

// withFlatLayout returns an archive as the first release leaves it.
func withFlatLayout(t *testing.T) *fixture {
	t.Helper()
	f := newFixture(t)
	pgtest.WriteFile(t, f.path(archive.LayoutMarker), []byte("pgcinch archive, layout 1\n"))
	f.fill(1, 0xFFF, 0x1000)
	return f
}

func TestUpgradeWithAFaultAtEachStep(t *testing.T) {
	for _, hasNoReplace := range []bool{true, false} {
		for step := 1; ; step++ {
			f := withFlatLayout(t)
			f.core.Parallel = 1
			calls := f.failFrom(step, 1000, hasNoReplace)
			_, err := f.Upgrade(t.Context())
			f.fs.Fault = nil
			f.wantFile(nameOf(1, 0xFFF), segmentOf(ourCluster, 0xFFF))
			f.wantFile(nameOf(1, 0x1000), segmentOf(ourCluster, 0x1000))
			f.wantAbsent(nameOf(1, 0x1001))
			done, again := f.Upgrade(t.Context())
			pgtest.Must(t, again)
			files := slices.DeleteFunc(pgtest.Files(t, f.dir), func(name string) bool { return name[0] == '.' })
			if !slices.Equal(files, []string{nested(nameOf(1, 0xFFF) + ".cinch"), nested(nameOf(1, 0x1000) + ".cinch"), archive.LayoutMarker, archive.ClusterMarker}) {
				t.Fatalf("step %d: %+v leaves %q", step, done, files)
			}
			if *calls < step {
				pgtest.Must(t, err)
				break
			}
		}
	}
}

// counted counts the names that a store lists.
type counted struct {
	storage.Store
	names *int
}

func (s counted) List(ctx context.Context, prefix, after string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		for object, err := range s.Store.List(ctx, prefix, after) {
			if *s.names++; !yield(object, err) {
				return
			}
		}
	}
}

func TestAbsenceReadsOnlyTheTopAndOneFolder(t *testing.T) {
	f, names := newFixture(t), 0
	for _, number := range []uint64{0x1001, 0x2001, 0x3001} {
		f.fill(1, number, number)
		for i := range uint64(50) {
			pgtest.WriteFile(t, f.path(nameOf(1, number+1+i)+".cinch"), nil)
		}
	}
	f.wrapStore(func(s storage.Store) storage.Store { return counted{s, &names} })
	if f.wantAbsent(nameOf(1, 0x3100)); names > 60 {
		t.Errorf("%d names were read", names)
	}
}

func TestAStandbyWaitsForAFileThatAnotherToolIsWriting(t *testing.T) {
	f, dest := withSegment1(t), newServerDir(t, ourCluster, "standby.signal")+"/RECOVERYXLOG"
	for _, object := range []string{segment2 + "-" + strings.Repeat("5a", 20) + ".gz.pgbackrest.tmp", segment2} {
		pgtest.WriteFile(t, f.path(object), segmentOf(ourCluster, 2)[:5000])
		if err := f.fetchTo(segment2, dest); !errors.Is(err, ErrAbsent) {
			t.Errorf("%s: got %v, want ErrAbsent", object, err)
		}
	}
	pgtest.Must(t, os.Chtimes(f.path(segment2), time.Time{}, time.Now().Add(-gapWait)))
	wantFailure(t, f.fetchTo(segment2, dest), "has 5000 bytes")
}

func TestOnlyTheNewerLayoutGetsTheNewerKindOfFrame(t *testing.T) {
	t.Parallel()
	from, to := withFlatLayout(t), withFlatLayout(t)
	pushAndGetKind := func(name string, segment []byte) frame.Kind {
		segment[len(segment)-1] = 1 // or it would count as nearly empty, and be stored as zstd
		pgtest.Must(t, from.push(name, segment))
		parsed, _ := walfile.ParseAnyCase(name)
		found, err := from.index.Lookup(t.Context(), parsed)
		pgtest.Must(t, err)
		var f frame.Frame
		pgtest.Must(t, frame.NewReader(bytes.NewReader(pgtest.ReadFile(t, from.dir+"/"+found.Entries[0].Object))).Next(&f))
		return f.Kind
	}
	before := pushAndGetKind(nameOf(1, 0x1001), segmentOf(ourCluster, 0x1001))
	copier, err := NewCopier(t.Context(), from.Archive, to.Archive, false)
	pgtest.Must(t, err)
	pgtest.Must(t, copier.CopyAll(t.Context(), &Copied{}))
	_, err = from.Upgrade(t.Context())
	pgtest.Must(t, err)
	if after := pushAndGetKind(nameOf(1, 0x1002), segmentOf(ourCluster, 0x1002)); before != frame.WAL || after != frame.WAL2 {
		t.Errorf("the kind is %d before the upgrade, and %d after it", before, after)
	}
	var done Copied
	if _, err := copier.CopyNext(t.Context(), &done); !errors.Is(err, ErrOlderLayout) || done.Files > 0 {
		t.Errorf("a copy to the older layout gives %v after %d files", err, done.Files)
	}
}
