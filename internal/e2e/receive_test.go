package e2e

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

const (
	withSlot    = " --slot wal --create-slot --if-not-exists"
	withMetrics = " --metrics 127.0.0.1:0"
	synchronous = "synchronous_standby_names = 'pgcinch'"
)

// startSource returns a running cluster with small segments and the table
// ledger. It has no archive_command, so that all its archive holds was received.
func startSource(t *testing.T, major int, config ...string) cluster {
	t.Helper()
	c := cluster{pgtest.Init(t, pgtest.Options{Major: major, SegmentMiB: 1, Config: config}), t, pgtest.TempDir(t)}
	c.Configure(setting("restore_command", fetchCommand(c.archive)))
	c.Start()
	c.SQL("SET synchronous_commit = local", "CREATE TABLE ledger (n serial, filler text)")
	return c
}

// shell runs commands with the cluster's archive as the default.
func (c cluster) shell() workspace {
	return withVariables(c.t, "PGCINCH_ARCHIVE="+c.archive)
}

func (c cluster) receiveCommand(flags string) string {
	return "pgcinch wal receive -d '" + c.ConnInfo() + "' " + flags
}

func (c cluster) receive(flags string) *daemon {
	c.t.Helper()
	d := c.shell().start(c.receiveCommand(flags))
	d.waitForLog("msg=streaming")
	return d
}

// write commits about so many KiB of WAL.
func (c cluster) write(kib int) {
	c.t.Helper()
	c.SQL(fmt.Sprintf("INSERT INTO ledger (filler) SELECT repeat(md5(i::text), 30) FROM generate_series(1, %d) i", kib))
}

func (c cluster) ledger() string {
	return c.SQL("SELECT count(*), sum(n), sum(hashtext(filler)) FROM ledger")
}

// wantLedger recovers a backup, and compares it.
func (c cluster) wantLedger(want string) {
	c.t.Helper()
	c.Configure("synchronous_standby_names = ''", "archive_mode = off")
	c.recoverAndPromote()
	if got := c.ledger(); got != want {
		c.t.Errorf("the ledger is %s, want %s", got, want)
	}
}

// waitForReceiver waits until all that the server has written is reported as flushed.
func (c cluster) waitForReceiver() {
	c.t.Helper()
	c.WaitUntil(fmt.Sprintf("SELECT bool_or(flush_lsn >= '%s') FROM pg_stat_replication WHERE application_name = 'pgcinch'",
		c.SQL("SELECT pg_current_wal_flush_lsn()")))
}

// commitForEver commits one row after another until the server goes away, and counts those that it acknowledged.
func (c cluster) commitForEver() (acknowledged *atomic.Int64, ended <-chan struct{}) {
	conn, err := pgconn.Connect(c.t.Context(), c.ConnInfo())
	pgtest.Must(c.t, err)
	count, done := new(atomic.Int64), make(chan struct{})
	go func() {
		defer close(done)
		defer conn.Close(context.Background())
		for conn.Exec(c.t.Context(), "INSERT INTO ledger (filler) SELECT string_agg(md5(random()::text), '') FROM generate_series(1, 300)").Close() == nil {
			count.Add(1)
		}
	}()
	return count, done
}

func (c cluster) wantAtLeast(commits int64) {
	c.t.Helper()
	c.Configure("synchronous_standby_names = ''")
	c.recoverAndPromote()
	if got := c.SQL(fmt.Sprintf("SELECT count(*) FROM ledger WHERE n <= %d", commits)); got != fmt.Sprint(commits) {
		c.t.Errorf("%s of %d acknowledged commits came back", got, commits)
	}
}

func TestNoAcknowledgedCommitIsLostWithPrimaryAndReceiver(t *testing.T) {
	forEachMajor(t, func(t *testing.T, major int) {
		primary := startSource(t, major, synchronous)
		receiver := primary.receive("--synchronous" + withSlot)
		restored := primary.backup()
		acknowledged, ended := primary.commitForEver()
		random := rand.New(rand.NewPCG(uint64(major), 0))
		for range 10 {
			if random.IntN(3) > 0 { // or else it is killed while it starts
				goal := acknowledged.Load() + 1 + random.Int64N(100)
				receiver.waitFor("commits", func() bool { return acknowledged.Load() >= goal })
			}
			time.Sleep(time.Duration(random.IntN(20_000)) * time.Microsecond)
			receiver.end(syscall.SIGKILL)
			receiver.wantEnding(killedBy(syscall.SIGKILL))
			receiver = primary.shell().start(primary.receiveCommand("--synchronous" + withSlot))
		}
		goal := acknowledged.Load() + 150
		receiver.waitFor("commits", func() bool { return acknowledged.Load() >= goal })
		receiver.end(syscall.SIGKILL)
		primary.Crash()
		<-ended

		primary.shell().ok("pgcinch wal verify")
		restored.wantAtLeast(acknowledged.Load())
	})
}

func TestReceiverFollowsTimelines(t *testing.T) {
	forEachMajor(t, func(t *testing.T, major int) {
		first := startSource(t, major, "wal_keep_size = 1GB")
		newStandby := func(primary cluster) cluster {
			standby := cluster{primary.BaseBackup(), t, primary.archive}
			standby.Configure("restore_command = ''")
			standby.follow(primary)
			return standby
		}
		receiver := first.receive("--synchronous")
		restored, second := first.backup(), newStandby(first)
		first.write(1500)
		first.waitForReceiver()
		second.catchUpWith(first)
		receiver.stop()

		// The server is promoted under the receiver.
		receiver = second.receive("--synchronous")
		first.Crash()
		second.SQL("SELECT pg_promote()")
		second.write(1500)
		third := newStandby(second)
		third.Stop()

		// The receiver is ahead of the standby that takes over, and finds it by itself.
		second.write(2500)
		second.waitForReceiver()
		receiver.stop()
		host := func(c cluster) string { return strings.TrimPrefix(strings.Fields(c.ConnInfo())[0], "host=") }
		receiver = second.shell().start("pgcinch wal receive --synchronous -h " + host(third) + "," + host(second) + " -d 'user=postgres target_session_attrs=read-write'")
		receiver.waitForLog("msg=streaming")
		second.Crash()
		third.Start()
		receiver.waitForLog("server is in standby mode")
		third.SQL("SELECT pg_promote()")
		third.write(1200)
		third.waitForReceiver()
		receiver.stop()

		first.wantStored("00000002.history", "00000003.history", "00000001*.partial.received", "00000002*.partial.received")
		first.shell().ok("pgcinch wal verify")
		restored.wantLedger(third.ledger())

		first.Start()
		first.shell().want(failure, first.receiveCommand(""), "connect to the current primary")
	})
}

func TestReceiverBesideArchiveCommandStoresTheServersBytes(t *testing.T) {
	t.Parallel()
	primary := startSource(t, 0, "wal_keep_size = 1GB", "archive_mode = on", "wal_sender_timeout = 6s")
	primary.SQL("ALTER SYSTEM SET "+setting("archive_command", pushCommand(primary.archive)), "SELECT pg_reload_conf()")
	receiver := primary.receive("--status-interval 0" + withSlot + withMetrics)
	for range 3 {
		primary.write(1500)
		primary.archiveAll()
	}
	primary.write(10)
	primary.waitForReceiver() // only because the server asks
	receiver.waitForPage("/healthz", "^200")
	receiver.waitForPage("/metrics", `(?s)failures_total 0\n.*archived_segments_total [6-9]\n.*streaming 1\n.*waiting_segments 0\n.*wal_bytes_total [1-9]`)

	// A shutdown waits for the receiver, which then waits for the server.
	primary.Stop()
	receiver.waitForPage("/healthz", "^503.*\nnot streaming")
	primary.Start()
	primary.write(1500)
	last := primary.archiveAll()
	primary.waitForReceiver()
	receiver.stop()
	primary.shell().ok(fmt.Sprintf("pgcinch wal verify; pgcinch wal fetch %s got; cmp got %s/pg_wal/%[1]s", last, primary.DataDir))
}

func TestReceiverReportsAGapAndSkipsOnlyWhatIsArchived(t *testing.T) {
	t.Parallel()
	primary := startSource(t, 0, "min_wal_size = 2MB")
	w, walDir := primary.shell(), primary.DataDir+"/pg_wal/"
	primary.receive("").stop()
	missed := primary.SQL("SELECT pg_walfile_name(pg_switch_wal())")
	w.ok("cp " + walDir + missed + " .")
	primary.write(1)
	primary.SQL("CHECKPOINT", "CHECKPOINT")
	w.want(failure, primary.receiveCommand(""), "gap in the WAL", missed, "--accept-gap")

	w.ok("pgcinch wal push " + missed)
	endpos := func() string { return " --endpos " + primary.SQL("SELECT pg_current_wal_flush_lsn()") }
	w.ok(primary.receiveCommand(endpos()))

	primary.write(2500)
	primary.SQL("CHECKPOINT", "CHECKPOINT")
	primary.write(1500)
	w.want(failure, primary.receiveCommand(""), "gap in the WAL")
	primary.write(1)
	primary.SQL("SELECT pg_switch_wal()", "CHECKPOINT", "SELECT pg_create_physical_replication_slot('wal', true)")
	primary.write(1500)
	w.want(success, primary.receiveCommand("--accept-gap --slot wal"+endpos()), "going on after a gap")
	wantPhrases(t, w.want(failure, "pgcinch wal verify"), "is missing")
}

func TestReceiverFlagsAndMistakes(t *testing.T) {
	t.Parallel()
	primary := startSource(t, 0)
	primary.SQL("CREATE ROLE replicator LOGIN REPLICATION PASSWORD 'secret'", "CREATE ROLE reader LOGIN")
	pgtest.WriteFile(t, primary.DataDir+"/pg_hba.conf", []byte("local all all trust\nlocal replication replicator scram-sha-256\nlocal replication all trust\n"))
	primary.Restart()
	w := withVariables(t, "PGCINCH_ARCHIVE="+primary.archive, "PGHOST="+filepath.Dir(primary.DataDir), "PGUSER=postgres")

	w.ok("PGCINCH_ARCHIVE= pgcinch wal receive --create-slot -S wal")
	first := primary.SQL("SELECT pg_walfile_name(restart_lsn) FROM pg_replication_slots")
	primary.write(2500)
	end := primary.SQL("SELECT pg_current_wal_flush_lsn()")
	w.write("pgpass", []byte("*:*:replication:replicator:secret\n"))
	w.ok(`PGPASSFILE=pgpass pgcinch wal receive -h $PGHOST -p 5432 -U replicator -w -S wal -s 1 -n -E ` + end)
	primary.WaitUntil("SELECT NOT active AND restart_lsn >= '" + end + "' FROM pg_replication_slots")
	if primary.Major >= 15 {
		primary.wantStored(first)
	}
	open := primary.SQL("SELECT pg_walfile_name('" + end + "')")
	w.ok("pgcinch wal fetch " + open + " got")
	size, _ := strconv.Atoi(primary.SQL("SELECT file_offset FROM pg_walfile_name_offset('" + end + "')"))
	if got := pgtest.ReadFile(t, w.path("got")); len(got) != 1<<20 || !bytes.Equal(got[:size], pgtest.ReadFile(t, primary.DataDir+"/pg_wal/"+open)[:size]) {
		t.Error("the open segment is not the server's")
	}

	w.ok("mkdir other; pgcinch wal push --archive other " + w.writeFake(1))
	for flags, phrase := range map[string]string{
		"-S wal --create-slot": "--if-not-exists", "-S typo": "does not exist", "-S Wal": "cannot name a slot", "--create-slot": "needs a name",
		"-U replicator": "password authentication failed", "-U reader": "WAL sender", "-h $PWD": "failed to connect", "-E 5": "not a WAL position",
		"--archive other": "belongs to 1", "--spool gone/spool": "cannot make the spool",
	} {
		w.want(failure, "pgcinch wal receive "+flags, phrase)
	}
	wantPhrases(t, w.ok("pgcinch wal receive --help"), "--synchronous")

	// A server that falls silent is left, and found again.
	receiver := primary.receive("--timeout 1s")
	w.want(failure, "pgcinch wal receive", "another receiver")
	pid, err := strconv.Atoi(primary.SQL("SELECT pid FROM pg_stat_replication ORDER BY backend_start DESC LIMIT 1"))
	pgtest.Must(t, err)
	sender, _ := os.FindProcess(pid) // never fails on Unix
	pgtest.Must(t, sender.Signal(syscall.SIGSTOP))
	defer sender.Signal(syscall.SIGCONT) //nolint:errcheck // in case the test ends early
	receiver.waitForLog("silent for 1s")
	pgtest.Must(t, sender.Signal(syscall.SIGCONT))
	receiver.waitFor("another stream", func() bool { return strings.Count(receiver.log(), "msg=streaming") > 1 })
	receiver.stop()

	receiver = primary.receive("--no-loop")
	primary.Stop()
	receiver.wantEnding(failure, "shutting down")
}

// A copy of a data directory that is started with no recovery writes other WAL under the same names.
func TestReceiverRefusesOtherWALForWhatItHolds(t *testing.T) {
	t.Parallel()
	primary := startSource(t, 0, "wal_keep_size = 1GB")
	primary.SQL("SELECT pg_switch_wal()")
	primary.Stop()
	w := primary.shell()
	w.ok("cp -a " + primary.DataDir + " copy")
	primary.Start()
	primary.write(10)
	w.ok(primary.receiveCommand("--endpos " + primary.SQL("SELECT pg_current_wal_flush_lsn()")))
	primary.Crash()

	w.ok(fmt.Sprintf("rm -r %s; mv copy %[1]s", primary.DataDir))
	primary.Start()
	primary.write(20)
	w.want(failure, primary.receiveCommand(""), "differs from what the server sends")
}

func TestReceiverIsNotTakenForASynchronousStandby(t *testing.T) {
	t.Parallel()
	primary := startSource(t, 0, "synchronous_standby_names = '*'", "wal_keep_size = 1GB")
	receiver := primary.receive("--status-interval 1")
	restored, standby := primary.backup(), cluster{primary.BaseBackup(), t, primary.archive}
	standby.Configure("restore_command = ''")
	standby.follow(primary)
	primary.write(1500)
	primary.WaitUntil(fmt.Sprintf("SELECT write_lsn >= '%s' FROM pg_stat_replication WHERE application_name = 'pgcinch'", primary.SQL("SELECT pg_current_wal_flush_lsn()")))
	const want = "pgcinch|f|f\nwalreceiver|t|t"
	if got := primary.SQL("SELECT application_name, flush_lsn IS NOT NULL, sync_state = 'sync' FROM pg_stat_replication ORDER BY 1"); got != want {
		t.Errorf("the server has\n%s\nwant\n%s", got, want)
	}
	ledger := primary.ledger()
	standby.Stop()
	primary.Stop() // which waits for the receiver, with or without a flush position
	receiver.stop()
	restored.wantLedger(ledger)
}
