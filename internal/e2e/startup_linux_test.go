package e2e

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/pg/shellcmd"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// Limits under which Go's runtime fails, at different stages of its start.
var tightLimits = []string{"-v 1250000", "-v 500000", "-u 4", "-u 1", "-d 80000", "-d 40000"}

func TestAFetchThatCannotStartAborts(t *testing.T) {
	t.Parallel()
	w := workspace{t, pgtest.TempDir(t)}
	for _, limit := range tightLimits {
		cmd := w.command("exec bash -c 'ulimit " + limit + "; exec pgcinch" + fetch + "'")
		if got := endingOf(t, cmd, cmd.Run()); got >= 0 && got <= 125 {
			t.Errorf("ulimit %s: status %d", limit, got)
		}
	}
}

func TestAnEarlySIGQUITAborts(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 1))
	dir := pgtest.TempDir(t)
	for range 100 {
		cmd := pgtest.Command(pgcinchPath, "wal", "fetch", "--archive", "missing", sampleName, "dest")
		cmd.Dir = dir
		pgtest.Must(t, cmd.Start())
		time.Sleep(time.Duration(random.Int64N(int64(8 * time.Millisecond))))
		pgtest.Must(t, cmd.Process.Signal(syscall.SIGQUIT))
		// A crashing runtime can wait 10 s for a thread that has not started.
		impatience := time.AfterFunc(time.Second, func() { _ = cmd.Process.Kill() })
		if got := endingOf(t, cmd, cmd.Wait()); got >= 0 && got <= 125 {
			t.Fatalf("status %d", got)
		}
		impatience.Stop()
	}
}

func TestNoFailureToStartPromotes(t *testing.T) {
	t.Parallel()
	bash, err := exec.LookPath("bash")
	pgtest.Must(t, err)
	primary := initCluster(t, pgtest.Options{Major: pgtest.Majors(t)[0], SegmentMiB: 1, Config: []string{"shared_buffers = 8MB"}})
	primary.Start()
	primary.SQL("CREATE TABLE t (n int)")
	b := primary.backup()
	for range 30 {
		primary.SQL("INSERT INTO t SELECT generate_series(1, 100)", "SELECT pg_switch_wal()")
	}
	primary.SQL("INSERT INTO t VALUES (0)")
	last := primary.archiveAll()
	primary.Stop()

	guarded := shellcmd.RestoreCommand(pgcinchPath, "wal", "fetch", "--archive", b.archive)
	// attempt starts a recovery that may not have the last segment, and so must never promote.
	attempt := func(command string, meanwhile func(logged int)) {
		t.Helper()
		// The server would fall back on what an earlier attempt has restored.
		workspace{t, b.DataDir}.ok("rm -f pg_wal/0*")
		b.Configure("restore_command = " + shellcmd.QuoteSetting(fmt.Sprintf("ulimit -c 0; [ %%f != %s ] || exit 200; exec %s --posix -c '%s'", last, bash, command)))
		logged := len(b.Log())
		b.Launch()
		meanwhile(logged)
		pgtest.WaitFor(t, "the server to stop", func() bool {
			running := b.Running()
			if log := b.Log(); strings.Contains(log, "redo done") || strings.Contains(log, "could not locate required checkpoint") {
				t.Fatalf("with %s, a failure was taken for the end of WAL", command)
			}
			return !running
		})
	}
	random := rand.New(rand.NewPCG(2, 2))
	for _, command := range []string{"exec " + fetchCommand(b.archive), guarded} {
		for range 6 {
			attempt(command, func(logged int) {
				pgtest.WaitFor(t, "redo to start", func() bool { return !b.Running() || strings.Contains(b.Log()[logged:], "redo starts") })
				time.Sleep(time.Duration(random.Int64N(int64(30 * time.Millisecond))))
				b.Crash()
			})
		}
		for _, limit := range tightLimits {
			if command != guarded || !strings.HasPrefix(limit, "-u") { // bash would retry its fork for 15 s
				attempt("ulimit "+limit+"; "+command, func(int) {})
			}
		}
	}
	attempt(shellcmd.RestoreCommand("/no/such/pgcinch"), func(int) {})

	b.Configure("archive_mode = off", "restore_command = "+shellcmd.QuoteSetting(guarded))
	b.recoverAndPromote()
	if got := b.SQL("SELECT count(*) FROM t"); got != "3001" {
		t.Errorf("%s of 3001 rows were recovered", got)
	}
}

func TestAFastStopDuringAGuardedFetchIsAShutdown(t *testing.T) {
	t.Parallel()
	w := workspace{t, pgtest.TempDir(t)}
	server := pgtest.Start(t, pgtest.Options{Major: pgtest.Majors(t)[0], SegmentMiB: 1})
	server.Stop()
	pgtest.WriteFile(t, server.DataDir+"/recovery.signal", nil)
	server.Configure("restore_command = " + shellcmd.QuoteSetting(shellcmd.RestoreCommand("/bin/sh", "-c", "touch "+w.path("begun")+"; exec sleep 60")))
	logged := len(server.Log())
	server.Launch()
	pgtest.WaitFor(t, "the fetch to begin", func() bool { return len(pgtest.Files(t, w.dir)) > 0 })
	server.Stop()
	if log := server.Log()[logged:]; !strings.Contains(log, "database system is shut down") || strings.Contains(log, "FATAL") {
		t.Errorf("the server logged:\n%s", log)
	}
}
