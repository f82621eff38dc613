package xlog

import (
	"bytes"
	"time"
)

// This file reads the records at which a recovery target can stop.

// Epoch is the server's zero of time, in Unix microseconds.
const Epoch = 946_684_800_000_000

func timestamp(b []byte) time.Time { return time.UnixMicro(Epoch + int64(le.Uint64(b))).UTC() }

// TransactionEnd is a commit or an abort, as recovery_target_xid and recovery_target_time see it.
type TransactionEnd struct {
	// Xid is that of the transaction that ended, which may be a subtransaction if it aborted.
	Xid       uint32
	Time      time.Time
	Committed bool
	// Prepared is true for COMMIT PREPARED and ROLLBACK PREPARED.
	Prepared bool
}

// Operations of rmgrTransaction, as in Type.
const (
	xactCommit         = 0
	xactAbort          = 2
	xactCommitPrepared = 3
	xactAbortPrepared  = 4
)

// TransactionEnd reports whether a record from a Reader ends a transaction.
func (r *Record) TransactionEnd() (end TransactionEnd, ok bool) {
	if r.Rmgr != rmgrTransaction || len(r.Main) < 8 {
		return end, false
	}
	operation := r.Type().operation
	end.Time, end.Committed = timestamp(r.Main), operation == xactCommit || operation == xactCommitPrepared
	switch operation {
	case xactCommit, xactAbort:
		end.Xid, ok = r.Xid, true
	case xactCommitPrepared, xactAbortPrepared:
		end.Prepared = true
		end.Xid, ok = r.preparedXid()
	}
	return end, ok
}

// endParts are the optional parts of a commit or an abort that we read.
type endParts struct{ subxacts, files, twoPhase []byte }

// endParts goes by the flags in xinfo. Their names are from xact.h.
func (r *Record) endParts() (p endParts) {
	const (
		hasInfo = 0x80

		hasDatabase, hasSubxacts, hasRelations, hasInvals, hasTwoPhase, hasDroppedStats = 1 << 0, 1 << 1, 1 << 2, 1 << 3, 1 << 4, 1 << 8

		firstWithLongStats = 0xD118 // PostgreSQL 18
	)
	if r.Info&hasInfo == 0 || len(r.Main) < 12 {
		return p
	}
	xinfo, rest, statsSize := le.Uint32(r.Main[8:]), r.Main[12:], 12
	take := func(flag uint32, size int) (part []byte) {
		if xinfo&flag != 0 {
			size = min(size, len(rest))
			part, rest = rest[:size], rest[size:]
		}
		return part
	}
	list := func(flag uint32, itemSize int) []byte {
		if count := take(flag, 4); len(count) == 4 {
			return take(flag, int(le.Uint32(count))*itemSize)
		}
		return nil
	}
	if r.Magic >= firstWithLongStats {
		statsSize = 16
	}
	take(hasDatabase, 8)
	p.subxacts, p.files = list(hasSubxacts, 4), list(hasRelations, relationSize)
	list(hasDroppedStats, statsSize)
	list(hasInvals, 16)
	p.twoPhase = take(hasTwoPhase, 4)
	return p
}

func (r *Record) preparedXid() (uint32, bool) {
	if xid := r.endParts().twoPhase; len(xid) == 4 {
		return le.Uint32(xid), true
	}
	return 0, false
}

// RestorePoint is what pg_create_restore_point logs. Its time is no stop for recovery_target_time.
type RestorePoint struct {
	Name string
	Time time.Time
}

// RestorePoint reports whether the record is a restore point.
func (r *Record) RestorePoint() (RestorePoint, bool) {
	const infoRestorePoint = 0x70
	if r.Type() != TypeOf(rmgrXLOG, infoRestorePoint) || len(r.Main) < 8 {
		return RestorePoint{}, false
	}
	name, _, _ := bytes.Cut(r.Main[8:], []byte{0})
	return RestorePoint{string(name), timestamp(r.Main)}, true
}
