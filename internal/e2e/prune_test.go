package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// startArchiving returns startSource's cluster with an archive_command.
func startArchiving(t *testing.T, major int, config ...string) cluster {
	t.Helper()
	c := startSource(t, major, append([]string{"archive_mode = on"}, config...)...)
	c.Configure(setting("archive_command", pushCommand(c.archive)))
	c.SQL("SELECT pg_reload_conf()")
	return c
}

// copyOf returns another stopped cluster with the same files.
func (c cluster) copyOf() cluster {
	c.t.Helper()
	return cluster{c.Copy(), c.t, c.archive}
}

// ageArchive makes all that is stored so far ten days older.
func (c cluster) ageArchive() {
	c.t.Helper()
	for _, file := range pgtest.Files(c.t, c.archive) {
		path := filepath.Join(c.archive, file)
		info, err := os.Stat(path)
		pgtest.Must(c.t, err)
		pgtest.Must(c.t, os.Chtimes(path, time.Time{}, info.ModTime().AddDate(0, 0, -10)))
	}
}

// advance commits a segment's worth of rows, and archives them.
func (c cluster) advance() string {
	c.t.Helper()
	c.write(1100)
	return c.archiveAll()
}

func (c cluster) labelFile() string {
	label, err := walfile.ParseBackupLabel(string(pgtest.ReadFile(c.t, c.DataDir+"/backup_label")))
	pgtest.Must(c.t, err)
	return fmt.Sprintf("%s.%08X.backup", label.First.Text, uint64(label.Start)%(1<<20))
}

func TestPruneKeepsTheBackupThatTheLiveTimelineGrewFrom(t *testing.T) {
	t.Parallel()
	old := startArchiving(t, 0)
	b0 := old.backup()
	old.advance()
	b1 := old.backup()
	old.advance()
	old.SQL("SELECT pg_create_restore_point('between')")
	old.advance()
	b2 := old.backup()
	old.advance()
	old.Stop()

	live := b1.copyOf()
	live.Configure("recovery_target_name = 'between'", "recovery_target_action = promote")
	live.recoverAndPromote()
	for range 4 { // past where B2 began
		live.advance()
	}
	live.ageArchive()
	live.advance()

	w := live.shell()
	w.want(failure, "pgcinch wal prune "+b2.labelFile(), "no base backup is known to lie on the path of timeline 2")
	w.want(success, "pgcinch wal prune --older-than 1d", "may have been thrown away", b0.labelFile(), "--keep-backup")
	w.want(success, "pgcinch wal prune --older-than 1d --trust-backup-files", "loses its WAL", b0.labelFile())
	w.want(success, "pgcinch wal verify", b2.labelFile()+" is on a branch")
	b1.wantLedger(live.ledger())
	b0.wantAbortAt(b0.labelFile()[:24], "is missing from the archive")
}

func TestPruneDoesNotGuessAtBackupsThatLeftNoFile(t *testing.T) {
	t.Parallel()
	primary := startSource(t, 0)
	receiver := primary.receive("--synchronous" + withSlot)
	primary.write(2500)
	kept := primary.backup()
	primary.write(3500)
	primary.waitForReceiver()
	receiver.stop()
	primary.ageArchive()

	w := primary.shell()
	w.want(failure, "pgcinch wal prune --older-than 1d", "nothing is removed", "--keep-backup", "--no-backup")
	other := pgtest.Init(t, pgtest.Options{})
	w.ok("tar czf base.tar.gz -C " + kept.DataDir + " backup_label global/pg_control; tar cf other.tar -C " + kept.DataDir + " backup_label -C " + other.DataDir + " global/pg_control")
	w.want(failure, "pgcinch wal prune --keep-backup other.tar", "is of the cluster with system identifier")
	for _, named := range []string{"base.tar.gz", kept.DataDir} {
		w.ok("pgcinch wal prune --older-than 1d --keep-backup " + named)
	}
	wantPhrases(t, w.ok("pgcinch wal verify; pgcinch wal list --json"), `"first": "`+kept.labelFile()[:24])
	kept.wantLedger(primary.ledger())
}

func TestPruneDoesNotTrustTheFileOfADiscardedBackup(t *testing.T) {
	t.Parallel()
	primary := startArchiving(t, 0)
	primary.advance()
	kept := primary.backup()
	primary.advance()
	primary.backup() // as for a replica
	primary.advance()
	primary.ageArchive()
	primary.advance()
	wantPhrases(t, primary.shell().ok("pgcinch wal prune --older-than 1d; pgcinch wal verify; pgcinch wal list --json"), `"first": "`+kept.labelFile()[:24])
	kept.wantLedger(primary.ledger())
}

func TestAKilledPruneLeavesNoGap(t *testing.T) {
	t.Parallel()
	primary := startArchiving(t, 0)
	primary.write(9000)
	kept := primary.backup()
	primary.advance()
	w := primary.shell()
	w.killAtEachStep(" wal prune "+kept.labelFile(), func() {
		if list := w.ok("pgcinch wal list"); strings.Contains(list, "after a gap") {
			t.Fatal(list)
		}
	})
	kept.wantLedger(primary.ledger())
}

func TestVerifyNamesAStrayTimelineAndABackupWithoutItsWAL(t *testing.T) {
	t.Parallel()
	primary := startArchiving(t, 0)
	kept := primary.backup()
	primary.advance()
	trial := kept.copyOf()
	trial.recoverAndPromote()
	trial.advance()
	primary.write(1)
	primary.archiveAll()
	trial.Stop()

	w := primary.shell()
	wantPhrases(t, w.want(failure, "pgcinch wal verify"), "00000002.history leaves timeline 1", "recovery_target_timeline = 1")
	kept.copyOf().with("recovery_target_timeline = 1").wantLedger(primary.ledger())
	w.ok("cd $PGCINCH_ARCHIVE; rm -r 00000002*; pgcinch wal verify")
	pgtest.Must(t, os.Remove(filepath.Join(primary.archive, storedAs(kept.labelFile()[:24]))))
	wantPhrases(t, w.want(failure, "pgcinch wal verify"), kept.labelFile()+" is of a base backup whose first segment")
}

func TestVerifyNamesAStrayBesideTheLiveTimeline(t *testing.T) {
	t.Parallel()
	first := startArchiving(t, 0)
	kept := first.backup()
	first.advance()
	first.Stop()
	live := kept.copyOf()
	live.recoverAndPromote()
	live.advance()
	// The old primary comes back for a moment, and commits nothing.
	first.Start()
	first.Stop()
	w := live.shell()
	w.ok("pgcinch wal verify")

	trial := kept.copyOf().with("recovery_target_timeline = current")
	trial.recoverAndPromote()
	trial.wantArchived("00000003.history")
	live.advance()
	wantPhrases(t, w.want(failure, "pgcinch wal verify"), "00000003.history leaves timeline 2", "recovery_target_timeline = 2")
	kept.with("recovery_target_timeline = 2").wantLedger(live.ledger())
}

func (c cluster) with(config ...string) cluster {
	c.Configure(config...)
	return c
}
