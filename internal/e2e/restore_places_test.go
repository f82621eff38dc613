package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/pg/shellcmd"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// A copy never writes into its original's tablespace.
func TestTablespacesAreMovedAndOthersLeftAlone(t *testing.T) {
	t.Parallel()
	c := startSmall(t, 0)
	w := c.shell()
	byFolder, byOID := w.path("its a=b 100%"), w.path("second")
	c.addTablespace("by_folder", byFolder)
	oid := c.addTablespace("by_oid", byOID)
	c.addTablespace("within", c.DataDir+"/within")
	c.addTablespace("in_place", "")
	const count = "SELECT count(*) FROM (TABLE by_folder UNION ALL TABLE by_oid UNION ALL TABLE within UNION ALL TABLE in_place) t"
	moves := func(to string) string {
		return " --tablespace " + shellcmd.Quote(strings.ReplaceAll(byFolder, "=", `\=`)+"/="+to+"/one") + " --tablespace " + oid + "=" + to + "/two"
	}
	var trial cluster
	var moved string
	for _, mode := range []string{"", c.fromFiles()} {
		c.take(mode)
		original := c.fingerprint()
		moved = moves(pgtest.TempDir(t))
		trial = c.restore(moved)
		trial.Run("pg_verifybackup", trial.DataDir)
		trial.wantFingerprint("the tablespaces", original)
		trial.recoverAndPromote()
		trial.wantSQL(count, "4000")
		trial.SQL("TRUNCATE by_folder, by_oid, within, in_place")
		trial.Stop()
		c.wantFingerprint("the original", original)
	}
	trial.refusesHere("--delta", "belongs to the cluster in "+c.DataDir, "--tablespace")
	c.refuses(moved, "which may be another cluster's")
	c.refuses(moves(w.path("new"))+" --tablespace 1=elsewhere", "has no tablespace 1", oid+" at "+byOID)
	trial.restoreHere("--delta" + moved)
	trial.recoverAndPromote()
	trial.wantSQL(count, "4000")
	trial.Stop()
	// The links of a copy lead to the tablespaces of a cluster that is stopped, and that no backup names.
	trial.copyOf().refusesHere("--delta"+moved, "belongs to the cluster in "+trial.DataDir)

	c.addTablespace("later", w.path("later"))
	c.SQL("SELECT pg_create_restore_point('few')", "INSERT INTO later SELECT generate_series(1, 5000)")
	c.archiveAll()
	c.refuses(moves(w.path("new")), "would replay a CREATE TABLESPACE")
	c.refusesHere("--delta", "a server is running")
	c.Stop()
	c.refuses("", "belongs to the cluster in "+c.DataDir)
	c.copyOf().refusesHere("--delta", "belongs to the cluster in "+c.DataDir)
	c.refusesHere("", "is not empty", "--delta")

	// Over itself, the tablespace that the recovery creates must not keep its later pages.
	c.restoreHere("--delta --to-name few")
	c.recoverAndPromote()
	c.wantSQL(count, "4000")
	c.wantSQL("SELECT count(*), pg_relation_size('later') < 10 * 8192 FROM later", "1000|t")
	c.Stop()

	// As on a new machine.
	w.ok("rm -r " + c.DataDir + " later second it*")
	c.restoreHere("")
	c.recoverAndPromote()
	c.wantSQL("SELECT count(*) FROM later", "6000")
}

func TestDeltaKeepsWhatACrashedPrimaryHasNotArchived(t *testing.T) {
	t.Parallel()
	walDir := pgtest.TempDir(t)
	c := initCluster(t, pgtest.Options{SegmentMiB: 1, InitdbArgs: []string{"--waldir", walDir}})
	c.startSmall()
	c.write(3000)
	c.take(c.fromFiles())
	// A new folder gets a pg_wal of its own.
	c.restore("").recovers(c.ledger())

	c.advance()
	c.SQL("ALTER SYSTEM SET archive_command = 'false'", "SELECT pg_reload_conf()")
	c.write(2500)
	want := c.ledger()
	c.Crash()
	c.copyOf().refusesHere("--delta", "pg_wal is a link to "+walDir)
	c.restoreHere("--delta --dry-run", "pg_wal keeps")
	if plan := c.shell().want(success, c.restoreCommand("--delta --takeover --json"), "pg_wal keeps", "archived what"); numberIn(t, plan, "written_bytes") > 6<<20 {
		t.Errorf("it wrote what had not changed: %s", plan)
	}
	if target, _ := os.Readlink(c.DataDir + "/pg_wal"); target != walDir {
		t.Errorf("pg_wal leads to %q", target)
	}
	c.recovers(want)
	c.wantSQL("SHOW recovery_target_timeline", "latest") // which its standbys inherit
	c.advance()
	c.restore("", "on timeline 2").recovers(c.ledger())
}

func TestARestoreThatFailsCannotStartAndGoesOn(t *testing.T) {
	t.Parallel()
	c := startSmall(t, 0)
	c.SQL("INSERT INTO ledger (filler) SELECT string_agg(md5(i || '-' || j), '') FROM generate_series(1, 9000) i, generate_series(1, 30) j GROUP BY i")
	c.take("")
	w, restored := c.shell(), c.blank()
	largest := "b=$(ls -S " + c.archive + "/backups/bundles/* | head -n 1); "
	w.ok(largest + "cp $b good; echo damage | dd of=$b bs=1 seek=$(($(wc -c <$b) * 3 / 4)) conv=notrunc")
	w.want(failure, restored.restoreCommand(""), "backups/bundles/")
	restored.wantUnableToStart()
	w.ok(largest + "cp good $b")
	restored.restoreHere("", "another port")
	restored.recovers(c.ledger())

	w.want(failure, "pgcinch restore --delta -D .", "is not a data directory")
	w.want(failure, "pgcinch restore -D "+c.DataDir+"/inner", "is inside the data directory")
}

func TestRestoreSuitsTheServerAndItsSurroundings(t *testing.T) {
	t.Parallel()
	const odd = `it's a "100%f" $x\n é`
	c := initCluster(t, pgtest.Options{SegmentMiB: 1, InitdbArgs: []string{"--allow-group-access"}})
	w := c.shell()
	c.archive = w.path(odd)
	w.ok("mkdir " + shellcmd.Quote(odd))
	archive := " --archive " + shellcmd.Quote(c.archive)
	w.write("late.conf", []byte("max_connections = 20\nsynchronous_standby_names = ''\n"))
	c.Configure("archive_command = "+shellcmd.QuoteSetting(shellcmd.ArchiveCommand(pgcinchPath, "wal", "push", "--archive", c.archive)),
		"include '"+w.path("late.conf")+"'", "synchronous_standby_names = 'absent'", "synchronous_commit = local", "recovery_target_name = 'stale'")
	pgtest.WriteFile(t, c.DataDir+"/unused.conf", []byte("max_connections = 500\nmax_prepared_transactions = 500\n"))
	pgtest.WriteFile(t, c.DataDir+"/server.key", nil)
	if c.Major >= 16 {
		w.write("more rules", []byte("local all someone reject\n"))
		w.ok(`echo "include \"$PWD/more rules\"" >>` + c.DataDir + "/pg_hba.conf")
	}
	c.Adjust = func(cmd *exec.Cmd) { cmd.Args = append(cmd.Args, "-c", "max_connections=130") }
	c.startSmall()
	w.ok(c.backupCommand(archive))
	c.SQL("ALTER SYSTEM SET max_prepared_transactions = 7")
	c.Restart()
	c.advance()

	restored := c.blank()
	restored.DataDir = filepath.Join(filepath.Dir(restored.DataDir), odd)
	restored.Adjust = func(cmd *exec.Cmd) { cmd.Env = []string{} }
	// Under root the files go to the owner of the folder above. The archive's path is relative.
	restore := w.command("umask 077; " + restored.restoreCommand("--archive "+shellcmd.Quote(odd)))
	restore.SysProcAttr.Credential = nil
	if out, err := restore.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	if wrong := w.ok("find " + shellcmd.Quote(restored.DataDir) + " ! -user $(id -u) -o -type d ! -perm 750 -o -name server.key ! -perm 600 -o -type f ! -name server.key ! -perm 640"); wrong != "" {
		t.Errorf("these have the wrong owner or mode:\n%s", wrong)
	}
	w.ok("rm -f late.conf more*")
	restored.Run("pg_verifybackup", "--no-parse-wal", restored.DataDir) // it gives pg_waldump the path unquoted
	restored.recovers(c.ledger())
	restored.wantSQL("SELECT count(*) FILTER (WHERE auth_method = 'reject') = 1 OR version() < 'PostgreSQL 16', count(error) FROM pg_hba_file_rules", "t|0")
	restored.wantSQL("SELECT string_agg(setting, ',' ORDER BY name) FROM pg_settings WHERE name IN ('max_connections', 'max_prepared_transactions', 'synchronous_standby_names')", "130,7,")
}
