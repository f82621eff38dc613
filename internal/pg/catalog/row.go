package catalog

import (
	"bytes"
	"encoding/binary"
)

var le = binary.LittleEndian

// ID is the OID of a catalog.
type ID uint32

// The catalogs that are followed.
const (
	Class     ID = 1259
	Database  ID = 1262
	Namespace ID = 2615
	index     ID = 2610
	inherits  ID = 2611
)

const (
	globalTablespace  = 1664
	defaultTablespace = 1663
	firstUserOID      = 16384
	nameSize          = 64
)

func isFollowed(oid uint32) bool {
	id := ID(oid)
	return id == Class || id == Database || id == Namespace || id == index || id == inherits
}

// Key identifies a row of a catalog. Rows of pg_database have the DB 0.
type Key struct {
	DB      uint32
	Catalog ID
	// OID is the row's own, or that of the index or the partition which it describes.
	OID uint32
}

// Row is what we use of a catalog's row. It never changes.
type Row struct {
	Key
	name string
	// parent is a relation's schema, a partition's parent or an index's table.
	parent uint32

	// Of pg_class.
	file              fileKey
	toast, rewrite    uint32
	kind, persistence byte
	isPartition       bool

	// Of pg_database.
	encoding uint32
	// isInvalid means that a DROP DATABASE has begun.
	isInvalid bool

	// assumed means that the row is from another time, earlier or later.
	assumed bool
}

// fileKey is reltablespace, which is 0 for the database's own, and relfilenode, which is 0 for a mapped catalog.
type fileKey struct{ tablespace, filenode uint32 }

// IsUserTable reports whether the row is that of a plain or partitioned table, and neither temporary nor PostgreSQL's own.
func (r *Row) IsUserTable() bool {
	return (r.kind == 'r' || r.kind == 'p') && r.persistence != 't' && r.OID >= firstUserOID
}

// IsSequence reports whether the row is that of a sequence.
func (r *Row) IsSequence() bool { return r.kind == 'S' }

// IsUnlogged reports whether a relation's rows stay out of the WAL and of backups.
func (r *Row) IsUnlogged() bool { return r.persistence == 'u' }

// Schema returns the key of a relation's schema.
func (r *Row) Schema() Key { return Key{r.DB, Namespace, r.parent} }

// decodeRow reads a tuple's data. All the columns that we use have a fixed size, and come before any that may be null.
// It returns nil for a tuple that is too short, and for any but the first parent of a table that inherits from several.
func decodeRow(major int, db uint32, catalog ID, data []byte) *Row {
	if len(data) < 12 {
		return nil
	}
	r := &Row{Key: Key{db, catalog, le.Uint32(data)}}
	switch {
	case catalog == index, catalog == inherits && le.Uint32(data[8:]) == 1:
		r.parent = le.Uint32(data[4:])
		return r
	case catalog == inherits, len(data) < 4+nameSize:
		return nil
	}
	name, _, _ := bytes.Cut(data[4:4+nameSize], []byte{0})
	r.name = string(name)
	switch catalog {
	case Class:
		toastAt := 108
		if major >= 18 { // relallfrozen comes first
			toastAt += 4
		}
		if len(data) < toastAt+24 {
			return nil
		}
		r.parent, r.file = le.Uint32(data[68:]), fileKey{le.Uint32(data[92:]), le.Uint32(data[88:])}
		rest := data[toastAt:]
		r.toast, r.persistence, r.kind, r.isPartition, r.rewrite = le.Uint32(rest), rest[6], rest[7], rest[19] != 0, le.Uint32(rest[20:])
	case Database:
		const invalid = -2 // DATCONNLIMIT_INVALID_DB
		limitAt := 80
		if major < 15 { // datcollate and datctype come first
			limitAt += 2 * nameSize
		}
		if len(data) >= limitAt+4 {
			r.encoding, r.isInvalid = le.Uint32(data[72:]), int32(le.Uint32(data[limitAt:])) == invalid
		}
	}
	return r
}

// decodeMap reads a pg_filenode.map, and returns the OID of each relfilenode.
func decodeMap(content []byte) map[uint32]uint32 {
	const magic = 0x592717
	oids := map[uint32]uint32{}
	if len(content) >= 8 && le.Uint32(content) == magic {
		for n, b := le.Uint32(content[4:]), content[8:]; n > 0 && len(b) >= 8; n, b = n-1, b[8:] {
			oids[le.Uint32(b[4:])] = le.Uint32(b)
		}
	}
	return oids
}
