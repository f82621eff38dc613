package wal

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/internal/wal/spool"
)

// receive puts the start of a segment in the spool at dir, and returns it as a fetch should give it.
func (f *fixture) receive(dir, name string, segment []byte, size, inherited int64) []byte {
	f.t.Helper()
	s, err := spool.Open(dir, f.config.Disk)
	pgtest.Must(f.t, err)
	defer s.Close()
	parsed, _ := walfile.Parse(name)
	w, err := s.Append(parsed, spool.Header{SegmentSize: int64(len(segment)), Inherited: inherited})
	pgtest.Must(f.t, err)
	pgtest.Must(f.t, errors.Join(w.Append(segment[:size/2]), w.Append(segment[size/2:size]), w.Close(), f.NoteSpool(f.t.Context(), s.Dir)))
	return slices.Concat(segment[:size], make([]byte, int64(len(segment))-size))
}

func TestFetchServesTheOpenSegment(t *testing.T) {
	for _, elsewhere := range []string{"", filepath.Join(t.TempDir(), "spool")} {
		f := withSegment1(t)
		dir, err := f.DefaultSpool()
		if pgtest.Must(t, err); elsewhere != "" {
			dir = elsewhere
		}
		f.wantFile(segment2, f.receive(dir, segment2, segmentOf(ourCluster, 2), 100, 0))
		f.with(settings{FetchOptions: FetchOptions{Spool: NoSpool}}).wantAbsent(segment2)
		f.wantAbsent(nameOf(1, 3))

		// Until it has caught up with the promotion, the parent timeline's segment is the better one.
		f.receive(dir, nameOf(2, 2), segmentOf(ourCluster, 2), 60, 80)
		f.wantAbsent(nameOf(2, 2))

		f.receive(dir, nameOf(1, 4), segmentOf(otherCluster, 4), 100, 0)
		_, err = f.fetch(nameOf(1, 4))
		wantFailure(t, err, "belongs to the cluster", "the spool")
		_, err = f.with(settings{FetchOptions: FetchOptions{Spool: t.TempDir()}}).fetch(segment2)
		wantFailure(t, err, "no receiver's spool")

		f.fill(1, 2, 2)
		f.wantFile(segment2, segmentOf(ourCluster, 2))
		outcome, err := f.Verify(t.Context())
		wantOutcome(t, outcome, err, 2)
	}
}

func TestADamagedSpoolIsNotAbsence(t *testing.T) {
	f, dir := withSegment1(t), t.TempDir()
	want := f.receive(dir, segment2, segmentOf(ourCluster, 2), 150, 0)
	failures := 0
	for _, file := range pgtest.Files(t, filepath.Join(dir, segment2)) {
		path := filepath.Join(dir, segment2, file)
		stored := pgtest.ReadFile(t, path)
		for i := 0; i < min(len(stored), 600); i += 7 {
			flipped := bytes.Clone(stored)
			flipped[i] ^= 1
			for _, damaged := range [][]byte{flipped, stored[:i]} {
				pgtest.WriteFile(t, path, damaged)
				if got, err := f.fetch(segment2); !bytes.Equal(got, want) {
					failures++
					wantFailure(t, err, "the spool")
				}
			}
		}
		pgtest.WriteFile(t, path, stored)
	}
	if failures == 0 {
		t.Error("no damage was noticed")
	}
}

func TestAServerIsNotGivenLessThanItHasOrWillGet(t *testing.T) {
	f, dir, walDir := withSegment1(t), t.TempDir(), newWALDir(t)
	f.receive(dir, segment2, segmentOf(ourCluster, 2), 100, 0)
	for file, content := range map[string][]byte{"/" + segment2: segmentOf(ourCluster, 2), "/../standby.signal": nil} {
		pgtest.WriteFile(t, walDir+file, content)
		if err := f.fetchTo(segment2, walDir+"/RECOVERYXLOG"); !errors.Is(err, ErrAbsent) {
			t.Errorf("with %s: got %v, want ErrAbsent", file, err)
		}
		pgtest.Must(t, os.Remove(walDir+file))
	}
}

// A recovering server with archive_mode = always offers what it has restored.
func TestAPaddedSegmentIsNotArchivedAsAWholeOne(t *testing.T) {
	f, walDir := withSegment1(t), newWALDir(t, 2, 3)
	f.receive(t.TempDir(), nameOf(1, 3), segmentOf(ourCluster, 3), 100, 0)
	path := walDir + "/" + nameOf(1, 3)
	pgtest.Must(t, errors.Join(os.Remove(path), f.fetchTo(nameOf(1, 3), walDir+"/RECOVERYXLOG"), os.Rename(walDir+"/RECOVERYXLOG", path)))
	pgtest.Must(t, errors.Join(f.Push(t.Context(), walDir+"/"+segment2), f.Push(t.Context(), path)))
	f.wantObjects(segment1+".cinch", segment2+".cinch")

	pgtest.WriteFile(t, path, segmentOf(ourCluster, 3)) // as streaming would
	pgtest.Must(t, f.Push(t.Context(), path))
	f.wantFile(nameOf(1, 3), segmentOf(ourCluster, 3))
}
