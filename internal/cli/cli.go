// Package cli is pgcinch's command line: flags, output and exit statuses.
package cli

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pgcinch/pgcinch/internal/sys/crash"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/sys/gctune"
)

// Main runs a command line and returns its exit status. It takes over the
// process's signals, so a process calls it once.
func Main(args []string, fsys durable.FS) (status int) {
	crash.BySignal() // PostgreSQL would take Go's status 2 for the end of WAL

	disk := durable.NewDisk(fsys)
	root := newRoot(disk)
	failure := failureStatus(root, args)
	if failure != statusAbort {
		// Death by signal would keep a failed push out of pg_stat_archiver.
		crash.ByStatus()
	}
	handleSignals(disk)
	defer func() {
		if cause := recover(); cause != nil {
			printError(fmt.Errorf("internal error, please report it: %v\n%s", cause, debug.Stack()))
			status = failure
		}
	}()
	return finish(execute(root, args), failure)
}

// Commands returns the tree of commands, for writing their manuals.
func Commands() *cobra.Command { return newRoot(durable.NewDisk(durable.OS{})) }

func newRoot(disk *durable.Disk) *cobra.Command {
	root := newGroup("pgcinch", "Shrink PostgreSQL's backups, WAL, connections and bulk loads",
		failsWith1(perSegment(newCompress(disk))), failsWith1(perSegment(newDecompress(disk))),
		failsWith1(newInspect()), failsWith1(perSegment(newDemo(disk))),
		failsWith1(newExpire(disk)), failsWith1(newPin(disk)), failsWith1(newUnpin(disk)), failsWith1(newDelete(disk)),
		failsWith1(newStatus(disk)), failsWith1(newEvents(disk)), failsWith1(newVerify(disk)),
		failsWith1(newBackup(disk)), failsWith1(newRestore(disk)), failsWith1(newDrill(disk)), failsWith1(newExtract(disk)), failsWith1(newCopy(disk)), newWAL(disk), failsWith1(newUpgrade(disk)), newLink(), newJournal(), failsWith1(newGpfdist()), failsWith1(newVersion()))
	root.Long = root.Short + `.

Every flag has a variable: --archive is PGCINCH_ARCHIVE. The commands that use
an archive also read /etc/pgcinch/pgcinch.yaml, or the file that --config names.`
	root.Example = `  pgcinch demo                          # the main job, on a bundled sample
  pgcinch wal analyze $PGDATA/pg_wal    # what it would save on your database
  pgcinch wal push --help               # how to archive with it`
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(usageError)
	addConfigFlags(root)

	// Cobra's own --version would exit 0 whatever else is on the line.
	showVersion := root.Flags().Bool("version", false, "print the version")
	complain := root.RunE
	root.RunE = func(cmd *cobra.Command, args []string) error {
		if !*showVersion || len(args) > 0 {
			return complain(cmd, args)
		}
		_, err := fmt.Println("pgcinch", version())
		return err
	}
	return root
}

// newGroup returns a command that only holds others. Reaching it is an error,
// where cobra would print help and exit 0.
func newGroup(name, summary string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{
		Use:   name,
		Short: summary,
		Args:  cobra.ArbitraryArgs,
		// The flags of a misspelt command are not the mistake to report.
		FParseErrWhitelist:         cobra.FParseErrWhitelist{UnknownFlags: true},
		SuggestionsMinimumDistance: 2,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return fmt.Errorf("a command is missing\n\n%s", strings.TrimSpace(cmd.UsageString()))
			}
			if near := commandsLike(cmd, args[0]); len(near) > 0 {
				return fmt.Errorf(`unknown command %q; did you mean "%s"?`, args[0], strings.Join(near, `" or "`))
			}
			return usageError(cmd, fmt.Errorf("unknown command %q", args[0]))
		},
	}
	group.InitDefaultHelpFlag()
	group.AddCommand(commands...)
	return group
}

// commandsLike returns what may have been meant: a command whose group was left out, or one of a similar name.
func commandsLike(group *cobra.Command, name string) (near []string) {
	for _, inner := range group.Commands() {
		if found, _, _ := inner.Find([]string{name}); found != inner {
			near = append(near, inner.Name()+" "+name)
		}
	}
	if near == nil {
		return group.SuggestionsFor(name)
	}
	return near
}

// perSegment tunes the heap for a command that usually codes one segment and exits.
func perSegment(cmd *cobra.Command) *cobra.Command {
	cmd.PreRun = func(*cobra.Command, []string) { gctune.Prepare() }
	return cmd
}

// execute runs the command. Help on a line that also names files is a failure:
// status 0 would tell PostgreSQL that they were archived or restored.
func execute(root *cobra.Command, args []string) error {
	var helpErr error
	showHelp := root.HelpFunc()
	root.SetHelpFunc(func(cmd *cobra.Command, args []string) {
		showHelp(cmd, args)
		if cmd.Flags().NArg() > 0 {
			helpErr = fmt.Errorf("only help was shown; nothing was done with %q", cmd.Flags().Args())
		}
	})
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		if err := refuseRepeats(cmd, args); err != nil {
			return err
		}
		if err := applyVariables(cmd); err != nil {
			return err
		}
		return applyConfigFile(cmd)
	}
	root.SetArgs(args)
	return errors.Join(root.Execute(), helpErr)
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
}

// arguments demands exactly the named arguments.
func arguments(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return usageError(cmd, fmt.Errorf("the argument %s is missing", names[len(args)]))
		case len(args) > len(names):
			return usageError(cmd, fmt.Errorf("the argument %q is one too many", args[len(names)]))
		}
		return nil
	}
}

func printError(err error) {
	fmt.Fprintln(os.Stderr, "pgcinch:", advised(err))
}

func newLogger(dst io.Writer, level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(dst, &slog.HandlerOptions{Level: level, ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
		if err, ok := attr.Value.Any().(error); ok {
			return slog.Any(attr.Key, advised(err))
		}
		return attr
	}}))
}
