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

// preparedXid skips the optional parts that come before xl_xact_twophase. The names are from xact.h.
func (r *Record) preparedXid() (uint32, bool) {
	const (
		hasInfo = 0x80

		hasDatabase, hasSubxacts, hasRelations, hasInvals, hasTwoPhase, hasDroppedStats = 1 << 0, 1 << 1, 1 << 2, 1 << 3, 1 << 4, 1 << 8

		firstWithLongStats = 0xD118 // PostgreSQL 18
	)
	if r.Info&hasInfo == 0 || len(r.Main) < 12 {
		return 0, false
	}
	xinfo, at, statsSize := le.Uint32(r.Main[8:]), 12, 12
	if xinfo&hasDatabase != 0 {
		at += 8
	}
	if r.Magic >= firstWithLongStats {
		statsSize = 16
	}
	for _, list := range [...]struct {
		flag     uint32
		itemSize int
	}{{hasSubxacts, 4}, {hasRelations, 12}, {hasDroppedStats, statsSize}, {hasInvals, 16}} {
		if xinfo&list.flag != 0 && at+4 <= len(r.Main) {
			at += 4 + int(le.Uint32(r.Main[at:]))*list.itemSize
		}
	}
	if xinfo&hasTwoPhase == 0 || at+4 > len(r.Main) {
		return 0, false
	}
	return le.Uint32(r.Main[at:]), true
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
