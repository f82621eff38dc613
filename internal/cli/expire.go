package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/wal"
)

func expireAdvice() []advice {
	return []advice{
		{wal.ErrExpired, "a backup from before the window restores only to its own end: give restore its ID with --backup, and no target and no --standby"},
		{backup.ErrNoneUsable, "take one with pgcinch backup; pgcinch wal prune is for an archive that has only WAL"},
		{backup.ErrPinned, "run pgcinch unpin first"},
		{backup.ErrNoSuchBackup, "pgcinch status lists those that it has"},
	}
}

// maxPeriods is more days than there are in a century.
const maxPeriods = 40_000

func newExpire(disk *durable.Disk) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "expire --archive URL --window TIME",
		Short: "Remove the backups and the WAL that are no longer wanted",
		Long: `Keep every moment in the window recoverable, and remove the rest.

Pinned backups stay too, and those that --daily, --weekly and --monthly choose:
the last of each such period that has one, in UTC. Before the window they keep
only their own WAL, and so restore only to their own end.

It needs no private key, and never removes the last usable backup. While a backup
or a restore is running, on any host, it fails and removes nothing.
After a failure or a kill, run it again.`,
		Example: "  pgcinch expire --archive /backups/main --window 7d --weekly 4 --monthly 12 --dry-run",
		Args:    arguments(),
	}
	var expiry backup.Expiry
	window := time.Duration(0)
	set, asJSON, progress := cmd.Flags(), addJSONFlag(cmd), newFileProgress(cmd)
	set.Var((*spanValue)(&window), "window", "keep every moment of this much time recoverable, such as 7d")
	set.Var(countValue{&expiry.Daily, 0, maxPeriods}, "daily", "also keep the last backup of `N` days")
	set.Var(countValue{&expiry.Weekly, 0, maxPeriods}, "weekly", "also keep the last backup of `N` weeks")
	set.Var(countValue{&expiry.Monthly, 0, maxPeriods}, "monthly", "also keep the last backup of `N` months")
	others := set.StringArray("keep-backup", nil, "keep the WAL after another tool's base backup at `PATH`; may be repeated")
	set.BoolVarP(&expiry.DryRun, "dry-run", "n", false, "give the reason for each backup, and remove nothing")
	progress.follow(onArchive(cmd, disk, func(ctx context.Context, a *wal.Archive, _ []string) error {
		if window == 0 && !isGiven(set.Lookup("window")) {
			return usageError(cmd, errors.New("say how much time is to stay recoverable with --window, such as 7d"))
		}
		for _, path := range *others {
			other, err := a.ReadBaseBackup(ctx, path)
			if err != nil {
				return err
			}
			expiry.Others = append(expiry.Others, other)
		}
		expiry.Since = time.Now().Add(-window)
		expired, err := backup.Expire(ctx, a, expiry)
		if progress.end(); err != nil {
			return err
		}
		return printReport(expired, *asJSON, printExpired)
	}))
	return cmd
}

func newDelete(disk *durable.Disk) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete --archive URL ID",
		Short: "Remove one backup",
		Long: `Remove one backup, and what only it uses. Every other still restores.

It refuses a pinned backup, and one that recovers further than any other that
is usable. The WAL is left to expire.`,
		Example: "  pgcinch delete --archive /backups/main 20260301T020000Z-1a2b",
		Args:    arguments("ID"),
	}
	asJSON, dryRun := addJSONFlag(cmd), cmd.Flags().BoolP("dry-run", "n", false, "say what would go, and remove nothing")
	onBackup(cmd, disk, func(ctx context.Context, a *wal.Archive, id manifest.ID) error {
		deleted, err := backup.Delete(ctx, a, id, *dryRun)
		if err != nil {
			return err
		}
		return printReport(deleted, *asJSON, printExpired)
	})
	return cmd
}

// onBackup is onArchive for a command whose argument is a backup's ID.
func onBackup(cmd *cobra.Command, disk *durable.Disk, run func(context.Context, *wal.Archive, manifest.ID) error) {
	onArchive(cmd, disk, func(ctx context.Context, a *wal.Archive, args []string) error {
		id, err := manifest.ParseID(args[0])
		if err != nil {
			return usageError(cmd, err)
		}
		return run(ctx, a, id)
	})
}

func printExpired(w io.Writer, e *backup.Expired) {
	var gone int64
	for _, b := range e.Backups {
		fate, reasons := "keep", strings.Join(b.Reasons, "; ")
		if !b.Kept {
			fate, gone = "remove", gone+1
		}
		if b.OwnWALOnly {
			reasons += " (with only its own WAL)"
		}
		if !b.Usable {
			reasons += " (unusable: a part of it, or of its WAL, is missing or damaged)"
		}
		fmt.Fprintf(w, "%s\t%s\ttimeline %d\t%s\n", fate, b.ID, b.Timeline, reasons)
	}
	did := "Removed"
	if e.DryRun {
		did = "Would remove"
	}
	fmt.Fprintf(w, "\n%s %s, %s of their data, and %s.\n", did, countOf(gone, "backup"), byteSize(e.Bytes), countOf(e.WALFiles, "WAL file"))
}
