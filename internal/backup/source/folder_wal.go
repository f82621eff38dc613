package source

import (
	"context"
	"fmt"
	"io"
	"os"
	"path"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

func (f *folder) locate(ctx context.Context) error {
	_, control, err := f.readControl()
	if err != nil {
		return err
	}
	row, err := f.row(ctx, `SELECT CASE WHEN standby THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END,
		CASE WHEN NOT standby THEN pg_walfile_name(pg_current_wal_lsn()) END FROM pg_is_in_recovery() standby`)
	if err != nil {
		return err
	}
	c := &f.Cluster
	if c.Position, err = walfile.ParseLSN(row[0]); err != nil {
		return err
	}
	if c.SystemID, c.Standby = control.SystemID, row[1] == ""; c.Standby {
		c.Timeline, err = f.replayTimeline(control.Timeline)
	} else {
		var current walfile.Name
		current, err = walfile.Parse(row[1])
		c.Timeline = current.Timeline
	}
	f.history, f.historyErr = f.readHistory(c.Timeline)
	return err
}

func (f *folder) readHistory(timeline uint32) (string, error) {
	if timeline == 1 {
		return "", nil
	}
	content, err := os.ReadFile(f.walPath(walfile.HistoryOf(timeline)))
	return string(content), err
}

func (f *folder) walPath(name walfile.Name) string { return f.dir.Path("pg_wal/" + name.Text) }

// replayTimeline finds a standby's timeline, which SQL does not tell. It is that of the last
// restartpoint, or the newest descendant of which pg_wal has the segment being replayed.
func (f *folder) replayTimeline(checkpointed uint32) (uint32, error) {
	timeline, position := checkpointed, f.Cluster.Position
	err := f.eachName("pg_wal", func(file string) error {
		name, notWAL := walfile.Parse(path.Base(file))
		if notWAL == nil && name.Timeline > timeline && name == walfile.SegmentAt(name.Timeline, position-1, f.Cluster.SegmentSize) {
			history, _ := f.readHistory(name.Timeline) // without it, the timeline descends from nothing
			if a, _ := walfile.ParseHistory(name.Timeline, history); a.Index(checkpointed) >= 0 && a[len(a)-1].Begin < position {
				timeline = name.Timeline
			}
		}
		return nil
	})
	return timeline, err
}

// ancestry is that of the current timeline, or that timeline alone if its history is lost.
func (f *folder) ancestry() walfile.Ancestry {
	a, err := walfile.ParseHistory(f.Cluster.Timeline, f.history)
	if err != nil {
		a, _ = walfile.ParseHistory(f.Cluster.Timeline, "") // never fails
	}
	return a
}

// timelineAt returns the timeline that wrote the byte at lsn.
func (f *folder) timelineAt(lsn walfile.LSN) (timeline uint32) {
	for _, span := range f.ancestry() {
		if span.Begin <= lsn {
			timeline = span.Timeline
		}
	}
	return timeline
}

func (f *folder) copyWAL(ctx context.Context, timeline uint32, from, to walfile.LSN, dst io.Writer) error {
	ancestry, size := f.ancestry(), f.Cluster.SegmentSize
	if i := ancestry.Index(timeline); i < 0 || to > ancestry[i].End {
		return fmt.Errorf("the history of the server's timeline %d does not include all that", f.Cluster.Timeline)
	}
	for ; from < to && ctx.Err() == nil; from += walfile.LSN(size) {
		if err := f.copySegment(ancestry.SegmentAt(from, size), min(size, int64(to-from)), dst); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (f *folder) copySegment(name walfile.Name, length int64, dst io.Writer) error {
	file, err := os.Open(f.walPath(name))
	if err != nil {
		return err
	}
	defer file.Close()
	head := make([]byte, xlog.LongHeaderSize)
	if _, err := file.ReadAt(head, 0); err != nil {
		return fmt.Errorf("%s: %w", file.Name(), err)
	}
	if header, ok := xlog.ParsePageHeader(head); !ok || header.SystemID != f.Cluster.SystemID || walfile.LSN(header.LSN) != name.Start(f.Cluster.SegmentSize) {
		return fmt.Errorf("%s does not hold the WAL that its name stands for", file.Name())
	}
	if _, err := io.CopyN(dst, file, length); err != nil {
		return err
	}
	// The server renames a segment before it writes newer WAL over it.
	_, err = os.Stat(file.Name())
	return err
}
