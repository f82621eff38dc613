package restore

import (
	"context"
	"time"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/wal/events"
)

// DROP DATABASE marks its database as invalid and removes its files before it commits, and no
// rollback undoes either. So a recovery that is to end before that commit has to stop earlier.

// dropWatch follows the drops of databases in a replay.
type dropWatch struct {
	from     walfile.LSN     // no recovery can stop earlier
	droppers map[uint32]bool // the open transactions that have removed a database's files
	intact   replay          // up to what may be a drop, if nothing has committed since
}

// add takes a record, and the replay up to it.
func (w *dropWatch) add(record *xlog.Record, end xlog.TransactionEnd, before *replay) {
	if delete(w.droppers, end.Xid); end.Committed || end.Prepared {
		w.intact = replay{}
	}
	if !record.MayHarmDatabase() {
		return
	}
	if record.Xid != 0 && len(record.DroppedFolders()) > 0 {
		w.droppers[record.Xid] = true
	}
	if w.intact.stop == 0 && before.last >= w.from {
		w.intact = *before
		w.intact.stop, w.intact.byLSN = before.last, true
	}
}

// stopBefore returns the replay for a target of time or xid, given the one that stops at a transaction's end.
func (p *Plan) stopBefore(ctx context.Context, end xlog.TransactionEnd, r replay, drops *dropWatch) (replay, error) {
	switch {
	case p.Target.BeforeXid != 0 && drops.droppers[end.Xid]:
		return p.beforeDrop(ctx, end.Time)
	case p.Target.BeforeXid == 0 && drops.intact.stop != 0:
		return drops.intact, nil
	case len(drops.droppers) > 0:
		p.warn("a database was being dropped at the target, and its files are gone there; to get it back, choose an earlier target")
	}
	return r, nil
}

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
