package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// Both syntaxes of BASE_BACKUP. The third backup is of an idle cluster, whose last segment must still arrive.
func TestBackupsInEitherModeFollowEachOtherAndRestoreAsFullOnes(t *testing.T) {
	forEachMajor(t, func(t *testing.T, major int) {
		primary := startSmall(t, major)
		primary.SQL("CREATE ROLE replicator REPLICATION LOGIN")
		primary.write(30_000)
		first := primary.take("-U replicator")
		primary.SQL("UPDATE ledger SET n = -n WHERE n % 500 = 0")
		second := primary.take(primary.fromFiles())
		third := primary.take("")
		if second.BasedOn != first.ID || third.BasedOn != second.ID || second.StoredBytes > first.StoredBytes/10 || third.StoredBytes > 20_000 {
			t.Errorf("the backups are %+v, %+v and %+v", first, second, third)
		}
		primary.advance()
		want := primary.ledger()

		restored := primary.restore("", third.ID, "archiving off", "unbroken")
		restored.Run("pg_verifybackup", restored.DataDir)
		restored.recovers(want)
		restored.write(1)
		restored.Stop()
		if strays := primary.stored("00000002*"); len(strays) > 0 {
			t.Errorf("a trial has archived %q", strays)
		}
		restored.restoreHere("--delta --backup " + first.ID)
		restored.Run("pg_verifybackup", restored.DataDir)
		restored.recovers(want)
	})
}

func TestRestoreFindsEachKindOfTarget(t *testing.T) {
	forEachMajor(t, func(t *testing.T, major int) {
		primary := startSmall(t, major)
		tooEarly := primary.now()
		first := primary.take("")
		primary.write(10)
		primary.SQL("SELECT pg_create_restore_point('it''s 100%')")
		primary.write(10)
		want, when, lsn := primary.ledger(), primary.now(), primary.SQL("SELECT pg_create_restore_point('it''s 100%')")
		xid := primary.SQL("WITH gone AS (DELETE FROM ledger) SELECT pg_current_xact_id()")
		primary.take("")
		primary.advance()

		for _, target := range []string{"--to-time '" + when + "'", `--to-name "it's 100%"`, "--to-lsn " + lsn, "--before-xid " + xid} {
			primary.restore(target, first.ID).recovers(want)
		}
		paused := primary.restore("--pause --before-xid " + xid)
		paused.Start()
		paused.WaitUntil("SELECT pg_is_wal_replay_paused()")
		if paused.ledger() != want {
			t.Error("the paused server has other rows")
		}
		for flags, phrase := range map[string]string{
			"--to-time '" + tooEarly + "'":      "ended later",
			"--to-time '" + primary.now() + "'": "no later commit",
			"--to-lsn F/0":                      "the WAL of timeline 1 ends at",
			"--to-name other":                   "not in the WAL",
			"--before-xid 999999":               "not in the WAL",
			"--to-time ''":                      "is empty",
			"--to-time soon":                    "give a time such as",
			"--to-lsn 1/0 --to-name x":          "one target",
			"--backup 20200101T000000Z-0000":    "has no backup",
			"--timeline 7":                      "lacks 00000007.history",
		} {
			primary.refuses(flags, phrase)
		}
		w := primary.shell()
		wantPhrases(t, w.want(success, "TZ=Asia/Tokyo pgcinch restore -n -D data --to-time '"+when+"'; test ! -e data", "reading the time"), first.ID, "Nothing was written")
	})
}

// The server itself would stop at the drop's commit, when the files are gone.
func TestRestoreStopsBeforeADatabaseIsDropped(t *testing.T) {
	t.Parallel()
	primary := startSmall(t, 0)
	primary.SQL("CREATE DATABASE shop TEMPLATE postgres")
	primary.take("")
	primary.Run("psql", "-d", "shop", "-c", "CREATE TABLE t AS SELECT generate_series(1, 7)")
	when, xid := primary.now(), primary.SQL("SELECT pg_snapshot_xmax(pg_current_snapshot())")
	primary.SQL("DROP DATABASE shop")
	primary.advance()
	for _, target := range []string{"--to-time '" + when + "'", "--before-xid " + xid} {
		restored := primary.restore(target)
		restored.recoverAndPromote()
		wantPhrases(t, restored.Run("psql", "-d", "shop", "-Atc", "SELECT count(*) || ' rows' FROM t"), "7 rows")
	}
}

// A stray timeline is found before anything is copied.
func TestRestoreFollowsTheRightTimeline(t *testing.T) {
	t.Parallel()
	old := startSmall(t, 0)
	b1 := old.take("")
	old.write(10)
	old.SQL("SELECT pg_create_restore_point('fork')")
	old.write(10)
	abandoned, then := old.ledger(), old.now()
	old.write(10)
	b2 := old.take("")
	old.Stop()

	live := old.restore("--takeover --to-name fork", "archiving on")
	live.recoverAndPromote()
	live.advance()
	live.restore("", b1.ID, "on timeline 2").recovers(live.ledger())
	live.restore("--to-time '"+then+"'", "on timeline 1").recovers(abandoned)
	live.restore("--dry-run --backup "+b2.ID, "on timeline 1")

	// A trial with archiving on makes timeline 3, while the real server goes on with 2.
	trial := live.restore("--takeover")
	trial.recoverAndPromote()
	trial.wantArchived("00000003.history")
	live.advance()
	live.restore("", "and not the latest").recovers(live.ledger())
	trial.advance()
	live.refuses("", "both went on", "--timeline")
	live.restore("--timeline 2").recovers(live.ledger())
}

// Its files differ from the primary's, and are stored as they were read.
func TestABackupOfAStandbyHoldsTheWALThatIsNotArchived(t *testing.T) {
	forEachMajor(t, func(t *testing.T, major int) {
		primary := startSmall(t, major)
		primary.take("")
		standby := primary.restore("--standby --primary-conninfo '" + primary.ConnInfo() + "'")
		standby.Start()
		// The second restore finds the same segment there, with less in it than its backup has.
		primary.write(1500)
		restored := primary.blank()
		for _, mode := range []string{"", standby.fromFiles()} {
			primary.write(1)
			primary.SQL("CHECKPOINT")
			standby.catchUpWith(primary)
			b := standby.take(mode)
			restored.restoreHere("--delta", b.ID)
			restored.Run("pg_verifybackup", restored.DataDir)
			restored.recovers(primary.ledger())
			restored.Crash()
		}
		// The crashed primary has more of that segment than the backup, and nothing else does.
		primary.write(1)
		want := primary.ledger()
		standby.Stop()
		primary.Crash()
		primary.restoreHere("--delta --takeover", "pg_wal keeps")
		primary.recovers(want)
		primary.advance()
		primary.restore("").recovers(primary.ledger())
	})
}

func TestABackupNeedsItsWALInTheArchive(t *testing.T) {
	t.Parallel()
	silent, elsewhere := startSource(t, 0), startSmall(t, 0)
	w := silent.shell()
	w.want(failure, silent.backupCommand(""), "archive_mode is off", "archive_mode = on\narchive_command = '"+pgcinchPath+" wal push --archive "+silent.archive+" %p'")
	w.want(failure, elsewhere.backupCommand("--wal-timeout 1s"), "has not reached the archive", "archive_command = ")
	silent.refuses("", "holds no backup")

	// A receiver is enough, and its spool has the last commits.
	silent.archive = pgtest.TempDir(t)
	silent.receive("--synchronous" + withSlot)
	silent.take("")
	silent.write(5)
	silent.waitForReceiver()
	silent.restore("").recovers(silent.ledger())
}

func TestRestoreProvesTheWALFirst(t *testing.T) {
	t.Parallel()
	primary := startSmall(t, 0)
	primary.take("--pin")
	primary.advance()
	primary.write(1)
	primary.archiveAll()
	before := primary.ledger()
	primary.write(1)
	victim := primary.archiveAll()
	last := primary.advance()
	primary.shell().ok("pgcinch wal prune --no-backup " + last)
	path := filepath.Join(primary.archive, storedAs(victim))
	pgtest.Must(t, os.Truncate(path, 100))
	primary.refuses("", victim, "cannot be restored")
	pgtest.Must(t, os.Remove(path))
	primary.ageArchive()
	primary.refuses("", victim+" is missing", "--stop-at-gap")
	primary.restore("--stop-at-gap").recovers(before)
}
