package archive

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/store"
)

// Retention says what Prune keeps. With both limits set, it keeps what either does.
type Retention struct {
	// OldestKept is a segment's name, or that of its .backup or .partial file.
	// It is a pointer so that a script's empty variable is an error.
	OldestKept *string
	// Since keeps what a recovery to any time after it needs.
	Since time.Time
	// CleanBackupHistory lets old .backup files go too.
	CleanBackupHistory bool
	// DryRun removes nothing.
	DryRun bool
	// Each, if set, is told of each file, one at a time.
	Each func(object string)
}

// Pruned is what Prune removed, or would.
type Pruned struct {
	Files int64 `json:"files"`
	// OldestKept is a segment's name without its timeline.
	OldestKept string `json:"oldest_kept"`
	DryRun     bool   `json:"dry_run"`
}

// Prune removes the segments before a point, on every timeline, as
// pg_archivecleanup does. It never removes a timeline's history.
func (a *Archive) Prune(keep Retention) (*Pruned, error) {
	cut, total, err := a.planPrune(keep)
	if err != nil {
		return nil, err
	}
	pruned := &Pruned{OldestKept: fmt.Sprintf("%016X", cut), DryRun: keep.DryRun}
	if total == 0 {
		return pruned, nil
	}
	var mu sync.Mutex
	err = a.inParallel(total, func(e entry) bool { return keep.lets(e, cut) }, func(e entry) error {
		if !pruned.DryRun {
			if err := a.store.Remove(e.object); err != nil {
				return err
			}
		}
		mu.Lock()
		defer mu.Unlock()
		if pruned.Files++; keep.Each != nil {
			keep.Each(e.object)
		}
		return nil
	})
	return pruned, err
}

// lets reports whether an entry may go, if cut is the first place that is kept.
func (r Retention) lets(e entry, cut uint64) bool {
	return e.name.Place < cut && (e.name.HoldsWAL() || e.name.Kind == walfile.Backup && r.CleanBackupHistory)
}

// planPrune returns the first place to keep, and about how many files lie before it.
func (a *Archive) planPrune(keep Retention) (cut uint64, files int64, err error) {
	cut = math.MaxUint64
	if keep.OldestKept != nil {
		e, ok := parseEntry(filepath.Base(*keep.OldestKept))
		if !ok || e.name.Kind == walfile.History {
			return 0, 0, fmt.Errorf("%q is not the name of a WAL segment, or of a .partial or .backup file", *keep.OldestKept)
		}
		cut = e.name.Place
	} else if keep.Since.IsZero() {
		return 0, 0, errors.New("name the oldest segment to keep, or give an age with --older-than")
	}
	byAge := ageLimit{since: keep.Since, firstYoung: math.MaxUint64}
	perWord := map[uint64]int64{}
	_, err = a.takeCensus(func(e entry, info store.Info) {
		byAge.add(e, info.Stored)
		if keep.lets(e, cut) {
			perWord[e.name.Place/64]++
		}
	})
	if err != nil {
		return 0, 0, err
	}
	if !keep.Since.IsZero() {
		cut = min(cut, byAge.cut(a))
	}
	for word, count := range perWord {
		if word*64 < cut {
			files += count
		}
	}
	return cut, files, nil
}

// ageLimit turns a time into a place, so that pruning by age leaves no gap.
type ageLimit struct {
	since      time.Time
	firstYoung uint64
	last       uint64
	backups    []storedBackup
}

type storedBackup struct {
	name  walfile.Name
	young bool
}

func (l *ageLimit) add(e entry, stored time.Time) {
	young := !stored.Before(l.since) || stored.IsZero()
	switch {
	case e.name.Kind == walfile.Backup:
		l.backups = append(l.backups, storedBackup{e.name, young})
	case e.name.HoldsWAL() && young:
		l.firstYoung = min(l.firstYoung, e.name.Place)
	}
	if e.name.Kind == walfile.Segment {
		l.last = max(l.last, e.name.Place)
	}
}

// cut keeps the young segments, the last one, and all from the start of the last
// base backup that had ended by then: WAL is of no use without one before it.
func (l *ageLimit) cut(a *Archive) uint64 {
	cut := min(l.firstYoung, l.last)
	slices.SortFunc(l.backups, func(a, b storedBackup) int { return cmp.Compare(b.name.Place, a.name.Place) })
	var base walfile.Name
	for _, backup := range l.backups {
		if backup.name.Place < cut {
			base = backup.name
		}
		if backup.name.Place <= cut && !backup.young {
			break
		}
	}
	if base.Text == "" {
		return cut
	}
	a.config.Log.Info("keeping older WAL, which a base backup needs", "backup", base.Text)
	return base.Place
}
