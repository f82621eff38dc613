package wal

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// newServerDir returns the pg_wal of a data directory of a cluster with 1 MiB segments, on timeline 1.
func newServerDir(t *testing.T, systemID uint64, files ...string) string {
	t.Helper()
	walDir, le := newWALDir(t), binary.LittleEndian
	control := make([]byte, 288)
	le.PutUint64(control, systemID)
	le.PutUint32(control[48:], 1)
	le.PutUint64(control[208:], math.Float64bits(1234567))
	le.PutUint32(control[228:], 1<<20)
	pgtest.Must(t, os.Mkdir(walDir+"/../global", 0o700))
	pgtest.WriteFile(t, walDir+"/../global/pg_control", le.AppendUint32(control, crc32.Checksum(control, crc32.MakeTable(crc32.Castagnoli))))
	for _, file := range files {
		pgtest.WriteFile(t, walDir+"/../"+file, nil)
	}
	return walDir
}

func TestAGapIsNotTheEndOfWAL(t *testing.T) {
	onEachStore(t, func(t *testing.T, f *fixture) {
		f.wrapStore(func(s storage.Store) storage.Store { return storedLongAgo{s} })
		f.fill(1, 2, 2)
		f.fill(1, 0x3000, 0x3000) // three folders on
		f.with(settings{Codec: archive.Zstd}).fill(3, 0x3005, 0x3005)
		pgtest.Must(t, f.push(history, []byte("1\t3/300000\n")))
		server, standby := newServerDir(t, ourCluster), newServerDir(t, ourCluster, "standby.signal")
		promoting := newServerDir(t, ourCluster, "standby.signal", "promote")
		for _, c := range []struct {
			name, dir string
			want      error
		}{
			{nameOf(1, 3), t.TempDir(), ErrGap},
			{nameOf(1, 0x2FFF), server, ErrGap},
			{nameOf(1, 3), promoting, ErrGap},
			{nameOf(1, 3), standby, ErrAbsent}, // which may be able to stream
			{segment1, t.TempDir(), ErrAbsent},
			{segment1, server, ErrGap},          // pruned, and yet a backup needs it
			{nameOf(1, 0x3002), server, ErrGap}, // timeline 2 builds on it
			{nameOf(1, 0x3003), server, ErrAbsent},
			{nameOf(2, 0x3003), server, ErrAbsent},
			{nameOf(3, 0x3003), server, ErrGap},
			{nameOf(3, 0x3006), server, ErrAbsent},
			{history3, server, ErrGap},
			{history3, t.TempDir(), ErrAbsent},
			{"00000004.history", server, ErrAbsent},
		} {
			f.settings.StopAtGap = false
			if err := f.fetchTo(c.name, c.dir+"/RECOVERYXLOG"); !errors.Is(err, c.want) {
				t.Errorf("%s into %s: got %v, want %v", c.name, c.dir, err, c.want)
			}
			f.settings.StopAtGap = true
			if err := f.fetchTo(c.name, c.dir+"/RECOVERYXLOG"); !errors.Is(err, ErrAbsent) {
				t.Errorf("%s, stopping at a gap: got %v", c.name, err)
			}
		}
	})
}

type storedLongAgo struct{ storage.Store }

func (s storedLongAgo) Stat(ctx context.Context, name string) (storage.Info, error) {
	info, err := s.Store.Stat(ctx, name)
	info.Stored = info.Stored.Add(-time.Hour)
	return info, err
}

func TestAFetchThatOvertakesAPushWaitsForIt(t *testing.T) {
	f := withSegment1(t)
	f.fill(1, 3, 3)
	pusher := f.with(settings{})
	var pushing sync.WaitGroup
	pushing.Go(func() {
		time.Sleep(3 * gapPoll)
		pusher.fill(1, 2, 2)
	})
	f.wantFile(segment2, segmentOf(ourCluster, 2))
	pushing.Wait()
}

func TestAnotherClustersArchiveIsNeverAbsence(t *testing.T) {
	ours, foreign := withSegment1(t), newFixture(t)
	pgtest.WriteFile(t, foreign.path(segment1), segmentOf(ourCluster, 1))
	for _, f := range []*fixture{ours, foreign} {
		for _, name := range []string{segment1, segment2, history} {
			wantFailure(t, f.fetchTo(name, newServerDir(t, otherCluster)+"/RECOVERYXLOG"), fmt.Sprint(ourCluster), fmt.Sprint(otherCluster))
		}
	}
	walDir := newServerDir(t, otherCluster)
	pgtest.WriteFile(t, walDir+"/"+history, historyText)
	wantFailure(t, ours.Push(t.Context(), walDir+"/"+history), "belongs to")
}

func TestAPushRemovesTheDraftsOfKilledFetches(t *testing.T) {
	for want, walDir := range map[int]string{1: newServerDir(t, ourCluster), 2: newServerDir(t, ourCluster, "standby.signal")} {
		pgtest.WriteFile(t, walDir+"/"+history, historyText)
		pgtest.WriteFile(t, walDir+"/"+fetchDraftPrefix+"x", nil)
		if pgtest.Must(t, newFixture(t).Push(t.Context(), walDir+"/"+history)); len(pgtest.Files(t, walDir)) != want {
			t.Errorf("pg_wal holds %q, want %d files", pgtest.Files(t, walDir), want)
		}
	}
}

// cold is a store whose oldest segment is in Glacier.
type cold struct{ storage.Store }

func (s cold) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	if strings.Contains(name, segment1) {
		return nil, storage.ErrCold
	}
	return s.Store.Get(ctx, name)
}

func TestExpiredMarkersCostNoCommit(t *testing.T) {
	f, dir := withSegment1(t), t.TempDir()
	f.wrapStore(func(s storage.Store) storage.Store { return cold{s} })
	f.fill(1, 2, 2)
	open := f.receive(dir, nameOf(1, 3), segmentOf(ourCluster, 3), 100, 0)
	pgtest.Must(t, f.RenewSpoolNote(t.Context(), dir))
	for _, marker := range []string{archive.LayoutMarker, archive.ClusterMarker, firstNote} {
		pgtest.Must(t, os.Remove(f.path(marker)))
	}
	f.wantFile(segment2, segmentOf(ourCluster, 2))
	if _, err := f.fetch(nameOf(1, 4)); !errors.Is(err, ErrMarkersLost) {
		t.Errorf("got %v, want ErrMarkersLost", err)
	}
	f.with(settings{FetchOptions: FetchOptions{Spool: dir}}).wantFile(nameOf(1, 3), open)

	wantFailure(t, f.push(segment2, segmentOf(otherCluster, 2)), "belongs to")
	f.fill(1, 2, 2)
	f.wantFile(nameOf(1, 3), open)
	if m, err := f.core.ReadMarkers(t.Context()); err != nil || m.Layout != archive.NestedLayout || len(pgtest.Files(t, f.path(noteFolder))) != 1 {
		t.Errorf("the markers say %+v, %v; the notes are %q", m, err, pgtest.Files(t, f.path(noteFolder)))
	}
}
