//go:build soak

package e2e

import (
	"syscall"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// smallDisk mounts a file system on a new folder.
func (c cluster) smallDisk(folder string, kib int) (resize func(kib int)) {
	c.shell().ok("mkdir " + folder)
	c.archive = folder
	return c.limitArchive(kib)
}

// A backup whose uploads fail is not listed, and a restore stops at once.
func TestSoakFullDisks(t *testing.T) {
	forEachMajor(t, func(t *testing.T, major int) {
		c := initCluster(t, pgtest.Options{Major: major, SegmentMiB: 1})
		resize := c.limitArchive(100 << 10)
		c.startSmall()
		w := c.shell()
		first := c.take("")
		c.addNoise(12)
		var disk syscall.Statfs_t
		pgtest.Must(t, syscall.Statfs(c.archive, &disk))
		resize(int(disk.Blocks-disk.Bfree)*int(disk.Bsize)>>10 + 3<<10)
		for _, mode := range []string{"", c.fromFiles()} {
			w.want(failure, c.backupCommand(mode), "no space left")
		}
		c.wantBackups(1)
		resize(100 << 10)
		c.restore("", first.ID).recovers(c.ledger())
		last := c.take(c.fromFiles())

		restored := c.blank()
		resize = c.smallDisk(restored.DataDir, 4)
		// The last size has room for the data, and not for all that follows it.
		for _, kib := range []int{4, 2 << 10, 10 << 10, int(last.Bytes>>10) + 500} {
			resize(kib)
			w.want(failure, restored.restoreCommand(""), "no space left")
			restored.wantUnableToStart()
		}
		resize(100 << 10)
		restored.restoreHere("")
		restored.Run("pg_verifybackup", restored.DataDir)
		restored.recovers(c.ledger())
		restored.Stop()
	})
}
