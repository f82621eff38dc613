package wal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive/retention"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/wal/index"
)

// Retention says what Prune keeps. It keeps what any of the limits does.
type Retention struct {
	// OldestKept is a segment's name, or that of its .backup or .partial file.
	// It is a pointer so that a script's empty variable is an error.
	OldestKept *string
	// Since keeps the WAL that was stored after it, and that of the backups which Trust selects.
	Since time.Time
	// Backups are base backups that exist. Given any, no .backup file is relied on.
	Backups []retention.Backup
	Trust   Trust
	// Own are the backups that the archive itself holds. Their WAL stays, whatever else is set.
	Own []retention.Backup

	// CleanBackupHistory lets old .backup files go too.
	CleanBackupHistory bool
	// DryRun removes nothing.
	DryRun bool
	// Each, if set, is told of each file, oldest first.
	Each func(object string)
}

// Trust is what Prune may conclude from .backup files. A server writes one for each base
// backup, whether or not that was kept, and none for a backup of a standby.
type Trust int

const (
	// AnyMayExist keeps the WAL of every one, since any might be the only backup that is left.
	AnyMayExist Trust = iota
	// AllExist keeps only the WAL of those that a recovery to a time after Since needs.
	AllExist
	// NoneWanted keeps no WAL for any base backup.
	NoneWanted
)

// Pruned is what Prune removed, or would.
type Pruned struct {
	Files int64 `json:"files"`
	// OldestKept is a segment's name without its timeline.
	OldestKept string `json:"oldest_kept"`
	DryRun     bool   `json:"dry_run"`
	// BackupsKept and BackupsRetired name the base backups that keep their WAL, and those that lose it.
	BackupsKept    []string `json:"backups_kept"`
	BackupsRetired []string `json:"backups_retired"`
}

// Prune removes the segments before a point, on every timeline, as pg_archivecleanup does. It
// goes from the oldest on, so that a run that is killed leaves no gap. History files stay.
func (a *Archive) Prune(ctx context.Context, keep Retention) (pruned *Pruned, err error) {
	named, err := keep.oldestKept()
	if err != nil {
		return nil, err
	}
	prune := func(ctx context.Context) error {
		plan, err := a.planPrune(ctx, keep, named)
		if err != nil {
			return err
		}
		pruned = &Pruned{OldestKept: fmt.Sprintf("%016X", plan.cut), DryRun: keep.DryRun, BackupsKept: names(plan.kept), BackupsRetired: names(plan.retired)}
		if err := a.retire(ctx, plan.retired, keep.DryRun); err != nil {
			return err
		}
		pruned.Files, err = a.removeBefore(ctx, plan.cut, keep)
		return err
	}
	if keep.DryRun {
		err = prune(ctx)
	} else if _, err = a.requireArchive(ctx); err == nil { // so that a wrong folder gets no lease
		err = a.withUpkeepLease(ctx, "prune", prune)
	}
	return pruned, err
}

func names(backups []retention.Backup) []string {
	names := make([]string, len(backups))
	for i, b := range backups {
		names[i] = b.Name
	}
	return names
}

// retire records that backups lose their WAL on purpose, before they do.
func (a *Archive) retire(ctx context.Context, backups []retention.Backup, dryRun bool) error {
	for _, b := range backups {
		if dryRun {
			a.core.Log.Warn("a base backup would lose its WAL", "backup", b.Name)
			continue
		}
		a.core.Log.Warn("a base backup loses its WAL", "backup", b.Name)
		if err := a.core.WriteMarker(ctx, retiredFolder+b.Name, ""); err != nil {
			return err
		}
	}
	return nil
}

// removalBatch is how many files go between two reports of progress.
const removalBatch = 1000

// removeBefore removes the files whose places lie before cut.
func (a *Archive) removeBefore(ctx context.Context, cut uint64, keep Retention) (files int64, _ error) {
	end := uint64(0) // a cut beyond the last segment must not cover WAL that is yet to come
	all, err := a.findDoomed(ctx, func(name walfile.Name) bool {
		if name.HoldsWAL() {
			end = max(end, min(name.Place+1, cut))
		}
		return name.Place < cut && (name.HoldsWAL() || name.Kind == walfile.Backup && keep.CleanBackupHistory)
	})
	if err == nil && len(all) > 0 && !keep.DryRun {
		if err = a.recordExpired(ctx, Stretch{0, end}); errors.Is(err, syscall.ENOSPC) { // which a prune is to mend
			a.core.Log.Warn("the removal of this WAL is not recorded", "cause", err)
			err = nil
		}
	}
	if err != nil {
		return 0, err
	}
	return a.remove(ctx, all, keep)
}

// doomed is a file that is to be removed.
type doomed struct {
	place   uint64
	object  string
	retired string // the note about a .backup file, which goes with it
}

// findDoomed returns the files that selects takes, oldest first. A pack goes only if it takes every segment of it.
func (a *Archive) findDoomed(ctx context.Context, selects func(walfile.Name) bool) (all []doomed, _ error) {
	selected := map[string]int{} // of each pack's segments
	for e, err := range a.index.Entries(ctx) {
		if err != nil {
			return nil, err
		}
		switch {
		case !selects(e.Name):
		case e.Packed:
			selected[e.Object]++
		default:
			if all = append(all, doomed{place: e.Name.Place, object: e.Object}); e.Name.Kind == walfile.Backup {
				all[len(all)-1].retired = retiredFolder + e.Name.Text
			}
		}
	}
	for object, segments := range selected {
		if p, _ := index.ParsePack(object); segments == p.Segments() {
			all = append(all, doomed{place: p.First.Place, object: object})
		}
	}
	slices.SortFunc(all, func(a, b doomed) int {
		return cmp.Or(cmp.Compare(a.place, b.place), strings.Compare(a.object, b.object))
	})
	return all, nil
}

func (a *Archive) remove(ctx context.Context, all []doomed, keep Retention) (files int64, _ error) {
	var notes []string
	a.config.Progress(0, int64(len(all)))
	for batch := range slices.Chunk(all, removalBatch) {
		objects := make([]string, len(batch))
		for i, file := range batch {
			if objects[i] = file.object; keep.Each != nil {
				keep.Each(file.object)
			}
			if file.retired != "" {
				notes = append(notes, file.retired)
			}
		}
		if !keep.DryRun {
			if err := a.core.Store.Remove(ctx, objects...); err != nil {
				return files, err
			}
		}
		files += int64(len(batch))
		a.config.Progress(files, int64(len(all)))
	}
	if keep.DryRun {
		return files, nil
	}
	return files, a.core.Store.Remove(ctx, notes...)
}
