package verify

import (
	"context"

	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/backup/status"
)

// This file records in the archive which backups are damaged, so that none of them takes a sound one's place.

// setMarksAside lets the marked backups and their WAL be read like any other.
func (v *verifier) setMarksAside() {
	v.marked = map[manifest.ID]bool{}
	for i, l := range v.Listed {
		v.marked[l.ID], v.Listed[i].Damaged = l.Damaged, false
	}
}

// mark writes at once, since the run may not finish.
func (v *verifier) mark(ctx context.Context, id manifest.ID) {
	if v.marked[id] {
		return
	}
	v.marked[id] = true
	if err := v.backups.SetDamaged(ctx, id, true); err != nil {
		v.Warn("the damage to the backup %s is not recorded, so expire still trusts it: %v", id, err)
	}
}

// settleMarks marks the backups that the check of the WAL has made unusable, and clears those that have passed.
// A run that has skipped anything clears none, for what it skipped may be the damaged part.
func (v *verifier) settleMarks(ctx context.Context, before status.Recoveries) {
	for i, b := range status.Assess(v.WAL, v.Listed, v.Faults).Backups {
		switch {
		case !b.Usable && before.Backups[i].Usable:
			v.mark(ctx, b.ID)
		case !b.Usable || !v.marked[b.ID]:
		case !v.Complete:
			v.Listed[i].Damaged = true
		default:
			if err := v.backups.SetDamaged(ctx, b.ID, false); err != nil {
				v.Warn("the backup %s is sound, but is still recorded as damaged: %v", b.ID, err)
			}
		}
	}
}
