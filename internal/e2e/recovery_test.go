package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// cluster is a server that archives through pgcinch.
type cluster struct {
	*pgtest.Server
	t       *testing.T
	archive string
}

func initCluster(t *testing.T, opts pgtest.Options) cluster {
	t.Helper()
	c := cluster{pgtest.Init(t, opts), t, pgtest.TempDir(t)}
	c.Configure("archive_mode = on", setting("archive_command", pushCommand(c.archive)), setting("restore_command", fetchCommand(c.archive)))
	return c
}

// startCluster returns a running cluster with pgbench's tables.
func startCluster(t *testing.T, opts pgtest.Options) cluster {
	t.Helper()
	c := initCluster(t, opts)
	c.Start()
	c.Run("pgbench", "--initialize")
	return c
}

// forEachMajor runs in parallel, since these tests mostly wait.
func forEachMajor(t *testing.T, test func(t *testing.T, major int)) {
	t.Parallel()
	pgtest.ForEachMajor(t, func(t *testing.T, major int) {
		t.Parallel()
		test(t, major)
	})
}

func setting(name, value string) string { return name + " = '" + value + "'" }
func pushCommand(archive string) string {
	return pgcinchPath + " wal push --archive " + archive + " %p"
}
func fetchCommand(archive string) string {
	return pgcinchPath + " wal fetch --archive " + archive + " %f %p"
}

func (c cluster) load() { c.Run("pgbench", "--no-vacuum", "--client=4", "--transactions=400") }

// rows returns a digest of every row.
func (c cluster) rows() string {
	var queries []string
	for _, table := range []string{"accounts", "branches", "tellers", "history"} {
		queries = append(queries, fmt.Sprintf("SELECT count(*), md5(string_agg(t::text, '' ORDER BY t::text)) FROM pgbench_%s t", table))
	}
	return c.SQL(queries...)
}

func (c cluster) wantRows(want string) {
	c.t.Helper()
	if got := c.rows(); got != want {
		c.t.Errorf("the rows are\n%s\nwant\n%s", got, want)
	}
}

// archiveAll finishes the current segment, waits until all is archived, and returns that segment's name.
func (c cluster) archiveAll() string {
	c.t.Helper()
	segment := c.SQL("SELECT pg_walfile_name(pg_switch_wal())")
	c.wantArchived(segment)
	return segment
}

func (c cluster) wantArchived(name string) {
	c.t.Helper()
	c.WaitUntil(fmt.Sprintf(`SELECT failed_count > 0 OR EXISTS (SELECT FROM pg_ls_archive_statusdir() WHERE name = '%s.done') FROM pg_stat_archiver`, name))
	if log := c.Log(); c.SQL("SELECT failed_count FROM pg_stat_archiver") != "0" || strings.Contains(log, "plain zstd") {
		c.t.Fatal("a push failed, or fell back to zstd")
	}
}

// backup returns a stopped copy that is set to recover from the archive.
func (c cluster) backup() cluster {
	c.t.Helper()
	b := cluster{c.BaseBackup(), c.t, c.archive}
	b.touch("recovery.signal")
	return b
}

func (c cluster) touch(name string) { pgtest.WriteFile(c.t, filepath.Join(c.DataDir, name), nil) }

// follow starts the cluster as a standby.
func (c cluster) follow(primary cluster) {
	c.t.Helper()
	c.Configure(setting("primary_conninfo", primary.ConnInfo()))
	c.touch("standby.signal")
	c.Start()
	c.catchUpWith(primary)
}

func (c cluster) catchUpWith(primary cluster) {
	c.t.Helper()
	c.WaitUntil(fmt.Sprintf("SELECT pg_last_wal_replay_lsn() >= '%s'", primary.SQL("SELECT pg_current_wal_flush_lsn()")))
}

func (c cluster) recoverAndPromote() {
	c.t.Helper()
	c.Start()
	c.WaitUntil("SELECT NOT pg_is_in_recovery()")
}

// wantAbortAt starts a recovery that must stop, and not promote, at a segment.
func (c cluster) wantAbortAt(segment string, phrases ...string) {
	c.t.Helper()
	logged := len(c.Log())
	c.Launch()
	pgtest.WaitFor(c.t, "recovery to end", func() bool {
		if strings.Contains(c.Log(), "selected new timeline") {
			c.t.Fatal("the server promoted")
		}
		return !c.Running()
	})
	wantPhrases(c.t, c.Log()[logged:], append(phrases, `FATAL:  could not restore file "`+segment)...)
}

// stored returns the paths of the archive's files whose names match a pattern.
func (c cluster) stored(pattern string) []string {
	top, _ := filepath.Glob(filepath.Join(c.archive, pattern+".cinch"))
	nested, _ := filepath.Glob(filepath.Join(c.archive, "0*", pattern+".cinch"))
	return append(top, nested...)
}

func (c cluster) wantStored(patterns ...string) {
	c.t.Helper()
	for _, pattern := range patterns {
		if len(c.stored(pattern)) == 0 {
			c.t.Errorf("no %s among %q", pattern, pgtest.Files(c.t, c.archive))
		}
	}
}

func TestRecoveryToARestorePoint(t *testing.T) {
	forEachMajor(t, func(t *testing.T, major int) {
		primary := startCluster(t, pgtest.Options{Major: major, InitdbArgs: []string{"--data-checksums"}})
		during := primary.Command("pgbench", "--no-vacuum", "--client=4", "--transactions=1500")
		pgtest.Must(t, during.Start())
		restored := primary.backup()
		pgtest.Must(t, during.Wait())
		primary.SQL("UPDATE pgbench_accounts SET abalance = aid % 1000", "VACUUM")

		want := primary.rows()
		primary.SQL("SELECT pg_create_restore_point('before the mistake')", "DELETE FROM pgbench_accounts")
		primary.archiveAll()
		primary.Crash()

		restored.Configure("recovery_target_name = 'before the mistake'", "recovery_target_action = promote")
		restored.recoverAndPromote()
		restored.wantRows(want)
		restored.wantStored("*.backup")
	})
}

func TestRecoveryAcrossTwoPromotions(t *testing.T) {
	forEachMajor(t, func(t *testing.T, major int) {
		primary := startCluster(t, pgtest.Options{Major: major, SegmentMiB: 4})
		oldest := primary.backup()
		for range 2 {
			standby := primary.backup()
			primary.load()
			standby.follow(primary)
			// A promoted standby never archives what its primary had left undone.
			primary.WaitUntil("SELECT NOT EXISTS (SELECT FROM pg_ls_archive_statusdir() WHERE name LIKE '%.ready')")
			primary.Crash() // in mid-segment, so the promotion archives a .partial file
			standby.SQL("SELECT pg_promote()")
			primary = standby
		}
		primary.load()
		want := primary.rows()
		primary.archiveAll()
		primary.Stop()
		primary.wantStored("00000002.history", "00000003.history", "00000001*.partial", "00000002*.partial")

		oldest.recoverAndPromote()
		oldest.wantRows(want)
		if got := oldest.archiveAll(); !strings.HasPrefix(got, "00000004") {
			t.Errorf("it goes on with %s, want timeline 4", got)
		}
	})
}

func TestRecoveryAcrossTheNameWrap(t *testing.T) {
	t.Parallel()
	for segmentMiB, last := range map[int]int{1: 0xFFF, 64: 0x3F} {
		t.Run(fmt.Sprint(segmentMiB, "MiB"), func(t *testing.T) {
			primary := initCluster(t, pgtest.Options{SegmentMiB: segmentMiB})
			primary.Run("pg_resetwal", "--next-wal-file", fmt.Sprintf("0000000100000000%08X", last-2), primary.DataDir)
			primary.Start()
			restored := primary.backup()
			restored.Configure(setting("restore_command", fetchCommand(primary.archive)+" --prefetch 4"))
			primary.Run("pgbench", "--initialize")
			for range 2 {
				primary.load()
				primary.archiveAll()
			}
			primary.wantStored(fmt.Sprintf("0000000100000000%08X", last), "000000010000000100000000")
			wantPhrases(t, primary.shell().ok("pgcinch wal verify; pgcinch wal list"), fmt.Sprintf("of %d MiB", segmentMiB))

			restored.recoverAndPromote()
			restored.wantRows(primary.rows())
		})
	}
}

// Each fault strikes one segment, after the backup is consistent and with no
// recovery target: just where a wrong status would promote the server.
func TestFaultsAbortRecovery(t *testing.T) {
	forEachMajor(t, func(t *testing.T, major int) {
		primary := startCluster(t, pgtest.Options{Major: major, SegmentMiB: 4})
		restored, control := primary.backup(), primary.backup()
		primary.load()
		earlier, rowsEarlier := primary.archiveAll(), primary.rows()
		primary.SQL("UPDATE pgbench_tellers SET tbalance = 7")
		victim, want := primary.archiveAll(), primary.rows()
		primary.Crash()

		good := fetchCommand(primary.archive)
		args := strings.TrimPrefix(good, pgcinchPath)
		path := filepath.Join(primary.archive, storedAs(victim))
		stored := pgtest.ReadFile(t, path)
		flipped := slices.Clone(stored)
		flipped[len(flipped)/2] ^= 1
		for name, fault := range map[string]struct {
			command string
			stored  []byte
		}{
			"flipped bit":      {good, flipped},
			"cut file":         {good, stored[:len(stored)-1]},
			"zeroed file":      {good, make([]byte, len(stored))},
			"another segment":  {good, pgtest.ReadFile(t, filepath.Join(primary.archive, storedAs(earlier)))},
			"missing folder":   {fetchCommand(primary.archive + "/gone"), stored},
			"empty folder":     {fetchCommand(pgtest.TempDir(t)), stored},
			"bad flag":         {good + " --bogus", stored},
			"misspelt command": {strings.Replace(good, "fetch", "get", 1), stored},
			"panic":            {faulty("panic", 3) + args, stored},
			"runtime crash":    {"ulimit -c 0; " + faulty("overflow", 3) + args, stored},
		} {
			pgtest.WriteFile(t, path, fault.stored)
			restored.Configure(setting("restore_command", fmt.Sprintf("if [ %%f = %s ]; then %s; else %s; fi", victim, fault.command, good)))
			t.Log(name)
			restored.wantAbortAt(victim, "consistent recovery state reached")
		}

		// True absence is the end of WAL, which shows what was at stake.
		pgtest.Must(t, os.Remove(path))
		control.Configure("archive_mode = off")
		control.recoverAndPromote()
		control.wantRows(rowsEarlier)

		// An aborted recovery has lost nothing.
		pgtest.WriteFile(t, path, stored)
		restored.Configure(setting("restore_command", good))
		restored.recoverAndPromote()
		restored.wantRows(want)
	})
}

func TestRewindRestoresTargetWAL(t *testing.T) {
	forEachMajor(t, func(t *testing.T, major int) {
		old := startCluster(t, pgtest.Options{Major: major, SegmentMiB: 4, Config: []string{"wal_log_hints = on", "wal_keep_size = 1GB"}})
		old.Configure(setting("restore_command", fetchCommand(old.archive)+" --prefetch 4"))
		promoted := old.backup()
		promoted.recoverAndPromote()
		promoted.load()
		promoted.SQL("CHECKPOINT")
		old.load() // the changes that the rewind undoes
		old.Stop()

		walDir := filepath.Join(old.DataDir, "pg_wal")
		for _, stored := range old.stored("00000001????????????????") {
			pgtest.Must(t, os.RemoveAll(filepath.Join(walDir, strings.TrimSuffix(filepath.Base(stored), ".cinch"))))
		}
		rewind := []string{"--target-pgdata", old.DataDir, "--source-server", promoted.ConnInfo(), "--no-sync"}
		if old.Command("pg_rewind", append(rewind, "--dry-run")...).Run() == nil {
			t.Fatal("the rewind does not need the archive")
		}
		old.Run("pg_rewind", append(rewind, "--restore-target-wal")...)
		if left := strings.Join(pgtest.Files(t, walDir), " "); strings.Contains(left, "pgcinch") {
			t.Errorf("pg_wal holds %s", left)
		}
		old.follow(promoted)
		old.wantRows(promoted.rows())
	})
}

func TestPrimaryAndStandbyShareAnArchive(t *testing.T) {
	t.Parallel()
	primary := startCluster(t, pgtest.Options{SegmentMiB: 1, Config: []string{"wal_keep_size = 1GB"}})
	standby := primary.backup()
	standby.Configure("archive_mode = always")
	standby.follow(primary)
	standby.WaitUntil("SELECT count(*) = 1 FROM pg_stat_wal_receiver WHERE status = 'streaming'")
	primary.load()
	standby.wantArchived(primary.archiveAll())
	if standby.SQL("SELECT archived_count FROM pg_stat_archiver") == "0" {
		t.Error("the standby pushed nothing")
	}
}

func TestAnotherClusterIsRefusedAndItsServerNotices(t *testing.T) {
	t.Parallel()
	owner := startCluster(t, pgtest.Options{})
	owner.archiveAll()
	other := pgtest.Start(t, pgtest.Options{Config: []string{"archive_mode = on", setting("archive_command", pushCommand(owner.archive))}})
	other.SQL("CREATE TABLE t ()", "SELECT pg_switch_wal()")
	other.WaitUntil("SELECT failed_count > 0 AND archived_count = 0 FROM pg_stat_archiver")

	const identifier = "SELECT system_identifier FROM pg_control_system()"
	wantPhrases(t, other.Log(), owner.SQL(identifier), other.SQL(identifier), "exit code 1")
}
