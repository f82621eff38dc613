package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/backup/verify"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/wal"
)

func newVerify(disk *durable.Disk) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify --archive URL",
		Short: "Read the backups and the WAL as a restore would",
		Long: `Read the backups and the WAL as a restore would.

It decodes each chunk once, however many backups share it, and follows the
records of the WAL that joins the backups. For a damaged object it names the
backups and files that are lost. Any problem makes the status 1.

It marks a damaged backup in the archive, so that expire does not rely on it.`,
		Example: "  pgcinch verify --archive /backups/main\n  pgcinch verify --archive s3://backups/main --identity main.key --share 7",
		Args:    arguments(),
	}
	var config verify.Config
	asJSON, progress := addJSONFlag(cmd), newByteProgress(cmd)
	cmd.Flags().Var((*spanValue)(&config.SkipChecked), "skip-checked", "skip what this host has found sound within this long, such as 30d")
	cmd.Flags().Var(countValue{&config.Share, 1, 10_000}, "share", "read one of `N` shares of the data, and the next on the next run")
	var flags *archiveFlags
	flags = onArchive(cmd, disk, func(ctx context.Context, a *wal.Archive, _ []string) error {
		flags.limitCores()
		progress.log, config.Progress = flags.core.Log, progress.update
		release, err := backup.New(a.Core()).Hold(ctx, "verify")
		if err != nil {
			return err
		}
		defer release()
		report, err := verify.Run(ctx, a, config)
		if progress.end(); err != nil {
			return err
		}
		if err := printReport(report, *asJSON, printVerified); err != nil {
			return err
		}
		return failIfProblems(report.Findings)
	})
	flags.addParallel()
	flags.addCache()
	return cmd
}

func printVerified(w io.Writer, r *verify.Report) {
	fmt.Fprintf(w, "Backups\t%s\n", usableCount(r.Recoveries))
	fmt.Fprintf(w, "Read\t%s (%s) and %s\n", countOf(r.Chunks, "chunk"), byteSize(r.Bytes), countOf(r.WALFiles, "WAL file"))
	if !r.Complete {
		fmt.Fprintln(w, "Skipped\twhat was checked before, or is in another share")
	}
	printTable(w, spanTable(r.Spans))
	printFindings(w, r.Findings)
	for _, d := range r.Damage {
		fmt.Fprintf(w, "\n%s\n", printable(d.Cause))
		for _, c := range d.Costs {
			const shown = 5
			lost := "its manifest, and so every file"
			if c.FileCount > 0 {
				lost = printable(strings.Join(c.Files[:min(len(c.Files), shown)], ", "))
			}
			if c.FileCount > shown {
				lost += " and " + grouped(int64(c.FileCount-shown)) + " more"
			}
			fmt.Fprintf(w, "  costs %s %s\n", c.Backup, lost)
		}
	}
}
