package wal

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive/retention"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
)

// Window is the WAL as seen by one who keeps the time after a moment recoverable. It needs no private key.
type Window struct {
	*Map
	archive *Archive
	since   time.Time
	// firstYoung is the lowest place of the WAL that was stored in the window.
	firstYoung uint64
	// writtenBefore is when each timeline got its last segment before the window.
	writtenBefore map[uint32]time.Time
}

// WithWindow lists the archive, and runs work while no other process removes or moves WAL. A dry run keeps out nobody.
func (a *Archive) WithWindow(ctx context.Context, since time.Time, segmentSize int64, dryRun bool, work func(context.Context, *Window) error) error {
	run := func(ctx context.Context) error {
		w := &Window{archive: a, since: since, firstYoung: math.MaxUint64, writtenBefore: map[uint32]time.Time{}}
		c, err := a.takeCensus(ctx, func(e storedEntry) {
			switch {
			case !e.Name.HoldsWAL():
			case e.stored.IsZero() || !e.stored.Before(since):
				w.firstYoung = min(w.firstYoung, e.Name.Place)
			default:
				w.writtenBefore[e.Name.Timeline] = later(w.writtenBefore[e.Name.Timeline], e.stored)
			}
		})
		if err != nil {
			return err
		}
		if w.Map, err = a.readMap(ctx, c, segmentSize); err != nil {
			return err
		}
		return work(ctx, w)
	}
	if dryRun {
		return run(ctx)
	}
	return a.withUpkeepLease(ctx, "expire", run)
}

// Current returns the timeline that got the last segment, or 0.
func (w *Window) Current() uint32 { return w.lastWritten(time.Time{}) }

// Timelines returns all that may have been the real one at some time in the window. The backups are in the order in which they ended.
func (w *Window) Timelines(backups []retention.Backup) []uint32 {
	live := map[uint32]bool{w.Current(): true, w.Latest(): w.Latest() == w.Current() || !w.isLeftBehind(w.Latest(), backups)}
	if len(backups) > 0 {
		live[backups[len(backups)-1].Timeline] = true
	}
	written := map[uint32]time.Time{}
	for id, t := range w.timelines {
		written[id], live[id] = t.newestWhole, live[id] || !w.lastActive(id).Before(w.since)
	}
	for _, id := range slices.Concat(w.mayBeReal(written), w.mayBeReal(w.writtenBefore)) {
		live[id] = true
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(live)), func(id uint32) bool { return id == 0 || !live[id] })
}

func (w *Window) lastActive(timeline uint32) time.Time {
	return later(w.timelines[timeline].newest, w.HistoryStored(timeline))
}

// mayBeReal is given when each timeline had last been written at some time. It returns the very last,
// and those that went on after a later one began and had not yet been outlived.
func (w *Window) mayBeReal(written map[uint32]time.Time) (timelines []uint32) {
	for id, own := range written {
		isLast, overlapped, outlived := true, false, false
		for other := range w.timelines {
			isLast = isLast && !written[other].After(own)
			if born := w.HistoryStored(other); other > id {
				overlapped = overlapped || !born.IsZero() && own.After(born)
				outlived = outlived || written[other].Sub(own) > takeoverTime
			}
		}
		if isLast || overlapped && !outlived {
			timelines = append(timelines, id)
		}
	}
	return timelines
}

// isLeftBehind recognises a trial's timeline: it has no backup, and had long been silent when another was backed up before the window.
func (w *Window) isLeftBehind(timeline uint32, backups []retention.Backup) bool {
	return !slices.ContainsFunc(backups, func(b retention.Backup) bool { return b.Timeline == timeline }) &&
		slices.ContainsFunc(backups, func(b retention.Backup) bool {
			return !b.Unusable && b.Timeline == w.Current() && b.Ended.Before(w.since) && b.Ended.Sub(w.lastActive(timeline)) > takeoverTime
		})
}

// HasWAL reports whether the archive has each segment from start up to end, which a backup wrote on the timelines from first to last.
func (w *Window) HasWAL(first, last uint32, start, end walfile.LSN) bool {
	size := w.SegmentSize
	for lsn := start.SegmentStart(size); lsn < end; lsn += walfile.LSN(size) {
		found := w.has(walfile.SegmentAt(last, lsn, size)) || first != last && w.History[last] == nil && w.has(walfile.SegmentAt(first, lsn, size))
		for _, ancestry := range w.History {
			i := ancestry.Index(last)
			found = found || i >= 0 && end <= ancestry[i].End && w.has(ancestry.SegmentAt(lsn, size))
		}
		if !found {
			return false
		}
	}
	return true
}

// HasHistory reports whether the history files let a restore follow a timeline. One that is only encrypted does.
func (w *Window) HasHistory(timeline uint32) bool {
	o := Outline{Map: w.Map}
	return o.Path(timeline) != nil && o.DamagedHistory() == nil
}

// Reach returns where the unbroken WAL after a backup ends, along a timeline that it may lead to.
// If only a history that cannot be read would tell, that is the timeline's end.
func (w *Window) Reach(b retention.Backup, timeline uint32) walfile.LSN {
	size, path := w.SegmentSize, w.History[timeline]
	if path == nil {
		if t := w.timelines[timeline]; t != nil && b.Timeline != timeline {
			return walfile.Name{Place: t.last}.Start(size) + walfile.LSN(size)
		}
		path = walfile.Ancestry{{Timeline: timeline, End: math.MaxUint64}}
	}
	at := b.End.SegmentStart(size)
	for w.has(path.SegmentAt(at, size)) {
		at += walfile.LSN(size)
	}
	return max(at, b.End)
}

// Outside returns the WAL that is older than the window, lies before cut, and is not the own WAL of a kept backup.
func (w *Window) Outside(cut walfile.LSN, kept []retention.Backup) (free Stretches) {
	size := w.SegmentSize
	end, next := min(w.firstYoung, walfile.SegmentAt(0, cut, size).Place), uint64(0)
	own := make([]Stretch, len(kept))
	for i, b := range kept {
		own[i] = Stretch{w.firstSegment(b).Place, walfile.SegmentAt(0, b.End-1, size).Next(size).Place}
	}
	for _, s := range append(merged(own), Stretch{end, end}) {
		free, next = append(free, Stretch{next, min(s.First, end)}), max(next, s.End)
	}
	return merged(free)
}

// Removal is WAL that has been found, and is to go.
type Removal struct {
	archive *Archive
	free    []Stretch
	// upTo is the last timeline that has any WAL.
	upTo     uint32
	recorded []expiry
	doomed   []doomed
}

// PlanRemoval finds the WAL and the .backup files in stretches. Own are the archive's
// backups: any other that would lose its WAL gets a warning.
//
// The last segment of each timeline stays. It shows a recovery that is still at work that the WAL
// went on, so that it fails and does not promote with commits missing.
func (w *Window) PlanRemoval(ctx context.Context, free Stretches, own []retention.Backup) (_ *Removal, err error) {
	for _, b := range w.labelled {
		place := w.firstSegment(b).Place
		if free.Has(place) && !slices.ContainsFunc(own, func(ours retention.Backup) bool { return w.firstSegment(ours).Place == place }) {
			w.archive.core.Log.Warn("a base backup that the archive does not hold is older than the window, and its WAL is not kept", "backup", b.Name, "cause", ErrUnnamedBackups)
		}
	}
	r := &Removal{archive: w.archive, free: free}
	for id, t := range w.timelines {
		if len(t.segments) > 0 || t.partials+t.backups > 0 {
			r.upTo = max(r.upTo, id)
		}
	}
	r.doomed, err = w.archive.findDoomed(ctx, func(name walfile.Name) bool {
		t := w.timelines[name.Timeline]
		return name.Kind != walfile.History && free.Has(name.Place) && t != nil && (name.Kind != walfile.Segment || name.Place < t.last)
	})
	if err == nil {
		r.recorded, err = w.archive.listExpired(ctx)
	}
	return r, err
}

// Files returns how many are to go.
func (r *Removal) Files() int64 { return int64(len(r.doomed)) }

// Run records that the WAL is given up, and then removes it, oldest first.
func (r *Removal) Run(ctx context.Context) error {
	err := r.archive.extendExpired(ctx, r.recorded, r.free, r.upTo)
	if err == nil {
		_, err = r.archive.remove(ctx, r.doomed, Retention{})
	}
	return err
}
