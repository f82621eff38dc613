package wal

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
)

// takeoverTime is how long a timeline must have outlived its parent to count as the real one.
// A trial recovery often archives a last segment when it is stopped.
const takeoverTime = time.Hour

// Stray is a timeline that was forked from one which then went on, as by a trial recovery that had archiving on.
type Stray struct {
	Timeline, Parent uint32
	Fork             walfile.LSN
}

func (s Stray) String() string {
	return fmt.Sprintf("leaves timeline %d at %s, but that one went on afterwards, so a recovery to the latest timeline loses its later commits; "+
		"if a trial recovery made timeline %d, recover with recovery_target_timeline = %d, or move its files out of the archive", s.Parent, s.Fork, s.Timeline, s.Parent)
}

// FindStray returns the first fork on the way to the latest timeline at which the server that is in use did not turn.
func (a *Archive) FindStray(ctx context.Context, m *Map) (*Stray, error) {
	ancestry := m.History[m.Latest()]
	for i := 1; i < len(ancestry); i++ {
		parent, child := m.timelines[ancestry[i-1].Timeline], m.timelines[ancestry[i].Timeline]
		if parent == nil || child == nil || child.history == nil || !parent.newestWhole.After(child.history.stored) {
			continue
		}
		outlived := slices.ContainsFunc(ancestry[i:], func(span walfile.Span) bool {
			t := m.timelines[span.Timeline]
			return t != nil && t.newest.Sub(parent.newestWhole) > takeoverTime
		})
		if outlived {
			continue
		}
		if wentOn, err := a.goesPast(ctx, m, ancestry[i-1]); wentOn || err != nil {
			return &Stray{ancestry[i].Timeline, ancestry[i-1].Timeline, ancestry[i-1].End}, err
		}
	}
	return nil, nil
}

// goesPast reports whether the archive has records of a timeline after the end of a span.
// After a failover it may get the segments before that, and a standby's unfinished last one.
func (a *Archive) goesPast(ctx context.Context, m *Map, span walfile.Span) (bool, error) {
	fork := walfile.SegmentAt(span.Timeline, span.End, m.SegmentSize)
	if last := m.timelines[span.Timeline].last; last != fork.Place {
		return last > fork.Place, nil
	}
	found, err := a.index.Search(ctx, fork)
	if err != nil || len(found.Entries) == 0 {
		return false, err
	}
	extent, err := a.measure(ctx, found.Entries[0], m.Markers)
	if isAboutOneFile(err) {
		return false, nil
	}
	return extent.Records > 0 && fork.Start(m.SegmentSize)+walfile.LSN(extent.Size) > span.End, err
}

func (v verifier) checkTimelines(ctx context.Context) error {
	stray, err := v.FindStray(ctx, v.m)
	if err != nil {
		return err
	}
	if stray != nil {
		v.outcome.problem(walfile.HistoryOf(stray.Timeline).Text, "%s", stray)
		return nil
	}
	latest := v.m.Latest()
	for _, span := range v.m.History[latest] {
		if t := v.m.timelines[span.Timeline]; t != nil && span.Timeline != latest && t.last > walfile.SegmentAt(0, span.End, v.m.SegmentSize).Place {
			v.outcome.warn("timeline %d has WAL after %s, which a recovery to the latest timeline, %d, leaves out", span.Timeline, span.End, latest)
		}
	}
	return nil
}

// checkBackups asks of each base backup that has a .backup file whether it can start, and get to the latest timeline.
func (v verifier) checkBackups(ctx context.Context) error {
	latest, reaching := v.m.Latest(), 0
	for _, b := range v.m.labelled {
		if !v.m.hasStart(b) {
			// The .backup file may be archived just before the segment.
			if has, err := v.Has(ctx, v.m.firstSegment(b)); err != nil {
				return err
			} else if !has {
				v.outcome.problem(b.Name, "is of a base backup whose first segment, %s, is missing; if that backup is gone too, remove this file", v.m.firstSegment(b).Text)
			}
		}
		if v.m.History.MayReach(b, latest) {
			reaching++
		} else {
			v.outcome.warn("the base backup of %s is on a branch that the latest timeline, %d, has left; it recovers only with recovery_target_timeline = %d", b.Name, latest, b.Timeline)
		}
	}
	if reaching == 0 && len(v.m.labelled) > 0 {
		v.outcome.problem(walfile.HistoryOf(latest).Text, "is the latest timeline, and no base backup with a .backup file lies on its path; take a new one")
	}
	for _, e := range v.m.backups {
		if v.m.retired[e.Name.Text] {
			v.outcome.warn("the WAL of the base backup of %s has been pruned", e.Name.Text)
		}
	}
	return nil
}
