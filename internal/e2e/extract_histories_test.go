package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// historySteps are drawn at random. A and B stand for tables, and N for a number. Many fail, which is part of the history.
var historySteps = []string{
	"CREATE TABLE A (id serial, k int, body text); INSERT INTO A (k, body) SELECT i % 4, md5(i || 'N') FROM generate_series(1, 400) i",
	"CREATE TABLE A (id serial, k int, body text) PARTITION BY LIST (k)",
	"INSERT INTO A (k, body) SELECT N % 4, md5(i || 'N') FROM generate_series(1, 300) i",
	"INSERT INTO A (k, body) SELECT N % 4, string_agg(md5(i || 'N'), '') FROM generate_series(1, 400) i",
	"UPDATE A SET body = body || 'N' WHERE id % 50 = N % 50",
	"DELETE FROM A WHERE id > 100 + N % 300; VACUUM A",
	"BEGIN; DELETE FROM A; DROP TABLE B CASCADE; ROLLBACK",
	"BEGIN; SAVEPOINT s; TRUNCATE A; ROLLBACK TO s; UPDATE A SET body = 'N' WHERE id = 1; COMMIT",
	"BEGIN; UPDATE A SET body = 'prepared' WHERE id = 2; PREPARE TRANSACTION 'pN'; COMMIT PREPARED 'pN'",
	"BEGIN; ALTER TABLE A RENAME TO swapping; ALTER TABLE B RENAME TO A; ALTER TABLE swapping RENAME TO B; COMMIT",
	"ALTER TABLE A RENAME TO B", "DROP TABLE A", "TRUNCATE A", "VACUUM FULL A", "VACUUM FREEZE A", "REINDEX TABLE A", "CHECKPOINT",
	"CREATE INDEX ON A (id)", "CREATE INDEX ON A USING hash (k)", "CREATE INDEX ON A USING gin ((ARRAY[k])); CREATE INDEX ON A USING brin (id)",
	"ALTER TABLE A SET TABLESPACE other", "ALTER TABLE A SET TABLESPACE pg_default", "ALTER TABLE A ALTER id TYPE bigint; ALTER TABLE A ALTER id TYPE int",
	"BEGIN; ALTER TABLE A SET UNLOGGED; ALTER TABLE A SET LOGGED; COMMIT",
	"ALTER TABLE parted ATTACH PARTITION A DEFAULT", "ALTER TABLE A ATTACH PARTITION B DEFAULT", "ALTER TABLE parted DETACH PARTITION A",
	"ALTER TABLE A INHERIT B", "ALTER TABLE A INHERIT B", "ALTER TABLE A NO INHERIT B",
	"VACUUM FULL pg_class", "VACUUM FULL pg_inherits, pg_attribute, pg_index, pg_sequence",
	"ALTER SYSTEM SET full_page_writes = off; SELECT pg_reload_conf(); CHECKPOINT",
}

func randomSteps(random *rand.Rand, steps []string, n int) (script string) {
	for range n {
		table := func() string { return fmt.Sprint(" t", random.IntN(8)) }
		words := strings.Split(strings.ReplaceAll(steps[random.IntN(len(steps))], ";", " ;"), " ")
		a, b, number := table(), table(), fmt.Sprint(random.IntN(1000))
		for i, word := range words {
			switch word {
			case "A":
				words[i] = a
			case "B":
				words[i] = b
			case "N":
				words[i] = number
			default:
				words[i] = strings.ReplaceAll(word, "N'", number+"'")
			}
		}
		script += strings.Join(words, " ") + ";\n"
	}
	return script
}

func TestExtractEqualsAFullRestore(t *testing.T) {
	t.Parallel()
	extractHistory(t, pgtest.Newest(t), 1, 2)
}

// extractHistory plays steps before, during and after a backup. Then it compares some tables with those of a full restore.
func extractHistory(t *testing.T, major int, seed uint64, tables int) {
	t.Helper()
	random, options := rand.New(rand.NewPCG(seed, uint64(major))), pgtest.Options{Major: major, SegmentMiB: 1, Config: []string{"max_prepared_transactions = 2"}}
	if options.InitdbArgs = noChecksums(major); seed%2 == 0 {
		options.InitdbArgs = []string{"--data-checksums"}
	}
	c := initCluster(t, options)
	c.Start()
	defer c.Stop() // before its archive is removed
	w := c.client()
	w.ok("mkdir other")
	c.SQL("CREATE TABLESPACE other LOCATION '"+w.path("other")+"'", "CREATE TABLE parted (id int NOT NULL, k int, body text) PARTITION BY LIST (k)")
	const play = "psql -Xq -f steps >/dev/null 2>&1"
	w.write("steps", []byte(randomSteps(random, historySteps[:1], 12)+randomSteps(random, historySteps, 25)))
	w.ok(play)
	w.write("steps", []byte(randomSteps(random, historySteps, 25)))
	w.ok(play + " & " + c.backupCommand([]string{"", c.fromFiles()}[random.IntN(2)]) + "; wait")
	// A transaction that is prepared at the target has not happened.
	w.write("steps", []byte(randomSteps(random, historySteps, 40)+"BEGIN; DELETE FROM parted; PREPARE TRANSACTION 'open';"+
		"SELECT pg_create_restore_point('then'); COMMIT PREPARED 'open';"+randomSteps(random, historySteps, 10)))
	w.ok(play)
	c.archiveAll()

	full := c.restore("--to-name then --tablespace " + w.path("other") + "=" + w.path("moved"))
	full.Configure("hot_standby = off") // or a query that waits for it could conflict with the replay
	full.recoverAndPromote()
	reference := full.client()
	reference.psql("postgres", "ROLLBACK PREPARED 'open'")
	names := strings.Fields(full.SQL("SELECT relname FROM pg_class WHERE relkind IN ('r', 'p') AND relnamespace = 'public'::regnamespace ORDER BY 1"))
	random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	for _, name := range names[:min(tables, len(names))] {
		t.Log(name, w.ok("pgcinch extract --to-name then -o out.sql --table postgres.public."+name+" 2>&1"))
		w.loadNew(name)
		family := strings.Fields(full.SQL(`WITH RECURSIVE f (oid) AS (SELECT '` + name + `'::regclass::oid UNION SELECT inhrelid FROM pg_inherits JOIN f ON inhparent = oid)
			SELECT oid::regclass FROM f`))
		slices.Sort(family)
		query := digestOf(family...) + `SELECT indexdef FROM pg_indexes WHERE tablename = ANY ('{` + strings.Join(family, ",") + `}') ORDER BY 1;
			SELECT pg_sequence_last_value(pg_get_serial_sequence('` + name + `', 'id'))`
		w.wantRows(name, query, reference.psql("postgres", query))
	}
}
