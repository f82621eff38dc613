// Package retention chooses which backups, and so which WAL, an archive has to keep.
// It is pure: it reads nothing and removes nothing.
package retention

import (
	"math"
	"slices"
	"time"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
)

// Backup is a base backup that exists.
type Backup struct {
	Name     string
	Timeline uint32
	// Start and End bound the WAL without which it cannot start. End is Unknown if it is.
	Start, End walfile.LSN
	Ended      time.Time
	// Pinned keeps it whatever its age.
	Pinned bool
	// Unusable means that a part of it is missing or damaged, so that it can stand in for no other.
	Unusable bool
}

func (b Backup) endedBefore(t time.Time) bool { return !b.Ended.IsZero() && b.Ended.Before(t) }

// Unknown is the End of a backup that can be trusted only on its own timeline.
const Unknown walfile.LSN = math.MaxUint64

// History has the ancestry of each timeline whose history file could be read.
type History map[uint32]walfile.Ancestry

// Reaches reports whether a recovery of b can surely follow a timeline. A backup that
// ended after its own timeline was left is on an abandoned branch, and cannot.
func (h History) Reaches(b Backup, timeline uint32) bool {
	if b.Timeline == timeline {
		return true
	}
	i := h[timeline].Index(b.Timeline)
	return i >= 0 && b.End <= h[timeline][i].End
}

// MayReach is also true if what would tell is unknown.
func (h History) MayReach(b Backup, timeline uint32) bool {
	if h[timeline] == nil {
		return b.Timeline <= timeline
	}
	if b.End == Unknown {
		b.End = b.Start
	}
	return h.Reaches(b, timeline)
}

// Choose returns the backups that a recovery along any of the timelines needs, to any
// time from since on. They are in their given order.
//
// Those are the backups that ended later, the pinned ones, and for each timeline the last
// that had ended by then on its path. Where that one is in doubt, all that might be it are kept.
func (h History) Choose(backups []Backup, timelines []uint32, since time.Time) []Backup {
	bases := map[uint32]walfile.LSN{}
	for _, timeline := range timelines {
		bases[timeline] = h.base(backups, timeline, since)
	}
	return slices.DeleteFunc(slices.Clone(backups), func(b Backup) bool {
		return b.endedBefore(since) && !b.Pinned && !slices.ContainsFunc(timelines, func(timeline uint32) bool {
			return h.MayReach(b, timeline) && b.Start >= bases[timeline]
		})
	})
}

// base returns the start of the last backup that surely leads to a timeline and had ended by since, or 0.
func (h History) base(backups []Backup, timeline uint32, since time.Time) (start walfile.LSN) {
	for _, b := range backups {
		if b.endedBefore(since) && !b.Unusable && h.Reaches(b, timeline) {
			start = max(start, b.Start)
		}
	}
	return start
}

// Cut returns the position before which no recovery of the backups reads WAL, on any timeline.
func Cut(kept []Backup) walfile.LSN {
	cut := Unknown
	for _, b := range kept {
		cut = min(cut, b.Start)
	}
	return cut
}
