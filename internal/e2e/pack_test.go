package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/pgcinch/pgcinch/internal/backup/status"
	"github.com/pgcinch/pgcinch/internal/testutil/firstrelease"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

const packAll = "pgcinch wal pack --older-than 0s"

// relog fills segments with images of the ledger's pages, each time with a row more, and returns their names.
func (c cluster) relog(segments int) (names []string) {
	c.t.Helper()
	for range segments {
		c.SQL("CHECKPOINT", "UPDATE ledger SET n = n + 50000 WHERE n % 50 = 0")
		c.write(1)
		names = append(names, c.archiveAll())
	}
	return names
}

func TestRecoveryThroughPacks(t *testing.T) {
	t.Parallel()
	primary := startSmall(t, 0)
	w := primary.shell()
	primary.SQL("INSERT INTO ledger (filler) SELECT md5(i::text) FROM generate_series(1, 5000) i")
	primary.take("")
	primary.relog(3)
	middle := primary.ledger()
	primary.SQL("SELECT pg_create_restore_point('middle')")
	primary.relog(2)
	standby := primary.backup()
	standby.follow(primary)
	primary.Crash()
	standby.SQL("SELECT pg_promote()")
	second := standby.relog(4)
	want := standby.ledger()
	standby.Crash()

	w.want(failure, "pgcinch wal pack", "--older-than")
	wantPhrases(t, w.ok(packAll+" --dry-run; test ! -e $PGCINCH_ARCHIVE/pgcinch.packs"), "would be packed")
	wantPhrases(t, w.ok(packAll+"; pgcinch wal list"), "times smaller", " pack\n")
	packs, _ := filepath.Glob(primary.archive + "/pgcinch.packs/*/*")
	if len(packs) != 2 || len(primary.stored(strings.Repeat("?", 24))) != 2 {
		t.Fatalf("want a pack and a segment of each timeline, not %q", pgtest.Files(t, primary.archive))
	}
	w.ok("pgcinch status; pgcinch verify; pgcinch wal verify; pgcinch events; pgcinch wal fetch " + second[0] + " " + second[0] + "; pgcinch wal push " + second[0])
	var analyzed map[string]json.RawMessage
	pgtest.Must(t, json.Unmarshal([]byte(w.ok("pgcinch wal analyze --json --sample 8 $PGCINCH_ARCHIVE")), &analyzed))
	if read := numberIn(t, string(analyzed["input"]), "segments_read"); read != 8 {
		t.Errorf("analyze has read %d segments", read)
	}
	for _, command := range []string{"pgcinch decompress -c ", "pgcinch inspect "} {
		w.want(failure, command+packs[0], "this is a pack", "wal fetch")
	}
	w.want(abort, firstrelease.Binary(t)+" wal fetch "+second[1]+" got", "newer pgcinch")
	primary.restore("").recovers(want)
	primary.restore("--to-name middle --timeline 1").recovers(middle)

	unlucky := primary.restore("--timeline 2")
	stored := pgtest.ReadFile(t, packs[1])
	stored[len(stored)/3]++
	pgtest.WriteFile(t, packs[1], stored)
	wantPhrases(t, w.want(failure, "pgcinch verify"), second[2]+" is lost")
	unlucky.wantAbortAt("00000002", "cannot be restored")
	pgtest.WriteFile(t, packs[1], stored[:len(stored)-1])
	primary.status("", status.DamagedPack)
	w.ok("rm " + packs[1])
	w.want(abort, "pgcinch wal fetch "+second[1]+" got", "is missing from the archive")
}

func TestPackingShutsOutNoReader(t *testing.T) {
	t.Parallel()
	c := initCluster(t, pgtest.Options{SegmentMiB: 1})
	c.Configure(setting("archive_command", pushCommand(c.archive)+" --codec none"))
	c.startSmall()
	plain, spare, w := c.backup(), c.backup(), c.shell()
	c.relog(3)
	want := c.ledger()
	c.Crash()

	w.want(failure, packAll, "without pgcinch", "--any-codec")
	plain.Configure(setting("restore_command", "cp "+c.archive+"/%f %p"))
	plain.wantLedger(want)

	public, private := keyFlags(t)
	sparePublic, sparePrivate := keyFlags(t)
	otherPublic, otherPrivate := keyFlags(t)
	w.ok("pgcinch wal convert --codec cinch" + public + sparePublic)
	w.want(failure, packAll+private+public, "a public key that was not given")
	w.want(failure, packAll+private+otherPrivate+otherPublic+sparePublic, "a public key that was not given")
	w.want(failure, packAll+otherPrivate+otherPublic+sparePublic, "encrypted to another key")
	w.ok("test ! -e $PGCINCH_ARCHIVE/pgcinch.packs")
	wantPhrases(t, w.ok(packAll+private+public+sparePublic), "times smaller")
	spare.Configure(setting("restore_command", fetchCommand(c.archive)+sparePrivate))
	spare.wantLedger(want)
}

func TestALateReceiverFindsItsSegmentsPacked(t *testing.T) {
	t.Parallel()
	c := startSmall(t, 0)
	restored, w := c.backup(), c.shell()
	receiver := c.receive(withSlot)
	c.write(1)
	c.waitForReceiver()
	receiver.end(syscall.SIGKILL)
	receiver.wantEnding(killedBy(syscall.SIGKILL))
	c.WaitUntil("SELECT NOT bool_or(active) FROM pg_replication_slots")
	names := c.relog(3)
	last, begun := names[2], c.archive+"/.pgcinch-spool/"+names[0]
	w.ok("test -e " + begun)
	wantPhrases(t, w.ok(packAll), "times smaller")

	receiver = c.receive(withSlot)
	c.write(1)
	want := c.ledger()
	c.waitForReceiver()
	receiver.waitFor("the packed segment to leave the spool", func() bool { _, err := os.Stat(begun); return err != nil })
	receiver.end(syscall.SIGTERM)
	receiver.wantEnding(success)
	c.Crash()
	if singles := c.stored(strings.Repeat("?", 24)); len(singles) != 1 || !strings.Contains(singles[0], last) {
		t.Errorf("the single segments are %q, want only %s", singles, last)
	}
	restored.wantLedger(want)
}

func TestVerifyBlamesNoBackupForItsScratchSpace(t *testing.T) {
	t.Parallel()
	c := initCluster(t, pgtest.Options{SegmentMiB: 32}) // which do not fit in memory
	c.startSmall()
	c.take("")
	c.relog(1)
	c.Crash()
	c.shell().want(failure, "TMPDIR=$PWD/absent pgcinch verify", "needs room in $TMPDIR")
	c.shell().ok("TMPDIR=$PWD/absent pgcinch status")
}

// withLooseSegments returns an archive of uncompressed segments, of which any pack is smaller.
func withLooseSegments(t *testing.T, segments int) workspace {
	t.Helper()
	w := withBacklog(t, segments)
	w.ok("export PGCINCH_CODEC=none; " + pushAll)
	return w
}

func TestPackTakesItsAgeFromTheConfigurationFile(t *testing.T) {
	t.Parallel()
	w := withLooseSegments(t, 3)
	w.want(failure, "pgcinch wal pack", "--older-than")
	w.write("pgcinch.yaml", []byte("clusters:\n  main:\n    wal pack:\n      older-than: 0s\n"))
	wantPhrases(t, w.ok("pgcinch wal pack --any-codec --config pgcinch.yaml --cluster main"), "2 segments were packed")
}

func TestKilledPack(t *testing.T) {
	t.Parallel()
	const packAll = packAll + " --any-codec"
	w := withLooseSegments(t, 3)
	w.ok("cp -R archive loose")
	w.killAtEachStep(strings.TrimPrefix(packAll, "pgcinch"), func() {
		wantPhrases(t, w.ok("pgcinch wal fetch "+fakeName(1)+" got; cmp got "+fakeName(1)+"; "+packAll+"; pgcinch wal list; rm -r archive; cp -R loose archive"), " 1 none, 2 pack\n")
	})
}

func TestPackAndUnpackBesidePushesAndFetches(t *testing.T) {
	t.Parallel()
	const packAll = packAll + " --any-codec"
	w := withLooseSegments(t, 5)
	packer := w.start(fmt.Sprintf(`sh -ec 'until [ -e stop ]; do %s >&2; pgcinch wal convert --codec none >&2; done'`, packAll))
	w.ok("export PGCINCH_CODEC=none; " + fetchAll + "; " + pushAll + "; pgcinch wal verify; " + fetchAll + "; touch stop")
	packer.wantEnding(success)
	wantPhrases(t, w.ok(packAll+"; pgcinch wal verify"), "4 segments were packed", "5 files verified")
}
