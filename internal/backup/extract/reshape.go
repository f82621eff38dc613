package extract

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/pgcinch/pgcinch/internal/pg/sqlname"
)

// This file alters the throwaway database until its tables are what the result should make. None of it reads a table's rows.

// reshape returns the tables that remain, under their new names.
func (e *extraction) reshape(ctx context.Context, db *database, tables members) (members, error) {
	for _, table := range tables {
		var err error
		switch table.kind {
		case "f":
			err = db.run(ctx, "DROP FOREIGN TABLE IF EXISTS "+table.name.SQL()+" CASCADE")
		case "m":
			e.log.Info(table.name.String() + " is a materialized view, and comes as a table with its rows")
			err = db.run(ctx, fmt.Sprintf(viewToTable, table.oid))
		}
		if err != nil {
			return nil, err
		}
	}
	tables = slices.DeleteFunc(tables, func(m member) bool { return m.kind == "f" })
	if e.CSV {
		return tables, nil
	}
	if err := e.leaveParents(ctx, db, tables); err != nil || !e.renames() {
		return tables, err
	}
	return tables, rename(ctx, db, tables)
}

func (e *extraction) renames() bool { return e.Tables[0].NewName != "" }

// viewToTable is needed because pg_dump gives a materialized view's query, and not its rows. It is stored as a table is.
const viewToTable = `DELETE FROM pg_depend WHERE classid = 'pg_rewrite'::regclass AND objid IN (SELECT oid FROM pg_rewrite WHERE ev_class = %[1]s);
DELETE FROM pg_rewrite WHERE ev_class = %[1]s;
UPDATE pg_class SET relkind = 'r', relhasrules = false, relispopulated = true WHERE oid = %[1]s`

// parentsQuery returns the ties to parents that are not in the result, and the statements that cut them.
// Foreign keys to such a parent go first, since DETACH would read the tables that have them.
const parentsQuery = `SELECT inhrelid::regclass, concat_ws(' ', inhparent::regclass, pg_get_expr(relpartbound, inhrelid)),
	CASE WHEN relispartition THEN concat(
		(SELECT string_agg(format('ALTER TABLE %s DROP CONSTRAINT IF EXISTS %I;', conrelid::regclass, conname), '') FROM pg_constraint
			WHERE contype = 'f' AND conparentid = 0 AND confrelid IN (SELECT pg_partition_ancestors(inhparent))),
		format('ALTER TABLE %s DETACH PARTITION %s', inhparent::regclass, inhrelid::regclass),
		CASE WHEN to_jsonb(i) ->> 'inhdetachpending' = 'true' THEN ' FINALIZE' END)
	ELSE format('ALTER TABLE %s NO INHERIT %s', inhrelid::regclass, inhparent::regclass) END
FROM pg_inherits i JOIN pg_class c ON c.oid = inhrelid WHERE inhrelid = ANY ($1) AND inhparent <> ALL ($1)`

func (e *extraction) leaveParents(ctx context.Context, db *database, tables members) error {
	rows, err := db.query(ctx, parentsQuery, tables.oids())
	if err != nil {
		return err
	}
	for _, row := range rows {
		e.log.Info(row[0]+" comes as a table of its own", "parent", row[1])
		if err := db.run(ctx, row[2]); err != nil {
			return err
		}
	}
	return nil
}

// partsQuery returns the indexes and the sequences of a table, which share their schema's names with tables.
const partsQuery = `SELECT oid, relname FROM pg_class WHERE oid IN (
	SELECT indexrelid FROM pg_index WHERE indrelid = $1 UNION
	SELECT objid FROM pg_depend JOIN pg_sequence ON seqrelid = objid
	WHERE classid = 'pg_class'::regclass AND refclassid = classid AND refobjid = $1 AND deptype IN ('a', 'i')) ORDER BY oid`

// rename gives each table, index and sequence a name that nothing had at the target.
func rename(ctx context.Context, db *database, tables members) error {
	rows, err := db.query(ctx, `SELECT nspname, name FROM (SELECT relnamespace, relname FROM pg_class UNION SELECT typnamespace, typname FROM pg_type) o (oid, name)
		JOIN pg_namespace USING (oid)`)
	if err != nil {
		return err
	}
	taken := map[[2]string]bool{}
	for _, row := range rows {
		taken[[2]string(row)] = true
	}
	for _, table := range tables {
		if name := [2]string{cmp.Or(table.root.NewSchema, table.name[0]), table.root.NewName}; table.isRoot {
			if taken[name] {
				return fmt.Errorf("the name %s %w", sqlname.Name(name[:]), ErrNameTaken)
			}
			taken[name] = true
		}
	}
	for i, table := range tables {
		parts, err := db.query(ctx, partsQuery, table.oid)
		if err != nil {
			return err
		}
		from, to := table.name[0], cmp.Or(table.root.NewSchema, table.name[0])
		// The move to another schema happens under passing names, which are free in both.
		var before, after []string
		for j, part := range append([][]string{{table.oid, table.name[1]}}, parts...) {
			name, passing := table.root.NewName, "pgcinch renames "+part[0]
			if j > 0 || !table.isRoot {
				name = derivedName(part[1], table.root, func(name string) bool { return taken[[2]string{to, name}] })
			}
			if taken[[2]string{to, name}] = true; j == 0 {
				tables[i].name = sqlname.Name{to, name}
			}
			before, after = append(before, renaming(from, part[1], passing)), append(after, renaming(to, passing, name))
		}
		if schema := (sqlname.Name{to}).SQL(); to != from {
			before = append(before, "CREATE SCHEMA IF NOT EXISTS "+schema, "ALTER TABLE "+sqlname.Name{from, "pgcinch renames " + table.oid}.SQL()+" SET SCHEMA "+schema)
		}
		if err := db.run(ctx, append(before, after...)...); err != nil {
			return err
		}
	}
	return nil
}

func renaming(schema, from, to string) string {
	return "ALTER TABLE " + sqlname.Name{schema, from}.SQL() + " RENAME TO " + sqlname.Name{to}.SQL()
}

// MaxName is how many bytes PostgreSQL keeps of a name.
const MaxName = 63

// derivedName turns orders_pkey into orders_old_pkey, and by_day into orders_old_by_day. One that is too long or taken ends in a hash.
func derivedName(old string, root Table, isTaken func(string) bool) string {
	wanted := root.NewName + "_" + old
	if rest, ok := strings.CutPrefix(old, root.Name); ok {
		wanted = root.NewName + rest
	} else if root.NewName == root.Name { // only the schema changes
		wanted = old
	}
	name := wanted
	for hash := uint32(0); len(name) > MaxName || isTaken(name); {
		hash = crc32.Update(hash+1, crc32.IEEETable, []byte(wanted))
		end := min(len(wanted), MaxName-len("_12345678"))
		for end > 0 && end < len(wanted) && wanted[end-1] >= utf8.RuneSelf { // in every server encoding, a character ends at an ASCII byte
			end--
		}
		name = fmt.Sprintf("%s_%08x", wanted[:end], hash)
	}
	return name
}
