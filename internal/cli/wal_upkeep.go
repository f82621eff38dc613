package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/wal"
)

func newWALVerify(disk *durable.Disk) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify --archive URL",
		Short: "Decode every file of an archive, and look for gaps",
		Long: `Decode every file of an archive, and look for what a recovery would need and not find.

Each damaged or missing file is named, and makes the status 1. So does a base
backup whose WAL is missing, and a stray timeline that a recovery would follow.`,
		Example: "  pgcinch wal verify --archive /wal\n  pgcinch wal verify --archive s3://backups/wal --identity wal.key",
		Args:    arguments(),
	}
	asJSON, progress := addJSONFlag(cmd), newFileProgress(cmd)
	progress.follow(onArchive(cmd, disk, func(ctx context.Context, a *wal.Archive, _ []string) error {
		outcome, err := a.Verify(ctx)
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
go on meanwhile, and a run that was killed can simply be repeated. Packs become
single segments again.`,
		Example: "  pgcinch wal convert --archive /wal --codec cinch\n  pgcinch wal convert --archive /wal --codec zstd --decrypt --identity wal.key",
		Args:    arguments(),
	}
	asJSON, progress := addJSONFlag(cmd), newFileProgress(cmd)
	decrypt := cmd.Flags().Bool("decrypt", false, "take the encryption off")
	var flags *archiveFlags
	flags = onArchive(cmd, disk, func(ctx context.Context, a *wal.Archive, _ []string) error {
		if flags.config.Codec == "" {
			return usageError(cmd, errors.New("name the codec with --codec"))
		}
		outcome, err := a.Convert(ctx, *decrypt)
		progress.end()
		return reportOutcome(outcome, err, *asJSON, "converted")
	})
	flags.addWriting("")
	progress.follow(flags)
	return cmd
}

func reportOutcome(outcome *wal.Outcome, err error, asJSON bool, done string) error {
	if err != nil {
		return err
	}
	err = printReport(outcome, asJSON, func(w io.Writer, outcome *wal.Outcome) {
		for _, problem := range outcome.Problems {
			fmt.Fprintln(w, problem.File, problem.Cause)
		}
		for _, warning := range outcome.Warnings {
			fmt.Fprintln(os.Stderr, "pgcinch: warning:", warning)
		}
		fmt.Fprintln(w, countOf(outcome.Files, "file"), done)
	})
	if err == nil && len(outcome.Problems) > 0 {
		return errors.New("found " + countOf(int64(len(outcome.Problems)), "problem"))
	}
	return err
}
