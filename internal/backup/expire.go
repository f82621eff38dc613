package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive/retention"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/wal"
)

var (
	// ErrNoneUsable means that nothing shows what the archive can do without.
	ErrNoneUsable = errors.New("nothing is removed, because the archive holds no usable backup")
	// ErrPinned means that a backup cannot be deleted.
	ErrPinned = errors.New("is pinned")
	// ErrLastUsable means that a backup cannot be deleted.
	ErrLastUsable = errors.New("is the last usable one")
	// ErrNoSuchBackup means that an ID is not in the archive.
	ErrNoSuchBackup = errors.New("the archive has no backup")
)

// Expiry says what Expire keeps.
type Expiry struct {
	retention.Policy
	// Others are base backups that the archive does not hold. All WAL after them stays.
	Others []retention.Backup
	DryRun bool
}

// Expired is what Expire or Delete removed, or would.
type Expired struct {
	DryRun  bool   `json:"dry_run"`
	Backups []Fate `json:"backups"`
	// Objects are bundles and keys, and Bytes is the size of those bundles.
	Objects  int64 `json:"removed_objects"`
	Bytes    int64 `json:"removed_bytes"`
	WALFiles int64 `json:"removed_wal_files"`
}

// Fate is what becomes of a backup, and why.
type Fate struct {
	ID       manifest.ID `json:"id"`
	Ended    time.Time   `json:"ended"`
	Timeline uint32      `json:"timeline"`
	Kept     bool        `json:"kept"`
	// OwnWALOnly means that it restores to its own end, and no further.
	OwnWALOnly bool     `json:"own_wal_only"`
	Usable     bool     `json:"usable"`
	Reasons    []string `json:"reasons"`
}

// removal is one run of Expire or Delete.
type removal struct {
	*Archive
	inventory
	window *wal.Window
	// backups has an entry for each of listed.
	backups []retention.Backup
	going   map[manifest.ID]bool
	report  Expired
}

// withRemoval runs work once all has been listed, and while nothing else is at work on the backups.
func withRemoval(ctx context.Context, archived *wal.Archive, since time.Time, dryRun bool, work func(context.Context, *removal) error) (*Expired, error) {
	r := &removal{Archive: New(archived.Core()), going: map[manifest.ID]bool{}, report: Expired{DryRun: dryRun, Backups: []Fate{}}}
	err := r.whileIdle(ctx, dryRun, func(ctx context.Context) (err error) {
		if r.inventory, err = r.takeInventory(ctx); err != nil {
			return err
		}
		if len(r.listed) == 0 {
			return ErrNoneUsable
		}
		return archived.WithWindow(ctx, since, r.listed[len(r.listed)-1].SegmentSize, dryRun, func(ctx context.Context, w *wal.Window) error {
			r.window = w
			for _, l := range r.listed {
				if w.Bound && l.SystemID != w.Owner || l.SegmentSize != w.SegmentSize {
					return fmt.Errorf("nothing is removed, because the backup %s is of another cluster; move %s out of the archive", l.ID, r.core.Store.Path(summaryObject(l.ID)))
				}
				b, end := l.Retained(), l.End
				if l.OwnWAL != 0 {
					end = l.OwnWAL
				}
				b.Unusable = l.Damaged || !r.isComplete(l) || !w.HasHistory(l.EndTimeline) || !w.HasWAL(l.StartTimeline, l.EndTimeline, l.Start, end)
				r.backups = append(r.backups, b)
			}
			return work(ctx, r)
		})
	})
	return &r.report, err
}

func (r *removal) removeBackups(ctx context.Context) error {
	objects, bytes := r.unneeded(r.going)
	if r.report.Objects, r.report.Bytes = int64(len(objects)), bytes; r.report.DryRun {
		return nil
	}
	return r.remove(ctx, r.inventory, r.going, objects)
}

func (r *removal) fate(i int, reasons ...string) Fate {
	l := r.listed[i]
	return Fate{ID: l.ID, Ended: l.Ended, Timeline: l.EndTimeline, Kept: !r.going[l.ID], Usable: !r.backups[i].Unusable, Reasons: reasons}
}

// Expire removes the backups and the WAL that a policy does not keep. It needs no private key.
// If it is interrupted, all that is still listed restores, and another run finishes the job.
func Expire(ctx context.Context, archived *wal.Archive, e Expiry) (*Expired, error) {
	return withRemoval(ctx, archived, e.Since, e.DryRun, func(ctx context.Context, r *removal) error {
		if !slices.ContainsFunc(r.backups, func(b retention.Backup) bool { return !b.Unusable }) {
			return ErrNoneUsable
		}
		w := r.window
		verdicts := w.History.Judge(r.backups, w.Timelines(r.backups), e.Policy)
		var kept []retention.Backup
		cut := retention.Cut(e.Others)
		for i, verdict := range verdicts {
			if len(verdict.Reasons) == 0 {
				r.going[r.listed[i].ID], verdicts[i].Reasons = true, []string{"older than the window, and nothing else keeps it"}
			} else if kept = append(kept, r.backups[i]); verdict.Window {
				cut = min(cut, r.backups[i].Start)
			}
		}
		// Until one of ours covers the window's start, another tool's backup may be doing that.
		if !slices.ContainsFunc(kept, func(b retention.Backup) bool {
			return !b.Unusable && b.Ended.Before(e.Since) && b.Start >= cut && w.History.MayReach(b, w.Current())
		}) {
			r.core.Log.Info("keeping all WAL, because no usable backup on the current timeline ended before the window")
			cut = 0
		}
		for i, verdict := range verdicts {
			fate := r.fate(i, verdict.Reasons...)
			fate.OwnWALOnly = fate.Kept && r.backups[i].Start < cut
			r.report.Backups = append(r.report.Backups, fate)
		}
		old, err := w.PlanRemoval(ctx, w.Outside(cut, kept), r.backups)
		if err != nil {
			return err
		}
		r.report.WALFiles = old.Files()
		if err := r.removeBackups(ctx); err != nil || e.DryRun {
			return err
		}
		return old.Run(ctx)
	})
}

// Delete removes one backup, unless it is pinned or no other recovers as far. Its WAL is left to Expire.
func Delete(ctx context.Context, archived *wal.Archive, id manifest.ID, dryRun bool) (*Expired, error) {
	return withRemoval(ctx, archived, time.Now(), dryRun, func(ctx context.Context, r *removal) error {
		i := slices.IndexFunc(r.listed, func(l Listed) bool { return l.ID == id })
		switch {
		case i < 0 && r.expired[id]: // an interrupted run may have left its objects
			return r.removeBackups(ctx)
		case i < 0:
			return fmt.Errorf("%w %s", ErrNoSuchBackup, id)
		case r.listed[i].Pinned:
			return fmt.Errorf("the backup %s %w", id, ErrPinned)
		}
		if err := r.checkReplaced(i); err != nil {
			return fmt.Errorf("the backup %s %w; take another first", id, err)
		}
		r.going[id] = true
		r.report.Backups = []Fate{r.fate(i, "named")}
		return r.removeBackups(ctx)
	})
}

// checkReplaced fails unless other backups recover as far as one does, on each timeline that may be the real one.
func (r *removal) checkReplaced(i int) error {
	w, leaving, others := r.window, r.backups[i], slices.Delete(slices.Clone(r.backups), i, i+1)
	timelines := w.Timelines(others)
	if others = slices.DeleteFunc(others, func(b retention.Backup) bool { return b.Unusable }); len(others) == 0 {
		return ErrLastUsable
	}
	for _, timeline := range timelines {
		if !w.History.MayReach(leaving, timeline) {
			continue
		}
		reach := w.Reach(leaving, timeline)
		if !slices.ContainsFunc(others, func(b retention.Backup) bool { return w.History.Reaches(b, timeline) && w.Reach(b, timeline) >= reach }) {
			return fmt.Errorf("%w that is known to recover to %s on timeline %d, which may be the real one", ErrLastUsable, reach, timeline)
		}
	}
	return nil
}
