package wal

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/stream"
	"github.com/pgcinch/pgcinch/internal/compress/general"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// plant stores content without a push's checks, as a careless copy would.
func (f *fixture) plant(name string, content []byte) {
	f.t.Helper()
	var stored bytes.Buffer
	pgtest.Must(f.t, stream.Compress(&stored, bytes.NewReader(content)))
	pgtest.WriteFile(f.t, f.path(name+".cinch"), stored.Bytes())
}

func TestRelatedFilesDoNotHideAbsence(t *testing.T) {
	f := withSegment1(t)
	pgtest.Must(t, f.push(segment2+".partial", segmentOf(ourCluster, 2)))
	pgtest.Must(t, f.push(segment2+".00000028.backup", historyText))
	pgtest.WriteFile(t, f.path(segment2+".gz.partial"), nil)
	pgtest.WriteFile(t, f.path("README"), nil)
	f.wantAbsent(segment2)
	f.wantAbsent(history)
}

func TestWhatIsNotAbsence(t *testing.T) {
	const wanted = "00000001000000000000000A"
	write := func(entry, content string) func(*fixture) error {
		return func(f *fixture) error { return os.WriteFile(f.path(entry), []byte(content), 0o600) }
	}
	remove := func(entry string) func(*fixture) error {
		return func(f *fixture) error { return os.RemoveAll(f.path(entry)) }
	}
	for name, c := range map[string]struct {
		spoil  func(*fixture) error
		phrase string
	}{
		"plain file":             {write(wanted, ""), "does not begin like"},
		"unknown codec":          {write(wanted+".br", "x"), "does not read"},
		"gzip file":              {write(wanted+".gz", ""), wanted + ".gz"},
		"lower case":             {write("00000001000000000000000a.zst", ""), "cut short"},
		"checksum in the name":   {write(wanted+"-da39a3ee.lz4", ""), "does not read"},
		"empty file":             {write(wanted+".cinch", ""), "put a good copy"},
		"dangling link":          {func(f *fixture) error { return os.Symlink("gone", f.path(wanted+".cinch")) }, "link to gone"},
		"folder":                 {func(f *fixture) error { return os.Mkdir(f.path(wanted+".cinch"), 0o700) }, "not a regular file"},
		"FIFO":                   {func(f *fixture) error { return syscall.Mkfifo(f.path(wanted+".cinch"), 0o600) }, "not a regular file"},
		"another cluster's":      {func(f *fixture) error { f.plant(wanted, segmentOf(otherCluster, 10)); return nil }, "belongs to"},
		"archive gone":           {remove(""), "mounted"},
		"layout marker gone":     {remove(archive.LayoutMarker), "although the archive holds segments"},
		"cluster marker gone":    {remove(archive.ClusterMarker), "although the archive holds segments"},
		"newer layout":           {write(archive.LayoutMarker, "pgcinch archive, layout 3\n"), "newer pgcinch"},
		"empty cluster marker":   {write(archive.ClusterMarker, ""), "damaged"},
		"altered cluster marker": {write(archive.ClusterMarker, "system identifier 8000000000000000001\ncrc32 0e8336c5\n"), "damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			f := withSegment1(t)
			pgtest.Must(t, c.spoil(f))
			_, err := f.fetch(wanted)
			wantFailure(t, err, c.phrase)
		})
	}
}

func TestNoCutOrFlipOfAStoredFileGivesWrongBytes(t *testing.T) {
	for _, form := range []string{"cinch", "zstd"} {
		for name, content := range map[string][]byte{segment1: segmentOf(ourCluster, 1), history: historyText} {
			f := newFixture(t)
			pgtest.Must(t, f.push(name, content))
			path := f.path(name + ".cinch")
			if form == "zstd" { // as after a fault of our codec
				var standard bytes.Buffer
				pgtest.Must(t, stream.CompressAs(general.FileZstd, &standard, bytes.NewReader(content)))
				pgtest.WriteFile(t, path, standard.Bytes())
			}
			stored := pgtest.ReadFile(t, path)
			for i := range stored {
				if testing.Short() && i%9 != 0 {
					continue
				}
				pgtest.WriteFile(t, path, stored[:i])
				_, err := f.fetch(name)
				wantFailure(t, err, path)

				flipped := slices.Clone(stored)
				flipped[i] ^= 1 << (i % 8)
				pgtest.WriteFile(t, path, flipped)
				// zstd checks only what it decodes, and some of its bits do not matter.
				if got, err := f.fetch(name); form == "cinch" || !bytes.Equal(got, content) {
					wantFailure(t, err, path)
				}
			}
		}
	}
}

func TestFetchWithAFaultAtEachStep(t *testing.T) {
	failures := 0
	for step := 1; ; step++ {
		f := withSegment1(t)
		calls := f.failFrom(step, step, true)
		if got, err := f.fetch(segment1); err != nil {
			failures++
			wantFailure(t, err, syscall.ENOSPC.Error())
			if errors.Is(err, archive.ErrUnusable) {
				t.Errorf("a full disk is blamed on the archive: %v", err)
			}
		} else if !bytes.Equal(got, segmentOf(ourCluster, 1)) {
			t.Errorf("fault at step %d: wrong bytes", step)
		}
		if *calls < step {
			break
		}
	}
	if failures < 4 { // create, write, close, rename
		t.Errorf("only %d faults made the fetch fail", failures)
	}
}

func TestFetchReplacesOnlyARegularFileAndClearsStaleDrafts(t *testing.T) {
	f, dir := withSegment1(t), t.TempDir()
	dest, fifo, stale := filepath.Join(dir, "dest"), filepath.Join(dir, "fifo"), filepath.Join(dir, fetchDraftPrefix+"x")
	pgtest.WriteFile(t, dest, make([]byte, 2<<20))
	pgtest.WriteFile(t, stale, nil)
	pgtest.Must(t, errors.Join(os.Chtimes(stale, time.Time{}, time.Now().Add(-2*time.Hour)), syscall.Mkfifo(fifo, 0o600)))

	for _, bad := range []string{"", dir, fifo} {
		wantFailure(t, f.fetchTo(segment1, bad), "not a regular file")
	}
	pgtest.Must(t, f.fetchTo(segment1, dest))
	if !bytes.Equal(pgtest.ReadFile(t, dest), segmentOf(ourCluster, 1)) {
		t.Error("dest is not the segment")
	}
	if got := pgtest.Files(t, dir); !slices.Equal(got, []string{"dest", "fifo"}) {
		t.Errorf("the folder holds %q", got)
	}
}
