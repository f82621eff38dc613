package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/backup/mirror"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/wal"
)

func copyAdvice() []advice {
	return []advice{
		{archive.ErrRekeyed, "give its public key with --recipient"},
		{wal.ErrOlderLayout, "install this release wherever it is used, and run pgcinch upgrade on it"},
		{mirror.ErrNeedsIdentity, "name the private key's file with --identity, or leave --recipient out to keep the keys"},
	}
}

func newCopy(disk *durable.Disk) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "copy --archive URL --to URL",
		Short: "Bring another archive up to date",
		Long: `Bring another archive up to date, with the WAL and the backups that it lacks.

The destination can be restored from at every moment. Nothing is ever removed,
and what the destination has expired is not copied again.

Files are copied as they are, which needs no key. With --recipient they are
encrypted anew, which is how keys are rotated.`,
		Example: `  pgcinch copy --archive /backups/main --to s3://offsite/main --follow
  pgcinch copy --archive /backups/main --identity old.key --to /backups/new --recipient age1...`,
		Args: arguments(),
	}
	set, asJSON, interval, metrics := cmd.Flags(), addJSONFlag(cmd), mirror.DefaultInterval, ""
	place := set.String("to", "", "the `URL` of the archive to copy to")
	follow := set.Bool("follow", false, "keep copying, until SIGTERM or SIGINT")
	set.Var((*spanValue)(&interval), "interval", "with --follow, pause this long between rounds")
	addMetricsFlag(set, &metrics)
	var flags *archiveFlags
	flags = onArchive(cmd, disk, func(ctx context.Context, from *wal.Archive, _ []string) error {
		switch {
		case *place == "":
			return usageError(cmd, errors.New("name the archive to copy to with --to"))
		case interval == 0:
			return usageError(cmd, errors.New("--interval must be above zero"))
		case !*follow && set.Changed("metrics"):
			return usageError(cmd, errors.New("--metrics needs --follow"))
		}
		to, err := flags.openAt(ctx, *place)
		if err != nil {
			return err
		}
		defer to.Store.Close()
		flags.limitCores()
		m := mirror.New(from, wal.New(to, flags.config))
		if *follow {
			return m.Follow(untilStopped(ctx), interval, metrics)
		}
		result, err := m.Round(ctx)
		if err == nil {
			err = printReport(result, *asJSON, printCopied)
		}
		if err == nil && len(result.Problems) > 0 {
			err = fmt.Errorf("the copy has %s; put good files in their place, and copy again", countOf(int64(len(result.Problems)), "problem"))
		}
		return err
	})
	flags.addWriting(archive.Cinch)
	flags.addParallel()
	flags.addCache()
	set.Lookup("codec").Usage = "with --recipient, " + set.Lookup("codec").Usage
	return cmd
}

func printCopied(w io.Writer, r *mirror.Result) {
	fmt.Fprintf(w, "Copied %s and %s.\n", countOf(r.WALFiles, "WAL file"), countOf(int64(len(r.Backups)), "backup"))
	if r.Unchecked > 0 {
		fmt.Fprintf(w, "No private key opened %s of them, so their content is not checked.\n", grouped(r.Unchecked))
	}
	for _, problem := range r.Problems {
		fmt.Fprintln(w, printable(problem))
	}
}
