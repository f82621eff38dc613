package e2e

import (
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/pgcinch/pgcinch/internal/cli"
	"github.com/pgcinch/pgcinch/internal/testutil/faultfs"
	"github.com/pgcinch/pgcinch/internal/testutil/pgtest"
)

// With this variable set to "KIND STEP", the test binary is pgcinch, but meets a
// fault before its STEPth change to the disk. The product has no such switch.
const faultVariable = "E2E_FAULT"

// faulty returns a command line that stands for `pgcinch`.
func faulty(kind string, step int) string {
	return fmt.Sprintf(`exec env %s="%s %d" %s`, faultVariable, kind, step, faultyPath)
}

var signals = map[string]syscall.Signal{
	"KILL": syscall.SIGKILL, "TERM": syscall.SIGTERM, "INT": syscall.SIGINT, "HUP": syscall.SIGHUP, "QUIT": syscall.SIGQUIT,
}

func runWithFault(fault string) int {
	var kind string
	var step int64
	if _, err := fmt.Sscan(fault, &kind, &step); err != nil {
		panic(err)
	}
	var calls atomic.Int64
	return cli.Main(os.Args[1:], &faultfs.FS{Fault: func(faultfs.Op, string) error {
		if calls.Add(1) != step {
			return nil
		}
		switch kind {
		case "full":
			return syscall.ENOSPC
		case "panic":
			panic("injected")
		case "stray-panic":
			go panic("injected")
		case "overflow":
			debug.SetMaxStack(1 << 16)
			fmt.Println(recurse(1))
		default:
			_ = syscall.Kill(os.Getpid(), signals[kind])
		}
		time.Sleep(time.Minute) // for the fault to end the process
		return nil
	}})
}

func recurse(depth int) int {
	if depth == 0 {
		return 0
	}
	return recurse(depth+1) + 1
}

const (
	push  = " wal push --archive archive $SEG"
	fetch = " wal fetch --archive archive $SEG out/dest"
)

// withArchive returns a workspace whose archive holds the sample, and which has an empty folder out.
func withArchive(t *testing.T) workspace {
	t.Helper()
	w := newWorkspace(t)
	w.ok("mkdir archive out; pgcinch" + push)
	return w
}

// killAtEachStep kills a command at its first step, its second and so on, until it gets through.
func (w workspace) killAtEachStep(args string, afterKill func()) {
	w.t.Helper()
	for step := 1; ; step++ {
		cmd := w.command(faulty("KILL", step) + args)
		switch got := endingOf(w.t, cmd, cmd.Run()); {
		case got == killedBy(syscall.SIGKILL):
			afterKill()
		case got == success && step > 4:
			return
		default:
			w.t.Fatalf("step %d ended with %d", step, got)
		}
	}
}

func TestKilledPushLeavesNoPartialFileAndCanBeRepeated(t *testing.T) {
	w := newWorkspace(t)
	w.ok("mkdir archive out")
	w.killAtEachStep(push, func() {
		w.ok("if [ -e archive/$STORED ]; then pgcinch" + fetch + "; cmp $SEG out/dest; rm out/dest; fi")
		w.ok("pgcinch" + push + "; pgcinch" + fetch + "; cmp $SEG out/dest; rm -r archive out; mkdir archive out")
	})
}

func TestKilledFetchLeavesNoPartialDestination(t *testing.T) {
	w := withArchive(t)
	w.killAtEachStep(fetch, func() { w.ok("if [ -e out/dest ]; then cmp $SEG out/dest; rm out/dest; fi") })
	w.ok("cmp $SEG out/dest")
}

func TestSignalsLeaveNoOutput(t *testing.T) {
	w := withArchive(t)
	for _, args := range []string{fetch, " compress -o out/dest $SEG", " decompress -o out/dest archive/$STORED"} {
		for kind, want := range map[string]ending{
			"TERM": killedBy(syscall.SIGTERM), "INT": killedBy(syscall.SIGINT), "HUP": killedBy(syscall.SIGHUP), "QUIT": 131,
		} {
			if signal.Ignored(signals[kind]) { // as in a background job, and so in our children too
				continue
			}
			w.want(want, faulty(kind, 3)+args)
			w.wantFiles("out", "")
		}
	}
}

func TestFaultsInFetchAbortRecovery(t *testing.T) {
	for kind, want := range map[string]ending{
		"full": abort, "panic": abort, "stray-panic": killedBy(syscall.SIGABRT), "overflow": killedBy(syscall.SIGABRT),
	} {
		t.Run(kind, func(t *testing.T) {
			w := withArchive(t)
			w.want(want, "export GOTRACEBACK=none; "+faulty(kind, 3)+fetch)
			w.ok("test ! -e out/dest")
			if want == abort {
				w.wantFiles("out", "")
			}
		})
	}
}

// PostgreSQL counts only statuses up to 125 as failed attempts.
func TestFaultsInPushAreOrdinaryFailures(t *testing.T) {
	for kind, want := range map[string]ending{"full": failure, "panic": failure, "stray-panic": 2, "overflow": 2} {
		w := newWorkspace(t)
		w.want(want, "mkdir archive; unset GOTRACEBACK; "+faulty(kind, 3)+push)
	}
}

func TestRacingFirstPushesOfTwoClusters(t *testing.T) {
	w := newWorkspace(t)
	names := []string{"000000010000000000000001", "000000010000000000000002"}
	for i, name := range names {
		w.write(name, pgtest.FakeSegment{SystemID: uint64(100 + i), LSN: uint64(i+1) << 20, Size: 1 << 20}.Bytes())
	}
	for range 20 {
		// Two processes for each cluster: both of one must win, and both of the other lose.
		winners := strings.Fields(w.ok(fmt.Sprintf(
			`rm -rf archive; mkdir archive; for f in %[1]s %[2]s %[1]s %[2]s; do pgcinch wal push --archive archive $f && echo $f & done; wait`,
			names[0], names[1])))
		if len(winners) != 2 || winners[0] != winners[1] {
			t.Fatalf("these pushes succeeded: %q", winners)
		}
		w.wantFiles("archive", storedAs(winners[0])+" pgcinch.archive pgcinch.cluster")
	}
}

func TestRacingPushesOfOneNameWithDifferentContent(t *testing.T) {
	const name = "000000010000000000000001"
	w := newWorkspace(t)
	w.ok("mkdir 0 1 2")
	for seed := range byte(3) {
		w.write(fmt.Sprint(seed, "/", name), pgtest.FakeSegment{LSN: 1 << 20, Size: 1 << 20, Seed: seed}.Bytes())
	}
	for range 20 {
		winners := strings.Fields(w.ok(
			`rm -rf archive; mkdir archive; for f in ?/0*; do pgcinch wal push --archive archive $f && echo $f & done; wait`))
		if len(winners) != 1 {
			t.Fatalf("these pushes succeeded: %q", winners)
		}
		w.ok("pgcinch wal fetch --archive archive " + name + " dest; cmp dest " + winners[0])
	}
}
