package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// Each step changes files in a way that LSNs, the WAL or times would miss. Each backup of the chain must equal the
// source, in its lengths and in the holes of its pages, where GIN keeps data.
func TestEachBackupOfAChainEqualsItsSource(t *testing.T) {
	t.Parallel()
	c := initCluster(t, pgtest.Options{SegmentMiB: 1, InitdbArgs: noChecksums(pgtest.Newest(t)), Config: []string{"bgwriter_lru_maxpages = 0"}})
	c.startSmall()
	w, note := c.shell(), filepath.Join(c.DataDir, "note")
	want, names := map[string]string{}, map[string]string{}
	step := func(name string, change func()) string {
		change()
		b := c.take([]string{"", c.fromFiles()}[len(want)%2])
		if (b.BasedOn == "") != (len(want) == 0) {
			t.Errorf("%s: the backup is based on %q", name, b.BasedOn)
		}
		want[b.ID], names[b.ID] = c.fingerprint(), name
		return b.ID
	}
	sql := func(statements ...string) func() { return func() { c.SQL(statements...) } }
	copyDatabase := "CREATE DATABASE other TEMPLATE postgres"
	if c.Major >= 15 {
		copyDatabase += " STRATEGY FILE_COPY OID 30000"
	}

	first := step("the first", func() {
		c.write(5000) // more than a chunk
		c.SQL("CREATE INDEX ON ledger (n)", "CREATE INDEX ON ledger USING gin ((ARRAY[n % 100]))", "CREATE TABLE loose AS SELECT generate_series(1, 5000) n")
		w.ok("echo one >" + note)
	})
	step("hint bits, and content under the same size and time", func() {
		c.SQL("SELECT count(*) FROM loose")
		w.ok(fmt.Sprintf("touch -r %[1]s then; echo two >%[1]s; touch -r then %[1]s", note))
	})
	step("the maps are set", sql("DELETE FROM ledger WHERE n % 50 = 0", "VACUUM ledger"))
	step("their bits are cleared, and a vacuum truncates", sql("UPDATE loose SET n = 0 WHERE n = 1", "DELETE FROM ledger WHERE n > 3000 OR n % 77 = 0", "VACUUM ledger"))
	step("growth after it, and a database is copied", func() {
		c.write(2500)
		c.SQL("TRUNCATE loose", copyDatabase)
	})
	step("its OID is reused", func() {
		c.SQL("DROP DATABASE other", "UPDATE ledger SET n = -n WHERE n < 50", copyDatabase)
		c.addTablespace("place", "")
	})
	step("it is moved under wal_level = minimal, and pg_checksums", func() {
		c.Configure("wal_level = minimal", "max_wal_senders = 0", "archive_mode = off", "wal_skip_threshold = 0", "wal_keep_size = 1GB")
		c.Restart()
		c.SQL("CREATE TABLE unseen AS SELECT generate_series(1, 5000) n", "ALTER DATABASE other SET TABLESPACE place")
		c.Stop()
		c.Run("pg_checksums", "--enable", "--no-sync", c.DataDir)
		c.Configure("wal_level = replica", "max_wal_senders = 10", "archive_mode = on")
		c.Start()
	})
	c.Stop()
	c.refuses("--backup "+first, "wal_level = minimal")
	step("another branch, with equal LSNs", func() {
		c = c.restore("--takeover --backup " + first + " --to-lsn " + c.endOf(first))
		c.recoverAndPromote()
		c.SQL("UPDATE ledger SET n = 0 WHERE n % 50 = 1")
	})

	// --delta goes back and forth along the chain.
	copied := c.blank()
	for id, fingerprint := range want {
		copied.restoreHere("--delta --skip-wal-check --backup " + id)
		copied.wantFingerprint(names[id], fingerprint)
	}
}

// endOf returns the LSN at which a backup ended.
func (c cluster) endOf(id string) string {
	_, rest, _ := strings.Cut(string(pgtest.ReadFile(c.t, c.archive+"/backups/"+id+".json")), `"end_lsn":"`)
	lsn, _, _ := strings.Cut(rest, `"`)
	return lsn
}

// The first backup also shows that no other file is taken for a relation's pages.
func TestBadPagesAreReportedAndKept(t *testing.T) {
	t.Parallel()
	c := initCluster(t, pgtest.Options{SegmentMiB: 1, InitdbArgs: []string{"--data-checksums"}})
	c.startSmall()
	c.write(100)
	if b := c.take(c.fromFiles()); b.BadPages != 0 {
		t.Errorf("a sound cluster has %d bad pages", b.BadPages)
	}
	name := c.SQL("SELECT pg_relation_filepath('ledger')")
	path := filepath.Join(c.DataDir, name)
	content := pgtest.ReadFile(t, path)
	content[3*8192+5000]++
	pgtest.WriteFile(t, path, content)
	for _, mode := range []string{"", c.fromFiles()} {
		if b := c.take(mode, name, "block 3", "keep an earlier backup"); b.BadPages != 1 {
			t.Errorf("one bad page counts as %d with %q", b.BadPages, mode)
		}
	}
	// A header of rubbish has an LSN in the future, so the server's own check passes over the page.
	copy(content[5*8192:], bytes.Repeat([]byte{0xAB}, 512))
	pgtest.WriteFile(t, path, content)
	c.take(c.fromFiles(), "block 5")
	if restored := c.restore("", "2 pages whose checksums were wrong"); !bytes.Equal(pgtest.ReadFile(t, filepath.Join(restored.DataDir, name)), content) {
		t.Error("the bad pages did not come back as they were")
	}
}

func TestFullPinnedAndSlowBackups(t *testing.T) {
	t.Parallel()
	c := startSmall(t, 0)
	w, early := c.shell(), c.advance()
	pinned := c.take("--pin")
	w.ok("test -e " + c.archive + "/backups/" + pinned.ID + ".pin")
	c.wantStored(early) // a first backup expires no WAL

	// The role's timeouts do not end a backup that takes longer.
	c.SQL("CREATE ROLE hasty SUPERUSER LOGIN", "ALTER ROLE hasty SET statement_timeout = 300")
	if c.Major >= 14 {
		c.SQL("ALTER ROLE hasty SET idle_session_timeout = 500")
	}
	began := time.Now()
	full := c.take("--full --max-rate 5MB -U hasty" + c.fromFiles())
	if least := time.Duration(full.Bytes) * time.Second / (6 << 20); time.Since(began) < least {
		t.Errorf("%d bytes were read in %s", full.Bytes, time.Since(began))
	}
	if full.BasedOn != "" || full.StoredBytes < pinned.StoredBytes*9/10 {
		t.Errorf("the full backup is %+v, after %+v", full, pinned)
	}

	// Two do not run at once, and one whose connection is lost is not published.
	slow := w.start(c.backupCommand("--max-rate 4MB" + c.fromFiles()))
	c.WaitUntil("SELECT count(*) > 0 FROM pg_stat_activity WHERE query ~ 'pg_(backup_start|start_backup)\\(\\$1|^SELECT$'")
	_ = slow.cmd.Process.Signal(syscall.SIGSTOP)
	w.want(failure, c.backupCommand(""), "locked")
	c.SQL("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()")
	_ = slow.cmd.Process.Signal(syscall.SIGCONT)
	slow.wantEnding(failure)
	c.wantBackups(2)

	// The last backup is the last whatever the objects' times, and needs nothing of the first.
	pgtest.Must(t, os.Chtimes(c.archive+"/backups/"+full.ID+".json", time.Time{}, time.Now().AddDate(-1, 0, 0)))
	w.ok("find " + c.archive + "/backups -mindepth 2 -type f -path '*" + pinned.ID + "*' -print -delete | grep -q .")
	c.restore("", full.ID).recovers(c.ledger())
	c.refuses("--backup "+pinned.ID, "cannot be used", "missing") // as a restore resolves it

	// Clusters do not share an archive, as after an upgrade.
	other := startSmall(t, 0)
	w.want(failure, other.backupCommand(""), "system identifier")
	other.Stop()
	other.archive = c.archive
	other.refusesHere("--delta", "holds the cluster with system identifier")
}
