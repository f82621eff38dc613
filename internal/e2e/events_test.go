package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/internal/wal/analyze"
)

// startShop returns a small cluster that can prepare transactions.
func startShop(t *testing.T, tables ...string) cluster {
	t.Helper()
	c := initCluster(t, pgtest.Options{SegmentMiB: 1, InitdbArgs: []string{"--encoding=UTF8"}, Config: []string{"max_prepared_transactions = 4"}})
	c.Start()
	for _, table := range tables {
		c.SQL("CREATE TABLE " + table + " AS SELECT generate_series(1, 2000) n")
	}
	return c
}

// wantListed compares events, in order and without their xids.
func wantListed(t *testing.T, found []listedEvent, want ...string) {
	t.Helper()
	var got []string
	for _, e := range found {
		_, text, _ := strings.Cut(e.String(), " ")
		got = append(got, text)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the events are %q, want %q", got, want)
	}
}

func (c cluster) removeWALThrough(segment string) {
	c.t.Helper()
	for _, path := range c.stored("0*") {
		if filepath.Base(path)[:len(segment)] <= segment {
			pgtest.Must(c.t, os.Remove(path))
		}
	}
}

// paste runs a restore command as events prints it, and starts the copy.
func (c cluster) paste(command string) cluster {
	c.t.Helper()
	restored := c.blank()
	workspace{c.t, pgtest.TempDir(c.t)}.ok(command + "; mv before-* " + restored.DataDir)
	restored.recoverAndPromote()
	return restored
}

func TestEventsGiveCommandsThatWork(t *testing.T) {
	t.Parallel()
	const odd = "\"it's 100%\n\x1b[2J $(touch x)\\\""
	c := startShop(t, "orders", odd)
	c.SQL("CREATE DATABASE old STRATEGY file_copy TEMPLATE template0 ENCODING LATIN1 LOCALE 'C'", `\connect old`,
		`CREATE TABLE kept AS SELECT 7 n`, `CREATE TABLE U&"gr\00F6\00DFe" AS SELECT 8 n`)
	c.take(c.fromFiles())
	c.SQL(`\connect old`, `TRUNCATE U&"gr\00F6\00DFe"`)
	c.SQL("DO $$BEGIN PERFORM pg_create_restore_point('before release'); END$$", "DROP DATABASE old", "DELETE FROM orders WHERE n > 500", "DROP TABLE "+odd)
	c.archiveAll()

	all := c.events("")
	wantListed(t, all, `truncate "old.public.\"größe\"" 0`, `restore-point "before release" 0`, `drop "old" 0`, `delete "postgres.public.orders" 1500`,
		`drop "postgres.public.\"it's 100%\n\x1b[2J $(touch x)\\\"" 0`)
	found := all[1:]
	wantListed(t, c.events("--table orders --table old.public.kept --kind delete,truncate --kind drop"), `drop "old" 0`, `delete "postgres.public.orders" 1500`)
	wantListed(t, c.events("--table postgres --min-rows 1501 --kind delete"))
	exactly := "'" + found[2].Time.Format("2006-01-02 15:04:05.999999Z07:00") + "'"
	wantListed(t, c.events("--since "+exactly+" --until "+exactly), `delete "postgres.public.orders" 1500`)

	text := c.shell().ok("pgcinch events")
	wantPhrases(t, text, "database old", "1,500", found[1].Restore)
	if strings.Contains(text, "\x1b") || !strings.HasSuffix(text, "  "+found[3].Restore+"\n  "+found[3].Extract+"\n") {
		t.Errorf("the list is\n%s", text)
	}
	if got := c.paste(found[1].Restore).SQL(`\connect old`, "TABLE kept"); got != "7" {
		t.Errorf("the dropped database has %q", got)
	}
	// The program has to be told where the test's server is installed, and nothing else.
	extract := func(command string) string {
		return withVariables(t, "PGCINCH_PG_BIN="+filepath.Dir(c.Command("psql").Path)).ok(command + "; cat before-*.sql")
	}
	wantPhrases(t, extract(found[3].Extract), "CREATE TABLE public."+odd, "\n2000\n")
	wantPhrases(t, extract(all[0].Extract), "\n8\n")
	wantPhrases(t, extract(c.events("--table old.public.kept")[0].Extract), "CREATE TABLE public.kept", "\n7\n")

	w := c.shell()
	w.want(failure, "pgcinch events --kind insert", "--kind takes drop, truncate")
	w.want(failure, "pgcinch events --table a.b.c.d", "has more parts")
	w.want(failure, `pgcinch events --table '"a'`, "not closed")
	w.want(failure, "pgcinch events --since soon", `--since "soon"`)
	w.want(failure, "pgcinch events --since '1 hour ago' --until '2 hours ago'", "comes before --since")
	w.want(failure, "pgcinch events --timeline 9", "no WAL of timeline 9")
	w.want(failure, "mkdir empty; pgcinch events --archive empty", "empty")
}

func TestEventsOfTransactionsOlderThanTheBackup(t *testing.T) {
	t.Parallel()
	c := startShop(t, "a", "b", "c", "d")
	c.SQL("BEGIN; DELETE FROM a WHERE n > 1; PREPARE TRANSACTION 'a'", "BEGIN; SAVEPOINT s; DROP TABLE b; TRUNCATE c; PREPARE TRANSACTION 'b'",
		"BEGIN; ALTER TABLE d RENAME TO never; PREPARE TRANSACTION 'd'")
	last := c.archiveAll()
	c.take(c.fromFiles())
	since := "--since '" + c.now() + "'"
	c.SQL("COMMIT PREPARED 'a'", "COMMIT PREPARED 'b'", "ROLLBACK PREPARED 'd'")
	hole := c.archiveAll()
	c.SQL("UPDATE d SET n = 0")
	c.archiveAll()
	const deleted, truncated, dropped, updated = `delete "postgres.public.a" 1999`, `truncate "postgres.public.c" 0`, `drop "postgres.public.b" 0`, `update "postgres.public.d" 2000`
	wantListed(t, c.events(since), deleted, truncated, dropped, updated)

	// With the earlier WAL gone, the backup's tuples still tell what those transactions did to the catalogs.
	c.removeWALThrough(last)
	wantListed(t, c.events(since), truncated, dropped, updated)

	pgtest.Must(t, os.WriteFile(c.stored(hole)[0], []byte("damaged"), 0o600))
	var found []listedEvent
	pgtest.Must(t, json.Unmarshal([]byte(c.shell().want(failure, "pgcinch events --json", "events may be missing", "in 1 place", hole)), &found))
	wantListed(t, found, updated)
	if e := found[0]; !e.AtLeast || e.Restore != "" {
		t.Errorf("after the hole, the event is %#v", e)
	}

	// Now no WAL shows the table's row of pg_class.
	c.SQL("VACUUM pg_class")
	c.removeWALThrough(c.archiveAll())
	file := c.SQL("DELETE FROM d", "SELECT '1663/5/' || pg_relation_filenode('d')")
	c.archiveAll()
	found = c.events("")
	wantListed(t, found, `delete "`+file+`" 2000`)
	wantPhrases(t, strings.Join(found[0].Notes, "\n"), "no readable backup comes before it")
}

func TestEventsOnEveryTimelineOfAnEncryptedArchive(t *testing.T) {
	t.Parallel()
	identity, err := age.GenerateX25519Identity()
	pgtest.Must(t, err)
	keys := workspace{t, pgtest.TempDir(t)}
	keys.write("key", []byte(identity.String()))
	key, recipient := " --identity "+keys.path("key"), " --recipient "+identity.Recipient().String()
	c := initCluster(t, pgtest.Options{SegmentMiB: 1})
	c.Configure(setting("archive_command", pushCommand(c.archive)+recipient))
	c.Start()
	c.SQL("CREATE TABLE a AS SELECT 1 n", "CREATE TABLE b ()")
	c.take(c.fromFiles() + recipient)
	c.SQL("ALTER TABLE b RENAME TO renamed", "DROP TABLE a")
	c.archiveAll()
	c.Stop()
	c.shell().want(failure, "pgcinch events", "--identity")

	// The new timeline gives the same xid to another accident.
	live := c.paste(c.events(key)[0].Restore + " --takeover")
	live.SQL("TRUNCATE renamed")
	live.archiveAll()
	found := c.events(key)
	wantListed(t, found, `drop "postgres.public.a" 0`, `promotion "" 0`, `truncate "postgres.public.renamed" 0`)
	if found[0].Timeline != 1 || found[1].Timeline != 2 || len(found[0].Notes) != 1 {
		t.Errorf("the events are %#v", found)
	}
	wantPhrases(t, found[0].Restore, "--timeline 1", "-timeline-1")
	wantPhrases(t, found[2].Restore, "--timeline 2", "-timeline-2")
	wantPhrases(t, c.shell().ok("pgcinch events"+key), "(drop, on timeline 1)", "-timeline-1.sql", "-timeline-2.sql")
	wantListed(t, c.events("--timeline 2 --kind drop,promotion"+key), `promotion "" 0`)
}

func TestAnalyzeNamesTablesAndCountsBackups(t *testing.T) {
	t.Parallel()
	c := startShop(t, "old")
	c.SQL("CREATE TABLE bulk AS SELECT i, md5(i::text) FROM generate_series(1, 20000) i", "CREATE INDEX ON old (n)")
	first := c.archiveAll()
	backup := c.take(c.fromFiles())
	c.SQL("UPDATE old SET n = n + 1", "VACUUM FULL old", `ALTER TABLE old RENAME TO "<b>orders"`, `UPDATE "<b>orders" SET n = 0`)
	c.archiveAll()
	c.removeWALThrough(first)
	report := func(path string) (r analyze.Report) {
		pgtest.Must(t, json.Unmarshal([]byte(c.shell().ok("pgcinch wal analyze --json "+path)), &r))
		return r
	}
	r := report(c.archive)
	var files, sum int64
	for _, relation := range r.Relations {
		if relation.Table == r.Tables[0].Name {
			files, sum = files+1, sum+relation.Bytes
		}
	}
	if top := r.Tables[0]; top.Name != `postgres.public."<b>orders"` || files != 4 || sum != top.Bytes || top.PartBytes == 0 || len(r.Warnings) > 0 {
		t.Errorf("the first table is %+v, of %d files, and the warnings are %q", top, files, r.Warnings)
	}
	if w := r.Whole; w.Backups.Count != 1 || w.Backups.Bytes > backup.StoredBytes || w.Backups.Bytes < backup.StoredBytes*9/10 || w.Bytes != w.WAL.Bytes+w.Backups.Bytes {
		t.Errorf("the whole archive is %+v, and the backup %+v", w, backup)
	}
	wantPhrases(t, c.shell().ok("pgcinch wal analyze --html page.html; cat page.html"),
		"BY TABLE", "BY HOUR", "THE WHOLE ARCHIVE", "postgres.public.&#34;&lt;b&gt;orders", "lz4 can make")

	live := report("--sample 1 " + c.DataDir)
	if !slices.ContainsFunc(live.Tables, func(s analyze.Table) bool { return s.Name == r.Tables[0].Name }) {
		t.Errorf("the data directory's tables are %+v", live.Tables)
	}
	if b := live.Whole.Backups; !b.Estimated || b.Margin == 0 || b.Bytes < backup.StoredBytes/2 || b.Bytes > 3*backup.StoredBytes {
		t.Errorf("the estimate is %+v, and the backup %+v", b, backup)
	}
}
