package wal

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/internal/testutil/s3test"
)

// newWALDir returns the pg_wal of a data directory, in which segments are ready.
func newWALDir(t *testing.T, ready ...uint64) string {
	t.Helper()
	walDir := filepath.Join(t.TempDir(), "pg_wal")
	pgtest.Must(t, os.MkdirAll(walDir+"/archive_status", 0o700))
	pgtest.WriteFile(t, walDir+"/../PG_VERSION", nil)
	for _, number := range ready {
		pgtest.WriteFile(t, walDir+"/"+nameOf(1, number), segmentOf(ourCluster, number))
		pgtest.WriteFile(t, walDir+"/archive_status/"+nameOf(1, number)+".ready", nil)
	}
	return walDir
}

func TestPushStoresOnlyReadySegmentsAheadAndChangesNothingInTheDataDirectory(t *testing.T) {
	f, walDir := newFixture(t), newWALDir(t, 0xFFE, 0xFFF, 0x1000)
	pgtest.WriteFile(t, walDir+"/"+nameOf(1, 0x1001), segmentOf(ourCluster, 0x1001)) // still being written
	before := len(pgtest.Files(t, walDir))
	pgtest.Must(t, f.Push(t.Context(), walDir+"/"+nameOf(1, 0xFFE)))
	f.wantObjects(nameOf(1, 0xFFE)+".cinch", nameOf(1, 0xFFF)+".cinch", "000000010000000100000000.cinch")
	if !f.fs.SurvivesPowerCut(f.path(nameOf(1, 0xFFF)+".cinch")) || len(pgtest.Files(t, walDir)) != before {
		t.Errorf("a segment is not durable, or pg_wal has changed: %q", pgtest.Files(t, walDir))
	}

	f = openFixture(t, t.TempDir(), settings{Parallel: 1})
	pgtest.Must(t, f.Push(t.Context(), walDir+"/"+nameOf(1, 0xFFE)))
	f.wantObjects(nameOf(1, 0xFFE) + ".cinch")
}

func TestAReceiptHoldsOnlyForItsFileAndArchive(t *testing.T) {
	f, walDir := newFixture(t), newWALDir(t, 1, 2, 3, 4)
	pgtest.Must(t, f.Push(t.Context(), walDir+"/"+segment1))

	other := openFixture(t, t.TempDir(), settings{CacheDir: f.settings.CacheDir, Parallel: 1})
	pgtest.Must(t, other.Push(t.Context(), walDir+"/"+segment2))
	other.wantFile(segment2, segmentOf(ourCluster, 2))

	pgtest.WriteFile(t, walDir+"/"+nameOf(1, 3), pgtest.FakeSegment{SystemID: ourCluster, LSN: 3 << 20, Size: 1 << 20, Seed: 1}.Bytes())
	wantFailure(t, f.Push(t.Context(), walDir+"/"+nameOf(1, 3)), "differs")

	pgtest.Must(t, os.Remove(f.path(nameOf(1, 4)+".cinch")))
	pgtest.Must(t, f.Push(t.Context(), walDir+"/"+nameOf(1, 4)))
	f.wantFile(nameOf(1, 4), segmentOf(ourCluster, 4))
}

func TestABadSegmentInTheBacklogFailsOnlyItsOwnPush(t *testing.T) {
	for phrase, content := range map[string][]byte{"belongs to": segmentOf(otherCluster, 2), "does not begin like": nil} {
		f, walDir := newFixture(t), newWALDir(t, 1, 2)
		pgtest.WriteFile(t, walDir+"/"+segment2, content)
		pgtest.Must(t, f.Push(t.Context(), walDir+"/"+segment1))
		wantFailure(t, f.Push(t.Context(), walDir+"/"+segment2), phrase)
		f.wantObjects(segment1 + ".cinch")
	}
}

func TestAnUnfitCacheIsNotUsed(t *testing.T) {
	walDir, shared := newWALDir(t, 1, 2), t.TempDir()
	pgtest.Must(t, os.Chmod(shared, 0o777))
	for dir, phrase := range map[string]string{walDir + "/cache": "inside the data directory", walDir + "/../cache": "inside the data directory", shared: "only this user"} {
		f := openFixture(t, t.TempDir(), settings{CacheDir: dir})
		pgtest.Must(t, f.Push(t.Context(), walDir+"/"+segment1))
		f.wantObjects(segment1 + ".cinch")
		wantFailure(t, errors.New(f.log.String()), phrase)
	}
}

func TestBacklogsOnS3(t *testing.T) {
	proxy := s3test.Start(t).NewProxy()
	defer proxy.Close()
	s3test.UseEndpoint(t, proxy.URL)
	f := openFixture(t, "s3://"+s3test.Bucket, settings{FetchOptions: FetchOptions{Prefetch: 3}})
	_, err := f.Bind(t.Context(), ourCluster)
	pgtest.Must(t, err)
	walDir := newWALDir(t, 1, 2, 3, 4)

	// No upload is answered until all four are under way.
	var uploads sync.WaitGroup
	uploads.Add(4)
	proxy.Set(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodPut {
			uploads.Done()
			uploads.Wait()
		}
		server.ServeHTTP(w, r)
	})
	pgtest.Must(t, f.Push(t.Context(), walDir+"/"+segment1))
	proxy.Set(nil)
	dest := walDir + "/RECOVERYXLOG"
	pgtest.Must(t, f.fetchTo(segment1, dest))

	var requests atomic.Int64
	proxy.Set(s3test.Nth(0, &requests, nil))
	for number := uint64(2); number <= 4; number++ {
		pgtest.Must(t, errors.Join(f.Push(t.Context(), walDir+"/"+nameOf(1, number)), f.fetchTo(nameOf(1, number), dest)))
		if !bytes.Equal(pgtest.ReadFile(t, dest), segmentOf(ourCluster, number)) || requests.Load() > 0 {
			t.Errorf("segment %d is wrong, or took %d requests", number, requests.Load())
		}
	}
	if left := pgtest.Files(t, f.settings.CacheDir); len(left) != 1 || !strings.Contains(left[0], "-cursor-") {
		t.Errorf("the cache holds %q, want only the cursor", left)
	}
}

func TestAPushListsNothingOnceTheArchiveIsBound(t *testing.T) {
	f := withSegment1(t)
	f.wrapStore(func(s storage.Store) storage.Store { return unlistable{s} })
	pgtest.Must(t, f.Push(t.Context(), newWALDir(t, 2, 3)+"/"+segment2))
	pgtest.Must(t, f.push(walfile.HistoryOf(2).Text, historyText))
	f.wantFile(nameOf(1, 3), segmentOf(ourCluster, 3))
}

type unlistable struct{ storage.Store }

func (s unlistable) List(ctx context.Context, prefix, after string) iter.Seq2[storage.Object, error] {
	if prefix == "pgcinch.packs/000000010000000/" { // which has a few names, however large the archive is
		return s.Store.List(ctx, prefix, after)
	}
	panic("the whole archive was listed")
}
