package wal

import (
	"context"
	"slices"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
)

func (v verifier) checkTimelines(ctx context.Context) error {
	if v.m.nested && v.m.Layout == archive.FlatLayout {
		v.outcome.problem(archive.LayoutMarker, "names layout 1, but segments lie in subfolders, where the first release takes them for absent; upgrade the archive")
	}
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
		if !v.m.hasStart(b) && v.m.expired.Has(v.m.firstSegment(b)) {
			v.outcome.warn("the WAL of the base backup of %s has expired", b.Name)
		} else if !v.m.hasStart(b) {
			// The .backup file may be archived just before the segment.
			if has, err := v.Has(ctx, v.m.firstSegment(b)); err != nil {
				return err
			} else if !has && v.m.isCutOff(b) && slices.ContainsFunc(v.m.labelled, v.m.hasStart) {
				v.outcome.warn("the archive's WAL begins after that of the base backup of %s, which cannot recover from it", b.Name)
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
