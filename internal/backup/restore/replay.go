package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/wal"
)

// This file reads the WAL as the recovery will, to prove that it gets to its target.

// replay is what a recovery meets on its way.
type replay struct {
	last, end  walfile.LSN // of the last record
	lastCommit time.Time
	limits     xlog.Limits
	// tablespaces are the locations that CREATE TABLESPACE names. inPlace means that one names none.
	tablespaces []string
	inPlace     bool
	// stop is the record that is the target, or 0.
	stop walfile.LSN
	// byLSN means that the server would not stop there by itself: at an earlier restore point of the same name, or too late for a database.
	byLSN bool
	needs Needs
}

// errNotAfterBackup means that an earlier backup is needed.
var errNotAfterBackup = errors.New("the target does not come after the backup")

var errMinimalWAL = errors.New("the server ran with wal_level = minimal, which no recovery can pass")

// endsRecovery reports whether the WAL before an error is good, and no recovery gets further.
func endsRecovery(err error) bool { return errors.Is(err, wal.ErrGap) || errors.Is(err, errMinimalWAL) }

// prove reads the WAL from the backup's start. A target that has to be found is known not to lie after searched, unless that is 0.
func (p *Plan) prove(ctx context.Context, searched walfile.LSN) error {
	p.Checked, p.BackupOnly, p.Stop, p.LastCommit, p.replay = false, false, 0, time.Time{}, replay{}
	if p.config.SkipWALCheck {
		return nil
	}
	if !p.Target.mustBeFound() {
		searched = 0
	}
	r, err := p.read(ctx, p.Target, searched)
	switch consistent := r.end >= p.Backup.End || p.Backup.OwnWAL != 0 && p.hasWALBeforeOwn(ctx); {
	case errors.Is(err, wal.ErrUnknownWAL) && !p.Target.mustBeFound():
		p.warn("the WAL is not checked: %v", err)
		return nil
	case r.stop != 0 && r.stop < p.Backup.End:
		return errNotAfterBackup
	case r.stop != 0:
	case err != nil && !errors.Is(err, wal.ErrGap):
		return err
	case !consistent && p.config.StopAtGap:
		return fmt.Errorf("the backup %s %w: its WAL ends at %s, before the backup does", p.Backup.ID, errBackupUnusable, r.end)
	case !consistent:
		return cmp.Or(err, fmt.Errorf("the WAL ends at %s, although the backup %s goes on to %s: %w", max(r.end, p.Backup.Start), p.Backup.ID, p.Backup.End, wal.ErrGap))
	default:
		if r, err = p.acceptEnd(ctx, r, err); err != nil {
			return err
		}
	}
	p.Checked, p.Stop, p.LastCommit, p.replay = true, cmp.Or(r.stop, max(r.end, p.Backup.End)), r.lastCommit, r
	return nil
}

// acceptEnd is for WAL that makes the backup consistent, and then ends before any target. The gap is nil at the true end.
func (p *Plan) acceptEnd(ctx context.Context, r replay, gap error) (replay, error) {
	switch expired := errors.Is(gap, wal.ErrExpired); {
	case expired && p.config.Backup != 0 && !p.Target.isSet() && p.Mode != Standby && !p.config.StopAtGap:
		p.warn("recovering only to the end of the backup, at %s, because the WAL after it has been expired", FormatTime(p.Backup.Ended))
		r, err := p.read(ctx, p.Target, p.Backup.End)
		if p.BackupOnly = err == nil || errors.Is(err, wal.ErrExpired); p.BackupOnly {
			return r, nil
		}
		return r, err
	case expired && (!p.config.StopAtGap || p.Target.isSet()):
		return r, fmt.Errorf("%s cannot be reached from the backup %s, which ended at %s: %w", p.Target, p.Backup.ID, FormatTime(p.Backup.Ended), gap)
	case gap != nil && (p.Target.isSet() || !p.config.StopAtGap && p.Mode != Standby):
		return r, gap
	case gap != nil:
		p.warn("the archive alone takes the recovery only to %s: %v", r.end, gap)
	case p.Target.isSet():
		p.replay = r
		return r, p.explainMissedTarget(r)
	}
	return r, nil
}

// hasWALBeforeOwn reports whether the archive leads up to the segment that a standby's backup holds itself.
func (p *Plan) hasWALBeforeOwn(ctx context.Context) bool {
	size := p.Backup.SegmentSize
	for lsn := p.Backup.Start.SegmentStart(size); lsn < p.Backup.OwnWAL; lsn += walfile.LSN(size) {
		if has, _ := p.wal.Has(ctx, p.ancestry.SegmentAt(lsn, size)); !has {
			return false
		}
	}
	return true
}

func (p *Plan) explainMissedTarget(r replay) error {
	switch {
	case p.Target.mustBeFound():
		return errNotAfterBackup
	case p.Target.LSN != 0:
		return p.unreachable("the WAL of timeline %d ends at %s", p.Timeline, max(r.end, p.Backup.End))
	case r.lastCommit.IsZero():
		return p.unreachable("%w; nothing was committed after the backup began, at %s", ErrAfterLastCommit, FormatTime(p.Backup.Started))
	}
	return p.unreachable("%w; the last is of %s", ErrAfterLastCommit, FormatTime(r.lastCommit))
}

// read returns what lies before the target. Of restore points with one name it takes the last, as a person would.
func (p *Plan) read(ctx context.Context, target Target, before walfile.LSN) (r replay, _ error) {
	var atPoint replay
	drops := dropWatch{from: p.Backup.End, droppers: map[uint32]bool{}}
	for record, err := range p.wal.Records(ctx, p.span(p.ancestry, p.Backup.SegmentSize, p.Backup.Start, before)) {
		if err == nil && record.SetsMinimalLevel() {
			err = p.unreachable("from %s on %w; choose an earlier target, or a later backup", walfile.LSN(record.LSN), errMinimalWAL)
		}
		if err != nil {
			if atPoint.stop != 0 && endsRecovery(err) {
				break
			}
			return r, err
		}
		lsn := walfile.LSN(record.LSN)
		end, endsTransaction := record.TransactionEnd()
		if endsTransaction && (!target.Time.IsZero() && end.Time.After(target.Time) || target.BeforeXid != 0 && end.Xid == target.BeforeXid) {
			r.stop = lsn
			return p.stopBefore(ctx, end, r, &drops)
		}
		drops.add(record, end, &r)
		r.add(record, end)
		if target.LSN != 0 && lsn >= target.LSN {
			r.stop = lsn
			return r, nil
		}
		if point, ok := record.RestorePoint(); ok && target.Name != "" && point.Name == target.Name {
			repeated := atPoint.stop != 0
			atPoint = r
			atPoint.stop, atPoint.byLSN = lsn, repeated
		}
	}
	if atPoint.stop != 0 {
		return atPoint, nil
	}
	return r, nil
}

func (r *replay) add(record *xlog.Record, end xlog.TransactionEnd) {
	if r.last, r.end = walfile.LSN(record.LSN), walfile.LSN(record.End); end.Committed {
		r.lastCommit = end.Time
	}
	r.needs.Add(record)
	if limits, ok := record.ParameterChange(); ok {
		r.limits = higher(r.limits, limits)
	}
	if location, ok := record.CreatedTablespace(); ok && location == "" {
		r.inPlace = true
	} else if ok {
		r.tablespaces = append(r.tablespaces, location)
	}
}

func higher(a, b xlog.Limits) xlog.Limits {
	for i := range a {
		a[i] = max(a[i], b[i])
	}
	return a
}
