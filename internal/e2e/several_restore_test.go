package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestRestoreTakesTheBestOfSeveralArchives(t *testing.T) {
	t.Parallel()
	old, stale, mirror := startSmall(t, 0), pgtest.TempDir(t), pgtest.TempDir(t)
	b := old.take("")
	old.advance()
	w := old.shell()
	w.ok("pgcinch copy --to " + stale)
	old.Stop()
	live := old.restore("--takeover")
	live.recoverAndPromote()
	first, second := live.advance(), live.advance()
	live.advance()
	w.ok("pgcinch copy --to " + mirror)

	// No archive would do alone: two are damaged, and the first knows nothing of timeline 2.
	pgtest.Must(t, os.Truncate(filepath.Join(live.archive, storedAs(first)), 100))
	pgtest.Must(t, os.Remove(filepath.Join(mirror, storedAs(second))))
	w.ok("printf damaged! | dd of=" + live.archive + "/backups/bundles/" + b.ID + ".000000 bs=1 seek=20 conv=notrunc")
	all := "--archive " + stale + " --archive " + live.archive + " --archive " + mirror
	live.restore(all, "on timeline 2", "unbroken", "going on with the archive "+mirror).recovers(live.ledger())

	live.restore("-n --archive missing "+all, "on timeline 2", "the recovery will abort")
	w.ok("rm -r " + live.archive + "/backups " + mirror + "/backups")
	live.refuses(all, "holds no backup", "old timeline", "--timeline")
}
