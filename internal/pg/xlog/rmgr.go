package xlog

// Resource managers, from rmgrlist.h.
const (
	rmgrXLOG        = 0
	rmgrTransaction = 1
	rmgrDatabase    = 4
	RmgrHeap2       = 9
	RmgrHeap        = 10
	RmgrBtree       = 11 // Hash follows
	RmgrGin         = 13
	RmgrGist        = 14
	rmgrBRIN        = 17
	rmgrGeneric     = 20
)

// HeapOperation selects the operation in the info of a heap or heap2 record.
const HeapOperation = 0x70

// Operations of RmgrHeap.
const (
	HeapInsert    = 0x00
	HeapDelete    = 0x10
	HeapUpdate    = 0x20
	HeapHotUpdate = 0x40
	HeapLock      = 0x60
	HeapInPlace   = 0x70
)

// Operations of RmgrHeap2.
const (
	Heap2Prune       = 0x10
	Heap2MultiInsert = 0x50
)

// Records of RmgrGin that add tuples to the pending list.
const (
	GinUpdateMeta     = 0x60
	GinInsertListPage = 0x70
)

// FirstWithMergedPrune is the magic of PostgreSQL 17, which made one record of
// pruning, freezing and vacuuming.
const FirstWithMergedPrune Magic = 0xD116
