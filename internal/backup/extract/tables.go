package extract

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pgcinch/pgcinch/internal/pg/sqlname"
)

// member is a table of the result: one that was asked for, or a partition or a child of one.
type member struct {
	oid  string
	name sqlname.Name
	kind string // relkind
	// root is what was asked for, in the database's encoding.
	root   Table
	isRoot bool
}

// members begin with those that were asked for.
type members []member

// oids returns an array for a query.
func (m members) oids() string {
	oids := make([]string, len(m))
	for i, table := range m {
		oids[i] = table.oid
	}
	return "{" + strings.Join(oids, ",") + "}"
}

// familyQuery returns a relation first, and then its descendants. The last two columns
// say why one cannot be extracted, and why its rows are not there.
const familyQuery = `WITH RECURSIVE family (oid, is_root) AS (
	SELECT c.oid, true FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1 AND relname = $2
	UNION SELECT inhrelid, false FROM pg_inherits JOIN family ON inhparent = oid)
SELECT c.oid, nspname, relname, relkind, is_root,
	CASE WHEN relkind = 'v' THEN 'is a view, which has no rows of its own; name its tables'
		WHEN relkind = 'f' AND is_root THEN 'is a foreign table, whose rows are in no backup'
		WHEN relkind = 'f' AND c.oid IN (SELECT inhparent FROM pg_inherits) THEN 'is a foreign table with children; name those, or restore the cluster'
		WHEN relkind NOT IN ('r', 'p', 'm', 'f') THEN 'is not a table'
		WHEN c.oid < 16384 THEN 'is a system catalog; restore the cluster to read it'
		WHEN EXISTS (SELECT FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'e')
			THEN 'belongs to an extension; restore the cluster to read it' END,
	CASE WHEN relkind = 'f' THEN 'is a foreign table' WHEN relpersistence = 'u' AND relkind = 'r' THEN 'is unlogged'
		WHEN NOT relispopulated THEN 'was not populated' END
FROM family JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace WHERE relpersistence <> 't' ORDER BY is_root DESC, c.oid`

func (e *extraction) findTables(ctx context.Context, db *database) (members, error) {
	var roots, descendants members
	for _, asked := range e.Tables {
		table := asked
		if err := db.recode(ctx, &table.Schema, &table.Name, &table.NewSchema, &table.NewName); err != nil {
			return nil, err
		}
		rows, err := db.query(ctx, familyQuery, table.Schema, table.Name)
		if err != nil {
			return nil, err
		} else if len(rows) == 0 {
			return nil, e.explainAbsence(ctx, db, asked, table.Name)
		}
		for _, row := range rows {
			m := member{oid: row[0], name: sqlname.Name{row[1], row[2]}, kind: row[3], root: table, isRoot: row[4] == "t"}
			switch refusal, absence := row[5], row[6]; {
			case refusal != "":
				return nil, fmt.Errorf("%s %s", m.name, refusal)
			case absence != "" && !e.AllowIncomplete:
				return nil, fmt.Errorf("%s %s, so %w", m.name, absence, ErrIncomplete)
			case absence != "":
				e.log.Warn(fmt.Sprintf("%s %s, so its rows are missing", m.name, absence))
			}
			if m.isRoot {
				roots = append(roots, m)
			} else {
				descendants = append(descendants, m)
			}
		}
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(append(roots, descendants...), func(m member) bool {
		repeated := seen[m.oid]
		seen[m.oid] = true
		return repeated
	}), nil
}

// explainAbsence names tables that differ only in their schema, or in case.
func (e *extraction) explainAbsence(ctx context.Context, db *database, asked Table, name string) error {
	rows, err := db.query(ctx, `SELECT nspname, relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
		WHERE lower(relname) = lower($1) AND relkind IN ('r', 'p', 'm') AND relpersistence <> 't' ORDER BY 1, 2 LIMIT 3`, name)
	if err != nil {
		return err
	}
	err = e.notFound("the table", sqlname.Name{e.Database, asked.Schema, asked.Name})
	for _, row := range rows {
		err = fmt.Errorf("%w; there is %s", err, sqlname.Name{e.Database, row[0], row[1]})
	}
	return err
}

// filesQuery returns all that a dump reads: the tables, the sequences and the catalogs, with TOAST and its indexes.
// The last column tells a table whose access method may keep its rows anywhere.
const filesQuery = `WITH heaps AS (
	SELECT oid, reltoastrelid FROM pg_class
	WHERE oid = ANY ($1) OR relkind = 'S' AND relpersistence <> 't' OR oid < 16384 AND oid NOT IN ('pg_largeobject'::regclass, 'pg_largeobject_loid_pn_index'::regclass))
SELECT pg_relation_filepath(oid), relkind IN ('r', 'm') AND relam <> (SELECT oid FROM pg_am WHERE amname = 'heap')
FROM pg_class WHERE oid IN (
	SELECT oid FROM heaps UNION SELECT reltoastrelid FROM heaps UNION SELECT indexrelid FROM pg_index JOIN heaps ON indrelid = reltoastrelid)`

// proveTables asks the server which files are the tables', and makes sure that those are whole.
func (e *extraction) proveTables(ctx context.Context, db *database, tables members) error {
	rows, err := db.query(ctx, filesQuery, tables.oids())
	if err != nil {
		return err
	}
	var files []storage
	for _, row := range rows {
		file, ok := storageOf(row[0])
		switch {
		case row[0] == "" || e.selected.all: // a partitioned table has no file
		case !ok || row[1] == "t":
			return e.selected.takeAll(row[0] + " is not an ordinary table's file")
		default:
			files = append(files, file)
		}
	}
	return e.selected.prove(files)
}

// valuesQuery tells whether the tables hold, at any depth of arrays, domains and row types, references to large objects,
// references to relations or types, and money. The last column names their unlogged sequences.
const valuesQuery = `WITH RECURSIVE used (oid) AS (
	SELECT reltype FROM pg_class WHERE oid = ANY ($1)
	UNION SELECT part FROM used JOIN pg_type t USING (oid), LATERAL (SELECT typbasetype UNION ALL SELECT typelem
		UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0) parts (part))
SELECT bool_or(oid = 'oid'::regtype) AND EXISTS (SELECT FROM pg_largeobject_metadata),
	bool_or(oid IN ('regclass'::regtype, 'regtype'::regtype)), bool_or(oid = 'money'::regtype),
	(SELECT string_agg(c.oid::regclass::text, ', ') FROM pg_class c JOIN pg_depend ON classid = c.tableoid AND objid = c.oid
		WHERE relkind = 'S' AND relpersistence = 'u' AND refclassid = classid AND refobjid = ANY ($1))
FROM used`

// warnOfValues names what may not mean in the result what it meant in the cluster.
func (e *extraction) warnOfValues(ctx context.Context, db *database, tables members) error {
	rows, err := db.query(ctx, valuesQuery, tables.oids())
	if err != nil {
		return err
	}
	const largeObjects, relations, money, unlogged = 0, 1, 2, 3
	has := rows[0]
	if has[largeObjects] == "t" {
		e.log.Warn("a column may refer to large objects, which are not in the result")
	}
	if has[relations] == "t" && e.renames() {
		e.log.Warn("a regclass or regtype value that refers to something that is renamed will refer to the copy")
	}
	if _, chosen := e.Settings["lc_monetary"]; has[money] == "t" && e.CSV && !chosen {
		e.log.Warn("money is written as with lc_monetary = C, in dollars with two decimals; set the cluster's own if it has another")
	}
	if has[unlogged] != "" && !e.CSV {
		e.log.Warn("no backup has the value of an unlogged sequence, which starts again; use setval after the load", "sequences", has[unlogged])
	}
	return nil
}
