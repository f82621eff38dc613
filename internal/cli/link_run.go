package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/pgcinch/pgcinch/internal/link"
)

// The statuses with which a shell reports a program that it cannot start.
const (
	statusCannotRun = 126
	statusNotFound  = 127
)

func newLinkRun() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run (--server ADDR --key-file FILE | --exec COMMAND) [flags] -- PROGRAM [ARG...]",
		Short: "Run one program through a client end of its own",
		Long: `Run one program through a client end of its own.

PGHOST and PGPORT lead the program to the link, so give it no host or port.
The exit status is the program's.`,
		Example: `  pgcinch link run --server db.example.com:6543 --key-file link.key -- psql shop
  pgcinch link run --exec 'ssh dbhost pgcinch link server --stdio --upstream /run/postgresql' -- pg_dump shop`,
	}
	cmd.Flags().SetInterspersed(false)
	flags := newClientFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return usageError(cmd, errors.New("the program is missing"))
		}
		o, err := flags.options(cmd, true)
		if err != nil {
			return err
		}
		o.Drain = 5 * time.Second // the program has closed its connections, and they end at once
		client, err := link.NewClient(o)
		if err != nil {
			return err
		}
		program := exec.Command(args[0], args[1:]...)
		program.Stdin, program.Stdout, program.Stderr = os.Stdin, os.Stdout, os.Stderr
		if err := client.Run(program, signalsForProgram()); err != nil {
			printError(err)
			if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
				return statusError(statusNotFound)
			}
			return statusError(statusCannotRun)
		}
		if !flags.quiet {
			printSaving(client.Totals())
		}
		if status, _ := program.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
			return statusError(128 + int(status.Signal()))
		}
		return statusError(program.ProcessState.ExitCode())
	}
	return cmd
}

// signalsForProgram keeps signals from ending this process, and returns those that the program has not had itself.
func signalsForProgram() <-chan os.Signal {
	signals := make(chan os.Signal, 8)
	takeSignals(func(sig syscall.Signal) bool {
		if typed := sig == syscall.SIGINT || sig == syscall.SIGQUIT; !typed || !inForeground() {
			signals <- sig
		}
		return true
	})
	return signals
}

// inForeground reports whether a terminal sends its signals to this process's group.
func inForeground() bool {
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer terminal.Close()
	group, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && group == syscall.Getpgrp()
}

func printSaving(connections, plain, wire uint64) {
	switch saved := int64(plain) - int64(wire); {
	case connections == 0:
		fmt.Fprintln(os.Stderr, "pgcinch: the program made no connection through the link; a host or port of its own overrides PGHOST")
	case wire == 0:
	case saved < 0:
		fmt.Fprintf(os.Stderr, "pgcinch: saved no bytes: %s took %s on the link, too few to pay for its handshake\n", grouped(int64(plain)), grouped(int64(wire)))
	default:
		fmt.Fprintf(os.Stderr, "pgcinch: saved %s bytes: %s took %s on the link, %.1f times fewer\n",
			grouped(saved), grouped(int64(plain)), grouped(int64(wire)), ratio(int64(plain), int64(wire)))
	}
}
