package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/pg/shellcmd"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// client returns a folder whose commands find the cluster, its programs and its archive.
func (c cluster) client() workspace {
	bin := filepath.Dir(c.Command("postgres").Path)
	variables := []string{"PGCINCH_ARCHIVE=" + c.archive, "PGCINCH_PG_BIN=" + bin, "PGCINCH_SCRATCH=.", `PATH="` + bin + `:$PATH"`}
	for _, variable := range c.Command("psql").Env {
		if strings.HasPrefix(variable, "PG") {
			variables = append(variables, shellcmd.Quote(variable))
		}
	}
	return withVariables(c.t, variables...)
}

// psql runs a script in a database, and returns its rows.
func (w workspace) psql(database, script string, phrases ...string) string {
	w.t.Helper()
	w.write("script", []byte(script))
	return strings.TrimSpace(w.want(success, "PGDATABASE="+shellcmd.Quote(database)+" psql -XAtq -v ON_ERROR_STOP=1 -f script", phrases...))
}

func (w workspace) wantRows(database, script, want string) {
	w.t.Helper()
	if got := w.psql(database, script); got != want {
		w.t.Errorf("%s gives\n%s\nwant\n%s", script, got, want)
	}
}

// loadNew loads the file out.sql into a new database.
func (w workspace) loadNew(database string, phrases ...string) {
	w.t.Helper()
	w.psql("postgres", "CREATE DATABASE "+database+";\n\\connect "+database+"\n\\i out.sql", phrases...)
}

// digestOf returns a query that sums up the rows of tables.
func digestOf(tables ...string) (query string) {
	for _, table := range tables {
		query += "SELECT count(*), md5(string_agg(r::text, '|' ORDER BY r::text)) FROM " + table + " r;\n"
	}
	return query
}

// dumpShop returns pg_dump's output without its random key.
func (w workspace) dumpShop(flags string) string {
	return w.ok("pg_dump " + flags + ` shop >dump; grep -Ev '^\\(un)?restrict ' dump`)
}

func (w workspace) wantSame(what, got, want string) {
	w.t.Helper()
	if got != want {
		w.write("got", []byte(got))
		w.write("want", []byte(want))
		w.t.Errorf("%s:\n%.3000s", what, w.ok("diff want got || true"))
	}
}

// shopSchema has a table that needs one of nearly everything.
const shopSchema = `CREATE ROLE clerk; CREATE ROLE "odd;
role"; CREATE SCHEMA "Sales"; CREATE SCHEMA lib; CREATE SCHEMA ext;
GRANT USAGE ON SCHEMA "Sales" TO clerk;
CREATE EXTENSION citext SCHEMA ext; CREATE EXTENSION btree_gist SCHEMA ext; CREATE EXTENSION fuzzystrmatch SCHEMA ext;
CREATE TYPE lib.mood AS ENUM ('ok', 'it''s $$ bad');
CREATE FUNCTION lib.inner_check(int) RETURNS bool IMMUTABLE LANGUAGE sql AS $f$SELECT $1 >= ext.levenshtein('$$', '$$')$f$;
CREATE FUNCTION lib.is_count(int) RETURNS bool IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN lib.inner_check($1); END';
ALTER FUNCTION lib.is_count OWNER TO clerk;
CREATE DOMAIN lib.count AS int CHECK (lib.is_count(VALUE));
CREATE TYPE lib.line AS (n lib.count, moods lib.mood[]);
CREATE TYPE lib.unrelated AS ENUM ();
CREATE COLLATION lib.bytes (locale = 'C');
CREATE SEQUENCE lib.ticket START 500;
CREATE TABLE customers (id int PRIMARY KEY); INSERT INTO customers VALUES (1);
CREATE TABLE lib.shape (w int); CREATE TABLE audit (n int);
CREATE FUNCTION lib.note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO public.audit VALUES (1); RETURN NEW; END';
CREATE TABLE "Sales"."a.b" (
	id serial PRIMARY KEY, n int GENERATED ALWAYS AS IDENTITY UNIQUE, ticket bigint DEFAULT nextval('lib.ticket'), mail ext.citext, line lib.line,
	shape lib.shape, body text COLLATE lib.bytes, twice int GENERATED ALWAYS AS (id * 2) STORED, price money DEFAULT 1.5,
	customer int DEFAULT 1 REFERENCES customers ON DELETE CASCADE, parent int REFERENCES "Sales"."a.b", EXCLUDE USING gist (id WITH =));
CREATE INDEX by_mail ON "Sales"."a.b" (mail); CREATE STATISTICS "Sales".pairs ON id, n FROM "Sales"."a.b";
CREATE TRIGGER noted AFTER INSERT ON "Sales"."a.b" FOR EACH ROW EXECUTE FUNCTION lib.note();
ALTER TABLE "Sales"."a.b" OWNER TO clerk, ENABLE ROW LEVEL SECURITY; CREATE POLICY mine ON "Sales"."a.b" TO clerk USING (n > 0);
GRANT SELECT ON "Sales"."a.b" TO "odd;
role", PUBLIC; GRANT UPDATE (mail) ON "Sales"."a.b" TO PUBLIC;
COMMENT ON COLUMN "Sales"."a.b".body IS 'long'; COMMENT ON INDEX "Sales".by_mail IS 'quick';
CREATE TABLE log (id serial, day int, "order" int REFERENCES "Sales"."a.b", PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
CREATE TABLE log_1 PARTITION OF log FOR VALUES FROM (0) TO (10);
CREATE TABLE lib.later PARTITION OF log DEFAULT PARTITION BY HASH (id); CREATE TABLE later_all PARTITION OF lib.later FOR VALUES WITH (MODULUS 1, REMAINDER 0);
CREATE INDEX ON log (day);
CREATE TABLE remarks (id int, day int, FOREIGN KEY (id, day) REFERENCES log);
CREATE TABLE animal (legs int CHECK (legs >= 0)); CREATE TABLE bird (wings int) INHERITS (animal); INSERT INTO bird VALUES (2, 2);
CREATE MATERIALIZED VIEW totals AS SELECT legs, count(*) FROM animal GROUP BY 1; CREATE INDEX ON totals (legs);
CREATE VIEW seen AS TABLE animal;
CREATE UNLOGGED TABLE fleeting AS SELECT 1 n;
CREATE TABLE bulk AS SELECT generate_series(1, 20000) n;
`

const shopRows = `INSERT INTO "Sales"."a.b" (mail, line, body, parent) SELECT 'A@' || i, ROW(i, '{ok}')::lib.line,
	(SELECT E'é\n\\.\n' || string_agg(md5(i || '-' || j), '') FROM generate_series(1, 200) j), 1 FROM generate_series(1, 20) i;
INSERT INTO log (day, "order") SELECT i, 1 FROM generate_series(1, 20) i; INSERT INTO remarks SELECT id, day FROM log;
`

func TestExtractGivesSQLThatLoads(t *testing.T) {
	t.Parallel()
	extractShop(t, pgtest.Newest(t))
}

func extractShop(t *testing.T, major int) {
	t.Helper()
	c := initCluster(t, pgtest.Options{Major: major, SegmentMiB: 1, InitdbArgs: noChecksums(major)})
	c.Start()
	defer c.Stop() // before its archive is removed
	w := c.client()
	w.psql("postgres", "CREATE DATABASE shop;\n\\connect shop\n"+shopSchema+shopRows)
	c.take("")
	// Without checksums, marking pages all-visible logs no image of them, and so replay meets the holes of bulk.
	w.psql("shop", shopRows+"VACUUM bulk; SELECT pg_create_restore_point('then')")
	c.archiveAll()
	const (
		extract = "pgcinch extract --to-name then -o out.sql "
		both    = `--table 'shop."Sales"."a.b"' --table shop.public.log `
		family  = `--schema-only -t '"Sales"."a.b"' -t 'log*' -t '*.later*'`
	)
	rows, definitions := digestOf(`"Sales"."a.b"`, "log", "later_all"), w.dumpShop(family)
	then := w.psql("shop", rows)

	w.want(success, extract+both, "tables=5", "recoveries=1")
	w.loadNew("empty", "left out FK CONSTRAINT", "lib.shape is made with no rows")
	w.wantRows("empty", rows, then)
	w.wantRows("empty", `SELECT nextval('lib.ticket') > 539, nextval('log_id_seq') > 40, nextval('"Sales"."a.b_n_seq"') > 40,
		to_regtype('lib.unrelated'), to_regclass('customers'), (SELECT proowner::regrole FROM pg_proc WHERE proname = 'is_count')`, "t|t|t|||clerk")

	// The original is left alone by a script that would make it again, even if psql is not told to stop.
	live := w.dumpShop("")
	w.want(3, "psql -Xq -f out.sql shop", "already exists")
	w.ok("mv out.sql both.sql")

	w.want(success, extract+both+"--rename "+strings.Repeat("é", 31)+" --rename recovered.log", "recoveries=1")
	w.psql("shop", `\i out.sql`)
	copied := `"Sales".` + strings.Repeat("é", 31)
	w.wantRows("shop", digestOf(copied, "recovered.log", "recovered.later_all"), then)
	w.wantRows("shop", "INSERT INTO "+copied+" (ticket, customer) VALUES (0, 99); INSERT INTO recovered.log (day) VALUES (1); SELECT count(*) FROM audit", "40")
	w.psql("shop", "DROP SCHEMA recovered CASCADE; DROP TABLE "+copied)
	w.wantSame("the database after its copies have come and gone", w.dumpShop(""), live)

	w.psql("shop", `DROP TABLE "Sales"."a.b", log CASCADE; SELECT setval('lib.ticket', 9000);`+"\n\\i both.sql")
	w.wantRows("shop", rows+"SELECT nextval('lib.ticket')", then+"\n9001")
	w.wantSame("the definitions", w.dumpShop(family), definitions)

	w.psql("shop", "DROP OWNED BY clerk CASCADE; DROP OWNED BY \"odd;\nrole\"")
	w.psql("postgres", "DROP DATABASE empty; DROP DATABASE shop; DROP ROLE clerk, \"odd;\nrole\"; CREATE DATABASE roleless")
	w.psql("roleless", "DROP SCHEMA public;\n\\i both.sql", "left out the owner", "left out POLICY", "left out a privilege")
	w.wantRows("roleless", rows+`SELECT has_table_privilege('public', '"Sales"."a.b"', 'SELECT')`, then+"\nt")

	w.want(success, extract+"--table shop.lib.later --table shop.public.bird --table shop.public.totals --table shop.public.fleeting --allow-incomplete",
		"lib.later comes as a table of its own", "comes as a table with its rows", "fleeting is unlogged, so its rows are missing")
	w.loadNew("parts")
	w.wantRows("parts", "SELECT count(*), to_regclass('log'), to_regclass('animal') FROM lib.later; TABLE bird; TABLE totals; TABLE fleeting", "22||\n2|2\n2|1")

	csv := w.ok("pgcinch extract --to-name then --csv --table shop.public.log")
	if !strings.HasPrefix(csv, "id,day,order\n1,1,1\n") || strings.Count(csv, "\n") != 41 {
		t.Errorf("the CSV is\n%s", csv)
	}

	w.ok("echo earlier >out.sql")
	for table, phrase := range map[string]string{
		"shop.public.fleeting": "is unlogged, so its rows are in no backup; add --allow-incomplete",
		"shop.public.later":    "does not exist at the target, the restore point \"then\"; there is shop.lib.later",
		"shop.public.seen":     "is a view",
		"shoe.public.log":      "the database shoe does not exist",
	} {
		w.want(failure, extract+"--table "+table, phrase)
	}
	w.want(failure, extract+"--table shop.public.log --rename customers", "public.customers is taken")
	if left := w.ok("cat out.sql; ls -A | grep pgcinch || true"); left != "earlier\n" {
		t.Errorf("failures have left %q", left)
	}
}

// Each step gives the table's rows a file that the backup's catalogs do not suggest.
func TestExtractFindsFilesThatTheBackupKnewByOtherNames(t *testing.T) {
	t.Parallel()
	extractMoved(t, pgtest.Newest(t))
}

func extractMoved(t *testing.T, major int) {
	t.Helper()
	c := initCluster(t, pgtest.Options{Major: major, SegmentMiB: 1})
	c.Start()
	defer c.Stop() // before its archive is removed
	w, byFiles := c.client(), ""
	if major >= 15 {
		byFiles = " STRATEGY file_copy"
	}
	w.psql("postgres", `CREATE DATABASE origin ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0;
		\connect origin
		CREATE TABLE one AS SELECT n, 'one' || chr(233) t FROM generate_series(1, 1000) n; CREATE TABLE two AS SELECT n, 'two' t FROM generate_series(1, 1000) n;
		VACUUM FULL pg_class, pg_attrdef, pg_namespace, pg_database`)
	c.take("")
	w.psql("origin", `SET client_encoding = 'UTF8'; ALTER TABLE one RENAME TO three; ALTER TABLE two RENAME TO one; ALTER TABLE three RENAME TO é; DELETE FROM one WHERE n > 990;
		\connect postgres
		CREATE DATABASE "-my db=x" TEMPLATE origin`+byFiles+`; DROP DATABASE origin`)
	c.archiveAll()
	w.want(success, `pgcinch extract --table '"-my db=x".public.one' --table '"-my db=x".public.é' >out.sql`, "recovering again", "all_files=false")
	w.loadNew("loaded")
	w.wantRows("loaded", "SET client_encoding = 'UTF8'; SELECT count(*), min(t) FROM one UNION ALL SELECT count(*), min(t) FROM é", "990|two\n1000|oneé")
}

func TestExtractSaysWhereValuesMayDiffer(t *testing.T) {
	t.Parallel()
	extractIntoChanged(t, pgtest.Newest(t))
}

// extractIntoChanged loads into a database whose types and functions have changed since the target.
func extractIntoChanged(t *testing.T, major int) {
	t.Helper()
	c := initCluster(t, pgtest.Options{Major: major, SegmentMiB: 1, Config: []string{"max_prepared_transactions = 1"}})
	c.Start()
	defer c.Stop() // before its archive is removed
	w := c.client()
	w.psql("postgres", `CREATE DOMAIN price AS numeric(9, 2); CREATE TYPE size AS (w int, h int); CREATE TYPE origin AS (tables regclass[], paid money);
		CREATE FUNCTION tax(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 * 2';
		CREATE FUNCTION fee(int) RETURNS int LANGUAGE sql AS 'SELECT 1'; CREATE FUNCTION fee(text) RETURNS int LANGUAGE sql AS 'SELECT 2';
		CREATE TABLE t (id serial, p price, s size, o origin, due int GENERATED ALWAYS AS (tax(id)) STORED, f int DEFAULT fee(1) + fee('a'));
		INSERT INTO t (p, s, o) VALUES (1.25, (1, 2), ('{t}', 150));
		CREATE ACCESS METHOD other TYPE TABLE HANDLER heap_tableam_handler; CREATE TABLE odd USING other AS SELECT generate_series(1, 3) n;
		CREATE FOREIGN DATA WRAPPER nothing; CREATE SERVER nowhere FOREIGN DATA WRAPPER nothing;
		CREATE TABLE top (n int); CREATE FOREIGN TABLE middle () INHERITS (top) SERVER nowhere; CREATE TABLE bottom () INHERITS (middle);
		CREATE CONSTRAINT TRIGGER others AFTER DELETE ON odd FROM t FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
		ALTER DATABASE postgres SET work_mem = '5MB';
		CREATE FUNCTION ignore() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN END'; CREATE EVENT TRIGGER watch ON sql_drop EXECUTE FUNCTION ignore()`)
	phrases := []string{"timeline=1", "will refer to the copy"}
	if major >= 15 {
		c.SQL("ALTER SEQUENCE t_id_seq SET UNLOGGED")
		phrases = append(phrases, "sequences=public.t_before_id_seq")
	}
	c.take("")
	// At the target, a prepared transaction locks the rows that the throwaway server changes to let us in.
	w.psql("postgres", `INSERT INTO odd VALUES (4);
		BEGIN; ALTER DATABASE postgres SET work_mem = '6MB'; ALTER EVENT TRIGGER watch ENABLE ALWAYS; PREPARE TRANSACTION 'open';
		SELECT pg_create_restore_point('then'); ROLLBACK PREPARED 'open'`)
	c.archiveAll()
	const extract = "timeout 300 pgcinch extract --to-name then --table postgres.public."

	w.want(success, extract+"t --rename t_before -o out.sql", phrases...)
	if said := w.ok("createdb same; psql -Xq -f out.sql same 2>&1; psql -Xq -f out.sql postgres 2>&1"); strings.Contains(said, "WARNING") {
		t.Errorf("where nothing has changed, the load says %s", said)
	}
	w.psql("postgres", `DROP TABLE t, t_before; DROP DOMAIN price; DROP TYPE size; DROP FUNCTION fee(int);
		CREATE DOMAIN price AS numeric(9, 0); CREATE TYPE size AS (h int, w int);
		CREATE OR REPLACE FUNCTION tax(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 * 3';
		\i out.sql`, "public.price is not as it was", "public.size is not as it was", "public.tax(integer) is not as it was", "public.fee(integer) is made beside another")

	w.want(success, extract+"t --csv", "lc_monetary = C")
	// Leaving out the foreign table would leave out its child's rows too.
	w.want(failure, extract+"top --csv --allow-incomplete", "public.middle is a foreign table with children")
	w.want(success, extract+"odd -o out.sql", "all_files=true", "recoveries=2")
	w.loadNew("whole")
	w.wantRows("whole", "SELECT sum(n) FROM odd", "10")

	lost := c.SQL("SELECT pg_walfile_name(pg_switch_wal())")
	c.SQL("INSERT INTO odd VALUES (5)")
	c.archiveAll()
	pgtest.Must(t, os.Remove(c.stored(lost + "*")[0]))
	for _, command := range []string{"pgcinch extract --csv --table postgres.public.odd", "pgcinch drill"} {
		w.want(failure, command, lost+" is missing", "give a target before the gap")
	}
}

func TestExtractRefusesMistakenFlags(t *testing.T) {
	t.Parallel()
	w := withVariables(t, "PGCINCH_ARCHIVE=.")
	for flags, phrase := range map[string]string{
		"":                                             "name a table",
		"--table orders":                               "takes DB.SCHEMA.TABLE",
		`--table 'a.b."c'`:                             "not closed",
		"--table a.b.c --table d.b.c":                  "of one database",
		"--table a.b.c --table a.b.d --csv":            "takes one --table",
		"--table a.b.c --rename x --rename y":          "one --rename for each",
		"--table a.b.c --rename a.b.d":                 "NAME or SCHEMA.NAME",
		"--table a.b.c -o absent/out.sql":              "no such file",
		"--table a.b.c -o .":                           "is a directory",
		fmt.Sprintf("--table a.b.c --rename %064d", 0): "at most 63 bytes",
	} {
		w.want(failure, "pgcinch extract "+flags, phrase)
	}
}
