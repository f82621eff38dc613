package wal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/testutil/faultfs"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestRepeatedPush(t *testing.T) {
	otherSegment := segmentOf(ourCluster, 1)
	otherSegment[len(otherSegment)-1]++
	for name, versions := range map[string][][]byte{
		segment1: {segmentOf(ourCluster, 1), otherSegment},
		history:  {historyText, historyText[:10], slices.Concat(historyText, historyText), {}},
	} {
		f := newFixture(t)
		pgtest.Must(t, f.push(name, versions[0]))
		stored := pgtest.ReadFile(t, f.path(name+".cinch"))

		f = f.with(settings{Codec: archive.Zstd}) // the original bytes count, not the stored ones
		pgtest.Must(t, f.push(name, versions[0]))
		for _, other := range versions[1:] {
			wantFailure(t, f.push(name, other), name, "differs", "stored copy is kept")
		}
		if !bytes.Equal(pgtest.ReadFile(t, f.path(name+".cinch")), stored) {
			t.Errorf("%s was changed", name)
		}
	}
}

func TestRepeatedPushOverADamagedCopySaysWhatToDo(t *testing.T) {
	f := withSegment1(t)
	stored := f.path(segment1 + ".cinch")
	pgtest.Must(t, os.Truncate(stored, 30))
	wantFailure(t, f.push(segment1, segmentOf(ourCluster, 1)), stored, "move it out of the archive")

	pgtest.Must(t, os.Remove(stored))
	pgtest.Must(t, f.push(segment1, segmentOf(ourCluster, 1)))
	f.wantFile(segment1, segmentOf(ourCluster, 1))
}

func TestPushRefusesWhatFetchWouldRefuse(t *testing.T) {
	good := segmentOf(ourCluster, 1)
	for name, c := range map[string]struct {
		content []byte
		phrase  string
	}{
		"empty":        {nil, "does not begin like"},
		"zeroed":       {make([]byte, 1<<20), "does not begin like"},
		"odd size":     {pgtest.FakeSegment{Size: 3 << 20, LSN: 3 << 20}.Bytes(), "does not begin like"},
		"cut":          {good[:1<<19], "has 524288 bytes"},
		"too long":     {slices.Concat(good, []byte{0}), "has 1048577 bytes"},
		"another name": {segmentOf(ourCluster, 2), "LSN 0/200000"},
		"4 GiB later":  {segmentOf(ourCluster, 0x1001), "LSN 1/100000"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			wantFailure(t, f.push(segment1, c.content), c.phrase)
			wantFailure(t, f.push(segment1+".partial", c.content), c.phrase)
			if files := pgtest.Files(t, f.dir); len(files) > 0 {
				t.Errorf("the archive holds %q", files)
			}

			f = withSegment1(t)
			f.plant(segment1, c.content)
			_, err := f.fetch(segment1)
			wantFailure(t, err, c.phrase)
		})
	}
}

func TestTheFirstSegmentBindsTheArchive(t *testing.T) {
	f := newFixture(t)
	pgtest.Must(t, f.push(history, historyText))
	f.wantFile(history, historyText)
	f.wantAbsent("00000003.history")

	pgtest.Must(t, f.push(segment1, segmentOf(ourCluster, 1)))
	wantFailure(t, f.push(segment2, segmentOf(otherCluster, 2)), fmt.Sprint(ourCluster), fmt.Sprint(otherCluster))
	f.wantAbsent(segment2)
}

func TestLostMarkersAreMadeAnewForTheSameCluster(t *testing.T) {
	f := withSegment1(t)
	pgtest.Must(t, errors.Join(os.Remove(f.path(archive.LayoutMarker)), os.Remove(f.path(archive.ClusterMarker))))
	wantFailure(t, f.push(segment2, segmentOf(otherCluster, 2)), fmt.Sprint(ourCluster), fmt.Sprint(otherCluster))
	pgtest.Must(t, f.push(segment1, segmentOf(ourCluster, 1)))
	f.wantFile(segment1, segmentOf(ourCluster, 1))
}

// beforeCommit is a store in which something happens at the worst moment: just before an object is published.
type beforeCommit struct {
	storage.Store
	object string
	act    func()
	// ignoresAliases is how an object store behaves.
	ignoresAliases bool
}

type hookedUpload struct {
	storage.Upload
	store beforeCommit
}

func (s beforeCommit) Create(ctx context.Context, name string) (storage.Upload, error) {
	upload, err := s.Store.Create(ctx, name)
	if name != nested(s.object) || err != nil {
		return upload, err
	}
	return hookedUpload{upload, s}, nil
}

func (u hookedUpload) Commit(ctx context.Context, aliases ...string) error {
	if u.store.act(); u.store.ignoresAliases {
		aliases = nil
	}
	return u.Upload.Commit(ctx, aliases...)
}

func otherContent(number uint64) []byte {
	return pgtest.FakeSegment{SystemID: ourCluster, LSN: number << 20, Size: 1 << 20, Seed: 1}.Bytes()
}

func TestLosingARace(t *testing.T) {
	for name, c := range map[string]struct {
		over   string
		codec  archive.Codec
		rivals []byte
		phrase string // of our error, if there is to be one
	}{
		"same content":               {segment1 + ".cinch", archive.Cinch, segmentOf(ourCluster, 1), ""},
		"other content":              {segment1 + ".cinch", archive.Cinch, otherContent(1), "differs"},
		"same content, other codec":  {segment1 + ".cinch", archive.Zstd, segmentOf(ourCluster, 1), ""},
		"other content, other codec": {segment1 + ".cinch", archive.Zstd, otherContent(1), "differs"},
		"same cluster":               {archive.LayoutMarker, archive.Cinch, segmentOf(ourCluster, 1), ""},
		"other cluster":              {archive.ClusterMarker, archive.Cinch, segmentOf(otherCluster, 1), "belongs to " + fmt.Sprint(otherCluster)},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.wrapStore(func(s storage.Store) storage.Store {
				return beforeCommit{Store: s, object: c.over, act: func() { pgtest.Must(t, f.with(settings{Codec: c.codec}).push(segment1, c.rivals)) }}
			})
			if err := f.push(segment1, segmentOf(ourCluster, 1)); c.phrase == "" {
				pgtest.Must(t, err)
			} else {
				wantFailure(t, err, c.phrase)
			}
			f.wantFile(segment1, c.rivals)
		})
	}
}

// A store that cannot keep the second file out ends with both. The first was acknowledged,
// so it must stay, and the second must never be served in its place.
func TestARaceThatTheStoreCannotSettleKeepsBothFiles(t *testing.T) {
	f := withSegment1(t)
	f.wrapStore(func(s storage.Store) storage.Store {
		return beforeCommit{s, segment2 + ".cinch", func() { f.with(settings{Codec: archive.Zstd}).fill(1, 2, 2) }, true}
	})
	wantFailure(t, f.push(segment2, otherContent(2)), "differs")
	f.wantObjects(segment1+".cinch", segment2+".cinch", segment2+".zst")
	_, err := f.fetch(segment2)
	wantFailure(t, err, "holds other content than", "remove the other")
	pgtest.Must(t, os.Remove(f.path(segment2+".cinch")))
	f.wantFile(segment2, segmentOf(ourCluster, 2))
}

func TestTheZstdCopyIsCheckedToo(t *testing.T) {
	f := withSegment1(t)
	f.fs.Fault = func(op faultfs.Op, path string) error {
		if op == faultfs.Write {
			return os.Truncate(path, 1<<20) // a disk that adds to what it is given
		}
		return nil
	}
	wantFailure(t, f.push(segment2, segmentOf(ourCluster, 2)), "cannot be restored")
	f.wantAbsent(segment2)
}

// failFrom makes the calls numbered first to last fail, and returns the count of all calls.
func (f *fixture) failFrom(first, last int, hasNoReplace bool) *int {
	calls := new(int)
	f.fs.Fault = func(op faultfs.Op, _ string) error {
		if op == faultfs.RenameNoReplace && !hasNoReplace {
			return errors.ErrUnsupported
		}
		if *calls++; first <= *calls && *calls <= last {
			return syscall.ENOSPC
		}
		return nil
	}
	return calls
}

func TestPushWithAFaultAtEachStep(t *testing.T) {
	content := segmentOf(ourCluster, 1)
	for _, hasNoReplace := range []bool{true, false} {
		for _, faultLength := range []int{1, 1000} {
			if testing.Short() && faultLength > 1 {
				continue
			}
			failures := 0
			for step := 1; ; step++ {
				f := newFixture(t)
				calls := f.failFrom(step, step+faultLength-1, hasNoReplace)
				err := f.push(segment1, content)
				f.fs.Fault = nil
				if err != nil {
					failures++
					wantFailure(t, err, syscall.ENOSPC.Error())
					if _, err := os.Stat(f.path(segment1 + ".cinch")); err == nil {
						f.wantFile(segment1, content)
					}
					pgtest.Must(t, f.push(segment1, content))
				}
				for _, entry := range []string{archive.LayoutMarker, archive.ClusterMarker, segment1 + ".cinch"} {
					if !f.fs.SurvivesPowerCut(f.path(entry)) {
						t.Errorf("fault at step %d: %s was acknowledged, but is not durable", step, entry)
					}
				}
				f.wantFile(segment1, content)
				if *calls < step {
					break
				}
			}
			if failures < 15 { // three files, each created, flushed, closed, named and its folder flushed
				t.Errorf("only %d faults made the push fail", failures)
			}
		}
	}
}
