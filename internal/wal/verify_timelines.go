package wal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/storage"
)

// takeoverTime is how long a timeline must have outlived its parent to count as the real one.
// A trial recovery often archives a last segment when it is stopped.
const takeoverTime = time.Hour

// Stray is a timeline on the way to the latest that another has gone on beside, as when a trial recovery had archiving on.
type Stray struct {
	Timeline uint32
	// Rival is the one that went on: the stray's parent, or another branch.
	Rival uint32
	// Fork is where the latest timeline's path leaves the rival's.
	Fork walfile.LSN
}

func (s Stray) String() string {
	return fmt.Sprintf("leaves timeline %[1]d at %[2]s, but that one went on afterwards, so a recovery to the latest timeline loses its later commits; "+
		"if a trial recovery made timeline %[3]d, recover with recovery_target_timeline = %[1]d; if timeline %[3]d is the real one, this ends once it has outlived the other by an hour",
		s.Rival, s.Fork, s.Timeline)
}

// FindStray returns a stray timeline, or nil. Of several rivals it names the one that was written last.
func (a *Archive) FindStray(ctx context.Context, m *Map) (*Stray, error) {
	latest := m.History[m.Latest()]
	rivals := slices.SortedFunc(maps.Keys(m.timelines), func(a, b uint32) int { return m.timelines[b].newestWhole.Compare(m.timelines[a].newestWhole) })
	for _, id := range rivals {
		written, own := m.timelines[id].newestWhole, m.History[id]
		i := slices.IndexFunc(latest, func(span walfile.Span) bool { return span.Timeline > id })
		// At 0, nothing is known of the latest timeline's ancestors.
		if i <= 0 || own == nil || m.HistoryStored(latest[i].Timeline).IsZero() || !written.After(m.HistoryStored(latest[i].Timeline)) {
			continue
		}
		if slices.ContainsFunc(latest[i:], func(span walfile.Span) bool {
			t := m.timelines[span.Timeline]
			return t != nil && t.newest.Sub(written) > takeoverTime
		}) {
			continue
		}
		shared := 1
		for shared < min(len(own), len(latest)) && own[shared].Timeline == latest[shared].Timeline {
			shared++
		}
		// After a failover the old timeline may get more WAL that holds no commit, from a standby or a brief restart.
		from := max(min(own[shared-1].End, latest[shared-1].End), walfile.Name{Place: m.timelines[id].first}.Start(m.SegmentSize))
		if loses, err := a.MayHaveCommit(ctx, Span{Ancestry: own, SegmentSize: m.SegmentSize, From: from, Spool: NoSpool}); loses || err != nil {
			return &Stray{latest[i].Timeline, id, latest[shared].Begin}, err
		}
	}
	return nil, nil
}

// MayHaveCommit reports whether a span holds a commit, or cannot be read far enough to tell.
func (a *Archive) MayHaveCommit(ctx context.Context, span Span) (bool, error) {
	for record, err := range a.Records(ctx, span) {
		if errors.Is(err, storage.ErrUnreachable) || ctx.Err() != nil {
			return false, cmp.Or(err, ctx.Err())
		} else if err != nil {
			return true, nil
		}
		if end, _ := record.TransactionEnd(); end.Committed {
			return true, nil
		}
	}
	return false, nil
}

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
