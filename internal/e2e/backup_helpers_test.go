package e2e

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/pg/shellcmd"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// startSmall returns startArchiving's cluster with a third of the files.
func startSmall(t *testing.T, major int) cluster {
	t.Helper()
	c := initCluster(t, pgtest.Options{Major: major, SegmentMiB: 1})
	c.startSmall()
	return c
}

func (c cluster) startSmall() {
	c.t.Helper()
	c.Start()
	c.makeSmall()
}

func (c cluster) makeSmall() {
	c.t.Helper()
	c.SQL("CREATE TABLE ledger (n serial, filler text)", "UPDATE pg_database SET datistemplate = false", "DROP DATABASE template0", "DROP DATABASE template1")
}

// taken is what `backup --json` says.
type taken struct {
	ID          string
	BasedOn     string `json:"based_on"`
	StoredBytes int64  `json:"stored_bytes"`
	BadPages    int64  `json:"bad_pages"`
	Bytes       int64
}

func (c cluster) backupCommand(flags string) string {
	return "pgcinch backup --fast -d '" + c.ConnInfo() + "' " + flags
}

// fromFiles is the flag that makes a backup read the data directory.
func (c cluster) fromFiles() string { return " -D " + shellcmd.Quote(c.DataDir) }

// take runs `pgcinch backup`.
func (c cluster) take(flags string, phrases ...string) (b taken) {
	c.t.Helper()
	pgtest.Must(c.t, json.Unmarshal([]byte(c.shell().want(success, c.backupCommand(flags+" --json"), phrases...)), &b))
	return b
}

func (c cluster) blank() cluster { return cluster{c.Blank(), c.t, c.archive} }

// restore runs `pgcinch restore` into a new, stopped cluster.
func (c cluster) restore(flags string, phrases ...string) cluster {
	c.t.Helper()
	restored := c.blank()
	restored.restoreHere(flags, phrases...)
	return restored
}

func (c cluster) restoreCommand(flags string) string {
	return "pgcinch restore -D " + shellcmd.Quote(c.DataDir) + " " + flags
}

func (c cluster) restoreHere(flags string, phrases ...string) {
	c.t.Helper()
	wantPhrases(c.t, c.shell().ok(c.restoreCommand(flags)+" >out 2>&1 || { cat out >&2; exit 1; }; cat out"), phrases...)
}

// refuses runs a restore that must fail before it writes anything.
func (c cluster) refuses(flags string, phrases ...string) {
	c.t.Helper()
	w := c.shell()
	w.want(failure, "pgcinch restore -D data "+flags, phrases...)
	w.ok("test ! -e data")
}

// recovers starts a restored cluster as it is, and compares its ledger.
func (c cluster) recovers(want string) {
	c.t.Helper()
	c.recoverAndPromote()
	if got := c.ledger(); got != want {
		c.t.Errorf("the ledger is %s, want %s", got, want)
	}
}

func (c cluster) now() string { return c.SQL("SELECT clock_timestamp()") }

// refusesHere runs a restore over the cluster that must fail, and leave it able to start.
func (c cluster) refusesHere(flags string, phrases ...string) {
	c.t.Helper()
	w := c.shell()
	w.want(failure, c.restoreCommand(flags), phrases...)
	w.ok("cd " + c.DataDir + "; test -e global/pg_control; test ! -e pgcinch.restoring")
}

func (c cluster) wantBackups(count int) {
	c.t.Helper()
	if summaries, _ := filepath.Glob(c.archive + "/backups/*.json"); len(summaries) != count {
		c.t.Errorf("the archive has the backups %q, want %d", summaries, count)
	}
}

// wantUnableToStart is for a restore that was interrupted.
func (c cluster) wantUnableToStart() {
	c.t.Helper()
	logged := len(c.Log())
	c.Launch()
	pgtest.WaitFor(c.t, "the server to give up", func() bool {
		if strings.Contains(c.Log()[logged:], "starting PostgreSQL") {
			c.t.Fatal("half a restore has started")
		}
		return !c.Running()
	})
}

// fingerprint has the name and hash of each file that a backup must hold as it is, and each folder of a database.
func (c cluster) fingerprint() string {
	c.t.Helper()
	return c.shell().ok("cd " + shellcmd.Quote(c.DataDir) + `; find -L base global pg_xact pg_multixact pg_tblspc PG_VERSION note* 2>/dev/null \
		-name pgsql_tmp -prune -o -type d -print -o ! -name pg_control ! -name pg_internal.init -exec md5sum {} + | sort`)
}

func (c cluster) wantFingerprint(what, want string) {
	c.t.Helper()
	got := c.fingerprint()
	if strings.Count(want, "\n") < 200 {
		c.t.Fatalf("%s: too few files are compared:\n%s", what, want)
	}
	for line := range strings.Lines(got + want) {
		if !strings.Contains(got, line) || !strings.Contains(want, line) {
			c.t.Errorf("%s: only one of the copy and the original has %s", what, line)
		}
	}
}

// addTablespace makes one with a table of the same name, and returns its OID.
func (c cluster) addTablespace(name, folder string) string {
	c.t.Helper()
	if folder != "" {
		c.shell().ok("mkdir -p " + shellcmd.Quote(folder))
	}
	return c.SQL("SET allow_in_place_tablespaces = on", "CREATE TABLESPACE "+name+" LOCATION '"+folder+"'",
		"CREATE TABLE "+name+" TABLESPACE "+name+" AS SELECT generate_series(1, 1000) n", "SELECT oid FROM pg_tablespace WHERE spcname = '"+name+"'")
}

func (c cluster) wantSQL(query, want string) {
	c.t.Helper()
	if got := c.SQL(query); got != want {
		c.t.Errorf("%s gives %q, want %q", query, got, want)
	}
}

// noChecksums returns initdb's arguments for a cluster whose hint bits change under the same LSN.
func noChecksums(major int) []string {
	if major >= 18 {
		return []string{"--no-data-checksums"}
	}
	return nil
}

// numberIn returns a field of a JSON object.
func numberIn(t *testing.T, object, field string) (number int64) {
	t.Helper()
	var fields map[string]json.RawMessage
	pgtest.Must(t, json.Unmarshal([]byte(object), &fields))
	pgtest.Must(t, json.Unmarshal(fields[field], &number))
	return number
}
