package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/pg/shellcmd"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/sys/gctune"
	"github.com/pgcinch/pgcinch/internal/wal"
)

func newWAL(disk *durable.Disk) *cobra.Command {
	return newGroup("wal", "Keep a WAL archive",
		failsWith1(newPush(disk)), newFetch(disk), failsWith1(newWALReceive(disk)),
		failsWith1(newWALAnalyze(disk)),
		failsWith1(newWALList(disk)), failsWith1(newWALVerify(disk)), failsWith1(newWALPrune(disk)), failsWith1(newWALConvert(disk)),
		failsWith1(newWALPack(disk)))
}

func newPush(disk *durable.Disk) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "push --archive URL PATH",
		Short: "Store a WAL file in an archive (archive_command)",
		Long: `Store a WAL file in an archive.

Status 0 means that the copy is durable, and has been decoded and compared with
PATH. A stored file is never replaced. Failures have status 1.

Segments that the server has marked ready after PATH are stored along with it,
so that their own pushes return at once.

With several archives it tries each, and succeeds only if all have the file.`,
		Example: "  archive_command = 'pgcinch wal push --archive /wal %p'",
		Args:    arguments("PATH"),
	}
	flags := onArchives(cmd, disk, func(ctx context.Context, all wal.Several, args []string) error { return all.Push(ctx, args[0]) })
	flags.addWriting(archive.Cinch)
	flags.addParallel()
	flags.addCache()
	flags.core.BeforeCoding = gctune.Prepare
	return cmd
}

func newFetch(disk *durable.Disk) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fetch --archive URL NAME DEST",
		Short: "Restore a WAL file from an archive (restore_command)",
		Long: `Restore a WAL file from an archive.

Status 0 means that DEST is whole and checked. Status 1 means that the archive
surely lacks NAME. Failures have status 200, which makes PostgreSQL abort
recovery instead of ending it early. A gap in the archive is a failure, and so
is the archive of another cluster than the data directory's.

When segments are fetched in order, a process in the background gets the next
ones ready. It ends as soon as it has them, unless they are in a pack.

With several archives it goes on to the next after any failure. Status 1 then
means that each of them surely lacks NAME.`,
		Example: "  restore_command = " + shellcmd.QuoteSetting(shellcmd.RestoreCommand("pgcinch", "wal", "fetch", "--archive", "/wal")),
		Args:    arguments("NAME", "DEST"),
	}
	prefetchFrom := cmd.Flags().Uint(prefetcherFlag, 0, "")
	cmd.Flags().Lookup(prefetcherFlag).Hidden = true
	options := wal.FetchOptions{Prefetch: wal.AutoPrefetch}
	flags := onArchives(cmd, disk, func(ctx context.Context, all wal.Several, args []string) error {
		if *prefetchFrom > 0 {
			return runPrefetcher(ctx, all, *prefetchFrom, args[1])
		}
		for i := range all {
			all[i].Detach = func(lock *os.File) error { return startPrefetcher(i+1, lock) }
		}
		return all.Fetch(ctx, args[0], args[1], options)
	})
	flags.addParallel()
	flags.addCache()
	flags.core.BeforeCoding = gctune.Prepare
	cmd.Flags().Var(countValue{&options.Prefetch, 0, wal.MaxPrefetch}, "prefetch",
		"keep the next `N` segments ready; 16 unless set")
	cmd.Flags().StringVar(&options.Spool, "spool", "",
		"serve the open segment from the receiver's spool in `DIR`, or none; unless set, from where the receiver keeps it")
	cmd.Flags().BoolVar(&options.StopAtGap, "stop-at-gap", false, "let a recovery end at a missing file, and lose the commits after it")
	return cmd
}
