//go:build soak

package e2e

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/internal/testutil/stores"
)

func TestSoakDrillOnEachMajor(t *testing.T) {
	forEachMajor(t, func(t *testing.T, major int) { drillBesideTheOriginal(t, major, "") })
}

func TestSoakDrillToEachTarget(t *testing.T) {
	t.Parallel()
	c := startArchiving(t, pgtest.Majors(t)[0])
	c.take("")
	c.write(10)
	want, when, lsn := c.hasLedger(), c.now(), c.SQL("SELECT pg_create_restore_point('p')")
	xid := c.SQL("WITH gone AS (DELETE FROM ledger WHERE n > 5) SELECT pg_current_xact_id()")
	c.breakIndex()
	c.archiveAll()
	for _, target := range []string{"--to-time '" + when + "'", "--to-name p", "--to-lsn " + lsn, "--before-xid " + xid} {
		c.drill(success, "--skip-amcheck "+target+want)
	}
	c.drill(failure, "", "amcheck failed", "broken")
	for query, phrase := range map[string]string{
		"SELECT true; SELECT true, false": "column 2 is false", "SELECT NULL::bool": "is null", "SELECT true WHERE false": "no row", "SELECT 'secret'::int": "secret",
	} {
		c.drill(failure, "--skip-amcheck"+sqlFlag(query), "query 1 failed", phrase)
	}
	if records := strings.Join(c.drillRecords(), ""); strings.Contains(records, "secret") {
		t.Errorf("the archive has data in the clear: %s", records)
	}

	// The programs are found in PATH, the file is as Notepad saves it, and the archive is read-only.
	w := c.shell()
	w.write("check.sql", []byte("\uFEFFSELECT count(*) = 5\r\nFROM ledger;\r\n"))
	wantPhrases(t, w.want(success, "chmod a-w $PGCINCH_ARCHIVE/backups/drills; PATH=$PATH:"+filepath.Dir(c.Command("postgres").Path)+
		" TMPDIR=$PWD pgcinch drill --skip-amcheck --sql-file check.sql", "cannot be recorded"), "query 1", "The drill passed")
	w.ok("chmod u+w $PGCINCH_ARCHIVE/backups/drills")
}

func TestSoakDrillOfAStandbysBackupAndOfALaterTimeline(t *testing.T) {
	t.Parallel()
	primary, outside := startArchiving(t, 0), pgtest.TempDir(t)
	primary.take("")
	standby := primary.restore("--standby --primary-conninfo '" + primary.ConnInfo() + "'")
	primary.advance()
	primary.write(1)
	// Only the backup holds this record, whose replay would fail for want of the folder.
	primary.shell().ok("mkdir " + outside + "/gone")
	primary.SQL("CHECKPOINT", "CREATE TABLESPACE gone LOCATION '"+outside+"/gone'", "DROP TABLESPACE gone")
	standby.Start()
	standby.catchUpWith(primary)
	standby.take("")
	primary.shell().ok("rmdir " + outside + "/gone")
	primary.drill(success, "--skip-amcheck"+primary.hasLedger())

	primary.Stop()
	standby.SQL("SELECT pg_promote()", "CREATE TABLESPACE new LOCATION '"+outside+"'", "ALTER TABLE ledger SET TABLESPACE new")
	standby.advance()
	want := standby.hasLedger()
	standby.Stop()
	before := primary.snapshot(outside)
	if primary.drill(success, "--skip-amcheck"+want); primary.snapshot(outside) != before {
		t.Error("the drill has touched the original's tablespace")
	}
}

func TestSoakDrillOfAPinnedBackupWhoseLaterWALHasExpired(t *testing.T) {
	t.Parallel()
	c := startSmall(t, 0)
	c.write(10)
	pinned, want := c.take("--pin"), c.hasLedger()
	c.advance()
	c.advance()
	c.take("")
	w := c.shell()
	w.ok("sleep 2; pgcinch expire --window 1s")
	wantPhrases(t, w.ok(c.drillCommand("--skip-amcheck --backup "+pinned.ID+want)), "the end of the backup", "The drill passed")
}

func TestSoakDrillOfAnEncryptedArchiveOnS3(t *testing.T) {
	t.Parallel()
	pgtest.Need(t, "age-keygen")
	server := stores.Start(t, stores.S3)
	c := cluster{pgtest.Init(t, pgtest.Options{SegmentMiB: 1}), t, server.NewURL(t)}
	w := withStore(t, c.archive, append(server.Env, fence(t)...))
	public := " -r " + strings.TrimSpace(w.ok("age-keygen -o key; age-keygen -y key"))
	c.Configure("archive_mode = on", setting("archive_command", ". "+w.path(".variables")+"; exec "+pushCommand(c.archive)+public))
	c.startSmall()
	w.ok(c.backupCommand(public))
	c.advance()
	w.want(failure, c.drillCommand(""), "--identity")
	wantPhrases(t, w.ok(c.drillCommand("--json -i key"+c.hasLedger())), `"ok": true`, `"recorded": true`)
	wantPhrases(t, w.ok("pgcinch status --json"), `"ok": true`, "recovery_seconds")
}

func TestSoakDrillLeavesNothingAfterASignal(t *testing.T) {
	t.Parallel()
	c := startArchiving(t, 0)
	c.take("")
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL} {
		w, marks := c.shell(), pgtest.TempDir(t)
		d := w.start(c.drillCommand("--skip-amcheck" + sqlFlag("COPY (SELECT pg_backend_pid()) TO '"+marks+"/pid'; SELECT pg_sleep(600)")))
		backend := 0
		d.waitFor("the query", func() bool {
			content, _ := os.ReadFile(marks + "/pid")
			backend, _ = strconv.Atoi(strings.TrimSpace(string(content)))
			return backend != 0
		})
		if d.end(signal); signal != syscall.SIGKILL {
			d.wantEnding(failure, "interrupted")
		}
		pgtest.WaitFor(t, "the server and its folder to go", func() bool { return syscall.Kill(backend, 0) != nil && w.ok("ls") == "" })
	}
	if records := c.drillRecords(); len(records) > 0 {
		t.Errorf("interrupted drills have the results %q", records)
	}

	if os.Geteuid() == 0 {
		cmd := c.shell().command(c.drillCommand("--skip-amcheck"))
		cmd.SysProcAttr.Credential = nil
		out, err := cmd.CombinedOutput()
		wantPhrases(t, string(out), "going on as the user", "The drill passed")
		pgtest.Must(t, err)
	}
}

func TestSoakDrillFindsABadPageInAHashIndex(t *testing.T) {
	t.Parallel()
	c := startArchiving(t, 0)
	if c.SQL("SHOW data_checksums") != "on" {
		t.Skip("needs a major that has checksums by default")
	}
	c.write(10)
	file := filepath.Join(c.DataDir, c.SQL("CREATE INDEX h ON ledger USING hash (n)", "SELECT pg_relation_filepath('h')"))
	c.Stop()
	content := pgtest.ReadFile(t, file)
	content[8192+4000]++
	pgtest.WriteFile(t, file, content)
	c.Start()
	c.take(c.fromFiles())
	if d := c.drill(failure, "", "pg_checksums failed"); !slices.Contains(d.Passed, "pg_amcheck") {
		t.Errorf("the drill says %+v", d)
	}
}

// extensionSource has records of its own in the WAL, and a worker that leaves a mark.
const extensionSource = `#include "postgres.h"
#include "fmgr.h"
#include "access/xlog_internal.h"
#include "access/xloginsert.h"
#include "postmaster/bgworker.h"
PG_MODULE_MAGIC;
static void redo(XLogReaderState *r) {}
static void describe(StringInfo s, XLogReaderState *r) {}
static const char *identify(uint8 info) { return "NOTE"; }
static const RmgrData rmgr = {.rm_name = "notes", .rm_redo = redo, .rm_desc = describe, .rm_identify = identify};
PGDLLEXPORT void work(Datum d) { fclose(fopen(HOME "/worked", "w")); }
void _PG_init(void) {
	BackgroundWorker w = {.bgw_name = "job", .bgw_flags = BGWORKER_SHMEM_ACCESS, .bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = HOME "/notes", .bgw_function_name = "work"};
	RegisterCustomRmgr(RM_EXPERIMENTAL_ID, &rmgr);
	RegisterBackgroundWorker(&w);
}
PG_FUNCTION_INFO_V1(note);
Datum note(PG_FUNCTION_ARGS) { XLogBeginInsert(); XLogRegisterData("note", 4); XLogInsert(RM_EXPERIMENTAL_ID, 0); PG_RETURN_VOID(); }
`

func TestSoakDrillLoadsALibraryThatTheWALNeeds(t *testing.T) {
	t.Parallel()
	c, home := startArchiving(t, 0), pgtest.TempDir(t)
	headers := strings.TrimSpace(c.Run("pg_config", "--includedir-server"))
	if _, err := exec.LookPath("cc"); err != nil || c.Major < 15 || exec.Command("test", "-e", headers+"/postgres.h").Run() != nil {
		t.Skip("needs a C compiler, and the headers of PostgreSQL 15 or later")
	}
	pgtest.WriteFile(t, home+"/xlocale.h", nil) // which a server that was built with an old C library asks for
	build := exec.Command("cc", "-shared", "-fPIC", "-I", headers, "-I", home, `-DHOME="`+home+`"`, "-o", home+"/notes.so", "-x", "c", "-")
	build.Stdin = bytes.NewBufferString(extensionSource)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	c.Configure(setting("shared_preload_libraries", home+"/notes"))
	c.Restart()
	pgtest.WaitFor(t, "the original's worker", func() bool { return os.Remove(home+"/worked") == nil })
	c.take("")
	c.SQL("CREATE FUNCTION note() RETURNS void LANGUAGE c AS '"+home+"/notes'", "SELECT note()")
	c.advance()
	c.drill(success, "--skip-amcheck"+c.hasLedger(), "without their workers")
	if _, err := os.Stat(home + "/worked"); err == nil {
		t.Error("the library's worker has run")
	}
	c.drill(failure, "--set shared_preload_libraries=", "the recovery failed", "not registered")
}
