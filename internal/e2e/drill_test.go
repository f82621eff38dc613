package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/pgcinch/pgcinch/internal/pg/shellcmd"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// drilled is what `drill --json` says.
type drilled struct {
	Backup, Error   string
	OK, Recorded    bool
	RecoverySeconds float64 `json:"recovery_seconds"`
	Passed          []string
}

func (c cluster) drillCommand(flags string) string {
	return "pgcinch drill --scratch . --pg-bin " + filepath.Dir(c.Command("postgres").Path) + " " + flags
}

// drill runs `pgcinch drill`, and checks that it has cleaned up.
func (c cluster) drill(want ending, flags string, phrases ...string) (d drilled) {
	c.t.Helper()
	w := c.shell()
	pgtest.Must(c.t, json.Unmarshal([]byte(w.want(want, c.drillCommand("--json "+flags), phrases...)), &d))
	if left := w.ok("ls"); left != "" || d.OK != (want == success) {
		c.t.Errorf("the drill says %+v, and has left %q", d, left)
	}
	return d
}

func sqlFlag(query string) string { return " --sql " + shellcmd.Quote(query) }

// hasLedger is a flag that demands the rows that the ledger has now.
func (c cluster) hasLedger() string {
	return sqlFlag("SELECT concat_ws('|', count(*), sum(n), sum(hashtext(filler))) = '" + c.ledger() + "' FROM ledger")
}

// snapshot describes all that a folder holds, down to the inodes and their times.
func (c cluster) snapshot(dir string) string {
	return c.shell().ok("cd " + dir + "; ls -lRi --full-time; find . -type f -exec cksum {} +")
}

func TestDrillOnTheOriginalsMachine(t *testing.T) {
	t.Parallel()
	drillBesideTheOriginal(t, pgtest.Newest(t), "--skip-amcheck")
}

func drillBesideTheOriginal(t *testing.T, major int, flags string) {
	t.Helper()
	outside := pgtest.TempDir(t)
	c := startArchiving(t, major, "max_prepared_transactions = 2", "shared_preload_libraries = 'pg_stat_statements'")
	c.shell().ok("cd " + outside + "; mkdir old new gone")
	c.SQL("CREATE TABLESPACE old LOCATION '"+outside+"/old'", "CREATE TABLE early TABLESPACE old AS SELECT 1 n",
		"ALTER SYSTEM SET external_pid_file = '"+outside+"/pid'", "ALTER SYSTEM SET logging_collector = on",
		"ALTER SYSTEM SET log_directory = '"+outside+"/log'", "ALTER SYSTEM SET recovery_end_command = 'touch "+outside+"/ended'",
		"ALTER SYSTEM SET archive_cleanup_command = 'touch "+outside+"/cleaned'", "ALTER SYSTEM SET ssl = on",
		"ALTER SYSTEM SET ssl_passphrase_command = 'touch "+outside+"/asked'")
	b := c.take("")
	c.SQL("CREATE TABLESPACE new LOCATION '"+outside+"/new'", "ALTER TABLE ledger SET TABLESPACE new", "INSERT INTO early VALUES (2)",
		"CREATE TABLESPACE gone LOCATION '"+outside+"/gone'", "DROP TABLESPACE gone", "CREATE INDEX ON ledger (n)",
		"SELECT pg_replication_origin_create('o')", "SELECT pg_replication_origin_advance('o', '1/0')",
		"BEGIN", "LOCK early", "PREPARE TRANSACTION 'it''s stuck'")
	c.write(100)
	flags += c.hasLedger() + sqlFlag("SELECT sum(n) = 3 FROM early") + sqlFlag(`SELECT setting IN ('', '0', 'off') FROM pg_settings WHERE name IN
		('listen_addresses', 'archive_mode', 'max_wal_senders', 'max_worker_processes', 'max_logical_replication_workers', 'shared_preload_libraries')`)
	// From here on nobody could log in, and the superuser has another name.
	c.SQL(`CREATE FUNCTION tell() RETURNS event_trigger LANGUAGE plpgsql AS $$BEGIN COPY (SELECT) TO '`+outside+`/fired'; END$$`,
		"CREATE EVENT TRIGGER tell ON ddl_command_start EXECUTE FUNCTION tell()", "ALTER EVENT TRIGGER tell ENABLE ALWAYS",
		"ALTER DATABASE postgres SET session_preload_libraries = absent", "ALTER ROLE ALL SET default_transaction_read_only = on",
		"UPDATE pg_authid SET rolname = 'boss', rolcanlogin = false WHERE oid = 10", "CHECKPOINT")
	c.Stop()
	before, segments := c.snapshot(outside), c.stored("0*")

	d := c.drill(success, flags+sqlFlag("CREATE TABLE written ()")+" --set archive_mode=on")
	if d.Backup != b.ID || !d.Recorded || d.RecoverySeconds <= 0 || !slices.Contains(d.Passed, "query 4") {
		t.Errorf("the drill says %+v", d)
	}
	if after := c.snapshot(outside); after != before {
		t.Errorf("the original's folders were\n%s\nand are\n%s", before, after)
	}
	if !slices.Equal(c.stored("0*"), segments) {
		t.Error("the drill has archived WAL")
	}
}

// breakIndex makes an index disagree with its table, as a change of collation does.
func (c cluster) breakIndex() {
	c.SQL("CREATE FUNCTION key(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1'", "CREATE INDEX broken ON ledger (key(n))",
		"CREATE OR REPLACE FUNCTION key(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT -$1'")
}

func (c cluster) drillRecords() (records []string) {
	names, err := filepath.Glob(c.archive + "/backups/drills/*.json")
	pgtest.Must(c.t, err)
	for _, name := range names {
		content, err := os.ReadFile(name)
		pgtest.Must(c.t, err)
		records = append(records, string(content))
	}
	return records
}

func TestDrillFailsOnADamagedIndex(t *testing.T) {
	t.Parallel()
	c := startSmall(t, 0)
	c.drill(failure, "", "holds no backup")
	c.write(10)
	c.breakIndex()
	c.take("")
	c.drill(failure, "--to-name absent", "not in the WAL")
	c.drill(failure, "--backup 20200101T000000Z-0000", "has no backup")
	for flags, phrase := range map[string]string{
		"--sql ' '": "query 1 is empty", "--sql-file absent": "no such file", "--set 'a b=c'": "NAME=VALUE", "--set include=x": "NAME=VALUE", "--to-time ''": "is empty",
	} {
		c.shell().want(failure, c.drillCommand(flags), phrase)
	}
	c.drill(failure, "", "amcheck failed", "broken")
	if records := c.drillRecords(); len(records) != 1 {
		t.Errorf("the archive has the results %q", records)
	} else {
		wantPhrases(t, records[0], `"ok":false`, "amcheck failed")
	}
	c.shell().want(failure, "pgcinch drill --scratch . --pg-bin .", "needs PostgreSQL", "--pg-bin")
	c.shell().want(failure, "pgcinch drill --scratch absent", "--scratch")
}
