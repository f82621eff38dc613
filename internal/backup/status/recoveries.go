package status

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/wal"
)

// This file works out what some backups and some WAL add up to. It reads nothing.

// Recoveries are the backups, and what can be recovered from them.
type Recoveries struct {
	// Backups are in the order in which they ended, and so are Spans by their first.
	Backups []Backup `json:"backups"`
	Spans   []Span   `json:"recoverable"`
}

// Backup is one that is listed.
type Backup struct {
	manifest.Facts
	Pinned bool `json:"pinned"`
	Usable bool `json:"usable"`
	// Fault says why it is not usable.
	Fault string `json:"fault,omitempty"`
	// Unproven means that only the private key would tell whether it is usable.
	Unproven bool `json:"unproven,omitzero"`
	// ReachesTimeline and Reaches are how far it recovers, along the latest timeline that it leads to.
	ReachesTimeline uint32      `json:"reaches_timeline,omitzero"`
	Reaches         walfile.LSN `json:"reaches_lsn,omitzero"`
}

// Span is a stretch of unbroken WAL after a usable backup.
type Span struct {
	// Timeline is the one on which it ends.
	Timeline uint32 `json:"timeline"`
	// First and Last are its first and last backups.
	First   manifest.ID `json:"first_backup"`
	Last    manifest.ID `json:"last_backup"`
	FromLSN walfile.LSN `json:"from_lsn"`
	ToLSN   walfile.LSN `json:"to_lsn"`
	// Every commit from From to To is in it. To is the last commit, if that has been read, or else the end of Last.
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// About is set if it may hold commits after To. It is when its last segment was stored.
	About time.Time `json:"to_about,omitzero"`

	// Path leads to Timeline, and Start is where the first backup's recovery begins to read.
	Path  walfile.Ancestry `json:"-"`
	Start walfile.LSN      `json:"-"`
	// Needed is where the last backup's need of archived WAL ends.
	Needed walfile.LSN `json:"-"`
}

// needs returns the end of the WAL that must be in the archive.
func needs(b *manifest.Facts) walfile.LSN { return cmp.Or(b.OwnWAL, b.End) }

// Assess joins backups and WAL. Faults are those that are known of the backups' own objects.
func Assess(o *wal.Outline, listed []backup.Listed, faults map[manifest.ID]string) Recoveries {
	r := Recoveries{Backups: make([]Backup, len(listed)), Spans: []Span{}}
	timelines := map[uint32]bool{}
	for _, branch := range o.Branches() {
		timelines[branch.Timeline] = true
	}
	byEnd := make([]*Backup, len(listed))
	for i, l := range listed {
		r.Backups[i] = Backup{Facts: l.Facts, Pinned: l.Pinned, Fault: cmp.Or(faults[l.ID], barred(o, &l.Facts))}
		if l.Damaged && r.Backups[i].Fault == "" {
			r.Backups[i].Fault = "verify has found it damaged, and no verify of the whole archive has passed it since"
		}
		byEnd[i], timelines[l.EndTimeline] = &r.Backups[i], true
	}
	slices.SortStableFunc(byEnd, func(a, b *Backup) int { return cmp.Compare(a.End, b.End) })
	for _, id := range slices.Backward(slices.Sorted(maps.Keys(timelines))) {
		for _, s := range spansAlong(o, o.Path(id), byEnd) {
			if !slices.ContainsFunc(r.Spans, func(other Span) bool { return other.covers(s, o.SegmentSize) }) {
				r.Spans = append(slices.DeleteFunc(r.Spans, func(other Span) bool { return s.covers(other, o.SegmentSize) }), s)
			}
		}
	}
	slices.SortStableFunc(r.Spans, func(a, b Span) int { return cmp.Or(a.From.Compare(b.From), cmp.Compare(a.Timeline, b.Timeline)) })
	for _, b := range byEnd {
		if !b.Usable && b.Fault == "" {
			b.explain(o)
		}
	}
	return r
}

// barred returns why restore would not even try a backup.
func barred(o *wal.Outline, b *manifest.Facts) string {
	if o.Bound && b.SystemID != o.Owner {
		return fmt.Sprintf("it is of the cluster with system identifier %d, but the archive belongs to %d", b.SystemID, o.Owner)
	}
	if err := o.DamagedHistory(); err != nil {
		return fmt.Sprintf("no restore can be planned, because %v", err)
	}
	return ""
}

// spansAlong also marks the backups that can recover along path as usable.
func spansAlong(o *wal.Outline, path walfile.Ancestry, byEnd []*Backup) (spans []Span) {
	for _, b := range byEnd {
		if i := path.Index(b.EndTimeline); b.Fault != "" || i < 0 || b.End > path[i].End || path.Index(b.StartTimeline) < 0 {
			continue
		}
		reach := o.Reach(path, b.Start)
		if reach < needs(&b.Facts) {
			continue
		}
		timeline := max(b.EndTimeline, path.SegmentAt(reach-1, o.SegmentSize).Timeline)
		reach = max(reach, b.End)
		if timeline > b.ReachesTimeline || timeline == b.ReachesTimeline && reach > b.Reaches {
			b.Usable, b.ReachesTimeline, b.Reaches = true, timeline, reach
		}
		// A standby's backup may end after the archive's WAL, which is then not unbroken up to it.
		if len(spans) == 0 || b.End > spans[len(spans)-1].ToLSN {
			spans = append(spans, Span{
				Timeline: timeline, Path: pathTo(path, timeline),
				First: b.ID, Start: b.Start, FromLSN: b.End, From: b.Ended, ToLSN: reach,
			})
		}
		s := &spans[len(spans)-1]
		s.Last, s.To = b.ID, b.Ended
		if b.OwnWAL == 0 {
			s.Needed = b.End
		}
	}
	return spans
}

// pathTo returns the ancestry of one of path's timelines.
func pathTo(path walfile.Ancestry, timeline uint32) walfile.Ancestry {
	own := slices.Clone(path[:path.Index(timeline)+1])
	own[len(own)-1].End = math.MaxUint64
	return own
}

// covers reports whether another span is a part of s.
func (s Span) covers(other Span, segmentSize int64) bool {
	return s.FromLSN <= other.FromLSN && other.ToLSN <= s.ToLSN &&
		s.Path.SegmentAt(other.ToLSN-1, segmentSize) == other.Path.SegmentAt(other.ToLSN-1, segmentSize)
}

// explain is for a backup whose objects are there, and from which no recovery starts.
func (b *Backup) explain(o *wal.Outline) {
	switch path := o.Path(b.EndTimeline); {
	case path == nil:
		b.Fault = walfile.HistoryOf(b.EndTimeline).Text + " is missing"
	case path.Index(b.StartTimeline) < 0:
		b.Unproven, b.Fault = o.IsSealed(b.EndTimeline), "it began on timeline "+fmt.Sprint(b.StartTimeline)+", and no history that can be read leads on from there"
	default:
		b.Fault = "it needs " + path.SegmentAt(o.Reach(path, b.Start), o.SegmentSize).Text + ", which is missing or cannot be replayed"
	}
}

// Judge adds what is wrong with the recoveries to f. Live is the timeline that the cluster is on.
func (r Recoveries) Judge(o *wal.Outline, live uint32, f *Findings) {
	for _, b := range r.Backups {
		switch {
		case b.Unproven:
			f.Warn("only the private key would tell whether the backup %s can be used: %s", b.ID, b.Fault)
		case !b.Usable:
			f.Problem(UnusableBackup, "the backup %s cannot be used: %s", b.ID, b.Fault)
		case b.BadPages > 0:
			f.Warn("the backup %s has %d pages whose checksums were wrong when it was taken", b.ID, b.BadPages)
		}
	}
	var end walfile.LSN
	for _, branch := range o.Branches() {
		if branch.Timeline == live && len(branch.Held) > 0 {
			end = branch.Held[len(branch.Held)-1].End
		}
	}
	switch newest := r.newestFor(o, live); {
	case len(r.Backups) == 0:
		f.Problem(NoRecovery, "the archive holds no backup; take one")
	case newest == nil:
		f.Problem(NoRecovery, "no usable backup lies on the path of timeline %d; take a new one", live)
	case end == 0 || slices.ContainsFunc(r.Spans, func(s Span) bool { return s.Timeline == live && s.ToLSN >= end }):
	case o.IsSealed(live) && newest.EndTimeline != live:
		f.Warn("only the private key would tell whether a backup leads to timeline %d; a new backup would settle it", live)
	default:
		f.Problem(NoRecovery, "no backup recovers to the end of timeline %d, at %s; take a new one", live, end)
	}
}

// newestFor returns the last usable backup that is not known to be off a timeline's path, or nil.
func (r Recoveries) newestFor(o *wal.Outline, timeline uint32) *Backup {
	for i, b := range slices.Backward(r.Backups) {
		if b.Usable && o.History.MayReach(backup.Listed{Summary: &manifest.Summary{Facts: b.Facts}}.Retained(), timeline) {
			return &r.Backups[i]
		}
	}
	return nil
}
