package xlog

// This file reads the records that say what became of transactions, files and databases.

const (
	rmgrStorage = 2
	rmgrRelMap  = 7
	rmgrStandby = 8

	relationSize = 12
)

func readRelation(b []byte) Relation {
	return Relation{le.Uint32(b), le.Uint32(b[4:]), le.Uint32(b[8:])}
}

// XidPrecedes compares two transaction IDs, which wrap around.
func XidPrecedes(a, b uint32) bool { return int32(a-b) < 0 }

// AppendSubxacts appends the subtransactions that end with a commit or an abort. Those that were rolled back earlier are not among them.
func (r *Record) AppendSubxacts(dst []uint32) []uint32 {
	for b := r.endParts().subxacts; len(b) >= 4; b = b[4:] {
		dst = append(dst, le.Uint32(b))
	}
	return dst
}

// DroppedFiles returns the relations whose files a commit or an abort removes.
func (r *Record) DroppedFiles() (files []Relation) {
	for b := r.endParts().files; len(b) >= relationSize; b = b[relationSize:] {
		files = append(files, readRelation(b))
	}
	return files
}

// CheckpointNextXid returns the first transaction ID that was unused when a checkpoint began.
func (r *Record) CheckpointNextXid() (xid uint32, ok bool) {
	const offset = 24
	if _, ok := r.CheckpointRedo(); !ok || len(r.Main) < offset+4 {
		return 0, false
	}
	return le.Uint32(r.Main[offset:]), true
}

// OldestRunningXid returns the ID before which all transactions have ended, if the record lists the running ones.
func (r *Record) OldestRunningXid() (xid uint32, ok bool) {
	const runningXacts, offset = 0x10, 16
	if !r.is(rmgrStandby, runningXacts, offset+4) {
		return 0, false
	}
	return le.Uint32(r.Main[offset:]), true
}

// CreatesFile reports whether the record makes a file for a relation.
func (r *Record) CreatesFile() bool { return r.is(rmgrStorage, 0x10, relationSize) }

// EmptiedFile returns the relation that the record cuts down to no blocks.
func (r *Record) EmptiedFile() (Relation, bool) {
	if !r.is(rmgrStorage, 0x20, 4+relationSize) || le.Uint32(r.Main) != 0 {
		return Relation{}, false
	}
	return readRelation(r.Main[4:]), true
}

// Folder is where a database keeps its files in one tablespace. The shared catalogs have the database 0.
type Folder struct{ Tablespace, Database uint32 }

// Folder returns where a relation's files are.
func (r Relation) Folder() Folder { return Folder{r[0], r[1]} }

// File returns the relation that has a relfilenode in f.
func (f Folder) File(filenode uint32) Relation { return Relation{f.Tablespace, f.Database, filenode} }

func readFolder(b []byte) Folder { return Folder{Database: le.Uint32(b), Tablespace: le.Uint32(b[4:])} }

// RelationMap returns the new content of a folder's pg_filenode.map.
func (r *Record) RelationMap() (f Folder, content []byte, ok bool) {
	if !r.is(rmgrRelMap, 0, 12) {
		return f, nil, false
	}
	return readFolder(r.Main), r.Main[12:], true
}

// firstWithLoggedCopy is the magic of PostgreSQL 15, in which CREATE DATABASE got the strategy wal_log.
const firstWithLoggedCopy = 0xD110

// CreatedFolder returns the folder that CREATE DATABASE or ALTER DATABASE SET TABLESPACE makes, and the one
// that it is a copy of. That is zero if the pages follow in the WAL.
func (r *Record) CreatedFolder() (created, source Folder, ok bool) {
	switch {
	case r.is(rmgrDatabase, 0x00, 16):
		return readFolder(r.Main), readFolder(r.Main[8:]), true
	case r.is(rmgrDatabase, 0x10, 8) && r.Magic >= firstWithLoggedCopy:
		return readFolder(r.Main), source, true
	}
	return created, source, false
}

// DroppedFolders returns those that DROP DATABASE or ALTER DATABASE SET TABLESPACE removes.
func (r *Record) DroppedFolders() (folders []Folder) {
	var operation uint8 = 0x10
	if r.Magic >= firstWithLoggedCopy {
		operation = 0x20
	}
	if r.is(rmgrDatabase, operation, 8) {
		for b := r.Main[8:]; len(b) >= 4; b = b[4:] {
			folders = append(folders, Folder{le.Uint32(b), le.Uint32(r.Main)})
		}
	}
	return folders
}

// MayHarmDatabase reports whether the record removes a database's files, or changes a shared catalog
// in place. DROP DATABASE marks its database as invalid in that way, and VACUUM does harmless things.
func (r *Record) MayHarmDatabase() bool {
	return r.is(RmgrHeap, HeapInPlace, 0) && len(r.Blocks) > 0 && r.Blocks[0].Relation.Folder().Database == 0 || len(r.DroppedFolders()) > 0
}
