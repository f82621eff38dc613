package wal

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/retention"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/storage"
)

// Map is what the names, the history files and the .backup files of an archive say about the recoveries that it allows.
type Map struct {
	*census
	SegmentSize int64
	// History lacks the timelines whose files are missing or cannot be read.
	History retention.History
	// labelled are the base backups that the .backup files tell of, but for those that a prune has retired.
	labelled []retention.Backup
	retired  map[string]bool
	expired  Expired
	// unread says why, for each history file that is there and not in History.
	unread map[uint32]error
}

// retiredFolder has an empty object for each .backup file whose WAL a prune has removed on purpose.
const retiredFolder = "pgcinch.retired/"

// Map lists the archive, and reads its history files. It is for a restore, and so fails if one of those cannot be read.
// The caller sets SegmentSize, which it knows from a backup.
func (a *Archive) Map(ctx context.Context) (*Map, error) {
	c, err := a.takeCensus(ctx, nil)
	if err != nil {
		return nil, err
	}
	c.backups = nil // other tools' backups are of no use to it
	m, err := a.readMap(ctx, c, 0)
	for id, t := range c.timelines {
		if err == nil && t.history != nil && m.History[id] == nil {
			m.History[id], err = a.readHistory(ctx, t.history.Entry)
		}
	}
	return m, err
}

// HistoryStored returns when a timeline's history file was stored, or the zero time.
func (m *Map) HistoryStored(timeline uint32) time.Time {
	if t := m.timelines[timeline]; t != nil && t.history != nil {
		return t.history.stored
	}
	return time.Time{}
}

// readMap leaves out what is damaged or encrypted. Those who need it say so.
func (a *Archive) readMap(ctx context.Context, c *census, segmentSize int64) (*Map, error) {
	first, _ := walfile.ParseHistory(1, "")
	m := &Map{census: c, SegmentSize: segmentSize, History: retention.History{1: first}, retired: map[string]bool{}, unread: map[uint32]error{}}
	for id, t := range c.timelines {
		if t.history == nil {
			continue
		}
		if ancestry, err := a.readHistory(ctx, t.history.Entry); err == nil {
			m.History[id] = ancestry
		} else if m.unread[id] = err; !isAboutOneFile(err) {
			return nil, err
		}
	}
	// After the listing, because a removal is recorded before it begins.
	var err error
	if m.expired, err = a.Expired(ctx); err != nil {
		return nil, err
	}
	for object, err := range a.core.Store.List(ctx, retiredFolder, "") {
		if err != nil {
			return nil, err
		}
		m.retired[strings.TrimPrefix(object.Name, retiredFolder)] = true
	}
	for _, e := range c.backups {
		if m.retired[e.Name.Text] {
			continue
		}
		text, err := a.readText(ctx, e.Entry)
		if err != nil && !isAboutOneFile(err) {
			return nil, err
		}
		label, _ := walfile.ParseBackupLabel(text) // the name still says where it starts
		m.labelled = append(m.labelled, retention.Backup{
			Name: e.Name.Text, Timeline: e.Name.Timeline, Ended: e.stored,
			Start: cmp.Or(label.Start, e.Name.Start(segmentSize)), End: cmp.Or(label.Stop, retention.Unknown),
		})
	}
	return m, nil
}

func isAboutOneFile(err error) bool {
	return errors.Is(err, archive.ErrUnusable) || errors.Is(err, errMoved) || errors.Is(err, storage.ErrCold)
}

// Latest returns the timeline that a recovery follows unless it is told otherwise.
func (m *Map) Latest() (latest uint32) {
	for id, t := range m.timelines {
		if t.history != nil || len(t.segments) > 0 {
			latest = max(latest, id)
		}
	}
	return latest
}

// lastWritten returns the timeline of the last segment that was stored before a time. It is
// not the latest if a trial recovery has left a timeline of its own.
func (m *Map) lastWritten(before time.Time) (timeline uint32) {
	var newest time.Time
	for _, id := range slices.Sorted(maps.Keys(m.timelines)) {
		if t := m.timelines[id]; len(t.segments) > 0 && !t.newestWhole.Before(newest) && (before.IsZero() || t.newestWhole.Before(before)) {
			timeline, newest = id, t.newestWhole
		}
	}
	return timeline
}

func (m *Map) firstSegment(b retention.Backup) walfile.Name {
	return walfile.SegmentAt(b.Timeline, b.Start, m.SegmentSize)
}

// hasStart reports whether the archive has a backup's first segment, or the next timeline's copy of it.
func (m *Map) hasStart(b retention.Backup) bool {
	for _, ancestry := range m.History {
		if i := ancestry.Index(b.Timeline); i >= 0 && b.Start < ancestry[i].End && m.has(ancestry.SegmentAt(b.Start, m.SegmentSize)) {
			return true
		}
	}
	return m.has(m.firstSegment(b))
}

// leadsTo reports whether a backup lies on a timeline's path. Where the history cannot be read, as
// for want of the private key, the names must show that every later timeline began after the backup did.
func (m *Map) leadsTo(b retention.Backup, timeline uint32) bool {
	if m.History[timeline] != nil || b.Timeline >= timeline {
		return m.History.MayReach(b, timeline)
	}
	for id, t := range m.timelines {
		if b.Timeline < id && id <= timeline && (len(t.segments) == 0 || t.first <= m.firstSegment(b).Place) {
			return false
		}
	}
	return true
}

// isCutOff reports whether all of the archive's WAL begins after a backup's, as when the first release has pruned it.
func (m *Map) isCutOff(b retention.Backup) bool {
	end := m.firstSegment(b)
	if b.End != retention.Unknown {
		end = walfile.SegmentAt(b.Timeline, b.End, m.SegmentSize)
	}
	for _, t := range m.timelines {
		if len(t.segments) > 0 && t.first <= end.Next(m.SegmentSize).Place {
			return false
		}
	}
	return true
}
