package events

import "github.com/pgcinch/pgcinch/internal/pg/xlog"

// openTransactions has what each transaction and subtransaction has done to files, until it ends.
// At wal_level = replica, only a commit tells which subtransactions are whose.
type openTransactions struct {
	byXid map[uint32]activity
	// places has the index in activity.files, for a transaction with too many to search.
	places map[place]int
}

type place struct {
	xid  uint32
	file xlog.Relation
}

type activity struct {
	files       []fileActivity
	createsFile bool
}

type fileActivity struct {
	file             xlog.Relation
	emptied          bool
	deleted, updated int64
}

const filesToSearch = 8

func newOpenTransactions() openTransactions {
	return openTransactions{map[uint32]activity{}, map[place]int{}}
}

func (o openTransactions) on(xid uint32, file xlog.Relation) *fileActivity {
	a := o.byXid[xid]
	for i := range min(len(a.files), filesToSearch) {
		if a.files[i].file == file {
			return &a.files[i]
		}
	}
	i := len(a.files)
	if i >= filesToSearch {
		if known, ok := o.places[place{xid, file}]; ok {
			return &a.files[known]
		}
		o.places[place{xid, file}] = i
	}
	a.files = append(a.files, fileActivity{file: file})
	o.byXid[xid] = a
	return &a.files[i]
}

func (o openTransactions) countRow(r *xlog.Record) {
	// Flags of xl_heap_delete: INSERT ON CONFLICT takes its own row back, or an UPDATE moves one to another partition.
	const isSuper, isPartitionMove = 1 << 3, 1 << 4
	if r.Rmgr != xlog.RmgrHeap || len(r.Main) < 8 {
		return
	}
	switch operation, flags := r.Info&xlog.HeapOperation, r.Main[7]; {
	case operation == xlog.HeapUpdate, operation == xlog.HeapHotUpdate, operation == xlog.HeapDelete && flags&isPartitionMove != 0:
		o.on(r.Xid, r.Blocks[0].Relation).updated++
	case operation == xlog.HeapDelete && flags&isSuper == 0:
		o.on(r.Xid, r.Blocks[0].Relation).deleted++
	}
}

// follow takes a record that has no blocks.
func (o openTransactions) follow(r *xlog.Record) {
	if r.CreatesFile() && r.Xid != 0 {
		a := o.byXid[r.Xid]
		a.createsFile = true
		o.byXid[r.Xid] = a
	}
	if file, ok := r.EmptiedFile(); ok && r.Xid != 0 {
		o.on(r.Xid, file).emptied = true
	}
	if oldest, ok := r.OldestRunningXid(); ok { // a crash ends transactions with no record
		for xid := range o.byXid {
			if xlog.XidPrecedes(xid, oldest) {
				o.end([]uint32{xid})
			}
		}
	}
}

// end forgets transactions, and returns all that they did. A file may be in it several times.
func (o openTransactions) end(xids []uint32) (all activity) {
	for _, xid := range xids {
		a := o.byXid[xid]
		delete(o.byXid, xid)
		for _, f := range a.files[min(len(a.files), filesToSearch):] {
			delete(o.places, place{xid, f.file})
		}
		if all.createsFile = all.createsFile || a.createsFile; all.files == nil {
			all.files = a.files
		} else {
			all.files = append(all.files, a.files...)
		}
	}
	return all
}
