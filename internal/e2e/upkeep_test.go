package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func fakeName(number int) string { return fmt.Sprintf("0000000100000000%08X", number) }

// writeFake writes a 1 MiB segment of the cluster with system identifier 1, and returns its name.
func (w workspace) writeFake(number int) string {
	w.write(fakeName(number), pgtest.FakeSegment{SystemID: 1, LSN: uint64(number) << 20, Size: 1 << 20, Seed: byte(number)}.Bytes())
	return fakeName(number)
}

// withBacklog returns a workspace that is like a pg_wal with segments waiting, and has an empty archive.
func withBacklog(t *testing.T, segments int) workspace {
	t.Helper()
	w := withVariables(t, "PGCINCH_ARCHIVE=archive")
	w.ok("mkdir archive archive_status")
	for number := 1; number <= segments; number++ {
		w.write("archive_status/"+w.writeFake(number)+".ready", nil)
	}
	return w
}

const (
	pushAll  = "for f in 0*; do pgcinch wal push $f; done"
	fetchAll = "for f in 0*; do pgcinch wal fetch $f got; cmp $f got; done"
)

// killAtRandom kills a command within the time that it takes, which it first measures.
func (w workspace) killAtRandom(command string, afterEach func()) {
	began := time.Now()
	w.ok(command)
	span, random := time.Since(began), rand.New(rand.NewPCG(1, 2))
	killed := 0
	for range 6 {
		afterEach()
		victim := w.start(command)
		time.Sleep(time.Duration(random.Float64() * float64(span)))
		if victim.end(syscall.SIGKILL); endingOf(w.t, victim.cmd, nil) == killedBy(syscall.SIGKILL) {
			killed++
		} else {
			span /= 2 // the machine was busier when it was measured
		}
	}
	afterEach()
	if killed == 0 {
		w.t.Errorf("%s always ended before it could be killed", command)
	}
}

func TestKilledDrainOfABacklog(t *testing.T) {
	t.Parallel()
	w := withBacklog(t, 8)
	w.killAtRandom("pgcinch wal push "+fakeName(1), func() {
		w.ok(pushAll)
		wantPhrases(t, w.ok("pgcinch wal verify; rm -r archive; mkdir archive"), "8 files verified")
	})
}

func TestKilledConvert(t *testing.T) {
	t.Parallel()
	w := withBacklog(t, 6)
	w.ok(pushAll)
	w.killAtRandom("pgcinch wal convert --codec zstd", func() {
		w.ok(fetchAll + "; pgcinch wal convert --codec cinch")
		wantPhrases(t, w.ok("pgcinch wal list"), " 6 cinch\n")
	})

	w = withBacklog(t, 1)
	w.ok(pushAll)
	w.killAtEachStep(" wal convert --codec lz4", func() { w.ok(fetchAll + "; pgcinch wal convert --codec cinch") })
}

func TestConvertBesidePushesAndFetches(t *testing.T) {
	t.Parallel()
	w := withBacklog(t, 16)
	w.ok("pgcinch wal push -j 1 " + fakeName(1))
	converter := w.start(`sh -ec 'until [ -e stop ]; do for c in lz4 none cinch zstd; do pgcinch wal convert --codec $c >&2; done; done'`)
	w.ok("export PGCINCH_PARALLEL=1; " + pushAll + "; " + fetchAll + "; " + pushAll + "; touch stop")
	converter.wantEnding(success)
	wantPhrases(t, w.ok("pgcinch wal convert --codec gzip; pgcinch wal verify; pgcinch wal list"), "16 files verified", " 16 gzip\n")
}

func TestReportsOfListVerifyAndPrune(t *testing.T) {
	t.Parallel()
	pgtest.Need(t, "zstd")
	w := withBacklog(t, 5)
	w.ok("pgcinch wal push --codec zstd " + fakeName(1) + "; for f in 0*; do zstd -dc archive/$f.zst | cmp - $f; done")
	w.ok("rm archive/" + fakeName(3) + ".zst; echo >>archive/" + fakeName(5) + ".zst")
	wantPhrases(t, w.want(failure, "pgcinch wal verify", "found 2 problems"), fakeName(3)+" is missing", fakeName(5)+".zst cannot be restored", "3 files verified")
	wantPhrases(t, w.ok("pgcinch wal list"), fakeName(1)+"  "+fakeName(2), "after a gap", "4,194,304", "times smaller")
	var report struct {
		Segments int
		Problems []struct{ File string }
	}
	pgtest.Must(t, json.Unmarshal([]byte(w.ok("pgcinch wal list --json")), &report))
	pgtest.Must(t, json.Unmarshal([]byte(w.want(failure, "pgcinch wal verify --json")), &report))
	if report.Segments != 4 || len(report.Problems) != 2 {
		t.Errorf("the reports hold %+v", report)
	}

	if got := w.want(success, "pgcinch wal prune --dry-run "+fakeName(2), "1 file would be removed"); got != fakeName(1)+".zst\n" {
		t.Errorf("the dry run names %q", got)
	}
	for flags, phrase := range map[string]string{
		"prune": "--older-than", "prune --older-than 1d": "--no-backup", "prune --keep-backup archive": "no backup_label",
		"prune --no-backup --trust-backup-files --older-than 1d": "only one of", `prune ""`: "is not the name", "prune --older-than 7": "with its unit", "prune a b": "one too many",
		"convert": "name the codec", "convert --codec xz": "unknown codec", "verify -j 0": "from 1 to 64",
	} {
		w.want(failure, "pgcinch wal "+flags, phrase)
	}
	wantPhrases(t, w.ok("export PGCINCH_NO_BACKUP=1; pgcinch wal prune --older-than 1d; touch -t 200001010000 archive/*[12].zst; pgcinch wal prune --older-than 1d"), "0 files removed\n2 files removed")
}

func TestPruneAsArchiveCleanupCommand(t *testing.T) {
	t.Parallel()
	primary := startSource(t, 0, "archive_mode = on")
	primary.SQL("ALTER SYSTEM SET "+setting("archive_command", pushCommand(primary.archive)), "SELECT pg_reload_conf()")
	standby := primary.backup()
	standby.Configure(setting("archive_cleanup_command", pgcinchPath+" wal prune --archive "+primary.archive+" %r"))
	standby.touch("standby.signal")
	primary.write(3000)
	primary.SQL("CHECKPOINT")
	kept := primary.SQL("SELECT redo_wal_file FROM pg_control_checkpoint()")
	primary.write(1)
	primary.archiveAll()
	standby.Start()
	pgtest.WaitFor(t, "the archive to start at "+kept, func() bool {
		standby.SQL("CHECKPOINT")
		return strings.Contains(primary.shell().ok("pgcinch wal list --json"), `"first": "`+kept)
	})
	primary.wantStored("*.backup")
}
