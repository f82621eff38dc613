package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/wal"
)

const (
	statusOK     = 0
	statusFailed = 1
	// statusAbsent makes a recovering server conclude that the WAL has ended.
	statusAbsent = 1
	// statusAbort makes it stop: the status is above 125, and no shell's word for a signal.
	statusAbort = 200
)

const failsWith1Key = "failsWith1"

// failsWith1 marks a command that is never a restore_command, and so may fail with status 1.
func failsWith1(cmd *cobra.Command) *cobra.Command {
	cmd.Annotations = map[string]string{failsWith1Key: "true"}
	return cmd
}

// failureStatus returns the status with which this command line fails. A line
// that names no known command may be a mistyped restore_command.
func failureStatus(root *cobra.Command, args []string) int {
	if cmd, _, err := root.Find(args); err == nil && cmd.Annotations[failsWith1Key] != "" {
		return statusFailed
	}
	return statusAbort
}

// errReported is a failure whose causes have been printed.
var errReported = errors.New("failed")

// statusError is another program's exit status, to be passed on.
type statusError int

func (s statusError) Error() string { return "exit status " + strconv.Itoa(int(s)) }

// finish reports err and returns the exit status.
func finish(err error, failure int) int {
	if err == nil {
		return statusOK
	}
	if status, ok := errors.AsType[statusError](err); ok {
		return int(status)
	}
	if !errors.Is(err, errReported) {
		printError(err)
	}
	if errors.Is(err, wal.ErrAbsent) {
		return statusAbsent
	}
	return failure
}

// signalTaker is set while a command wants to be asked before a signal ends the
// process, and reports whether it has dealt with it. It is global because signals are.
var signalTaker atomic.Pointer[func(syscall.Signal) bool]

func takeSignals(take func(syscall.Signal) bool) { signalTaker.Store(&take) }

// untilStopped returns a context that the first SIGTERM or SIGINT cancels, in
// place of ending the process. The command then finishes its work and returns as
// usual. A second signal, or any other, still ends the process at once.
func untilStopped(parent context.Context) context.Context {
	ctx, cancel := context.WithCancel(parent)
	takeSignals(func(sig syscall.Signal) bool {
		if ctx.Err() != nil || sig != syscall.SIGTERM && sig != syscall.SIGINT {
			return false
		}
		cancel()
		return true
	})
	return ctx
}

// onHangup makes SIGHUP call reload, even under nohup. It comes after untilStopped.
func onHangup(reload func()) {
	others := *signalTaker.Load()
	takeSignals(func(sig syscall.Signal) bool { return sig == syscall.SIGHUP || others(sig) })
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	go func() {
		for range hangups {
			reload()
		}
	}()
}

// handleSignals removes unfinished output before the process dies of a signal.
func handleSignals(disk *durable.Disk) {
	// A log that nobody reads must not decide the exit status. Ignoring the
	// signal would do that too, but the programs that we start would inherit it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	received := make(chan os.Signal, 1)
	for _, sig := range []os.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT} {
		if !signal.Ignored(sig) { // as under nohup
			signal.Notify(received, sig)
		}
	}
	go func() {
		for {
			sig, _ := (<-received).(syscall.Signal)
			if take := signalTaker.Load(); take == nil || !(*take)(sig) {
				disk.Abandon()
				die(sig)
			}
		}
	}()
}

// die ends the process by sig, or else with the status that a shell gives that death.
func die(sig syscall.Signal) {
	// Go answers SIGQUIT with a stack dump, and process 1 cannot signal itself.
	if sig != syscall.SIGQUIT && os.Getpid() != 1 {
		signal.Reset(sig)
		if syscall.Kill(os.Getpid(), sig) == nil {
			time.Sleep(time.Second) // another thread may be the one to take it
		}
	}
	os.Exit(128 + int(sig))
}
