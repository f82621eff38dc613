package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

func TestPushAndFetchTakeSeveralArchives(t *testing.T) {
	t.Parallel()
	w := workspace{t, pgtest.TempDir(t)}
	first, second, third := w.writeFake(1), w.writeFake(2), w.writeFake(3)
	const both = " --archive a --archive b "
	w.want(failure, "mkdir b; pgcinch wal push"+both+first, "archive 1 of 2")
	w.want(success, "pgcinch wal fetch"+both+first+" got && cmp got "+first, "serving a file from another archive")
	w.want(abort, "pgcinch wal fetch"+both+second+" got", "archive 1 of 2")
	w.want(abort, "mkdir a; pgcinch wal fetch"+both+second+" got", "is not an archive")
	w.ok("pgcinch wal push" + both + first + "; cmp a/" + storedAs(first) + " b/" + storedAs(first))
	w.want(absent, "pgcinch wal fetch"+both+second+" got", "nor in any other")
	w.want(abort, "pgcinch wal push --archive b "+third+"; touch -t 202001010000 b/*/*; pgcinch wal fetch"+both+second+" got", "archive 2 of 2", "is missing")
	w.want(abort, "pgcinch wal fetch --archive a --archive '' "+first+" got", "name the archive")
	w.want(failure, "pgcinch wal list"+both, "--archive is given more than once")

	w.write("pgcinch.yaml", []byte("archive: [a, b]\n"))
	w.ok("pgcinch wal push --config pgcinch.yaml " + second + "; cmp a/" + storedAs(second) + " b/" + storedAs(second))
	if list := w.want(success, "pgcinch wal list --config pgcinch.yaml", "using the first", w.path("a")); strings.Contains(list, third) {
		t.Errorf("the second archive was listed:\n%s", list)
	}

	// Only the second archive's prefetcher can get the third segment.
	w.ok("rm a/" + storedAs(second) + "; mkdir -m 700 cache; pgcinch wal fetch --prefetch 2 --cache-dir cache" + both + second + " got")
	pgtest.WaitFor(t, "the prefetcher", func() bool { return w.ok("find cache -size +100 -name '*"+third+"*'") != "" })
	w.ok("pgcinch wal fetch --cache-dir cache" + both + third + " got; cmp got " + third + `; test -z "$(find cache -size +100 -name '*` + third + `*')"`)
}

func TestARecoveryTakesEachSegmentFromTheArchiveThatHasIt(t *testing.T) {
	t.Parallel()
	primary, other := startSmall(t, 0), pgtest.TempDir(t)
	both := primary.archive + " --archive " + other
	primary.Configure(setting("archive_command", pushCommand(both)), setting("restore_command", fetchCommand(both)))
	primary.SQL("SELECT pg_reload_conf()")
	base := primary.backup()
	for _, harm := range []func(string) error{os.Remove, func(path string) error { return os.Truncate(path, 100) }} {
		for _, archive := range []string{primary.archive, other} {
			primary.write(10)
			pgtest.Must(t, harm(filepath.Join(archive, storedAs(primary.archiveAll()))))
		}
	}
	primary.advance()
	base.wantLedger(primary.ledger())
}

func TestAnOpenSegmentIsServedOnlyIfNoArchiveHasItWhole(t *testing.T) {
	t.Parallel()
	primary, other := startSource(t, 0), pgtest.TempDir(t)
	receiver := primary.receive("--synchronous" + withSlot)
	primary.write(1)
	primary.SQL("SELECT pg_switch_wal()")
	primary.write(1)
	primary.waitForReceiver()
	receiver.stop()
	primary.write(1)
	segment := primary.SQL("SELECT pg_walfile_name(pg_switch_wal())")
	w, whole := primary.shell(), filepath.Join(primary.DataDir, "pg_wal", segment)
	fetch := "pgcinch wal fetch --archive " + primary.archive + " --archive " + other + " " + segment + " got"
	w.want(abort, fetch, "is not an archive")
	w.ok("pgcinch wal push --archive " + other + " " + whole + "; " + fetch + "; cmp got " + whole)
	w.want(success, "rm "+other+"/"+storedAs(segment)+"; "+fetch+" && ! cmp -s got "+whole, "from the receiver's spool")
}
