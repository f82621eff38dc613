package e2e

import (
	"fmt"
	"strings"
	"testing"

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
