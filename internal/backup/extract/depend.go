package extract

import (
	"context"
	"slices"
	"strings"
	"unicode"
)

// This file works out which objects belong to the tables, and which others they cannot do without.

// role is what the result does about an object.
type role struct {
	// own tells the tables and their parts, which are always made, from prerequisites, which are made only where they are missing.
	own bool
	// optional means that the rows are loaded even if it cannot be made.
	optional bool
}

// OIDs of catalogs.
const pgClass, pgNamespace, pgRewrite, pgTrigger, pgPolicy, pgStatisticExt = 1259, 2615, 2618, 2620, 3256, 3381

// graph is pg_depend.
type graph struct {
	// needs is what must exist for an object to be made. parts go when it is dropped.
	needs, parts map[object][]object
	// mentions is what a function's body seems to name, which the server does not track.
	mentions            map[object][]object
	tables, foreignKeys map[object]bool
}

// dependQuery's last columns tell whether the first object needs the second, is a part of it, and is made by the same statement.
// A member of an extension needs only that. A sequence does not need the table that owns it, but
// before version 15 a generated column has the same kind of tie to its functions. 2200 is the schema public.
// The constraint of a constraint trigger is left out, or it would make a requirement of all that its trigger needs.
const dependQuery = `SELECT DISTINCT classid::oid, objid, refclassid::oid, refobjid,
	deptype = 'e' OR NOT (deptype = 'a' AND classid = 'pg_class'::regclass AND refclassid = classid)
		AND NOT EXISTS (SELECT FROM pg_depend e WHERE (e.classid, e.objid, e.deptype) = (d.classid, d.objid, 'e')),
	deptype IN ('a', 'i'),
	deptype IN ('a', 'i') AND (classid IN ('pg_attrdef'::regclass, 'pg_amop'::regclass, 'pg_amproc'::regclass)
		OR classid = 'pg_class'::regclass AND refclassid = 'pg_type'::regclass
		OR classid = 'pg_rewrite'::regclass AND deptype = 'i'
		OR classid = 'pg_constraint'::regclass AND objid IN (SELECT oid FROM pg_constraint WHERE contype = 'c'))
FROM pg_depend d WHERE objid >= 16384 AND (refobjid >= 16384 OR refobjid = 2200)
	AND (classid, objid) NOT IN (SELECT tableoid, oid FROM pg_constraint WHERE contype = 't')`

const kindsQuery = `SELECT tableoid, oid FROM pg_class WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND oid >= 16384
UNION ALL SELECT tableoid, oid FROM pg_constraint WHERE contype = 'f'`

// namesQuery returns what a function's body may name, and the bodies.
const namesQuery = `SELECT p.tableoid, p.oid, lower(proname), lower(nspname), lower(prosrc) FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace WHERE p.oid >= 16384
UNION ALL SELECT t.tableoid, t.oid, lower(typname), lower(nspname), '' FROM pg_type t JOIN pg_namespace n ON n.oid = typnamespace
WHERE t.oid >= 16384 AND (typrelid = 0 OR typrelid IN (SELECT oid FROM pg_class WHERE relkind = 'c'))`

func objectAt(row []string) object { return object{parseOID(row[0]), parseOID(row[1])} }

func readGraph(ctx context.Context, db *database) (*graph, error) {
	g := &graph{needs: map[object][]object{}, parts: map[object][]object{}, mentions: map[object][]object{}, tables: map[object]bool{}, foreignKeys: map[object]bool{}}
	rows, err := db.query(ctx, dependQuery)
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		from, to := objectAt(row), objectAt(row[2:])
		if row[4] == "t" {
			g.needs[from] = append(g.needs[from], to)
		}
		if row[5] == "t" {
			g.parts[to] = append(g.parts[to], from)
		}
		if row[6] == "t" {
			g.needs[to] = append(g.needs[to], from)
		}
	}
	if rows, err = db.query(ctx, kindsQuery); err != nil {
		return nil, err
	}
	for _, row := range rows {
		o := objectAt(row)
		g.tables[o], g.foreignKeys[o] = o.class == pgClass, o.class != pgClass
	}
	if rows, err = db.query(ctx, namesQuery); err != nil {
		return nil, err
	}
	g.findMentions(rows)
	return g, nil
}

// findMentions takes a word for an object if that lies in the function's schema, in public, or in a schema that is named too.
func (g *graph) findMentions(rows [][]string) {
	const name, schema, body = 2, 3, 4
	named := map[string][][]string{}
	for _, row := range rows {
		named[row[name]] = append(named[row[name]], row)
	}
	for _, function := range rows {
		words := strings.FieldsFunc(function[body], func(c rune) bool {
			return c < unicode.MaxASCII && c != '_' && !unicode.IsLetter(c) && !unicode.IsDigit(c)
		})
		slices.Sort(words)
		for _, word := range slices.Compact(slices.Clone(words)) {
			for _, row := range named[word] {
				if _, found := slices.BinarySearch(words, row[schema]); found || row[schema] == function[schema] || row[schema] == "public" {
					g.mentions[objectAt(function)] = append(g.mentions[objectAt(function)], objectAt(row))
				}
			}
		}
	}
}

// roles has every object of the result. A renamed copy gets nothing that would act on other tables, or that shares a name with the original's.
func (g *graph) roles(tables members, renamed bool) map[object]role {
	var roots []object
	for _, table := range tables {
		roots = append(roots, object{pgClass, parseOID(table.oid)})
	}
	own := reach(roots, func(o object) []object { return g.parts[o] })
	isOthers := func(o object) bool { return g.tables[o] && !own[o] }
	roles := map[object]role{}
	var required, wanted []object
	for o := range own {
		switch reachesOut := g.foreignKeys[o] && slices.ContainsFunc(g.needs[o], isOthers); {
		case !reachesOut && o.class != pgTrigger && o.class != pgRewrite && o.class != pgPolicy && o.class != pgStatisticExt:
			required, roles[o] = append(required, o), role{own: true}
		case !renamed || o.class == pgPolicy:
			if roles[o] = (role{own: true, optional: true}); !reachesOut {
				wanted = append(wanted, o)
			}
		}
	}
	isRequired := reach(required, func(o object) []object { return g.needs[o] })
	// What is optional is not worth an empty copy of another table.
	for o := range reach(append(wanted, required...), func(o object) []object {
		if isOthers(o) && !isRequired[o] {
			return nil
		}
		return slices.Concat(g.needs[o], g.mentions[o])
	}) {
		if !own[o] && (isRequired[o] || !isOthers(o)) {
			roles[o] = role{optional: !isRequired[o]}
		}
	}
	return roles
}

// reach returns some objects, and all that can be reached from them.
func reach(from []object, next func(object) []object) map[object]bool {
	reached := map[object]bool{}
	for queue := slices.Clone(from); len(queue) > 0; queue = queue[1:] {
		if o := queue[0]; !reached[o] {
			reached[o], queue = true, append(queue, next(o)...)
		}
	}
	return reached
}
