package extract

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/pgcinch/pgcinch/internal/pg/sqlname"
)

// This file puts the result together from what pg_dump writes. pg_dump --table alone would leave out the types and functions that a table needs.

// opening makes a script that fails, or is cut short, load nothing. The server that wrote the rows had this lc_monetary.
const opening = `-- Written by pgcinch extract, from the backup %s and the WAL of timeline %d up to %s. Last commit: %s.
\set ON_ERROR_STOP on
BEGIN;
SET statement_timeout = 0;
SET check_function_bodies = false;
SET client_min_messages = warning;
SET xmloption = content;
SET lc_monetary = %s;
`

// script is the SQL around the rows.
type script struct {
	db                            *database
	before, after, owners, grants strings.Builder
	// notes are the entries about another, such as its comments, by the ID of that.
	notes map[int][]*entry
}

func (e *extraction) writeSQL(ctx context.Context, db *database, tables members, out io.Writer) error {
	var definitions strings.Builder
	if err := db.dump(ctx, &definitions, "--format=custom", "--schema-only", "--no-publications", "--no-subscriptions", "--no-security-labels"); err != nil {
		return err
	}
	entries, err := readTOC(definitions.String())
	if err != nil {
		return err
	}
	g, err := readGraph(ctx, db)
	if err != nil {
		return err
	}
	monetary, err := db.query(ctx, "SELECT quote_literal(current_setting('lc_monetary'))")
	if err != nil {
		return err
	}
	s, plan := &script{db: db}, e.server.Plan
	fmt.Fprintf(&s.before, opening, plan.Backup.ID, plan.Timeline, plan.Stop, e.lastCommit(), monetary[0][0])
	if err := s.compose(ctx, entries, g.roles(tables, e.renames())); err != nil {
		return err
	}
	if _, err := io.WriteString(out, s.before.String()); err != nil {
		return err
	}
	args := []string{"--data-only", "--strict-names"}
	for _, table := range tables {
		args = append(args, "--table="+table.name.SQL())
	}
	if err := db.dump(ctx, out, args...); err != nil {
		return err
	}
	_, err = io.WriteString(out, s.after.String()+s.owners.String()+s.grants.String()+"\nCOMMIT;\n")
	return err
}

// compose keeps pg_dump's order, in which each object comes after those that it needs.
func (s *script) compose(ctx context.Context, entries []*entry, roles map[object]role) error {
	s.notes = map[int][]*entry{}
	for _, e := range entries {
		if e.kind == "ENCODING" || e.kind == "STDSTRINGS" || e.kind == "SEARCHPATH" {
			s.before.WriteString(e.sql)
		} else if e.class == 0 && len(e.needs) > 0 {
			s.notes[e.needs[0]] = append(s.notes[e.needs[0]], e)
		}
	}
	// pg_dump takes the schema public for granted, but the accident may have been to drop it.
	public := &entry{object: object{pgNamespace, 2200}, kind: "SCHEMA", name: "public"}
	if !slices.ContainsFunc(entries, func(e *entry) bool { return e.object == public.object }) {
		entries = append([]*entry{public}, entries...)
	}
	own, to := map[int]role{}, &s.before
	for _, e := range entries {
		if e.afterRows {
			to = &s.after
		}
		r, included := roles[e.object]
		if e.class == 0 {
			for _, id := range e.needs {
				r = cmp.Or(r, own[id])
			}
		}
		switch {
		case r.own:
			own[e.id] = r
			if err := s.addOwn(ctx, to, e, r); err != nil {
				return err
			}
		case included && !e.afterRows && e.kind != "DEFAULT":
			if err := s.addPrerequisite(ctx, e, r); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *script) addOwn(ctx context.Context, to *strings.Builder, e *entry, r role) error {
	switch {
	case e.kind == "ACL":
		s.grants.WriteString(block(tryGrants(e)))
	case r.optional:
		to.WriteString(block(try(e.kind+" "+e.name, e.sql)))
	case e.method != "":
		fmt.Fprintf(to, "\nSET default_table_access_method = %s;\n%s", sqlname.Name{e.method}.SQL(), e.sql)
	default:
		to.WriteString("\n" + e.sql)
	}
	if e.kind != "TABLE" {
		return nil
	}
	id, err := s.identify(ctx, e)
	s.owners.WriteString(block(id.tryOwner(e)))
	return err
}

// shapeQuery returns what decides the values that an object yields: a function's body, a domain's base, or a row type's columns.
// It fails if the object is missing.
const shapeQuery = `SELECT concat(
	(SELECT CASE prosrc WHEN '' THEN pg_get_functiondef(oid) ELSE prosrc END FROM pg_proc WHERE (tableoid, oid) = (classid, objid)),
	(SELECT format_type(typbasetype, typtypmod) FROM pg_type WHERE (tableoid, oid) = (classid, objid) AND typtype = 'd'),
	(SELECT string_agg(format('%%I %%s', attname, format_type(atttypid, atttypmod)), ', ' ORDER BY attnum) FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
		WHERE (classid, objid) IN ((c.tableoid, c.oid), ('pg_type'::regclass, reltype)) AND relkind <> 'S' AND attnum > 0 AND NOT attisdropped))
FROM pg_get_object_address(%s)`

// shapeWarning is needed because loading rounds a value to the type that is there, and computes generated columns afresh.
const shapeWarning = `IF (%s) <> %s THEN
RAISE WARNING '%% is not as it was at the target, and is left alone; values that depend on it may differ', %s;
END IF;
`

// overloadWarning is for f(int) that comes back beside its successor f(int, int DEFAULT 0), after which f(1) fails.
// The functions that this script has made have no age.
const overloadWarning = `IF EXISTS (SELECT FROM pg_get_object_address(%s) JOIN pg_proc made ON made.oid = objid
	JOIN pg_proc other USING (proname, pronamespace) WHERE age(other.xmin) > 0) THEN
RAISE WARNING '%% is made beside another function of that name; calls may now reach it, or be ambiguous', %s;
END IF;
`

// addPrerequisite leaves an object alone if it is there, down to a sequence's value.
func (s *script) addPrerequisite(ctx context.Context, e *entry, r role) error {
	id, err := s.identify(ctx, e)
	if err != nil {
		return err
	}
	sql, then := e.sql, id.tryOwner(e)
	switch e.kind {
	case "SCHEMA":
		sql = "CREATE SCHEMA " + id.name + ";\n"
	case "SEQUENCE":
		rows, err := s.db.query(ctx, "SELECT format('SELECT pg_catalog.setval(%L, %s, %L);', $1::text, last_value, is_called) FROM "+id.name, id.name)
		if err != nil {
			return err
		}
		sql += rows[0][0]
	case "FUNCTION":
		then += fmt.Sprintf(overloadWarning, id.address, quote(id.name))
	case "TABLE":
		then += "RAISE WARNING '% is made with no rows, because a definition needs it', " + quote(id.name) + ";\n"
	}
	for _, note := range s.notes[e.id] {
		if note.kind == "ACL" {
			then += tryGrants(note)
		}
	}
	create := "EXECUTE " + quote(sql) + ";\n" + then
	if r.optional {
		create = orWarn(e.kind+" "+e.name, create)
	}
	shape := fmt.Sprintf(shapeQuery, id.address)
	rows, err := s.db.query(ctx, shape)
	if err != nil {
		return err
	}
	check := "PERFORM pg_catalog.pg_get_object_address(" + id.address + ");\n"
	if rows[0][0] != "" {
		check = fmt.Sprintf(shapeWarning, shape, quote(rows[0][0]), quote(id.name))
	}
	s.before.WriteString(block(check +
		"EXCEPTION WHEN undefined_object OR undefined_function OR undefined_table OR invalid_schema_name THEN\n" + create))
	return nil
}

// identity names an object for ALTER, and for pg_get_object_address.
type identity struct{ kind, name, address string }

func (s *script) identify(ctx context.Context, e *entry) (identity, error) {
	rows, err := s.db.query(ctx, `SELECT o.type, o.identity, format('%L, %L, %L', a.type, object_names, object_args)
		FROM pg_identify_object($1, $2, 0) o, pg_identify_object_as_address($1, $2, 0) a`, fmt.Sprint(e.class), fmt.Sprint(e.oid))
	if err != nil {
		return identity{}, err
	}
	return identity{rows[0][0], rows[0][1], rows[0][2]}, nil
}

// The rest writes PL/pgSQL.

func (id identity) tryOwner(e *entry) string {
	if e.owner == "" {
		return ""
	}
	return try("the owner of "+id.name, fmt.Sprintf("ALTER %s %s OWNER TO %s", strings.ToUpper(id.kind), id.name, sqlname.Name{e.owner}.SQL()))
}

// tryGrants lets each statement fail alone. Their only quotes are those around names.
func tryGrants(acl *entry) (code string) {
	var statement string
	for line := range strings.Lines(acl.sql) {
		if statement += line; strings.Count(statement, `"`)%2 == 0 {
			code, statement = code+try("a privilege on "+acl.name, strings.TrimSpace(statement)), ""
		}
	}
	return code
}

func try(what, sql string) string { return orWarn(what, "EXECUTE "+quote(sql)+";\n") }

func orWarn(what, code string) string {
	return "BEGIN " + code + "EXCEPTION WHEN OTHERS THEN RAISE WARNING 'left out %: %', " + quote(what) + ", SQLERRM; END;\n"
}

func block(code string) string { return "\nDO " + quote(" BEGIN\n"+code+"END ") + ";\n" }

// quote returns a string constant between dollar signs, with a tag that the text cannot end early.
func quote(text string) string {
	tag := "$$"
	for n := 1; strings.Index(text+tag, tag) < len(text); n++ {
		tag = fmt.Sprintf("$q%d$", n)
	}
	return tag + text + tag
}
