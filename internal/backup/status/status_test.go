package status

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/backup/bundle"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/storage/location"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/internal/wal"
)

const segmentSize = 16 << 20

// mock is an archive whose segments and bundles have only names, which is all that Read needs of them.
type mock struct {
	testing.TB
	dir     string
	wal     *wal.Archive
	backups []manifest.ID
}

func newMock(t testing.TB) *mock {
	disk := durable.NewDisk(durable.OS{})
	m := &mock{TB: t, dir: t.TempDir()}
	store, err := location.Open(t.Context(), m.dir, location.Options{Disk: disk})
	pgtest.Must(t, err)
	m.wal = wal.New(archive.New(store, archive.Config{Log: slog.New(slog.DiscardHandler)}), wal.Config{Disk: disk})
	_, err = m.wal.Bind(t.Context(), 7)
	pgtest.Must(t, err)
	return m
}

func (m *mock) put(object, content string) string {
	path := filepath.Join(m.dir, object)
	pgtest.Must(m, os.MkdirAll(filepath.Dir(path), 0o755))
	pgtest.Must(m, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// segments adds those from first up to end. Most are links, which are quicker to make.
func (m *mock) segments(timeline uint32, first, end int) {
	var original string
	for n := first; n < end; n++ {
		name := walfile.SegmentAt(timeline, walfile.LSN(n)*segmentSize, segmentSize).Text
		if object := name[:16] + "/" + name + ".cinch"; n == first || n%256 == 0 {
			original = m.put(object, "0123456789")
		} else {
			pgtest.Must(m, os.Link(original, filepath.Join(m.dir, object)))
		}
	}
}

func (m *mock) fork(timeline, parent uint32, segment int) {
	m.put(walfile.HistoryOf(timeline).Text, fmt.Sprintf("%d\t%s\treason\n", parent, walfile.LSN(segment*segmentSize+4096)))
}

// backup adds one whose WAL goes from one segment into another, and that uses the bundles of the 30 before it.
func (m *mock) backup(timeline uint32, first, last int, changes ...func(*manifest.Summary)) {
	ended := time.Now().Add(time.Duration(len(m.backups)-2000) * time.Hour)
	id := manifest.NewID(ended, 0)
	m.backups = append(m.backups, id)
	s := &manifest.Summary{Version: 1, Bundles: manifest.BundleSet{}, Facts: manifest.Facts{
		ID: id, SystemID: 7, SegmentSize: segmentSize, StartTimeline: timeline, EndTimeline: timeline, Ended: ended,
		Start: walfile.LSN(first*segmentSize + 40), End: walfile.LSN(last*segmentSize + 200),
	}}
	s.Root.Run, s.Root.Length = id, 5
	for _, run := range m.backups[max(len(m.backups)-31, 0):] {
		s.Bundles[run] = [][2]uint32{{0, 0}}
	}
	for _, change := range changes {
		change(s)
	}
	encoded, err := s.Encode()
	pgtest.Must(m, err)
	m.put(bundle.Object(s.Root.Bundle), "piece")
	m.put("backups/"+id.String()+".json", string(encoded))
}

func (m *mock) read() *Report {
	r, err := Read(m.Context(), m.wal, Limits{})
	pgtest.Must(m, err)
	return r
}

func TestSpansAndProblems(t *testing.T) {
	t.Parallel()
	// want has each span as TIMELINE:FIRST-END, in segments, and then the kinds of the problems.
	for name, test := range map[string]struct {
		fill func(*mock)
		want string
	}{
		"across a folder":                    {func(m *mock) { m.segments(1, 250, 260); m.backup(1, 251, 252) }, "1:252-260"},
		"a hole before every backup":         {func(m *mock) { m.segments(1, 1, 2); m.segments(1, 4, 9); m.backup(1, 4, 4) }, "1:4-9"},
		"a hole after the last backup":       {func(m *mock) { m.segments(1, 1, 4); m.segments(1, 5, 9); m.backup(1, 1, 1) }, "1:1-4 hole no_recovery"},
		"a backup's last segment is missing": {func(m *mock) { m.segments(1, 1, 4); m.backup(1, 2, 4) }, "unusable_backup no_recovery"},
		"a standby's backup holds that one": {func(m *mock) {
			m.segments(1, 1, 4)
			m.backup(1, 2, 4, func(s *manifest.Summary) { s.OwnWAL = 4 * segmentSize })
		}, "1:4-4"},
		"islands": {func(m *mock) {
			m.segments(1, 1, 2)
			m.segments(1, 6, 9)
			m.backup(1, 1, 1)
			m.backup(1, 6, 6)
			m.put("pgcinch.expired/0000000000000002-0000000000000006", "")
		}, "1:1-2 1:6-9"},
		"a hole beside what has expired": {func(m *mock) {
			m.segments(1, 1, 2)
			m.segments(1, 6, 9)
			m.backup(1, 1, 1)
			m.backup(1, 6, 6)
			m.put("pgcinch.expired/0000000000000002-0000000000000005", "")
		}, "1:1-2 1:6-9 hole"},
		"a promotion": {func(m *mock) { m.segments(1, 1, 4); m.fork(2, 1, 4); m.segments(2, 4, 9); m.backup(1, 1, 1) }, "2:1-9"},
		"the fork's segment is only the parent's":   {func(m *mock) { m.segments(1, 1, 5); m.fork(2, 1, 4); m.segments(2, 5, 9); m.backup(1, 1, 1) }, "1:1-5 hole no_recovery"},
		"the only backup is on an abandoned branch": {func(m *mock) { m.segments(1, 1, 9); m.fork(2, 1, 4); m.segments(2, 4, 9); m.backup(1, 6, 6) }, "1:6-9 no_recovery"},
		"no history file":                           {func(m *mock) { m.segments(2, 4, 9); m.backup(2, 5, 5) }, "unusable_backup no_recovery"},
		"a damaged history file":                    {func(m *mock) { m.segments(1, 1, 4); m.backup(1, 1, 1); m.put("00000002.history", "junk") }, "unusable_backup no_recovery"},
		"another cluster's backup": {func(m *mock) {
			m.segments(1, 1, 4)
			m.backup(1, 1, 1)
			m.backup(1, 2, 2, func(s *manifest.Summary) { s.SystemID = 8 })
		}, "1:1-4 unusable_backup"},
		"a lost key object": {func(m *mock) {
			m.segments(1, 1, 4)
			m.backup(1, 1, 1, func(s *manifest.Summary) { s.Recipients = "x" })
		}, "unusable_backup no_recovery"},
		"a damaged summary": {func(m *mock) {
			m.segments(1, 1, 4)
			m.backup(1, 1, 1)
			m.put("backups/20260301T020000Z-1a2b.json", "{")
		}, "1:1-4 unusable_backup"},
	} {
		m, got := newMock(t), ""
		test.fill(m)
		r := m.read()
		for _, s := range r.Spans {
			got += fmt.Sprintf(" %d:%d-%d", s.Timeline, s.FromLSN/segmentSize, s.ToLSN/segmentSize)
		}
		for _, p := range r.Problems {
			got += " " + string(p.Kind)
		}
		if got != " "+test.want {
			t.Errorf("%s: got%s, want %s: %v", name, got, test.want, r.Problems)
		}
	}
}

func TestAFolderThatCannotBeListedIsNoHole(t *testing.T) {
	t.Parallel()
	m := newMock(t)
	m.segments(1, 250, 260)
	core := m.wal.Core()
	core.Store = failingList{core.Store}
	if r, err := Read(t.Context(), wal.New(core, wal.Config{}), Limits{}); !errors.Is(err, storage.ErrUnreachable) {
		t.Errorf("got %+v, %v", r, err)
	}
}

type failingList struct{ storage.Store }

func (s failingList) List(ctx context.Context, prefix, after string) iter.Seq2[storage.Object, error] {
	if prefix != "0000000100000000/" {
		return s.Store.List(ctx, prefix, after)
	}
	return func(yield func(storage.Object, error) bool) { yield(storage.Object{}, storage.ErrUnreachable) }
}

func TestTheSizeOfMuchWALIsEstimated(t *testing.T) {
	t.Parallel()
	m := newMock(t)
	m.segments(1, 1, 3001)
	if r := m.read(); r.WALBytesExact || r.WALBytes < 29_000 || r.WALBytes > 31_000 {
		t.Errorf("30,000 bytes are taken for %d", r.WALBytes)
	}
}

func BenchmarkThousandBackupsAndMillionSegments(b *testing.B) {
	m := newMock(b)
	m.segments(1, 0, 1_000_000)
	for i := range 1000 {
		m.backup(1, i*1000, i*1000+1)
	}
	for b.Loop() {
		if r := m.read(); !r.OK || len(r.Backups) != 1000 || r.Timelines[0].Segments != 1_000_000 {
			b.Fatalf("got %+v", r.Findings)
		}
	}
}
