//go:build soak

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestArchivesOfTwoServersOnOneTimelineAreKeptApart(t *testing.T) {
	t.Parallel()
	old, offsite, sealed := startSmall(t, 0), pgtest.TempDir(t), pgtest.TempDir(t)
	old.take("")
	old.advance()
	old.Stop()
	w := old.shell()
	w.ok("pgcinch copy --to " + offsite)
	live, rival := old.restore("--takeover"), old.at(offsite).restore("--takeover --archive "+offsite)
	rival.Configure(setting("archive_command", pushCommand(offsite)))
	var last string
	for _, c := range []cluster{live, rival} {
		c.recoverAndPromote()
		c.advance()
		last = c.advance()
	}
	live.advance()
	w.ok("cmp " + live.stored("*.history")[0] + " " + rival.stored("*.history")[0])

	const refusal = "two servers have written that timeline"
	public, private := keyFlags(t)
	w.want(failure, "pgcinch copy --to "+offsite, last, refusal)
	w.want(failure, "pgcinch copy --follow --to "+offsite, refusal)
	live.refuses("--archive "+live.archive+" --archive "+offsite, refusal)
	live.refuses("--archive "+offsite+" --archive "+live.archive, refusal)
	w.ok("pgcinch copy --archive " + offsite + " --to " + sealed + public + " --codec zstd")
	w.ok("pgcinch copy --archive " + offsite + " --to " + sealed + public + private)
	w.want(failure, "pgcinch copy --to "+sealed+public+private, refusal)
	w.want(success, "pgcinch copy --archive "+offsite+" --to "+sealed+public, "unchecked")
	rival.restore("--archive " + offsite).recovers(rival.ledger())
	live.restore("").recovers(live.ledger())

	// Damage hides no difference.
	pgtest.Must(t, os.Truncate(filepath.Join(offsite, storedAs(last)), 100))
	w.want(failure, "pgcinch copy --to "+offsite, refusal)
}

func TestACopyFollowsTheLiveTimelineBesideAStrayOne(t *testing.T) {
	t.Parallel()
	live, offsite := startSmall(t, 0), pgtest.TempDir(t)
	live.take("")
	live.advance()
	stray := live.restore("--takeover")
	stray.recoverAndPromote()
	stray.advance()
	stray.Stop()
	follower := live.shell().start("pgcinch copy --follow --interval 50ms --metrics 127.0.0.1:0 --to " + offsite)
	follower.waitForPage("/metrics", `pgcinch_copy_backups_total 1\n`)
	for range 3 {
		object := storedAs(live.advance())
		follower.waitFor(object, func() bool { _, err := os.Stat(filepath.Join(offsite, object)); return err == nil })
	}
	follower.stop()
	live.at(offsite).restore("--timeline 1 --archive " + offsite).recovers(live.ledger())
}
