package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/pg/sqlname"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// listedEvent is what `events --json` says.
type listedEvent struct {
	Kind, Table, Name string
	Xid, Timeline     uint32
	Rows              int
	Time              time.Time
	AtLeast           bool `json:"at_least"`
	Notes             []string
	Restore           string `json:"restore_command"`
	Extract           string `json:"extract_command"`
}

func (e listedEvent) String() string {
	return fmt.Sprintf("%d %s %q %d", e.Xid, e.Kind, e.Table+e.Name, e.Rows)
}

func (c cluster) events(flags string) (found []listedEvent) {
	c.t.Helper()
	pgtest.Must(c.t, json.Unmarshal([]byte(c.shell().want(success, "pgcinch events --json "+flags)), &found))
	return found
}

func wantEvents(t *testing.T, what string, got, want []listedEvent) {
	t.Helper()
	counts := map[string]int{}
	for _, e := range got {
		counts[e.String()]++
	}
	for _, e := range want {
		counts[e.String()]--
	}
	for text, n := range counts {
		if n != 0 {
			t.Errorf("%s: %+d of %s", what, n, text)
		}
	}
}

// mishaps makes a random history, and knows the events that it must give. Each table has the ids 0 to 39
// between transactions. A partitioned one has 20 of them in one partition, and 10 each in two below a second.
type mishaps struct {
	cluster
	random    *rand.Rand
	names     int
	databases []*mishapDatabase
	script    []string
	// expected has the events of each step that has any.
	expected [][]listedEvent
}

type mishapDatabase struct {
	name    string
	schemas []string
	tables  []mishapTable
}

type mishapTable struct {
	schema      int // an index, so that the table follows a rename
	name        string
	first, rest string // its partitions, if it has any
}

// mishap is what one transaction does.
type mishap struct {
	sql    string
	events []listedEvent
	// commit changes the model.
	commit func()
}

func oneOf[T any](m *mishaps, choices ...T) T { return choices[m.random.IntN(len(choices))] }

func (m *mishaps) newName() string {
	m.names++
	return fmt.Sprint(oneOf(m, "t", "t", "Mixed ", "a.b", `q"'$(x)`, "таблица", strings.Repeat("long", 14)), m.names)
}

func quoted(parts ...string) string { return sqlname.Name(parts).SQL() }

func mishapEvent(kind string, rows int, name ...string) []listedEvent {
	return []listedEvent{{Kind: kind, Rows: rows, Table: sqlname.Name(name).String()}}
}

func (m *mishaps) createTable(db *mishapDatabase) mishap {
	t := mishapTable{schema: m.random.IntN(len(db.schemas)), name: m.newName()}
	in := func(name string) string { return quoted(db.schemas[t.schema], name) }
	sql := "CREATE TABLE " + in(t.name) + " (id int PRIMARY KEY, n int, body text)"
	if m.random.IntN(3) == 0 {
		t.first, t.rest = m.newName(), m.newName()
		sql += fmt.Sprintf(` PARTITION BY RANGE (id); CREATE TABLE %[2]s PARTITION OF %[1]s FOR VALUES FROM (0) TO (20);
			CREATE TABLE %[3]s PARTITION OF %[1]s DEFAULT PARTITION BY RANGE (id);
			CREATE TABLE %[4]s PARTITION OF %[3]s FOR VALUES FROM (20) TO (30); CREATE TABLE %[5]s PARTITION OF %[3]s DEFAULT`,
			in(t.name), in(t.first), in(t.rest), in(m.newName()), in(m.newName()))
	}
	// What befalls a table in the transaction that makes it is no accident.
	sql += refill(in(t.name)) + oneOf(m, "", "; DELETE FROM "+in(t.name), "; TRUNCATE "+in(t.name)) + refill(in(t.name))
	return mishap{sql: sql, commit: func() { db.tables = append(db.tables, t) }}
}

func refill(table string) string {
	return "; INSERT INTO " + table + " SELECT generate_series(0, 39), 0 ON CONFLICT DO NOTHING"
}

func (m *mishaps) onTable(db *mishapDatabase) mishap {
	i := m.random.IntN(len(db.tables))
	t := db.tables[i]
	schema, renamed, moved := db.schemas[t.schema], m.newName(), m.random.IntN(len(db.schemas))
	table := quoted(schema, t.name)
	event := func(kind, name string, rows int) []listedEvent { return mishapEvent(kind, rows, db.name, schema, name) }
	drop := func() { db.tables = slices.Delete(db.tables, i, i+1) }
	rewrite := "ALTER TABLE " + table + " ALTER n TYPE int USING n + 1; "
	choices := []mishap{
		{"DROP TABLE " + table, event("drop", t.name, 0), drop},
		{"ALTER TABLE " + table + " RENAME TO " + quoted(renamed) + "; DROP TABLE " + quoted(schema, renamed), event("drop", t.name, 0), drop},
		{"TRUNCATE " + table + refill(table), event("truncate", t.name, 0), nil},
		{rewrite + "TRUNCATE " + table + refill(table), event("truncate", t.name, 0), nil},
		{"TRUNCATE " + table + "; " + rewrite + refill(table), event("truncate", t.name, 0), nil},
		{"DELETE FROM " + table + refill(table), event("delete", t.name, 40), nil},
		{rewrite + "DELETE FROM " + table + " WHERE id BETWEEN 15 AND 24" + refill(table), event("delete", t.name, 10), nil},
		{"DELETE FROM " + table + " WHERE id < 9" + refill(table), nil, nil},
		{"UPDATE " + table + " SET n = 1", event("update", t.name, 40), nil},
		{"UPDATE " + table + " SET id = id + 100 WHERE id < 5; UPDATE " + table + " SET id = id - 100 WHERE id > 99; UPDATE " + table + " SET n = 2 WHERE id = 39", event("update", t.name, 11), nil},
		// This deletes many rows of a TOAST table.
		{"UPDATE " + table + " SET body = (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 900) i) WHERE id = 1; UPDATE " + table + " SET body = '' WHERE id = 1", nil, nil},
		{rewrite, nil, nil},
		{"GRANT SELECT ON " + table + " TO PUBLIC; ANALYZE " + table, nil, nil},
		{"ALTER TABLE " + table + " RENAME TO " + quoted(renamed), nil, func() { db.tables[i].name = renamed }},
	}
	if t.first != "" {
		return oneOf(m, append(choices,
			mishap{"TRUNCATE " + quoted(schema, t.first) + refill(table), event("truncate", t.first, 0), nil},
			mishap{"TRUNCATE " + quoted(schema, t.rest) + refill(table), event("truncate", t.rest, 0), nil},
			mishap{"DELETE FROM " + table + " WHERE id < 12" + refill(table), event("delete", t.first, 12), nil},
			mishap{"DELETE FROM " + table + " WHERE id > 24" + refill(table), event("delete", t.rest, 15), nil},
			mishap{"DROP TABLE " + quoted(schema, t.rest) + "; DROP TABLE " + table, event("drop", t.name, 0), drop},
		)...)
	}
	return oneOf(m, append(choices,
		mishap{"REINDEX TABLE " + table, nil, nil},
		mishap{"ALTER TABLE " + table + " SET TABLESPACE " + oneOf(m, "elsewhere", "pg_default"), nil, nil},
		mishap{"ALTER TABLE " + table + " SET UNLOGGED; ALTER TABLE " + table + " SET LOGGED", nil, nil},
		mishap{"ALTER TABLE " + table + " SET SCHEMA " + quoted(db.schemas[moved]), nil, func() { db.tables[i].schema = moved }},
	)...)
}

func (m *mishaps) onSchema(db *mishapDatabase) mishap {
	name, last := m.newName(), len(db.schemas)-1
	switch m.random.IntN(3) {
	case 0:
		return mishap{"ALTER SCHEMA " + quoted(db.schemas[last]) + " RENAME TO " + quoted(name), nil, func() { db.schemas[last] = name }}
	case 1:
		if last == 0 {
			break
		}
		events := mishapEvent("drop", 0, db.name, db.schemas[last])
		kept := slices.DeleteFunc(slices.Clone(db.tables), func(t mishapTable) bool {
			if t.schema == last {
				events = append(events, mishapEvent("drop", 0, db.name, db.schemas[last], t.name)...)
			}
			return t.schema == last
		})
		return mishap{"DROP SCHEMA " + quoted(db.schemas[last]) + " CASCADE", events, func() { db.schemas, db.tables = db.schemas[:last], kept }}
	}
	return mishap{"CREATE SCHEMA " + quoted(name), nil, func() { db.schemas = append(db.schemas, name) }}
}

// transact ends a mishap in one of the ways in which a transaction can end.
func (m *mishaps) transact(h mishap) {
	way := oneOf(m, []string{"", "COMMIT"}, []string{"", "COMMIT"}, []string{"", "CHECKPOINT", "COMMIT"},
		[]string{"SAVEPOINT a; SAVEPOINT b", "RELEASE b; COMMIT"}, []string{"SAVEPOINT a", "PREPARE TRANSACTION 'p'", "COMMIT PREPARED 'p'"},
		[]string{"", "ROLLBACK"}, []string{"SAVEPOINT a", "ROLLBACK TO a", "COMMIT"}, []string{"", "PREPARE TRANSACTION 'p'", "ROLLBACK PREPARED 'p'"})
	m.script = append(m.script, "BEGIN; "+way[0])
	if !strings.Contains(strings.Join(way, " "), "ROLLBACK") {
		if h.commit != nil {
			h.commit()
		}
		m.script, m.expected = append(m.script, "SELECT txid_current()"), append(m.expected, h.events)
	}
	m.script = append(append(m.script, h.sql), way[1:]...)
}

func (m *mishaps) onDatabase(i int) {
	db, name := m.databases[i], m.newName()
	m.script = append(m.script, `\connect postgres`)
	switch choice := m.random.IntN(4); {
	case choice == 0:
		m.script, db.name = append(m.script, "ALTER DATABASE "+quoted(db.name)+" RENAME TO "+quoted(name)), name
	case len(m.databases) > 2:
		// It cannot be in a transaction block. The next xid is its own, since nothing else runs.
		m.script = append(m.script, "SELECT txid_current() + 1", "DROP DATABASE "+quoted(db.name))
		m.expected, m.databases = append(m.expected, mishapEvent("drop", 0, db.name)), slices.Delete(m.databases, i, i+1)
	default:
		sql := "CREATE DATABASE " + quoted(name) + " TEMPLATE " + quoted(db.name)
		if m.Major >= 15 {
			sql += " STRATEGY " + []string{"wal_log", "file_copy"}[len(m.databases)%2]
		}
		m.script, m.databases = append(m.script, sql), append(m.databases, &mishapDatabase{name, slices.Clone(db.schemas), slices.Clone(db.tables)})
	}
}

// run adds steps to the history, and returns their events.
func (m *mishaps) run(steps int) (events []listedEvent) {
	m.script, m.expected = nil, nil
	compressions := strings.Fields(m.SQL("SELECT unnest(coalesce(enumvals, '{off,on}')) FROM pg_settings WHERE name = 'wal_compression'"))
	var db *mishapDatabase
	for step := range steps {
		if step%10 == 0 {
			if step%30 == 20 {
				m.onDatabase(m.random.IntN(len(m.databases)))
			}
			db = oneOf(m, m.databases...)
			m.script = append(m.script, `\connect `+quoted(db.name), "SET wal_compression = "+oneOf(m, compressions...))
		}
		switch choice := m.random.IntN(20); {
		case choice < 3 || len(db.tables) < 2:
			m.transact(m.createTable(db))
		case choice < 5:
			m.transact(m.onSchema(db))
		case choice < 7:
			t := oneOf(m, db.tables...)
			m.script = append(m.script, oneOf(m, "VACUUM ", "VACUUM FULL ", "VACUUM FULL ")+
				oneOf(m, "pg_class", "pg_class", "pg_namespace", "pg_database", "pg_inherits", quoted(db.schemas[t.schema], t.name)))
		case choice < 8:
			m.script = append(m.script, "CREATE TEMP TABLE tmp AS SELECT generate_series(1, 40)", "DELETE FROM tmp", "TRUNCATE tmp", "DROP TABLE tmp")
		default:
			m.transact(m.onTable(db))
		}
	}
	xids := strings.Fields(m.SQL(m.script...))
	for i, step := range m.expected {
		for _, e := range step {
			_, err := fmt.Sscan(xids[i], &e.Xid)
			pgtest.Must(m.t, err)
			events = append(events, e)
		}
	}
	return events
}

func testEventsOfRandomHistory(t *testing.T, major int, seed uint64, steps int) {
	c := initCluster(t, pgtest.Options{Major: major, SegmentMiB: 1, InitdbArgs: []string{"--encoding=UTF8"}, Config: []string{
		"max_prepared_transactions = 2", "client_min_messages = warning", fmt.Sprint("full_page_writes = ", seed%3 != 2),
	}})
	c.Start()
	c.SQL("CREATE DATABASE shop", "CREATE TABLESPACE elsewhere LOCATION '"+pgtest.TempDir(t)+"'")
	m := &mishaps{cluster: c, random: rand.New(rand.NewPCG(seed, 0)), databases: []*mishapDatabase{{name: "shop", schemas: []string{"public"}}}}
	began := c.now()
	early := m.run(steps / 4)
	c.take(c.fromFiles())
	first := m.run(steps)
	between := c.now()
	// The catalogs change while the second backup reads them.
	backup := c.shell().command(c.backupCommand(""))
	pgtest.Must(t, backup.Start())
	during := m.run(steps / 4)
	pgtest.Must(t, backup.Wait())
	since := c.now()
	second := m.run(steps / 2)
	c.archiveAll()
	t.Logf("seed %d gives %d events", seed, len(early)+len(first)+len(during)+len(second))
	if len(first) < steps/10 || len(second) == 0 {
		t.Fatal("the history has too few accidents")
	}

	all := c.events("--min-rows 10 --since '" + began + "' 2>warnings; cat warnings >&2; test ! -s warnings")
	wantEvents(t, "from the second backup", c.events("--min-rows 10 --since '"+since+"'"), second)
	backedUp := slices.Concat(first, during, second)
	wantEvents(t, "after the first backup", all[max(0, len(all)-len(backedUp)):], backedUp)
	if seed%3 == 2 { // without a backup, the names need page images
		return
	}
	wantEvents(t, "up to the second backup", c.events("--min-rows 10 --until '"+between+"'"), slices.Concat(early, first))
	c.shell().ok("rm -r " + c.archive + "/backups")
	wantEvents(t, "with no backup", c.events("--min-rows 10"), slices.Concat(early, backedUp))
}

func TestEventsOfRandomHistory(t *testing.T) {
	t.Parallel()
	testEventsOfRandomHistory(t, pgtest.Newest(t), 1, 80)
}
