package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
)

func newWALVerify(disk *durable.Disk) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify --archive URL",
		Short: "Decode every file of an archive, and look for gaps",
		Long: `Decode every file of an archive, and look for gaps along the timelines' histories.

Each damaged or missing file is named, and makes the status 1.`,
		Example: "  pgcinch wal verify --archive /wal\n  pgcinch wal verify --archive s3://backups/wal --identity wal.key",
		Args:    arguments(),
	}
	asJSON, progress := addJSONFlag(cmd), newFileProgress(cmd)
	progress.follow(onArchive(cmd, disk, func(a *archive.Archive, _ []string) error {
		outcome, err := a.Verify()
		progress.end()
		return reportOutcome(outcome, err, *asJSON, "verified")
	}))
	return cmd
}

func newWALConvert(disk *durable.Disk) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "convert --archive URL --codec CODEC",
		Short: "Rewrite an archive with another codec, or encrypt or decrypt it",
		Long: `Rewrite an archive with another codec, or encrypt or decrypt it.

Each new file is checked before the old one is removed. Pushes and fetches can
go on meanwhile, and a run that was killed can simply be repeated.`,
		Example: "  pgcinch wal convert --archive /wal --codec cinch\n  pgcinch wal convert --archive /wal --codec zstd --decrypt --identity wal.key",
		Args:    arguments(),
	}
	asJSON, progress := addJSONFlag(cmd), newFileProgress(cmd)
	decrypt := cmd.Flags().Bool("decrypt", false, "take the encryption off")
	var flags *archiveFlags
	flags = onArchive(cmd, disk, func(a *archive.Archive, _ []string) error {
		if flags.config.Codec == "" {
			return usageError(cmd, errors.New("name the codec with --codec"))
		}
		outcome, err := a.Convert(*decrypt)
		progress.end()
		return reportOutcome(outcome, err, *asJSON, "converted")
	})
	flags.addWriting("")
	progress.follow(flags)
	return cmd
}

func reportOutcome(outcome *archive.Outcome, err error, asJSON bool, done string) error {
	if err != nil {
		return err
	}
	err = printReport(outcome, asJSON, func(w io.Writer, outcome *archive.Outcome) {
		for _, problem := range outcome.Problems {
			fmt.Fprintln(w, problem.File, problem.Cause)
		}
		fmt.Fprintln(w, countOf(outcome.Files, "file"), done)
	})
	if err == nil && len(outcome.Problems) > 0 {
		return errors.New("found " + countOf(int64(len(outcome.Problems)), "problem"))
	}
	return err
}

func newWALPrune(disk *durable.Disk) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prune --archive URL [OLDEST_KEPT]",
		Short: "Remove old WAL from an archive (archive_cleanup_command)",
		Long: `Remove the segments before OLDEST_KEPT, on every timeline. History files stay.

OLDEST_KEPT is the name of a segment, or of a base backup's .backup file.
--older-than keeps what a recovery to any later time needs. Given both, prune
keeps what either would.`,
		Example: `  pgcinch wal prune --archive /wal --older-than 14d --dry-run
  archive_cleanup_command = 'pgcinch wal prune --archive /wal %r'`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			return arguments("OLDEST_KEPT")(cmd, args)
		},
	}
	var keep archive.Retention
	var age time.Duration
	asJSON, progress := addJSONFlag(cmd), newFileProgress(cmd)
	cmd.Flags().Var((*spanValue)(&age), "older-than", "remove only what was stored longer ago than this, such as 14d")
	cmd.Flags().BoolVarP(&keep.DryRun, "dry-run", "n", false, "name the files, and remove nothing")
	cmd.Flags().BoolVarP(&keep.CleanBackupHistory, "clean-backup-history", "b", false, "remove old .backup files too")
	progress.follow(onArchive(cmd, disk, func(a *archive.Archive, args []string) error {
		if len(args) > 0 {
			keep.OldestKept = &args[0]
		}
		if age > 0 {
			keep.Since = time.Now().Add(-age)
		}
		if keep.DryRun && !*asJSON {
			progress.quiet = true
			keep.Each = func(object string) { fmt.Fprintln(os.Stdout, object) }
		}
		pruned, err := a.Prune(keep)
		if progress.end(); err != nil {
			return err
		}
		return printReport(pruned, *asJSON, printPruned)
	}))
	return cmd
}

// printPruned leaves standard output to the names of a dry run.
func printPruned(w io.Writer, pruned *archive.Pruned) {
	if pruned.DryRun {
		fmt.Fprintln(os.Stderr, countOf(pruned.Files, "file"), "would be removed")
	} else {
		fmt.Fprintln(w, countOf(pruned.Files, "file"), "removed")
	}
}
