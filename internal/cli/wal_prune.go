package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/wal"
)

func newWALPrune(disk *durable.Disk) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prune --archive URL [OLDEST_KEPT]",
		Short: "Remove old WAL from an archive (archive_cleanup_command)",
		Long: `Remove the segments before a point, on every timeline. History files stay.

OLDEST_KEPT is the name of a segment, or of a base backup's .backup file.
--keep-backup keeps all that a base backup needs; name each one that you have.
--older-than keeps what was stored since then. Given several, prune keeps what
any of them would. The WAL of the archive's own backups always stays.

The archive does not show which other base backups exist: one of a standby leaves no
.backup file, and one that was thrown away leaves its file. With --older-than
alone, prune keeps the WAL of every backup that has such a file, and refuses if
there is no backup. It names each .backup file whose WAL it removes.`,
		Example: `  pgcinch wal prune --archive /wal --keep-backup /backups/mon --keep-backup /backups/tue --dry-run
  pgcinch wal prune --archive /wal --older-than 14d --trust-backup-files
  archive_cleanup_command = 'pgcinch wal prune --archive /wal %r'`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			return arguments("OLDEST_KEPT")(cmd, args)
		},
	}
	var keep wal.Retention
	var age time.Duration
	set, asJSON, progress := cmd.Flags(), addJSONFlag(cmd), newFileProgress(cmd)
	set.Var((*spanValue)(&age), "older-than", "remove only what was stored longer ago than this, such as 14d")
	backups := set.StringArray("keep-backup", nil, "keep the WAL of the base backup at `PATH`: its folder, backup_label or base.tar; may be repeated")
	trust := set.Bool("trust-backup-files", false, "take each .backup file for a backup that exists, and keep only those that --older-than needs")
	noBackup := set.Bool("no-backup", false, "keep no WAL for any base backup that pgcinch did not take")
	set.BoolVarP(&keep.DryRun, "dry-run", "n", false, "name the files, and remove nothing")
	set.BoolVarP(&keep.CleanBackupHistory, "clean-backup-history", "b", false, "remove old .backup files too")
	progress.follow(onArchive(cmd, disk, func(ctx context.Context, a *wal.Archive, args []string) error {
		switch named := len(*backups) > 0; {
		case *trust && *noBackup, named && (*trust || *noBackup):
			return usageError(cmd, errors.New("give only one of --keep-backup, --trust-backup-files and --no-backup"))
		case *trust:
			keep.Trust = wal.AllExist
		case *noBackup:
			keep.Trust = wal.NoneWanted
		}
		for _, path := range *backups {
			other, err := a.ReadBaseBackup(ctx, path)
			if err != nil {
				return err
			}
			keep.Backups = append(keep.Backups, other)
		}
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
		pruned, err := backup.PruneWAL(ctx, a, keep)
		if progress.end(); err != nil {
			return err
		}
		return printReport(pruned, *asJSON, printPruned)
	}))
	return cmd
}

// printPruned leaves standard output to the names of a dry run.
func printPruned(w io.Writer, pruned *wal.Pruned) {
	if pruned.DryRun {
		fmt.Fprintln(os.Stderr, countOf(pruned.Files, "file"), "would be removed")
	} else {
		fmt.Fprintln(w, countOf(pruned.Files, "file"), "removed")
	}
}
