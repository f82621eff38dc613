package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// debianMajor returns a major that Debian's own packages have installed.
func debianMajor(t *testing.T) int {
	t.Helper()
	pgtest.Need(t, "pg_createcluster")
	for _, major := range slices.Backward(pgtest.Majors(t)) {
		if found, _ := filepath.Glob("/usr/lib/postgresql/" + strconv.Itoa(major) + "/bin/postgres"); len(found) > 0 {
			return major
		}
	}
	pgtest.Missing(t, "Debian's PostgreSQL")
	return 0
}

func TestADebianClusterComesBackWithItsConfiguration(t *testing.T) {
	t.Parallel()
	c := cluster{pgtest.Empty(t, debianMajor(t)), t, pgtest.TempDir(t)}
	root := filepath.Dir(c.DataDir)
	w := withVariables(t, "PG_CLUSTER_CONF_ROOT="+root+"/etc")
	name, etc := fmt.Sprint(c.Major, " pgcinch_test"), fmt.Sprintf("%s/etc/%d/pgcinch_test", root, c.Major)
	w.write("defaults", []byte("ssl = off\nfsync = off\nadd_include_dir = 'conf.d'\n"))
	create := fmt.Sprintf("pg_createcluster --createclusterconf $PWD/defaults -p %d -d %s -s %s -l %[3]s/server.log %s -- -U postgres -A trust -N --wal-segsize=1", c.Port, c.DataDir, root, name)
	stop := func() { w.ok("pg_ctlcluster " + name + " stop") }
	start := func() { // in the background it would sleep for seconds
		w.start("pg_ctlcluster --foreground "+name+" start").waitFor("the server", func() bool { return c.Command("pg_isready").Run() == nil })
	}
	w.ok(create)
	pgtest.WriteFile(t, etc+"/conf.d/archive.conf", []byte("listen_addresses = ''\narchive_mode = on\nwork_mem = 7MB\n"+setting("archive_command", pushCommand(c.archive))+"\n"))
	w.ok("echo 'local all someone reject' >>" + etc + "/pg_hba.conf")
	start()
	c.makeSmall()
	c.SQL("CREATE ROLE replicator REPLICATION LOGIN")
	wantConfig := func(c cluster, folder string) {
		t.Helper()
		c.wantSQL("SELECT current_setting('work_mem'), current_setting('hba_file'), count(*) FROM pg_hba_file_rules WHERE auth_method = 'reject'", "7MB|"+folder+"/pg_hba.conf|1")
	}
	for _, mode := range []string{"-U replicator", c.fromFiles()} {
		c.write(10)
		c.take(mode)
		trial := c.restore("")
		trial.recovers(c.ledger())
		wantConfig(trial, trial.DataDir)
		trial.wantSQL("SHOW data_directory", trial.DataDir)
		trial.Crash()
	}
	want := c.ledger()
	startAgain := func() {
		t.Helper()
		start()
		c.WaitUntil("SELECT NOT pg_is_in_recovery()")
		c.wantSQL("SELECT count(*), sum(n), sum(hashtext(filler)) FROM ledger", want)
		wantConfig(c, etc)
	}

	c.refusesHere("--delta", "a server is running")
	xid := c.SQL("WITH gone AS (DELETE FROM ledger) SELECT pg_current_xact_id()")
	stop()
	c.restoreHere("--delta --takeover --before-xid " + xid)
	startAgain()
	// The data directory now has copies of the configuration too, and those in use must win.
	w.ok("echo 'maintenance_work_mem = 9MB' >>" + etc + "/postgresql.conf")
	c.take("")

	// On a new machine pg_createcluster adopts the directory, and moves all but conf.d.
	stop()
	w.ok("rm -r " + root + "/etc " + c.DataDir)
	c.restoreHere("--takeover")
	w.ok(create + "; mv " + c.DataDir + "/conf.d/* " + etc + "/conf.d")
	startAgain()
	c.wantSQL("SHOW maintenance_work_mem", "9MB")
	stop()
}
