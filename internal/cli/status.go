package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/pgcinch/pgcinch/internal/backup/status"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/wal"
)

func newStatus(disk *durable.Disk) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status --archive URL",
		Short: "Show what can be restored, and to when",
		Long: `Show what can be restored, and to when.

It lists the backups, the timelines and the spans of time that can be recovered.
A hole, an unusable backup, a pack that is cut short, a stray timeline, a failed
drill or an age beyond its limit makes the status 1, except with --prometheus.

It goes by names and summaries, and needs no private key. To find damage inside
the files, run verify.`,
		Example: "  pgcinch status --archive /backups/main\n  pgcinch status --archive s3://backups/main --max-backup-age 26h --max-wal-age 15m",
		Args:    arguments(),
	}
	var limits status.Limits
	set, asJSON := cmd.Flags(), addJSONFlag(cmd)
	set.Var((*spanValue)(&limits.BackupAge), "max-backup-age", "fail if the last usable backup is older")
	set.Var((*spanValue)(&limits.WALAge), "max-wal-age", "fail if no WAL has been archived for this long")
	set.Var((*spanValue)(&limits.DrillAge), "max-drill-age", "fail if the last drill is older")
	asMetrics := set.Bool("prometheus", false, "print metrics, for a textfile collector")
	page := set.String("html", "", "also write the report to `FILE`, as a page with charts")
	onArchive(cmd, disk, func(ctx context.Context, a *wal.Archive, _ []string) error {
		switch {
		case *asJSON && *asMetrics:
			return usageError(cmd, errors.New("give only one of --json and --prometheus"))
		case *page != "" && mayHoldWAL(*page, nil):
			return usageError(cmd, fmt.Errorf("--html would overwrite %s; give it the name of the page to write", *page))
		}
		report, err := status.Read(ctx, a, limits)
		if err != nil {
			return err
		}
		if *asMetrics {
			_, err = os.Stdout.WriteString(statusMetrics(report))
		} else {
			err = printReport(report, *asJSON, printStatus)
		}
		if err == nil && *page != "" {
			err = os.WriteFile(*page, statusPage(report), 0o666)
		}
		// A collector's file must be replaced most of all when there are problems.
		if err != nil || *asMetrics {
			return err
		}
		return failIfProblems(report.Findings)
	})
	return cmd
}

func failIfProblems(f status.Findings) error {
	if f.OK {
		return nil
	}
	return fmt.Errorf("found %s; the first: %s", countOf(int64(len(f.Problems)), "problem"), printable(f.Problems[0].Text))
}
