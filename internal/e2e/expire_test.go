package e2e

import (
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestAnOldBackupWithOnlyItsOwnWALStarts(t *testing.T) {
	t.Parallel()
	checkIslands(t, 0)
}

func checkIslands(t *testing.T, major int) {
	primary := startSmall(t, major)
	w := primary.shell()
	primary.advance()
	w.want(failure, "pgcinch expire --window 1s", "no usable backup")
	primary.write(10)
	pinned, then := primary.take("--pin"), primary.ledger()
	w.want(failure, "pgcinch delete "+pinned.ID, "is pinned", "pgcinch unpin")
	primary.advance()
	between := primary.now()
	primary.advance()
	middle := primary.take("")
	replaying := primary.restore("")
	primary.advance()
	last := primary.take("")
	primary.advance()

	w.want(failure, "pgcinch expire", "--window")
	wantPhrases(t, w.ok("pgcinch expire --window 1d"), "in the window", "Removed 0 backups", "0 WAL files")
	wantPhrases(t, w.ok("pgcinch expire --window 1ms --dry-run"), "remove  "+middle.ID, "pinned (with only its own WAL)", "the last before the window", "Would remove 1 backup")
	primary.wantBackups(3)
	w.ok("pgcinch expire --window 1ms; pgcinch wal prune --no-backup " + primary.advance())
	primary.wantBackups(2)
	w.want(failure, "pgcinch delete "+last.ID, "last usable", "on timeline 1") // the pinned one does not reach as far
	primary.ageArchive()
	wantPhrases(t, w.ok("pgcinch verify; pgcinch wal verify; pgcinch status"), pinned.ID, last.ID)

	primary.restore("--backup "+pinned.ID, "only to the end of the backup").recovers(then)
	primary.restore("", last.ID).recovers(primary.ledger())
	primary.refuses("--to-time '"+between+"'", "cannot be reached", "has been expired", "--backup")
	primary.refuses("--standby --backup "+pinned.ID, "has been expired")
	replaying.Launch()
	wantAbortedRecovery(replaying, "has been expired")

	w.want(failure, "pgcinch pin "+middle.ID, "has no backup")
	w.want(failure, "pgcinch delete latest", "not a backup's ID")
	w.ok("pgcinch unpin " + pinned.ID + "; pgcinch delete " + pinned.ID + "; pgcinch delete " + pinned.ID)
	w.want(failure, "pgcinch delete "+last.ID, "last usable")
	primary.restore("", last.ID).recovers(primary.ledger())
}

func wantAbortedRecovery(c cluster, cause string) {
	c.t.Helper()
	pgtest.WaitFor(c.t, "the server to give up", func() bool { return strings.Contains(c.Log(), "startup process") && !c.Running() })
	wantPhrases(c.t, c.Log(), cause)
}
