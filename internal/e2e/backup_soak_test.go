//go:build soak

package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
	"github.com/pgcinch/pgcinch/internal/testutil/stores"
)

func TestSoakEachStore(t *testing.T) {
	stores.ForEach(t, func(t *testing.T, server *stores.Server) {
		for name, encrypted := range map[string]bool{"plain": false, "encrypted": true} {
			t.Run(name, func(t *testing.T) { t.Parallel(); backUpAndRecover(t, server, encrypted) })
		}
	})
}

// The lease of a killed backup outlasts it there.
func TestSoakABackupFollowsAKilledOneOnS3(t *testing.T) {
	t.Parallel()
	server := stores.Start(t, stores.S3)
	c := cluster{pgtest.Init(t, pgtest.Options{}), t, server.NewURL(t)}
	w := withStore(t, c.archive, append(server.Env, fence(t)...))
	c.Configure("archive_mode = on", setting("archive_command", ". "+w.path(".variables")+"; exec "+pushCommand(c.archive)))
	c.startSmall()
	c.addNoise(40)
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		victim := w.start(c.backupCommand("--max-rate 2MB"))
		victim.waitFor("progress", func() bool {
			return c.SQL("SELECT max(backup_streamed) > 25e6 FROM pg_stat_progress_basebackup") == "t"
		})
		victim.end(signal)
		c.WaitUntil("SELECT count(*) = 0 FROM pg_stat_progress_basebackup")
	}
	w.want(success, c.backupCommand(""), "an unfinished backup")
	restored := c.blank()
	w.ok(restored.restoreCommand(""))
	restored.Adjust = func(cmd *exec.Cmd) { cmd.Env = fence(t) }
	restored.recovers(c.ledger())
}

const (
	variedRows = `SELECT i, (random() * 99)::int, ARRAY[i % 50, (random() * 500)::int], point(i % 100, random()), md5(random()::text),
		CASE WHEN i % 40 = 0 THEN (SELECT string_agg(md5(i || '-' || j || random()), '') FROM generate_series(1, 300) j) END FROM generate_series`
	variedTable = `CREATE TABLE varied (id int, n int, tags int[], place point, word text, long text);
		CREATE INDEX ON varied (id); CREATE INDEX ON varied USING hash (n); CREATE INDEX ON varied USING gin (tags);
		CREATE INDEX ON varied USING gist (place); CREATE INDEX ON varied USING spgist (word); CREATE INDEX ON varied USING brin (length(word));
		INSERT INTO varied ` + variedRows + `(1, 8000) i`
	// Each transaction keeps the count of rows.
	changeRows = `\set first random(1, 7900)
		WITH gone AS (DELETE FROM varied WHERE id BETWEEN :first AND :first + 40) INSERT INTO varied ` + variedRows + `(:first::int, :first::int + 40) i;`
	changeTables = `\set t random(1, 6)
		DROP TABLE IF EXISTS brief_:t;
		CREATE TABLE brief_:t AS SELECT * FROM varied WHERE id <= 1500;
		CREATE INDEX ON brief_:t (word);
		DELETE FROM brief_:t WHERE id > 500;
		VACUUM brief_:t;
		BEGIN; TRUNCATE refilled; INSERT INTO refilled SELECT generate_series(1, 3000); COMMIT;
		\if :t = 1
			VACUUM FULL varied;
		\elif :t = 2
			VACUUM varied;
		\elif :t = 3
			ALTER TABLE refilled SET TABLESPACE place;
			CLUSTER refilled USING refilled_pkey;
			ALTER TABLE refilled SET TABLESPACE pg_default;
		\elif :t = 4
			DROP DATABASE IF EXISTS brief;
			CREATE DATABASE brief;
		\elif :t = 5
			CHECKPOINT;
		\endif
`
)

// Files vanish while they are read.
func TestSoakBackupsUnderLoad(t *testing.T) {
	forEachMajor(t, func(t *testing.T, major int) {
		c := initCluster(t, pgtest.Options{Major: major, SegmentMiB: 4, InitdbArgs: []string{"--data-checksums"}, Config: []string{"shared_buffers = 2MB"}})
		c.Start()
		w := c.shell()
		oid := c.addTablespace("place", w.path("place"))
		c.SQL("CREATE EXTENSION amcheck", variedTable, "CREATE TABLE refilled (n int PRIMARY KEY)", "INSERT INTO refilled SELECT generate_series(1, 3000)")
		var loads []*daemon
		for name, script := range map[string]string{"rows": changeRows, "tables": changeTables} {
			w.write(name, []byte(script))
			loads = append(loads, w.start(c.Command("pgbench").Path+" -n -T 3000 -R 15 --random-seed 1 -f "+name+" '"+c.ConnInfo()+"'"))
		}
		var backups []taken
		for _, mode := range []string{"", c.fromFiles(), c.fromFiles(), "", "", c.fromFiles()} {
			b := c.take("--max-rate 20MB " + mode)
			if backups = append(backups, b); b.BadPages != 0 {
				t.Errorf("%d pages were taken for bad", b.BadPages)
			}
		}
		for _, load := range loads {
			if !load.running() {
				t.Fatal("the load has ended early")
			}
			load.end(syscall.SIGKILL)
		}
		c.WaitUntil("SELECT count(*) = 1 FROM pg_stat_activity WHERE backend_type = 'client backend'")
		const digest = "SELECT md5(string_agg(v::text, '' ORDER BY id)) FROM varied v"
		want := c.SQL(digest)
		c.SQL("CREATE TABLE last ()")
		c.archiveAll()

		// The less is replayed, the less can hide a fault.
		recoverTo := func(flags string) cluster {
			restored := c.restore(flags + " --tablespace " + oid + "=" + pgtest.TempDir(t))
			restored.Run("pg_verifybackup", restored.DataDir)
			restored.recoverAndPromote()
			restored.wantSound()
			return restored
		}
		for _, b := range backups {
			restored := recoverTo("--backup " + b.ID + " --to-lsn " + c.endOf(b.ID))
			restored.Stop()
			restored.Run("pg_checksums", "--check", restored.DataDir)
		}
		recoverTo("--backup "+backups[1].ID).wantSQL(digest, want)
		recoverTo("").wantSQL(digest, want)
	})
}

// wantSound checks the tables of the load. amcheck knows only B-trees, so the other indexes are compared with the heap.
func (c cluster) wantSound() {
	c.t.Helper()
	c.wantSQL("SELECT count(*), count(DISTINCT id), sum(length(long || '')), (SELECT count(*) FROM refilled) FROM varied", "8000|8000|1920000|3000")
	for _, condition := range []string{"id > 10", "n IN (1, 5, 77)", "tags && '{3, 7, 400}'", "place <@ box '(0,0),(50,0.5)'", "word > '8'", "length(word) = 32"} {
		query := "SELECT count(*), sum(id) FROM varied WHERE " + condition
		wantPhrases(c.t, c.SQL("SET enable_seqscan = off", "EXPLAIN "+query), "Index")
		if index, heap := c.SQL("SET enable_seqscan = off", query), c.SQL("SET enable_indexscan = off", "SET enable_bitmapscan = off", query); index != heap {
			c.t.Errorf("for %s the index has %s, and the heap %s", condition, index, heap)
		}
	}
	if c.Major >= 14 {
		c.Run("pg_amcheck", "--heapallindexed", "--parent-check", "postgres")
	} else {
		c.SQL("SELECT bt_index_parent_check(c.oid, true) FROM pg_class c JOIN pg_am a ON a.oid = relam WHERE amname = 'btree' AND relkind = 'i'")
	}
}

// addNoise commits about so many MiB that a backup can only halve.
func (c cluster) addNoise(mib int) {
	c.t.Helper()
	c.SQL(fmt.Sprintf("INSERT INTO ledger (filler) SELECT string_agg(md5(random()::text), '') FROM generate_series(1, %d) i, generate_series(1, 30) j GROUP BY i", mib<<10), "VACUUM")
	c.archiveAll()
}

func TestSoakKilledBackupsAndRestores(t *testing.T) {
	forEachMajor(t, func(t *testing.T, major int) {
		c := initCluster(t, pgtest.Options{Major: major})
		c.startSmall()
		w := c.shell()
		oid := c.addTablespace("place", w.path("place"))
		c.addNoise(80)

		victim := w.start(c.backupCommand("--max-rate 20MB" + c.fromFiles()))
		victim.waitFor("a bundle", func() bool { return len(c.bundles()) > 0 })
		victim.end(syscall.SIGKILL)
		c.wantBackups(0)
		var uploaded int64
		for _, info := range c.bundles() {
			uploaded += info.Size()
		}
		resumed := c.take("", "an unfinished backup")
		if whole := c.take("--full"); resumed.StoredBytes > whole.StoredBytes-uploaded*9/10 {
			t.Errorf("after %d of %d bytes were uploaded, %d more were", uploaded, whole.StoredBytes, resumed.StoredBytes)
		}

		for _, mode := range []string{"", c.fromFiles()} {
			w.killAtRandom(c.backupCommand(mode), func() { c.SQL("UPDATE ledger SET n = n + 1 WHERE n % 300 = 0") })
		}
		c.take("")
		want, move := c.fingerprint(), "--tablespace "+oid+"="+w.path("moved")
		restored := c.blank()
		began := time.Now()
		restored.restoreHere(move)
		span, random, interrupted := time.Since(began), rand.New(rand.NewPCG(1, 2)), 0
		for round := 0; interrupted < 6; round++ {
			flags := move
			if round%2 == 0 {
				w.ok("rm -rf moved " + restored.DataDir)
			} else {
				flags += " --delta --backup " + resumed.ID
			}
			victim := w.start(restored.restoreCommand(flags))
			time.Sleep(time.Duration(random.Float64() * float64(span)))
			victim.end(syscall.SIGKILL)
			if _, err := os.Stat(restored.DataDir + "/global/pg_control"); err == nil { // it had not begun, or was done
				span = span * 9 / 10
				restored.Run("pg_verifybackup", restored.DataDir)
				continue
			}
			interrupted++
			restored.wantUnableToStart()
			restored.restoreHere(move)
			restored.Run("pg_verifybackup", restored.DataDir)
			restored.wantFingerprint("a resumed restore", want)
		}
		restored.recovers(c.ledger())
	})
}

func (c cluster) bundles() (found []os.FileInfo) {
	paths, _ := filepath.Glob(c.archive + "/backups/bundles/*")
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			found = append(found, info)
		}
	}
	return found
}
