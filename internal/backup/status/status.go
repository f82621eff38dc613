// Package status tells what an archive can restore, and to when.
//
// It goes by summaries, names and history files, and reads only the last few segments and the ends of packs. So it is
// quick and needs no private key, but it cannot see damage inside an object: package verify does.
package status

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/wal"
)

// Limits are the ages beyond which there is a problem. Zero is no limit.
type Limits struct{ BackupAge, WALAge, DrillAge time.Duration }

// Report is the state of an archive.
type Report struct {
	Archive string    `json:"archive"`
	Time    time.Time `json:"time"`
	Findings
	// Live is the latest timeline, unless that is a stray.
	Live uint32 `json:"live_timeline"`
	// LastBackup is when the newest usable backup for Live ended, and LastWAL when WAL was last stored.
	LastBackup time.Time     `json:"last_backup,omitzero"`
	LastWAL    time.Time     `json:"last_wal,omitzero"`
	LastDrill  *backup.Drill `json:"last_drill,omitempty"`
	// WALBytes is estimated from a sample, unless WALBytesExact.
	BackupBytes   int64 `json:"backup_bytes"`
	WALBytes      int64 `json:"wal_bytes"`
	WALBytesExact bool  `json:"wal_bytes_exact"`
	Recoveries
	Timelines []wal.Branch `json:"timelines"`
	Holes     []wal.Hole   `json:"holes"`
	// Growth adds up what the archive holds now, by the time at which it was stored.
	Growth []Size `json:"-"`
}

// Size is how much had been stored by some time.
type Size struct {
	Time         time.Time
	Backups, WAL int64
}

// Read makes the report.
func Read(ctx context.Context, archived *wal.Archive, limits Limits) (*Report, error) {
	r := &Report{Archive: archived.Core().Store.Path(""), Time: time.Now().UTC().Truncate(time.Second), Findings: NewFindings(), Holes: []wal.Hole{}}
	c, err := List(ctx, archived, &r.Findings)
	if err != nil {
		return nil, err
	}
	o := c.WAL
	if r.Recoveries, err = c.Assess(ctx); err != nil {
		return nil, err
	}
	r.Timelines = o.Branches()
	stray, err := archived.FindStray(ctx, o.Guessing())
	if err != nil {
		return nil, err
	}
	if r.Live = c.Live(stray); stray != nil && o.IsSealed(stray.Timeline) {
		r.Problem(StrayTimeline, "going by names and times alone, timeline %d %s", stray.Timeline, stray)
	} else if stray != nil {
		r.Problem(StrayTimeline, "timeline %d %s", stray.Timeline, stray)
	}
	if err := cmp.Or(r.findHoles(ctx, archived, o), r.findCutPacks(ctx, archived, o), DateSpans(ctx, archived, o.SegmentSize, r.Spans)); err != nil {
		return nil, err
	}
	r.Judge(o, r.Live, &r.Findings)
	if r.LastDrill, err = c.backups.LastDrill(ctx); backup.EndsCheck(err) {
		return nil, err
	} else if err != nil {
		r.Problem(FailedDrill, "%v", err)
	}
	r.measure(c)
	r.checkAges(limits)
	r.OK = len(r.Problems) == 0
	return r, nil
}

// Contents is what the listings of an archive show.
type Contents struct {
	Listed []backup.Listed
	WAL    *wal.Outline
	// Faults says, of each backup that lacks one of its objects, which.
	Faults map[manifest.ID]string

	backups *backup.Archive
	stock   *backup.Stock
}

// List lists an archive, and adds the summaries that it cannot read to f.
func List(ctx context.Context, archived *wal.Archive, f *Findings) (*Contents, error) {
	c := &Contents{backups: backup.New(archived.Core()), Faults: map[manifest.ID]string{}}
	// The summaries come before the rest, because they are written after it.
	listed, unlisted, err := c.backups.List(ctx)
	if err != nil {
		return nil, err
	}
	for _, err := range unlisted {
		f.Problem(UnusableBackup, "%v", err)
	}
	markers, err := archived.Core().ReadMarkers(ctx)
	if err != nil {
		return nil, err
	}
	var segmentSize int64
	if i := slices.IndexFunc(listed, func(l backup.Listed) bool { return l.SystemID == markers.Owner }); i >= 0 {
		segmentSize = listed[i].SegmentSize
	}
	var listings errgroup.Group
	listings.Go(func() (err error) {
		if c.stock, err = c.backups.Stock(ctx); err != nil {
			return err
		}
		for _, l := range listed {
			if object := c.stock.Lacks(l.Summary); object != "" {
				c.Faults[l.ID] = object + " is missing or cut short"
			}
		}
		return nil
	})
	c.Listed = listed
	c.WAL, err = archived.Outline(ctx, segmentSize)
	return c, cmp.Or(err, listings.Wait())
}

// Assess is the function Assess, but it leaves out the backups that have been removed or rewritten since the listing.
func (c *Contents) Assess(ctx context.Context) (Recoveries, error) {
	r := Assess(c.WAL, c.Listed, c.Faults)
	if !slices.ContainsFunc(r.Backups, func(b Backup) bool { return !b.Usable }) {
		return r, nil
	}
	now, _, err := c.backups.List(ctx)
	roots := map[manifest.ID]manifest.Part{}
	for _, l := range now {
		roots[l.ID] = l.Root
	}
	c.Listed = slices.DeleteFunc(c.Listed, func(l backup.Listed) bool { return roots[l.ID] != l.Root })
	return Assess(c.WAL, c.Listed, c.Faults), err
}

// Live returns the timeline that the cluster is on. Stray may be nil.
func (c *Contents) Live(stray *wal.Stray) uint32 {
	if stray != nil {
		return stray.Rival
	}
	live := max(c.WAL.Latest(), 1)
	for _, l := range c.Listed {
		if !c.WAL.Bound || l.SystemID == c.WAL.Owner {
			live = max(live, l.EndTimeline)
		}
	}
	return live
}

func (r *Report) findHoles(ctx context.Context, archived *wal.Archive, o *wal.Outline) error {
	holes, err := archived.Holes(ctx, o.Map)
	r.Holes = append(r.Holes, holes...)
	for _, h := range holes {
		switch {
		case h.Abandoned && h.Timeline != r.Live:
			r.Warn("%s %s, but the latest timeline has left that branch", h.File, h.Cause)
		case h.End != 0 && len(r.Backups) > 0 && !slices.ContainsFunc(r.Backups, func(b Backup) bool { return b.Start < h.End }):
			r.Warn("%s %s, but every backup begins later", h.File, h.Cause)
		default:
			r.Problem(Hole, "%s %s", h.File, h.Cause)
		}
	}
	return err
}

func (r *Report) findCutPacks(ctx context.Context, archived *wal.Archive, o *wal.Outline) error {
	problems, err := archived.CutPacks(ctx, o.Map)
	for _, p := range problems {
		r.Problem(DamagedPack, "%s %s; `pgcinch verify` names the segments that are lost", p.File, p.Cause)
	}
	return err
}

func (r *Report) measure(c *Contents) {
	if newest := r.newestFor(c.WAL, r.Live); newest != nil {
		r.LastBackup = newest.Ended
	}
	for _, t := range r.Timelines {
		if t.Written.After(r.LastWAL) {
			r.LastWAL = t.Written.UTC()
		}
	}
	runs := map[manifest.ID]int64{}
	for b, size := range c.stock.Bundles {
		runs[b.Run] += size
	}
	for run, size := range runs {
		r.Growth = append(r.Growth, Size{Time: time.Unix(int64(run>>16), 0), Backups: size})
	}
	r.WALBytesExact = !slices.ContainsFunc(c.WAL.Samples, func(s wal.Sample) bool { return s.Weight > 1 })
	for _, s := range c.WAL.Samples {
		r.Growth = append(r.Growth, Size{Time: s.Stored, WAL: s.Size * s.Weight})
	}
	slices.SortFunc(r.Growth, func(a, b Size) int { return a.Time.Compare(b.Time) })
	for i, step := range r.Growth {
		r.BackupBytes, r.WALBytes = r.BackupBytes+step.Backups, r.WALBytes+step.WAL
		r.Growth[i] = Size{step.Time, r.BackupBytes, r.WALBytes}
	}
}

func (r *Report) checkAges(limits Limits) {
	var drilled time.Time
	if d := r.LastDrill; d != nil {
		if drilled = d.Started; !d.OK {
			r.Problem(FailedDrill, "the last drill, of %s UTC, failed: %s", d.Started.UTC().Format(time.DateTime), d.Error)
		}
	}
	check := func(kind Kind, what string, last time.Time, limit time.Duration) {
		switch age := time.Since(last); {
		case limit == 0:
		case last.IsZero():
			r.Problem(kind, "there is no %s", what)
		case age > limit:
			r.Problem(kind, "the last %s is %s old, and the limit is %s", what, age.Round(time.Second), limit)
		}
	}
	check(OldBackup, "usable backup", r.LastBackup, limits.BackupAge)
	check(OldWAL, "archived WAL", r.LastWAL, limits.WALAge)
	check(OldDrill, "drill", drilled, limits.DrillAge)
}
