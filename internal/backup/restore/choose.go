package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/wal"
)

// This file picks the timeline and the backup.

var (
	// ErrUnreachable means that no backup and no WAL lead to the target.
	ErrUnreachable = errors.New("cannot be reached")
	// ErrAfterLastCommit is a kind of ErrUnreachable: a server stops only at a later commit, and fails if there is none.
	ErrAfterLastCommit = errors.New("the archive has no later commit")
	// ErrUnknownBackup means that the backup that was asked for is not there.
	ErrUnknownBackup = errors.New("the archive has no backup")
	// ErrTwoBranches means that two timelines may each be the real one.
	ErrTwoBranches = errors.New("only you can tell which is the real one")
	// ErrNeedsBackup means that only the WAL would tell which backup to take.
	ErrNeedsBackup = errors.New("without reading the WAL, nothing tells which backup lies before the target")
)

func (p *Plan) unreachable(format string, args ...any) error {
	return fmt.Errorf("%s %w: %w", p.Target, ErrUnreachable, fmt.Errorf(format, args...))
}

func (p *Plan) choose(ctx context.Context, m *wal.Map, listed []backup.Listed) error {
	if id := p.config.Backup; id != 0 {
		if listed = slices.DeleteFunc(listed, func(b backup.Listed) bool { return b.ID != id }); len(listed) == 0 {
			return fmt.Errorf("%w %s", ErrUnknownBackup, id)
		}
	} else if p.config.SkipWALCheck && p.Target.mustBeFound() {
		return ErrNeedsBackup
	}
	m.SegmentSize = listed[0].SegmentSize
	listed = slices.DeleteFunc(listed, func(b backup.Listed) bool {
		foreign := m.Bound && b.SystemID != m.Owner
		if foreign {
			p.warn("the backup %s is left out: it is of the cluster with system identifier %d, but the archive belongs to %d", b.ID, b.SystemID, m.Owner)
		}
		return foreign
	})
	timelines, err := p.timelines(ctx, m, listed)
	if err != nil {
		return err
	}
	var first error
	for _, p.Timeline = range timelines {
		if p.ancestry = m.History[p.Timeline]; p.ancestry == nil {
			return fmt.Errorf("the archive lacks %s, so no recovery can follow timeline %d; push that file from a server's pg_wal", walfile.HistoryOf(p.Timeline).Text, p.Timeline)
		}
		err := p.chooseBackup(ctx, m, listed)
		if errors.Is(err, ErrAfterLastCommit) && p.Timeline != timelines[len(timelines)-1] {
			err = p.stayOnAbandoned(ctx, m, listed, err)
		}
		if p.onLatest = p.Timeline >= m.Latest(); err == nil && !p.onLatest && p.config.Timeline == 0 {
			p.warn("following timeline %d, and not the latest, %d", p.Timeline, m.Latest())
		}
		if !errors.Is(err, ErrUnreachable) || p.Target != p.config.Target {
			return err
		}
		first = cmp.Or(first, err)
	}
	return first
}

// stayOnAbandoned is for a time after the last commit of the timeline that was in use then. If the latest
// has left out some of its commits, the recovery takes all of it. Otherwise it returns missed.
func (p *Plan) stayOnAbandoned(ctx context.Context, m *wal.Map, listed []backup.Listed, missed error) error {
	var fork walfile.LSN
	for _, span := range m.History[m.Latest()] {
		if i := p.ancestry.Index(span.Timeline); i >= 0 {
			fork = min(span.End, p.ancestry[i].End)
		}
	}
	if committed, err := p.wal.MayHaveCommit(ctx, p.span(p.ancestry, m.SegmentSize, fork, 0)); !committed || err != nil {
		return cmp.Or(err, missed)
	}
	p.warn("recovering all of timeline %d, which was in use at %s and has no later commit", p.Timeline, p.Target)
	p.Target = Target{LSN: p.replay.last}
	return p.chooseBackup(ctx, m, listed)
}

// timelines returns those on which to look for the target, the likeliest first.
func (p *Plan) timelines(ctx context.Context, m *wal.Map, listed []backup.Listed) ([]uint32, error) {
	if p.config.Timeline != 0 {
		return []uint32{p.config.Timeline}, nil
	}
	all := slices.Sorted(maps.Keys(m.History))
	slices.Reverse(all)
	latest := max(m.Latest(), 1)
	for _, b := range listed {
		latest = max(latest, b.EndTimeline)
	}
	// A backup that was asked for brings its branch with it.
	if p.config.Backup != 0 && len(listed) == 1 {
		if all = slices.DeleteFunc(all, func(id uint32) bool { return !m.History.Reaches(listed[0].Retained(), id) }); len(all) > 0 && !m.History.Reaches(listed[0].Retained(), latest) {
			return all[:1], nil
		}
	}
	stray, err := p.wal.FindStray(ctx, m)
	switch {
	case err != nil:
		return nil, err
	case p.Target.mustBeFound() && stray != nil: // both branches may have that name or xid
		rival, err := p.besideStray(ctx, m, stray)
		return withoutRepeats(append(rival, all...)), err
	case p.Target.mustBeFound():
		return withoutRepeats(append([]uint32{latest}, all...)), nil
	case !p.Target.Time.IsZero():
		live, err := p.liveAt(ctx, m, all, listed)
		if err != nil || stray == nil || live < stray.Timeline {
			return withoutRepeats([]uint32{live, latest}), err
		}
	case stray == nil || p.Target.LSN != 0 && p.Target.LSN < stray.Fork:
		return []uint32{latest}, nil
	}
	return p.besideStray(ctx, m, stray)
}

func withoutRepeats(ids []uint32) (once []uint32) {
	for _, id := range ids {
		if !slices.Contains(once, id) {
			once = append(once, id)
		}
	}
	return once
}

// besideStray returns the stray timeline's rival, if nothing was committed on the stray.
func (p *Plan) besideStray(ctx context.Context, m *wal.Map, stray *wal.Stray) ([]uint32, error) {
	committed, err := p.wal.MayHaveCommit(ctx, p.span(m.History[m.Latest()], m.SegmentSize, stray.Fork, 0))
	if committed {
		err = fmt.Errorf("timeline %d left timeline %d at %s, and both went on afterwards, as when a trial recovery has archiving on; %w",
			stray.Timeline, stray.Rival, stray.Fork, ErrTwoBranches)
	}
	return []uint32{stray.Rival}, err
}

// liveAt returns the last of the timelines, which are in falling order, that had begun by the target's time.
// After a recovery to an earlier point, a later timeline lacks what was committed in between.
func (p *Plan) liveAt(ctx context.Context, m *wal.Map, timelines []uint32, listed []backup.Listed) (uint32, error) {
	for _, id := range timelines {
		ancestry, born := m.History[id], m.HistoryStored(id)
		if len(ancestry) == 1 {
			return id, nil
		}
		// The file's time is finer than a checkpoint's, and is lost when an archive is copied.
		switch stated, err := p.wal.Birth(ctx, ancestry, m.SegmentSize, p.config.Spool); {
		case err != nil:
			return 0, err
		case !stated.IsZero():
			if stated.Nanosecond() != 0 || born.Sub(stated).Abs() > 2*time.Second {
				born = stated
			}
		case slices.ContainsFunc(listed, func(b backup.Listed) bool { return b.EndTimeline >= id && b.Ended.Before(born) }):
			// Neither tells. On this timeline a wrong guess meets the missing WAL; on an earlier one it would succeed.
			return id, nil
		}
		if !born.After(p.Target.Time) {
			return id, nil
		}
	}
	return timelines[len(timelines)-1], nil
}

func (p *Plan) span(ancestry walfile.Ancestry, segmentSize int64, from, to walfile.LSN) wal.Span {
	return wal.Span{Ancestry: ancestry, SegmentSize: segmentSize, From: from, To: to, Spool: p.config.Spool}
}

// chooseBackup takes the last backup on the timeline's path from which the target can be reached.
func (p *Plan) chooseBackup(ctx context.Context, m *wal.Map, listed []backup.Listed) error {
	onPath := slices.DeleteFunc(slices.Clone(listed), func(b backup.Listed) bool { return !m.History.Reaches(b.Retained(), p.Timeline) })
	if len(onPath) == 0 {
		return p.unreachable("no backup lies on the path of timeline %d", p.Timeline)
	}
	slices.SortStableFunc(onPath, func(a, b backup.Listed) int { return cmp.Compare(a.End, b.End) })
	failure := p.unreachable("the first backup on the path of timeline %d ended later, at %s and %s", p.Timeline, FormatTime(onPath[0].Ended), onPath[0].End)
	if p.Target.mustBeFound() {
		failure = p.unreachable("it is not in the WAL after the backup %s", onPath[0].ID)
	}
	var searched walfile.LSN // from where on the target is known not to be
	for _, b := range slices.Backward(onPath) {
		if !p.Target.Time.IsZero() && b.Ended.After(p.Target.Time) || p.Target.LSN != 0 && b.End > p.Target.LSN {
			continue
		}
		if b.Damaged && b.ID != onPath[0].ID {
			p.warn("verify has found the backup %s damaged; trying an earlier one", b.ID)
			continue
		}
		p.Backup = b.Facts
		opening, proving := errgroup.WithContext(ctx)
		opening.Go(func() error { return p.open(ctx, b) })
		var proof error
		opening.Go(func() error {
			proof = p.prove(proving, searched)
			return nil
		})
		err := opening.Wait()
		switch err = cmp.Or(err, proof); {
		case errors.Is(err, errNotAfterBackup):
			searched = b.End
		case errors.Is(err, errBackupUnusable) && len(onPath) > 1:
			p.warn("%v; trying an earlier one", err)
			failure = err
		case endsRecovery(err) && p.Target.mustBeFound(): // the target may lie before this backup
			searched, failure = b.End, err
		default:
			return err
		}
	}
	return failure
}

var errBackupUnusable = errors.New("cannot be used")

func (p *Plan) open(ctx context.Context, b backup.Listed) (err error) {
	var listing errgroup.Group
	listing.Go(func() error { return p.backups.CheckPresent(ctx, b.Summary) })
	if p.backup, err = p.backups.Open(ctx, b.Summary); err == nil {
		p.files, err = p.backup.Files(ctx)
	}
	if err = cmp.Or(err, listing.Wait()); backup.IsDamage(err) {
		return fmt.Errorf("the backup %s %w: %w", b.ID, errBackupUnusable, err)
	}
	return err
}
