package wal

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/cache"
	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/testutil/faultfs"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// recovery fetches segments to one place, as a server does.
type recovery struct {
	*fixture
	dest string
}

// newRecovery returns a recovery from a folder that holds the segments from first to last.
func newRecovery(t *testing.T, config settings, first, last uint64) recovery {
	t.Helper()
	r := recovery{openFixture(t, t.TempDir(), config), newWALDir(t) + "/RECOVERYXLOG"}
	r.fill(1, first, last)
	return r
}

// cached returns the cache's files of a kind, in the order of their segments.
func (r recovery) cached(kind string) []string {
	paths, _ := filepath.Glob(r.settings.CacheDir + "/*-" + kind + "-*")
	return paths
}

func (r recovery) wantSegment(number uint64) {
	r.t.Helper()
	pgtest.Must(r.t, r.fetchTo(nameOf(1, number), r.dest))
	if !bytes.Equal(pgtest.ReadFile(r.t, r.dest), segmentOf(ourCluster, number)) {
		r.t.Fatalf("segment %X is wrong", number)
	}
}

// replay fetches a segment, and checks it and the number of copies that are then cached.
func (r recovery) replay(number uint64, want int) []string {
	r.t.Helper()
	r.wantSegment(number)
	copies := r.cached("copy")
	if len(copies) != want {
		r.t.Fatalf("after segment %X the cache holds %q, want %d copies", number, copies, want)
	}
	return copies
}

// withThreeCopies returns a recovery that has replayed segment 1, and has 2 to 4 in the cache.
func withThreeCopies(t *testing.T) recovery {
	t.Helper()
	r := newRecovery(t, settings{FetchOptions: FetchOptions{Prefetch: 3}}, 1, 6)
	r.replay(1, 3)
	return r
}

// detachAsGoroutines runs each prefetcher after before has returned, on an archive of its own.
func (r recovery) detachAsGoroutines(before func()) *sync.WaitGroup {
	var running sync.WaitGroup
	other := r.with(r.settings)
	r.t.Cleanup(running.Wait)
	r.settings.Detach = func(lock *os.File) error { return r.prefetchAs(other, lock, &running, before) }
	return &running
}

func (r recovery) prefetchAs(other *fixture, lock *os.File, running *sync.WaitGroup, before func()) error {
	fd, err := syscall.Dup(int(lock.Fd()))
	running.Go(func() {
		inherited := os.NewFile(uintptr(fd), "lock")
		defer inherited.Close()
		before()
		_ = other.Prefetch(r.t.Context(), r.dest, inherited) // the tests look at the cache
	})
	return err
}

type remote struct{ storage.Store }

func (remote) Capabilities() storage.Capabilities {
	return storage.Capabilities{Folders: true, Latency: true}
}

func TestFetchesInOrderTakeTheirCopies(t *testing.T) {
	for _, c := range []archive.Codec{archive.Cinch, archive.Gzip, archive.None} {
		r := newRecovery(t, settings{FetchOptions: FetchOptions{Prefetch: 2}, Codec: c}, 0xFFD, 0x1002)
		var copies []string
		for i, want := range []int{2, 1, 0, 2, 1, 0} {
			var next os.FileInfo
			if len(copies) > 0 {
				next, _ = os.Stat(copies[0])
			}
			copies = r.replay(0xFFD+uint64(i), want)
			if got, _ := os.Stat(r.dest); next != nil && !os.SameFile(next, got) || got.Mode() != 0o600 {
				t.Errorf("%s: fetch %d did not take its copy, or has mode %v", c, i, got.Mode())
			}
		}
		// Past the end there is absence, until the segment comes.
		if err := r.fetchTo(nameOf(1, 0x1003), r.dest); !errors.Is(err, ErrAbsent) {
			t.Errorf("got %v, want ErrAbsent", err)
		}
		r.fill(1, 0x1003, 0x1003)
		r.replay(0x1003, 0)
	}
}

func TestUnlessAskedPrefetchingWaitsForTwoFetchesInOrder(t *testing.T) {
	r := newRecovery(t, settings{FetchOptions: FetchOptions{Prefetch: AutoPrefetch}}, 1, 6)
	for _, number := range []uint64{3, 2, 1, 1, 3} {
		r.replay(number, 0)
	}
	r.replay(4, 2)
}

func TestAPrefetcherKeepsTheWindowFilled(t *testing.T) {
	r := newRecovery(t, settings{FetchOptions: FetchOptions{Prefetch: 4}}, 1, 9)
	running := r.detachAsGoroutines(func() {})
	for i, want := range []int{4, 3, 4, 3, 4, 3, 2, 1, 0} {
		r.wantSegment(1 + uint64(i))
		if running.Wait(); len(r.cached("copy")) != want {
			t.Fatalf("after segment %d the cache holds %q, want %d copies", 1+i, r.cached("copy"), want)
		}
	}
}

func TestFetchesWaitForThePrefetcherAndDecodeNothingTwice(t *testing.T) {
	r := newRecovery(t, settings{FetchOptions: FetchOptions{Prefetch: 8}}, 1, 9)
	r.detachAsGoroutines(func() { time.Sleep(20 * time.Millisecond) })
	r.wantSegment(1)
	r.core.BeforeCoding = func() { t.Error("a fetch decoded its own segment") }
	for number := uint64(2); number <= 9; number++ {
		r.wantSegment(number)
	}
}

func TestAPrefetcherWhoseRecoveryHasMovedAwayAddsNothing(t *testing.T) {
	r, release := newRecovery(t, settings{FetchOptions: FetchOptions{Prefetch: 3}}, 1, 6), make(chan struct{})
	running := r.detachAsGoroutines(func() { <-release })
	r.wantSegment(1)
	r.wantSegment(6)
	close(release)
	if running.Wait(); len(r.cached("copy")) > 0 {
		t.Errorf("the cache holds %q", r.cached("copy"))
	}
}

func TestWithoutAProcessOfItsOwnAFetchPrefetchesItself(t *testing.T) {
	r := newRecovery(t, settings{FetchOptions: FetchOptions{Prefetch: 2, Detach: func(*os.File) error { return syscall.EAGAIN }}}, 1, 3)
	r.replay(1, 2)

	r.settings.Detach = func(*os.File) error { t.Error("a postmaster that is process 1 got a child"); return nil }
	pgtest.WriteFile(t, filepath.Dir(r.dest)+"/../postmaster.pid", []byte("1\n/var/lib/postgresql/data\n"))
	r.replay(1, 2)
	r.replay(2, 1)
	r.replay(3, 0)
}

func TestAnEncryptedSegmentIsNeverCachedInTheClear(t *testing.T) {
	r := newRecovery(t, settings{FetchOptions: FetchOptions{Prefetch: 2}, Keys: newKeyPair(t).both}, 1, 5)
	for i, want := range []int{2, 1, 0, 1} {
		for _, path := range r.replay(1+uint64(i), want) {
			if !bytes.HasPrefix(pgtest.ReadFile(t, path), []byte("age-encryption.org/")) {
				t.Errorf("%s is not encrypted", path)
			}
		}
	}
}

func TestADamagedOrExpiredCopyIsNotServed(t *testing.T) {
	edit := func(change func([]byte) []byte) func(string) {
		return func(path string) { pgtest.WriteFile(t, path, change(pgtest.ReadFile(t, path))) }
	}
	for _, keys := range []seal.Keys{{}, newKeyPair(t).both} {
		for _, spoil := range []func(path string){
			edit(func(b []byte) []byte { return b[:len(b)-1] }),
			edit(func([]byte) []byte { return nil }),
			edit(func(b []byte) []byte { b[len(b)/2] ^= 1; return b }),
			edit(func(b []byte) []byte { clear(b); return b }), // as a power cut leaves it
			func(path string) { pgtest.Must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-cache.Life))) },
		} {
			r := newRecovery(t, settings{FetchOptions: FetchOptions{Prefetch: 3}, Keys: keys}, 1, 5)
			r.wrapStore(func(s storage.Store) storage.Store { return remote{s} })
			spoil(r.replay(1, 3)[0])
			r.replay(2, 3) // from the archive, which fills the cache anew
		}
	}
}

func TestACopyHidesNoChangeToAFolder(t *testing.T) {
	second := segment2 + ".cinch"
	for phrase, change := range map[string]func(r recovery) error{
		"cannot be restored": func(r recovery) error { return os.Truncate(r.path(second), 100) },
		"is missing from the archive": func(r recovery) error {
			r.age(time.Hour, nameOf(1, 3))
			return os.Remove(r.path(second))
		},
		"belongs to": func(r recovery) error {
			return os.WriteFile(r.path(archive.ClusterMarker), fmt.Appendf(nil, "system identifier 2\ncrc32 %08x\n", crc32.ChecksumIEEE([]byte("system identifier 2\n"))), 0o600)
		},
	} {
		r := withThreeCopies(t)
		pgtest.Must(t, change(r))
		if err := r.fetchTo(segment2, r.dest); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got %v, want %q", err, phrase)
		}
	}
}

func TestABadSegmentAheadFailsOnlyItsOwnFetch(t *testing.T) {
	r := newRecovery(t, settings{FetchOptions: FetchOptions{Prefetch: 3}}, 1, 3)
	pgtest.Must(t, os.Truncate(r.path(nameOf(1, 3)+".cinch"), 100))
	r.replay(1, 1)
	r.replay(2, 0)
	wantFailure(t, r.fetchTo(nameOf(1, 3), r.dest), "cannot be restored")
}

func TestACacheOnAnotherFileSystemIsCopiedFrom(t *testing.T) {
	r, crossed := withThreeCopies(t), false
	r.fs.Fault = func(op faultfs.Op, path string) error {
		if op != faultfs.Rename || path != r.dest || crossed {
			return nil
		}
		crossed = true
		return syscall.EXDEV
	}
	r.replay(2, 2) // a fetch from the archive would have filled it anew
}

func TestAFullCacheCostsOnlyTime(t *testing.T) {
	r := newRecovery(t, settings{FetchOptions: FetchOptions{Prefetch: 3}}, 1, 4)
	r.fs.Fault = func(op faultfs.Op, path string) error {
		if op == faultfs.Write && strings.HasPrefix(path, r.settings.CacheDir) {
			return syscall.ENOSPC
		}
		return nil
	}
	for number := range uint64(4) {
		r.replay(1+number, 0)
	}
	if drafts := r.cached("draft"); len(drafts) > 0 {
		t.Errorf("the cache still holds %q", drafts)
	}
}

func TestAKilledPrefetchersDraftsGoWithTheNextFetch(t *testing.T) {
	r := newRecovery(t, settings{FetchOptions: FetchOptions{Prefetch: 1}}, 1, 2)
	r.fs.Fault = func(op faultfs.Op, path string) error {
		if op == faultfs.Remove || op == faultfs.Rename && strings.Contains(path, "-copy-") {
			return syscall.EIO
		}
		return nil
	}
	r.replay(1, 0)
	left := r.cached("draft")
	r.fs.Fault = nil
	if r.replay(2, 0); len(left) != 1 || len(r.cached("draft")) > 0 {
		t.Errorf("the drafts were %q, and are %q", left, r.cached("draft"))
	}
}

func TestAskingForAHistoryFileEmptiesTheCache(t *testing.T) {
	r := withThreeCopies(t)
	if err := r.fetchTo(history, r.dest); !errors.Is(err, ErrAbsent) || len(pgtest.Files(t, r.settings.CacheDir)) > 0 {
		t.Errorf("got %v, and the cache holds %q", err, pgtest.Files(t, r.settings.CacheDir))
	}
}
