package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// A limit on the size of files stands for the full disk, since any user can set and lift one.
func TestReceiverOutlastsAFullDisk(t *testing.T) {
	t.Parallel()
	pgtest.Need(t, "prlimit")
	primary := startSource(t, 0, synchronous)
	receiver := primary.receive("--synchronous" + withSlot + withMetrics)
	restored := primary.backup()
	acknowledged, ended := primary.commitForEver()
	limit := func(size string) {
		primary.shell().ok(fmt.Sprintf("prlimit --pid %d --fsize=%s:", receiver.cmd.Process.Pid, size))
	}
	failures := func() int { return strings.Count(receiver.log(), "file too large") }
	for _, size := range []string{"200000", "0"} {
		before := failures()
		limit(size)
		receiver.waitFor("a failure", func() bool { return failures() > before })
		primary.WaitUntil("SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
		receiver.waitForPage("/healthz", "^503")
		goal := acknowledged.Load() + 150
		limit("unlimited")
		receiver.waitFor("commits", func() bool { return acknowledged.Load() >= goal })
	}
	limit("0")
	before := failures()
	receiver.waitFor("a failure", func() bool { return failures() > before })
	primary.Crash()
	<-ended
	primary.shell().ok("pgcinch wal verify")
	restored.wantAtLeast(acknowledged.Load())
}

// limitArchive puts the cluster's archive, while it is empty, on a file system of its own, and returns the function that resizes it.
func (c cluster) limitArchive(kib int) (resize func(kib int)) {
	var owner syscall.Stat_t
	pgtest.Must(c.t, syscall.Stat(c.archive, &owner))
	if err := syscall.Mount("tmpfs", c.archive, "tmpfs", 0, fmt.Sprintf("size=%dk,mode=700,uid=%d", kib, owner.Uid)); err != nil {
		c.t.Skip("cannot mount a small file system:", err)
	}
	c.t.Cleanup(func() { pgtest.Must(c.t, syscall.Unmount(c.archive, syscall.MNT_DETACH)) })
	return func(kib int) {
		pgtest.Must(c.t, syscall.Mount("tmpfs", c.archive, "tmpfs", syscall.MS_REMOUNT, fmt.Sprintf("size=%dk", kib)))
	}
}

// writeHex commits about so many MiB of WAL that the archive halves, and the spool hardly shrinks.
func (c cluster) writeHex(mib int) (endPos string) {
	c.SQL(fmt.Sprintf("INSERT INTO ledger (filler) SELECT string_agg(md5(i || '-' || j), '') FROM generate_series(1, %d) i, generate_series(1, 30) j GROUP BY i", mib<<10))
	return " --endpos " + c.SQL("SELECT pg_current_wal_flush_lsn()")
}

func TestReceiverCatchesUpOnASmallDisk(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string]string{"slot": withSlot, "synchronous": " --synchronous"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			primary := startSource(t, 0, "wal_keep_size = 1GB")
			primary.limitArchive(13 << 10)
			primary.receive(flags).stop()
			restored := primary.backup()
			primary.shell().ok(primary.receiveCommand("--no-loop --level max" + flags + primary.writeHex(18)))
			restored.wantLedger(primary.ledger())
		})
	}
}

func TestReceiverGetsOutOfAFullSpool(t *testing.T) {
	t.Parallel()
	primary := startSource(t, 0, synchronous, "min_wal_size = 2MB")
	resize, w := primary.limitArchive(14<<10), primary.shell()
	var other syscall.Statfs_t
	if pgtest.Must(t, syscall.Statfs(w.dir, &other)); other.Type == unix.TMPFS_MAGIC {
		t.Skip("needs a temporary folder on a disk")
	}
	receiver := primary.receive("--synchronous" + withSlot)
	restored := primary.backup()

	// Commits go on while the archive is down, and the server forgets their WAL.
	const chmodArchive = "find $PGCINCH_ARCHIVE -name .pgcinch-spool -prune -o -type d -print | xargs chmod "
	w.ok(chmodArchive + "500")
	primary.writeHex(10)
	primary.SQL("CHECKPOINT", "CHECKPOINT")
	acknowledged, ended := primary.commitForEver()
	receiver.waitForLog("the spool's disk is full")
	receiver.end(syscall.SIGKILL)
	var disk syscall.Statfs_t
	pgtest.Must(t, syscall.Statfs(primary.archive, &disk))
	resize(int((disk.Blocks - disk.Bfree) * uint64(disk.Bsize) >> 10))
	w.ok(chmodArchive + "700; mkdir other")

	receiver = w.start("env TMPDIR=$PGCINCH_ARCHIVE " + primary.receiveCommand("--synchronous"+withSlot))
	receiver.waitForLog("set TMPDIR to a folder on another disk")
	receiver.end(syscall.SIGKILL)

	goal := acknowledged.Load() + 20
	receiver = w.start("env TMPDIR=other " + primary.receiveCommand("--synchronous"+withSlot))
	receiver.waitFor("commits", func() bool { return acknowledged.Load() >= goal })
	primary.Crash()
	<-ended
	resize(64 << 10) // for the commits that went on meanwhile
	receiver.stop()
	w.wantFiles("other", "")
	restored.wantAtLeast(10<<10 + acknowledged.Load())
}
