package wal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive/retention"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/wal/index"
)

var (
	// ErrNoLimit means that a Retention would keep nothing.
	ErrNoLimit = errors.New("nothing says what to keep")
	// ErrNoAnchor means that pruning might leave a timeline with WAL and no backup to replay it onto.
	ErrNoAnchor = errors.New("no base backup is known to lie on the path of timeline")
	// ErrUnnamedBackups is the cause of a warning.
	ErrUnnamedBackups = errors.New("no base backup is named")
	// ErrDoubtfulBackup is the cause of a warning.
	ErrDoubtfulBackup = errors.New("a .backup file does not show whether its backup still exists")
)

// oldestKept returns the zero name if none is given.
func (r Retention) oldestKept() (walfile.Name, error) {
	if r.OldestKept == nil {
		if r.Since.IsZero() && len(r.Backups) == 0 {
			return walfile.Name{}, ErrNoLimit
		}
		return walfile.Name{}, nil
	}
	e, ok := index.Parse(*r.OldestKept)
	if !ok || e.Name.Kind == walfile.History {
		return e.Name, fmt.Errorf("%q is not the name of a WAL segment, or of a .partial or .backup file", *r.OldestKept)
	}
	return e.Name, nil
}

type prunePlan struct {
	cut           uint64 // the first place that is kept
	kept, retired []retention.Backup
}

func (a *Archive) planPrune(ctx context.Context, keep Retention, named walfile.Name) (plan prunePlan, _ error) {
	byAge := !keep.Since.IsZero()
	firstYoung := uint64(math.MaxUint64)
	c, err := a.takeCensus(ctx, func(e storedEntry) {
		if byAge && e.Name.HoldsWAL() && (e.stored.IsZero() || !e.stored.Before(keep.Since)) {
			firstYoung = min(firstYoung, e.Name.Place)
		}
	})
	if err != nil {
		return plan, err
	}
	// Places are compared by name, so only positions that were read from labels need the true size.
	size, err := a.segmentSize(ctx, c)
	if err != nil && len(c.backups)+len(keep.Backups)+len(keep.Own) > 0 {
		return plan, err
	}
	m, err := a.readMap(ctx, c, size)
	if err != nil {
		return plan, err
	}
	anchors, err := m.anchors(keep, named)
	if err != nil {
		return plan, err
	}
	if plan.cut = firstYoung; named.Text != "" {
		plan.cut = min(plan.cut, named.Place)
	}
	for _, id := range m.inUse() {
		if t := m.timelines[id]; byAge && len(t.segments) > 0 {
			plan.cut = min(plan.cut, t.last) // which shows where the WAL goes on
		}
	}
	if cut := retention.Cut(anchors); cut != retention.Unknown {
		a.explainHeldBack(m, keep, named, anchors, plan.cut)
		plan.cut = min(plan.cut, walfile.SegmentAt(0, cut, size).Place)
	}
	if plan.cut == math.MaxUint64 { // there is no segment
		plan.cut = 0
	}
	if byAge && keep.Trust != NoneWanted && len(keep.Backups) == 0 && named.Text == "" && len(keep.Own) == 0 {
		a.core.Log.Warn("going by the .backup files; an older backup that left none, as one of a standby does, loses its WAL", "cause", ErrUnnamedBackups)
	}
	plan.kept = slices.Concat(keep.Own, keep.Backups)
	for _, b := range m.labelled {
		if m.firstSegment(b).Place < plan.cut {
			plan.retired = append(plan.retired, b)
		} else {
			plan.kept = append(plan.kept, b)
		}
	}
	return plan, nil
}

// inUse returns the timelines on which a recovery to the present may end.
func (m *Map) inUse() []uint32 {
	return slices.DeleteFunc(slices.Compact([]uint32{m.Latest(), m.lastWritten(time.Time{})}), func(id uint32) bool { return id == 0 })
}

// inWindow adds the timelines on which a recovery to an earlier time, from since on, may end.
func (m *Map) inWindow(since time.Time) []uint32 {
	timelines := append(m.inUse(), m.lastWritten(since))
	for id, t := range m.timelines {
		if !t.newest.Before(since) {
			timelines = append(timelines, id)
		}
	}
	return timelines
}

// anchors returns the base backups whose WAL is to stay.
func (m *Map) anchors(keep Retention, named walfile.Name) (anchors []retention.Backup, _ error) {
	switch {
	case keep.Trust == NoneWanted:
		return keep.Own, nil
	case len(keep.Backups) > 0:
		anchors = keep.Backups
	case keep.Since.IsZero():
	case keep.Trust == AllExist || named.Text != "":
		anchors = m.History.Choose(slices.DeleteFunc(slices.Clone(m.labelled), func(b retention.Backup) bool { return !m.hasStart(b) }), m.inWindow(keep.Since), keep.Since)
	default:
		anchors = slices.DeleteFunc(slices.Clone(m.labelled), m.isCutOff)
	}
	anchors = slices.Concat(anchors, keep.Own)
	// Whoever names a segment has chosen the cut, as a standby does with %r. The name of a .backup file claims more.
	if named.Text != "" && named.Kind != walfile.Backup {
		return anchors, nil
	}
	vouched := slices.Clone(anchors)
	if named.Text != "" {
		cut := named.Start(m.SegmentSize)
		vouched = append(vouched, retention.Backup{Timeline: named.Timeline, Start: cut, End: retention.Unknown})
		if i := slices.IndexFunc(m.labelled, func(b retention.Backup) bool { return b.Name == named.Text }); i >= 0 {
			vouched[len(vouched)-1] = m.labelled[i]
		}
	}
	for _, timeline := range m.inUse() {
		if !slices.ContainsFunc(vouched, func(b retention.Backup) bool { return m.leadsTo(b, timeline) && m.hasStart(b) }) {
			err := fmt.Errorf("nothing is removed: %w %d with its first segment in the archive, and WAL is of no use without one", ErrNoAnchor, timeline)
			if m.History[timeline] == nil {
				err = fmt.Errorf("%w (its history file is missing, or cannot be read without the private key)", err)
			}
			return nil, err
		}
	}
	return anchors, nil
}

// explainHeldBack says why WAL stays that is older than was asked for.
func (a *Archive) explainHeldBack(m *Map, keep Retention, named walfile.Name, anchors []retention.Backup, cut uint64) {
	oldest := slices.MinFunc(anchors, func(a, b retention.Backup) int { return cmp.Compare(a.Start, b.Start) })
	if keep.Since.IsZero() && named.Text == "" || m.firstSegment(oldest).Place >= cut {
		return
	}
	if keep.Trust == AnyMayExist && len(keep.Backups) == 0 && named.Text == "" && !slices.Contains(keep.Own, oldest) &&
		!slices.Contains(m.History.Choose(anchors, m.inWindow(keep.Since), keep.Since), oldest) {
		a.core.Log.Warn("keeping the WAL of an old base backup, since the later ones may have been thrown away", "backup", oldest.Name, "cause", ErrDoubtfulBackup)
		return
	}
	a.core.Log.Info("keeping older WAL, which a base backup needs", "backup", oldest.Name)
}
