package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/wal"
)

// This file restores from several archives. Each gets a plan with its own backups and timelines, and the WAL of all.

// ErrStale means that the archives with a usable backup do not know the latest timeline.
var ErrStale = errors.New("a restore from the others would follow an old timeline")

// Choice is the plans that reach furthest, of which the first is to be carried out.
type Choice struct {
	*Plan
	others []*Plan
}

// candidate is a plan, and the latest timeline that its archive knows.
type candidate struct {
	*Plan
	known uint32
}

// Choose is Prepare for several archives of one cluster.
func Choose(ctx context.Context, all wal.Several, config Config) (*Choice, error) {
	if len(all) == 1 && all[0].Err == nil {
		plan, err := Prepare(ctx, all[0].Archive, config)
		return &Choice{Plan: plan}, err
	}
	errs := make([]error, len(all))
	reachable, err := findReachable(ctx, all, errs)
	if err != nil {
		return nil, err
	}
	if err := wal.CheckAgreement(ctx, reachable); err != nil {
		return nil, err
	}
	down := all.Failure(errs)
	var candidates []candidate
	var latest uint32
	for i, m := range all {
		if errs[i] != nil {
			continue
		}
		var c candidate
		if c.known, errs[i] = m.Archive.LatestTimeline(ctx); errs[i] == nil {
			c.Plan, errs[i] = Prepare(ctx, m.Archive.WithSpares(reachable), config)
		}
		// An archive that lacks the end of one branch sees no question.
		if latest = max(latest, c.known); errors.Is(errs[i], ErrTwoBranches) {
			return nil, errs[i]
		} else if errs[i] == nil {
			candidates = append(candidates, c)
		}
	}
	failure := all.Failure(errs)
	if len(candidates) == 0 {
		return nil, failure
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Or(compareReach(b, a), cmp.Compare(b.Backup.End, a.Backup.End)) })
	best := candidates[0]
	if best.known < latest && config.Timeline == 0 {
		return nil, fmt.Errorf("%s\nthat archive has timeline %d, and %w", failure.Error(), latest, ErrStale)
	}
	choice := &Choice{Plan: best.Plan}
	for _, c := range candidates[1:] {
		if c.Timeline == best.Timeline && c.Stop >= best.Stop {
			choice.others = append(choice.others, c.Plan)
		}
	}
	best.log.Info("taking the backup from the archive that reaches furthest", "archive", best.wal.Core().Store.Path(""))
	if failure != nil {
		best.warn("not every archive gives a plan: %v", failure)
	}
	if down != nil {
		best.warn("the recovery will abort while an archive cannot be read; mend that one, or take it out of restore_command")
	}
	return choice, nil
}

// findReachable returns the archives that answer, and leaves the errors of the others in errs.
func findReachable(ctx context.Context, all wal.Several, errs []error) (reachable []*wal.Archive, _ error) {
	var first archive.Markers
	for i, member := range all {
		var m archive.Markers
		if errs[i] = member.Err; errs[i] == nil {
			m, errs[i] = member.Archive.Core().ReadMarkers(ctx)
		}
		switch {
		case errs[i] != nil:
			continue
		case !first.Bound:
			first = m
		case m.Bound && m.Owner != first.Owner:
			return nil, fmt.Errorf("the archives belong to two clusters, with the system identifiers %d and %d; name only those of one", first.Owner, m.Owner)
		}
		reachable = append(reachable, member.Archive)
	}
	return reachable, nil
}

// compareReach puts the plan of a stale archive first. Positions on two timelines say nothing, so there the time counts.
func compareReach(a, b candidate) int {
	if a.Timeline == b.Timeline {
		return cmp.Or(cmp.Compare(a.known, b.known), cmp.Compare(a.Stop, b.Stop))
	}
	return cmp.Or(cmp.Compare(a.known, b.known), a.lastMoment().Compare(b.lastMoment()))
}

func (p *Plan) lastMoment() time.Time { return cmp.Or(p.LastCommit, p.Backup.Ended) }

// Run carries the plan out. If its archive fails, it goes on with the next that reaches as far.
func (c *Choice) Run(ctx context.Context) error {
	err := c.Plan.Run(ctx)
	for _, next := range c.others {
		if !backup.IsDamage(err) && !errors.Is(err, storage.ErrUnreachable) && !errors.Is(err, storage.ErrCold) {
			break
		}
		// The directory has changed since that plan was made.
		plan, planErr := Prepare(ctx, next.wal, next.config)
		if planErr != nil {
			return errors.Join(err, planErr)
		}
		plan.warn("going on with the archive %s: %v", plan.wal.Core().Store.Path(""), err)
		c.Plan, err = plan, plan.Run(ctx)
	}
	return err
}
