package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestAGapAbortsARecoveryThatHasNoOtherWayToTheWAL(t *testing.T) {
	forEachMajor(t, func(t *testing.T, major int) {
		primary := startArchiving(t, major, "wal_keep_size = 1GB")
		backup := primary.backup()
		primary.write(1100)
		primary.SQL("SELECT pg_create_restore_point('before')")
		primary.archiveAll()
		before := primary.ledger()
		primary.write(1)
		missing := primary.archiveAll()
		primary.advance()
		pgtest.Must(t, os.Remove(filepath.Join(primary.archive, storedAs(missing))))
		primary.ageArchive()
		own := pgtest.ReadFile(t, primary.DataDir+"/pg_wal/"+missing)

		restored := backup.copyOf()
		restored.wantAbortAt(missing, missing+" is missing from the archive", "--stop-at-gap")
		// A copy in pg_wal that stops short is no better, and a whole one is.
		short := bytes.Clone(own)
		clear(short[600:])
		pgtest.WriteFile(t, restored.DataDir+"/pg_wal/"+missing, short)
		restored.wantAbortAt(missing, "is missing from the archive")
		pgtest.WriteFile(t, restored.DataDir+"/pg_wal/"+missing, own)
		restored.wantLedger(primary.ledger())

		backup.copyOf().with(setting("restore_command", fetchCommand(primary.archive)+" --stop-at-gap")).wantLedger(before)

		backup.copyOf().with("recovery_target_name = 'before'", "recovery_target_action = promote").wantLedger(before)

		standby := backup
		standby.touch("standby.signal")
		standby.wantAbortAt(missing, "is missing from the archive")
		standby.follow(primary)
		if wantPhrases(t, standby.Log(), "left to stream"); standby.ledger() != primary.ledger() {
			t.Error("the standby has other rows")
		}
	})
}

func TestAnotherClustersArchiveAbortsRecovery(t *testing.T) {
	t.Parallel()
	primary, other := startArchiving(t, 0), startArchiving(t, 0)
	other.advance()
	restored := primary.backup()
	primary.advance()
	restored.Configure(setting("restore_command", fetchCommand(other.archive)))
	const identifier = "SELECT system_identifier FROM pg_control_system()"
	restored.wantAbortAt("00000002.history", primary.SQL(identifier), other.SQL(identifier))
	restored.with(setting("restore_command", fetchCommand(primary.archive))).wantLedger(primary.ledger())
}

func TestARecoverySurvivesExpiredMarkers(t *testing.T) {
	t.Parallel()
	primary := startSource(t, 0, synchronous)
	w := primary.shell()
	receiver := primary.receive("--synchronous --spool " + w.path("spool") + withSlot)
	primary.write(1100)
	restored := primary.backup()
	// As a lifecycle rule would: all that is older than the next segment.
	w.ok("rm -r $PGCINCH_ARCHIVE/pgcinch.*")
	primary.write(2100)
	want := primary.ledger()
	primary.Crash()
	receiver.stop()
	w.ok("rm $PGCINCH_ARCHIVE/pgcinch.spool")
	restored.wantLedger(want)
}

// With archive_mode = always, each of the three offers the old timeline's last segment, with its own stale tail.
func TestASwitchoverAmongThreeNodesDoesNotStallArchiving(t *testing.T) {
	pgtest.Need(t, "age-keygen")
	t.Parallel()
	for _, encrypted := range []bool{false, true} {
		t.Run(fmt.Sprint("encrypted=", encrypted), func(t *testing.T) {
			t.Parallel()
			first := startSource(t, 0, "archive_mode = always", "min_wal_size = 8MB", "hot_standby = on")
			w, push, fetch := first.shell(), pushCommand(first.archive), fetchCommand(first.archive)
			identity := " --identity " + w.path("key")
			if recipient := w.ok("age-keygen -o key; age-keygen -y key"); encrypted {
				push += " --recipient " + strings.TrimSpace(recipient)
			}
			first.Configure(setting("archive_command", push), "restore_command = ''")
			first.Restart()
			oldest, second, third := first.backup(), first.backup(), first.backup()
			for i, standby := range []cluster{second, third} {
				standby.Configure(setting("restore_command", fetch+identity))
				standby.follow(first)
				standby.WaitUntil("SELECT count(*) = 1 FROM pg_stat_wal_receiver WHERE status = 'streaming'")
				// A file that was recycled long ago stands in for each one's own history.
				next := first.SQL("SELECT pg_walfile_name(pg_current_wal_lsn() + 3 * 1048576)")
				for name := nameAfter(t, first.SQL("SELECT pg_walfile_name(pg_current_wal_lsn())")); name <= next; name = nameAfter(t, name) {
					pgtest.WriteFile(t, standby.DataDir+"/pg_wal/"+name, bytes.Repeat([]byte{byte(0x51 + i)}, 1<<20))
				}
			}
			first.write(1200)
			first.Configure("archive_command = ''") // or its shutdown would finish the segment
			first.SQL("SELECT pg_reload_conf()")
			first.Stop()
			second.SQL("SELECT pg_promote()")
			for _, standby := range []cluster{third, first} {
				standby.Stop()
				standby.Configure(setting("archive_command", push))
				standby.follow(second)
			}
			second.write(1200)
			second.SQL("CHECKPOINT") // after which the others offer the old timeline's files, to be rid of them
			last := second.archiveAll()
			for _, node := range []cluster{third, first} {
				node.catchUpWith(second)
				node.SQL("CHECKPOINT")
				node.wantArchived(last)
				node.WaitUntil("SELECT NOT EXISTS (SELECT FROM pg_ls_archive_statusdir() WHERE name LIKE '%.ready')")
			}
			if log := first.Log() + third.Log(); !strings.Contains(log, "unfinished segment") {
				t.Error("no node offered a version of its own")
			}
			w.ok("pgcinch wal verify" + identity)
			oldest.with(setting("restore_command", fetch+identity)).wantLedger(second.ledger())
		})
	}
}

// The old primary's crash recovery finishes the segment that a standby has archived unfinished.
func TestARewoundPrimaryDoesNotStallArchiving(t *testing.T) {
	t.Parallel()
	first := startArchiving(t, 0, "archive_mode = always", "wal_log_hints = on", "wal_keep_size = 1GB")
	oldest, second := first.backup(), first.backup()
	second.follow(first)
	first.write(10)
	second.catchUpWith(first)
	last := first.SQL("SELECT pg_walfile_name(pg_current_wal_lsn())")
	first.Crash()
	w := first.shell()
	w.ok("pgcinch wal push " + second.DataDir + "/pg_wal/" + last) // as a third node would
	second.SQL("SELECT pg_promote()", "CHECKPOINT")
	first.with("archive_command = ''").Start()
	first.write(1)
	first.Stop()
	w.want(failure, "pgcinch wal push "+first.DataDir+"/pg_wal/"+last, "differs")
	w.ok("cp " + first.DataDir + "/pg_wal/" + last + " .")
	first.Run("pg_rewind", "--target-pgdata", first.DataDir, "--source-server", second.ConnInfo(), "--no-sync")
	w.want(success, "cp "+last+" "+first.DataDir+"/pg_wal; pgcinch wal push "+first.DataDir+"/pg_wal/"+last, "both are kept")
	second.advance()
	oldest.wantLedger(second.ledger())
}

func nameAfter(t *testing.T, segment string) string {
	name, err := walfile.Parse(segment)
	pgtest.Must(t, err)
	return name.Next(1 << 20).Text
}

func TestTwoPromotionsOfferOnePartialFile(t *testing.T) {
	t.Parallel()
	primary := startArchiving(t, 0)
	oldest, behind, ahead := primary.backup(), primary.backup(), primary.backup()
	for _, standby := range []cluster{behind, ahead} {
		standby.follow(primary)
	}
	primary.write(10)
	behind.catchUpWith(primary)
	behind.Stop()
	primary.write(10)
	ahead.catchUpWith(primary)
	primary.Crash()
	behind.Start()
	for _, promoted := range []cluster{behind, ahead} {
		promoted.SQL("SELECT pg_promote()")
		promoted.advance()
	}
	wantPhrases(t, ahead.Log(), "both are kept")
	oldest.wantLedger(ahead.ledger())
}

func TestRacingPushesInDifferentCodecsLeaveWhatWasAcknowledged(t *testing.T) {
	t.Parallel()
	name, w := fakeName(1), withVariables(t, "PGCINCH_ARCHIVE=archive")
	w.ok("mkdir a b")
	for seed, folder := range []string{"a/", "b/"} {
		w.write(folder+name, pgtest.FakeSegment{LSN: 1 << 20, Size: 1 << 20, Seed: byte(seed)}.Bytes())
	}
	for range 15 {
		winners := strings.Fields(w.ok(`rm -rf archive; mkdir archive
			for push in zstd:a lz4:b zstd:a; do pgcinch wal push --codec ${push%:*} ${push#*:}/0* && echo ${push#*:} & done; wait`))
		if got := strings.Join(winners, ""); got != "aa" && got != "b" {
			t.Fatalf("these pushes succeeded: %q", winners)
		}
		w.ok("pgcinch wal fetch " + name + " dest; cmp dest " + winners[0] + "/" + name)
	}
}

func TestABacklogNeedsBoundedMemoryOnAnyNumberOfCores(t *testing.T) {
	if testing.Short() || runtime.GOOS != "linux" {
		t.Skip("needs GNU time")
	}
	t.Parallel()
	primary := initCluster(t, pgtest.Options{})
	primary.with("archive_command = ''").Start()
	primary.Run("pgbench", "--initialize", "--scale=14")
	first := primary.SQL("SELECT min(name) FROM pg_ls_waldir()")
	out := primary.shell().ok("GOMAXPROCS=64 env time --format=%M pgcinch wal push " + primary.DataDir + "/pg_wal/" + first + " 2>&1")
	if peak, err := strconv.Atoi(strings.TrimSpace(out)); err != nil || peak > 400_000_000>>10 || len(primary.stored("0*")) < 6 {
		t.Errorf("a peak of %s KiB for %d segments", out, len(primary.stored("0*")))
	}
	t.Log(out)
}
