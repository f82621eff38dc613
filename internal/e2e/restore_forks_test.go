package e2e

import "testing"

// failOver promotes a standby that has missed the primary's last commits, which are archived. Only its history is archived after that.
func (c cluster) failOver(config ...string) cluster {
	c.t.Helper()
	standby := c.restore("--standby --primary-conninfo '" + c.ConnInfo() + "'")
	standby.Start()
	c.write(10)
	standby.catchUpWith(c)
	standby.Stop()
	c.advance()
	c.Stop()
	standby.shell().ok("cd " + standby.DataDir + "; sed -i '/^restore_command/d; /^primary_conninfo/d' postgresql.auto.conf")
	standby.Configure(config...)
	standby.Start()
	standby.SQL("SELECT pg_promote()")
	return standby
}

func TestARecoveryNeverGoesPastAFork(t *testing.T) {
	forEachMajor(t, func(t *testing.T, major int) {
		old := startSmall(t, major)
		old.take("")
		live := old.failOver()
		live.wantArchived("00000002.history")
		live.restore("", "on timeline 2").recovers(live.ledger())

		// The old primary comes back as a standby, which archives all that it gets.
		old.restoreHere("--delta --standby --primary-conninfo '" + live.ConnInfo() + "'")
		old.Configure("archive_mode = always")
		old.Start()
		live.write(10)
		old.catchUpWith(live)
		live.advance()
		old.catchUpWith(live)
		old.wantSQL("SELECT count(*) FROM ledger", live.SQL("SELECT count(*) FROM ledger"))
		live.restore("").recovers(live.ledger())
	})
}

func TestDeltaSparesATimelineThatWaitsToBeArchived(t *testing.T) {
	t.Parallel()
	old := startSmall(t, 0)
	old.take("")
	live := old.failOver("archive_command = 'false'")
	live.write(10)
	want := live.ledger()
	live.Crash()
	live.refusesHere("--delta --takeover", "has the only copy of a timeline", "00000002.history.ready")
	live.recovers(want)
}

func TestABackupOfATrialAddsNoTimeline(t *testing.T) {
	t.Parallel()
	live := startSmall(t, 0)
	live.take("")
	trial := live.restore("")
	trial.recoverAndPromote()
	standby := trial.backup()
	standby.shell().ok("cd " + standby.DataDir + "; rm recovery.signal; sed -i /^recovery_target/d postgresql.auto.conf")
	standby.follow(trial)
	standby.shell().want(failure, standby.backupCommand("--wal-timeout 1s"), "has not reached the archive")
	if stored := live.stored("00000002*"); len(stored) > 0 {
		t.Errorf("the archive has %q", stored)
	}
	trial.Stop()
	trial.restoreHere("--delta", "loses its timeline 2")
}

func TestATimeAfterAnAbandonedTimelinesLastCommitStaysOnIt(t *testing.T) {
	t.Parallel()
	old := startSmall(t, 0)
	old.take("")
	old.SQL("SELECT pg_create_restore_point('early')")
	old.advance()
	want, then := old.ledger(), old.now()
	old.Stop()
	mistake := old.restore("--takeover --to-name early")
	mistake.recoverAndPromote()
	mistake.advance()
	mistake.restore("--to-time '"+then+"'", "all of timeline 1").recovers(want)
}
