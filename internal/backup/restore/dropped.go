package restore

import (
	"context"
	"time"

	"github.com/pgcinch/pgcinch/internal/wal/events"
)

// DROP DATABASE marks its database as invalid and removes its files before it commits, and no
// rollback undoes either. So a recovery that is to end before that commit has to stop earlier.

// beforeDrop returns the replay up to where the target's transaction, which committed at that time, began to drop a database.
func (p *Plan) beforeDrop(ctx context.Context, committed time.Time) (replay, error) {
	backups, err := p.backups.Catalogs(ctx)
	if err != nil {
		return replay{}, err
	}
	report, err := events.Find(ctx, p.wal, events.Config{
		Since: committed, Until: committed, Kinds: []events.Kind{events.Drop}, MinRows: events.DefaultMinRows,
		Timeline: p.Timeline, Spool: p.config.Spool, Backups: backups,
	})
	if err != nil {
		return replay{}, err
	}
	for _, e := range report.Events {
		if e.Xid == p.Target.BeforeXid && e.Recovery != nil && e.Recovery.ToLSN != 0 {
			p.warn("stopping at %s, where transaction %d began to drop the database %s; commits between there and its own are left out", e.Recovery.ToLSN, e.Xid, e.Table)
			r, err := p.read(ctx, Target{LSN: e.Recovery.ToLSN}, 0)
			r.byLSN = true
			return r, err
		}
	}
	return replay{}, p.unreachable("it removed a database's files before it committed, and its start was not found; choose an earlier target")
}
