// Package catalog knows the names of a cluster's relations, with no server. It reads pg_database, pg_namespace,
// pg_class, pg_inherits and pg_index from the cluster's files, and follows their changes in the WAL at
// wal_level = replica. Without the files, it learns what the WAL's records and page images show.
//
// It keeps two things: the committed rows, which answer questions, and every tuple by its place, which gives
// the WAL's records their meaning. A transaction's changes reach the rows when it commits.
package catalog

import (
	"maps"
	"strconv"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/pgcinch/pgcinch/internal/pg/sqlname"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// Cluster is a cluster's catalogs at one position in its WAL.
type Cluster struct {
	major     int
	databases map[uint32]*database // 0 has what they share
	heaps     map[xlog.Relation]*heap

	// open has the changes of each transaction and subtransaction that has not ended.
	open    map[uint32][]change
	changes int // numbers them
	// failed are the transactions that changed a catalog and did not commit.
	failed map[uint32]bool
	// invalidated has the last record before a DROP DATABASE marked each database as unusable.
	invalidated map[uint32]uint64

	zstd  *zstd.Decoder
	image [xlog.PageSize]byte
}

// database is the committed rows of one database, with the means to find them.
type database struct {
	rows map[rowKey]*Row
	// byFile and mapped give a file's relation, and byToast a TOAST table's owner.
	byFile          map[fileKey]uint32
	mapped, byToast map[uint32]uint32
	children        map[uint32]int
}

type rowKey struct {
	catalog ID
	oid     uint32
}

// New returns a cluster of which nothing is known.
func New() *Cluster {
	return &Cluster{
		databases: map[uint32]*database{}, heaps: map[xlog.Relation]*heap{},
		open: map[uint32][]change{}, failed: map[uint32]bool{}, invalidated: map[uint32]uint64{},
	}
}

// Skip is for a hole in the WAL. The rows stay, as assumptions that any later evidence replaces.
func (c *Cluster) Skip() {
	clear(c.open)
	for _, h := range c.heaps {
		clear(h.pages)
	}
	for _, d := range c.databases {
		for key, row := range d.rows {
			if !row.assumed {
				d.rows[key] = asAssumed(*row)
			}
		}
	}
}

func asAssumed(row Row) *Row {
	row.assumed = true
	return &row
}

func (c *Cluster) database(oid uint32) *database {
	d := c.databases[oid]
	if d == nil {
		d = &database{map[rowKey]*Row{}, map[fileKey]uint32{}, map[uint32]uint32{}, map[uint32]uint32{}, map[uint32]int{}}
		c.databases[oid] = d
	}
	return d
}

func (d *database) clone(oid uint32) *database {
	copied := &database{make(map[rowKey]*Row, len(d.rows)), maps.Clone(d.byFile), maps.Clone(d.mapped), maps.Clone(d.byToast), maps.Clone(d.children)}
	for key, row := range d.rows {
		copied.rows[key] = new(*row)
		copied.rows[key].DB = oid
	}
	return copied
}

func (c *Cluster) remove(key Key) {
	d, row := c.database(key.DB), c.Row(key)
	if row == nil {
		return
	}
	delete(d.rows, rowKey{key.Catalog, key.OID})
	if d.byFile[row.file] == key.OID {
		delete(d.byFile, row.file)
	}
	if d.byToast[row.toast] == key.OID {
		delete(d.byToast, row.toast)
	}
	if key.Catalog == inherits {
		if d.children[row.parent]--; d.children[row.parent] == 0 {
			delete(d.children, row.parent)
		}
	}
}

func (c *Cluster) put(row *Row) {
	c.remove(row.Key)
	d := c.database(row.DB)
	d.rows[rowKey{row.Catalog, row.OID}] = row
	if row.file.filenode != 0 {
		d.byFile[row.file] = row.OID
	}
	if row.toast != 0 {
		d.byToast[row.toast] = row.OID
	}
	if row.Catalog == inherits {
		d.children[row.parent]++
	}
}

// Row returns a committed row, or nil.
func (c *Cluster) Row(key Key) *Row { return c.database(key.DB).rows[rowKey{key.Catalog, key.OID}] }

// Relation returns the row of the relation that has a file, or nil.
func (c *Cluster) Relation(file xlog.Relation) *Row {
	d := c.database(file[1])
	oid, ok := d.byFile[fileKey{file[0], file[2]}]
	if !ok {
		oid, ok = d.byFile[fileKey{0, file[2]}]
	}
	if !ok {
		oid, ok = d.mapped[file[2]]
	}
	if !ok && IsInitial(file) { // initdb names each file after its relation
		oid = file[2]
	}
	if file[1] != 0 {
		return d.rows[rowKey{Class, oid}]
	}
	for _, other := range c.databases { // each has the rows of the shared catalogs
		if row := other.rows[rowKey{Class, oid}]; row != nil {
			return row
		}
	}
	return nil
}

// IsInitial reports whether initdb made a file, which then belongs to one of PostgreSQL's own relations.
func IsInitial(file xlog.Relation) bool { return file[2] < firstUserOID }

// Parent returns the table of which a relation is a partition, or nil.
func (c *Cluster) Parent(r *Row) *Row {
	if !r.isPartition {
		return nil
	}
	return c.FirstParent(r)
}

// FirstParent is Parent for a child by INHERITS too.
func (c *Cluster) FirstParent(r *Row) *Row {
	if link := c.Row(Key{r.DB, inherits, r.OID}); link != nil && link.parent != r.OID {
		return c.Row(Key{r.DB, Class, link.parent})
	}
	return nil
}

// Partitions counts a table's direct partitions.
func (c *Cluster) Partitions(r *Row) int { return c.database(r.DB).children[r.OID] }

// Table returns the table that an index, a TOAST table or its index belongs to. Any other relation is its own.
func (c *Cluster) Table(r *Row) *Row {
	follow := func(oid uint32) {
		if owner := c.Row(Key{r.DB, Class, oid}); owner != nil {
			r = owner
		}
	}
	if link := c.Row(Key{r.DB, index, r.OID}); link != nil {
		follow(link.parent)
	}
	follow(c.database(r.DB).byToast[r.OID])
	return r
}

// Name is that of a database, a schema or a relation.
type Name struct {
	// Parts begin with the database, and are in UTF-8 where that can be had. Each is empty if it is not known.
	Parts []string
	oids  []uint32
	// Assumed means that a part is from another time, earlier or later, or is the one that initdb gives.
	Assumed bool
}

// initialName returns the name that initdb gives under a fixed OID.
func initialName(key Key) string {
	switch key.DB = 0; key {
	case Key{0, Database, 1}:
		return "template1"
	case Key{0, Database, 5}:
		return "postgres"
	case Key{0, Namespace, 11}:
		return "pg_catalog"
	case Key{0, Namespace, 99}:
		return "pg_toast"
	case Key{0, Namespace, 2200}:
		return "public"
	}
	return ""
}

// Name returns the full name of what a row describes.
func (c *Cluster) Name(r *Row) (n Name) {
	add := func(key Key, row *Row) {
		name := initialName(key)
		if row != nil {
			name = row.name
		}
		// A database's own name has the encoding of whichever database the command ran in, which is not recorded.
		if db := c.Row(Key{0, Database, key.DB}); db != nil {
			name = toUTF8(name, db.encoding)
		}
		n.Parts, n.oids = append(n.Parts, name), append(n.oids, key.OID)
		n.Assumed = n.Assumed || name != "" && (row == nil || row.assumed)
	}
	if db := (Key{0, Database, r.DB}); r.Catalog != Database {
		add(db, c.Row(db))
	}
	if r.Catalog == Class {
		add(r.Schema(), c.Row(r.Schema()))
	}
	add(r.Key, r)
	return n
}

// IsKnown reports whether every part is.
func (n Name) IsKnown() bool {
	for _, part := range n.Parts {
		if part == "" {
			return false
		}
	}
	return len(n.Parts) > 0
}

// String joins the parts as SQL identifiers. An unknown part is its OID, which no unquoted identifier can be.
func (n Name) String() string {
	parts := make([]string, len(n.Parts))
	for i, part := range n.Parts {
		if parts[i] = (sqlname.Name{part}).String(); part == "" {
			parts[i] = strconv.FormatUint(uint64(n.oids[i]), 10)
		}
	}
	return strings.Join(parts, ".")
}
