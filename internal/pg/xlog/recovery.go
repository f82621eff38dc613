package xlog

import (
	"encoding/binary"
	"strings"
	"time"
)

// This file reads the records that decide whether, and where, a recovery can run.

// Operations of the XLOG resource manager, from pg_control.h.
const (
	xlogCheckpointShutdown = 0x00
	xlogCheckpointOnline   = 0x10
	xlogParameterChange    = 0x60
	xlogEndOfRecovery      = 0x90

	rmgrTablespace       = 5
	tablespaceCreate     = 0x00
	checkpointTimeOffset = 64
)

func (r *Record) is(rmgr, operation uint8, mainSize int) bool {
	return r.Rmgr == rmgr && r.Info&0xF0 == operation && len(r.Main) >= mainSize
}

// CheckpointRedo returns where the replay of a checkpoint begins, if the record is one.
func (r *Record) CheckpointRedo() (lsn uint64, ok bool) {
	if !r.is(rmgrXLOG, xlogCheckpointShutdown, 8) && !r.is(rmgrXLOG, xlogCheckpointOnline, 8) {
		return 0, false
	}
	return le.Uint64(r.Main), true
}

// TimelineBirth returns when a timeline began, given its first record. A checkpoint tells only the second.
func (r *Record) TimelineBirth() (time.Time, bool) {
	switch {
	case r.is(rmgrXLOG, xlogEndOfRecovery, 8):
		return time.UnixMicro(int64(le.Uint64(r.Main)) + Epoch), true
	case r.is(rmgrXLOG, xlogCheckpointShutdown, checkpointTimeOffset+8):
		return time.Unix(int64(le.Uint64(r.Main[checkpointTimeOffset:])), 0), true
	}
	return time.Time{}, false
}

// Limits are the settings that a recovering server must not have lower than the one that wrote the WAL.
// They are in the order of LimitNames.
type Limits [5]int32

// LimitNames returns the names of the settings in Limits.
func LimitNames() [5]string {
	return [...]string{"max_connections", "max_worker_processes", "max_wal_senders", "max_prepared_transactions", "max_locks_per_transaction"}
}

// ParameterChange returns the limits with which a server has restarted, if the record tells them.
func (r *Record) ParameterChange() (limits Limits, ok bool) {
	if !r.is(rmgrXLOG, xlogParameterChange, 0) {
		return limits, false
	}
	_, err := binary.Decode(r.Main, le, &limits)
	return limits, err == nil
}

// SetsMinimalLevel reports whether the server was started with wal_level = minimal, under which some changes are not logged.
func (r *Record) SetsMinimalLevel() bool {
	const offset = 4 * len(Limits{})
	return r.is(rmgrXLOG, xlogParameterChange, offset+4) && le.Uint32(r.Main[offset:]) == 0
}

// CopiedDatabase returns the OIDs of two databases, if replay copies the files of one to the other.
// ALTER DATABASE SET TABLESPACE copies a database to itself.
func (r *Record) CopiedDatabase() (from, to uint32, ok bool) {
	const createByFileCopy = 0x00
	if !r.is(rmgrDatabase, createByFileCopy, 16) {
		return 0, 0, false
	}
	return le.Uint32(r.Main[8:]), le.Uint32(r.Main), true
}

// CreatedTablespace returns the location that a CREATE TABLESPACE names. It is empty for one in place.
func (r *Record) CreatedTablespace() (location string, ok bool) {
	if !r.is(rmgrTablespace, tablespaceCreate, 5) {
		return "", false
	}
	location, _, _ = strings.Cut(string(r.Main[4:]), "\x00")
	return location, true
}
