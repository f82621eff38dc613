package xlog

import (
	"fmt"
	"strings"
)

// Type is what pg_waldump counts records by: a resource manager and one of its operations.
type Type struct{ rmgr, operation uint8 }

// Type returns the record's type.
func (r *Record) Type() Type { return TypeOf(r.Rmgr, r.Info) }

// TypeOf returns the type of the records that have a resource manager and an info.
func TypeOf(rmgr, info uint8) Type {
	if rmgr == rmgrTransaction { // whose top bit is a flag
		return Type{rmgr, info >> 4 & 7}
	}
	return Type{rmgr, info >> 4}
}

// infoSwitch is XLOG_SWITCH.
const infoSwitch = 0x40

// IsSwitch reports whether the record ends its segment early.
func (r *Record) IsSwitch() bool { return r.Type() == TypeOf(rmgrXLOG, infoSwitch) }

// ImageRecord returns the record with which the server would log a block's image alone.
func ImageRecord(b Block) *Record {
	b.ID, b.Flags, b.Data = 0, b.Flags&^(BlockHasData|BlockSameRel), nil
	return &Record{Rmgr: rmgrXLOG, Info: 0xB0, Blocks: []Block{b}}
}

var rmgrNames = [...]string{
	"XLOG", "Transaction", "Storage", "CLOG", "Database", "Tablespace", "MultiXact", "RelMap", "Standby", "Heap2", "Heap",
	"Btree", "Hash", "Gin", "Gist", "Sequence", "SPGist", "BRIN", "CommitTs", "ReplicationOrigin", "Generic", "LogicalMessage",
}

// operations are the names that each resource manager has in PostgreSQL 18. A dash stands for none.
var operations = [len(rmgrNames)]string{
	"CHECKPOINT_SHUTDOWN CHECKPOINT_ONLINE NOOP NEXTOID SWITCH BACKUP_END PARAMETER_CHANGE RESTORE_POINT FPW_CHANGE " +
		"END_OF_RECOVERY FPI_FOR_HINT FPI - OVERWRITE_CONTRECORD CHECKPOINT_REDO",
	"COMMIT PREPARE ABORT COMMIT_PREPARED ABORT_PREPARED ASSIGNMENT INVALIDATION",
	"- CREATE TRUNCATE",
	"ZEROPAGE TRUNCATE",
	"CREATE_FILE_COPY CREATE_WAL_LOG DROP",
	"CREATE DROP",
	"ZERO_OFF_PAGE ZERO_MEM_PAGE CREATE_ID TRUNCATE_ID",
	"UPDATE",
	"LOCK RUNNING_XACTS INVALIDATIONS",
	"REWRITE PRUNE_ON_ACCESS PRUNE_VACUUM_SCAN PRUNE_VACUUM_CLEANUP VISIBLE MULTI_INSERT LOCK_UPDATED NEW_CID",
	"INSERT DELETE UPDATE TRUNCATE HOT_UPDATE HEAP_CONFIRM LOCK INPLACE",
	"INSERT_LEAF INSERT_UPPER INSERT_META SPLIT_L SPLIT_R INSERT_POST DEDUP DELETE UNLINK_PAGE UNLINK_PAGE_META NEWROOT " +
		"MARK_PAGE_HALFDEAD VACUUM REUSE_PAGE META_CLEANUP",
	"INIT_META_PAGE INIT_BITMAP_PAGE INSERT ADD_OVFL_PAGE SPLIT_ALLOCATE_PAGE SPLIT_PAGE SPLIT_COMPLETE MOVE_PAGE_CONTENTS " +
		"SQUEEZE_PAGE DELETE SPLIT_CLEANUP UPDATE_META_PAGE VACUUM_ONE_PAGE",
	"- CREATE_PTREE INSERT SPLIT VACUUM_PAGE DELETE_PAGE UPDATE_META_PAGE INSERT_LISTPAGE DELETE_LISTPAGE VACUUM_DATA_LEAF_PAGE",
	"PAGE_UPDATE DELETE PAGE_REUSE PAGE_SPLIT - - PAGE_DELETE ASSIGN_LSN",
	"LOG",
	"- ADD_LEAF MOVE_LEAFS ADD_NODE SPLIT_TUPLE PICKSPLIT VACUUM_LEAF VACUUM_ROOT VACUUM_REDIRECT",
	"CREATE_INDEX INSERT UPDATE SAMEPAGE_UPDATE REVMAP_EXTEND DESUMMARIZE",
	"ZEROPAGE TRUNCATE",
	"SET DROP",
	rmgrGeneric: "Generic",
	"MESSAGE",
}

// Name returns the name that pg_waldump gives the type, such as Heap/INSERT+INIT.
func (t Type) Name(magic Magic) string {
	if int(t.rmgr) >= len(rmgrNames) {
		return fmt.Sprintf("custom%03d/UNKNOWN (%x)", t.rmgr, t.operation<<4)
	}
	list := operations[t.rmgr]
	switch major := magic.Major(); {
	case t.rmgr == RmgrHeap2 && major == 13:
		list = "REWRITE CLEAN FREEZE_PAGE CLEANUP_INFO VISIBLE MULTI_INSERT LOCK_UPDATED NEW_CID"
	case t.rmgr == RmgrHeap2 && magic < FirstWithMergedPrune:
		list = "REWRITE PRUNE VACUUM FREEZE_PAGE VISIBLE MULTI_INSERT LOCK_UPDATED NEW_CID"
	case t.rmgr == rmgrDatabase && (major == 13 || major == 14):
		list = "CREATE DROP"
	}
	operation, suffix := int(t.operation), ""
	if (t.rmgr == RmgrHeap || t.rmgr == RmgrHeap2 || t.rmgr == rmgrBRIN) && operation >= 8 {
		operation, suffix = operation-8, "+INIT"
	}
	if names := strings.Fields(list); operation < len(names) && names[operation] != "-" {
		return rmgrNames[t.rmgr] + "/" + names[operation] + suffix
	}
	return fmt.Sprintf("%s/UNKNOWN (%x)", rmgrNames[t.rmgr], t.operation<<4)
}
