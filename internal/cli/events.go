package cli

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/cli/times"
	"github.com/pgcinch/pgcinch/internal/pg/sqlname"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/wal"
	"github.com/pgcinch/pgcinch/internal/wal/events"
)

func newEvents(disk *durable.Disk) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "events --archive URL",
		Short: "Find when a table was dropped, truncated or emptied",
		Long: `Find when a table was dropped, truncated or emptied.

It lists committed drops of tables, schemas and databases, truncations, and
transactions that deleted or updated many rows, beside restore points and
promotions. It ends with the commands that bring back what was there before.

It reads only the archive. What a server has not archived yet is not listed:
run SELECT pg_switch_wal() there first.`,
		Example: `  pgcinch events --archive /backups/main --since '2 hours ago'
  pgcinch events --archive /backups/main --table shop.public.orders --kind delete --min-rows 1`,
		Args: arguments(),
	}
	f, asJSON, progress := newEventFlags(cmd), addJSONFlag(cmd), newByteProgress(cmd)
	var flags *archiveFlags
	flags = onArchive(cmd, disk, func(ctx context.Context, a *wal.Archive, _ []string) (err error) {
		if err := f.finish(); err != nil {
			return usageError(cmd, err)
		}
		if f.Backups, err = backup.New(a.Core()).Catalogs(ctx); err != nil {
			return err
		}
		flags.limitCores()
		progress.log, f.Progress = flags.core.Log, progress.update
		report, err := events.Find(ctx, a, f.Config)
		if progress.end(); err != nil {
			return err
		}
		for _, warning := range report.Warnings {
			flags.core.Log.Warn(warning)
		}
		for _, fault := range report.Faults {
			flags.core.Log.Warn("some WAL is left out", "cause", fault.Error())
		}
		way, err := newWayBack(cmd)
		if err != nil {
			return err
		}
		err = printReport(way.listed(report.Events), *asJSON, func(w io.Writer, _ []listedEvent) { printEvents(w, report, way) })
		if err == nil && len(report.Faults) > 0 {
			err = fmt.Errorf("events may be missing, because the WAL cannot be read in %s; pgcinch verify tells more", countOf(int64(len(report.Faults)), "place"))
		}
		return err
	})
	return cmd
}

// eventFlags are those that have to be parsed to make an events.Config.
type eventFlags struct {
	events.Config
	since, until      string
	kinds, tables     []string
	minRows, timeline int
}

func newEventFlags(cmd *cobra.Command) *eventFlags {
	f, set := &eventFlags{minRows: events.DefaultMinRows}, cmd.Flags()
	set.StringVar(&f.since, "since", "", "list what was committed from `WHEN` on; one with no zone is this machine's time")
	set.StringVar(&f.until, "until", "", "list what was committed by `WHEN`")
	set.StringArrayVar(&f.tables, "table", nil, "list only the table `NAME`, as DB.SCHEMA.TABLE or its first or last parts; may be repeated")
	set.StringArrayVar(&f.kinds, "kind", nil, "list only this `KIND`: "+kindNames()+"; may be repeated")
	set.Var(countValue{&f.minRows, 1, math.MaxInt}, "min-rows", "list a transaction that deletes or updates at least `N` rows of a table")
	set.Var(countValue{&f.timeline, 1, math.MaxInt32}, "timeline", "read only timeline `N` and the WAL that leads to it")
	set.StringVar(&f.Spool, "spool", "", "take the open segment from the receiver's spool in `DIR`, or none; unless set, from where the receiver keeps it")
	return f
}

func kindNames() string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(events.Kinds()), "[]"), " ", ", ")
}

func (f *eventFlags) finish() (err error) {
	f.MinRows, f.Timeline = int64(f.minRows), uint32(f.timeline)
	if f.Since, err = parseBound("since", f.since); err != nil {
		return err
	}
	if f.Until, err = parseBound("until", f.until); err != nil {
		return err
	}
	if !f.Until.IsZero() && f.Until.Before(f.Since) {
		return fmt.Errorf("--until %q comes before --since %q", f.until, f.since)
	}
	for _, list := range f.kinds {
		for text := range strings.SplitSeq(list, ",") {
			kind := events.Kind(strings.ToLower(strings.TrimSpace(text)))
			if f.Kinds = append(f.Kinds, kind); !slices.Contains(events.Kinds(), kind) {
				return fmt.Errorf("--kind takes %s, not %q", kindNames(), text)
			}
		}
	}
	for _, text := range f.tables {
		name, err := sqlname.Parse(text)
		if err != nil {
			return fmt.Errorf("--table: %w", err)
		} else if len(name) > 3 {
			return fmt.Errorf("--table takes DB.SCHEMA.TABLE, and %q has more parts; put double quotes around one that has a dot", text)
		}
		f.Tables = append(f.Tables, name)
	}
	return nil
}

func parseBound(flag, text string) (when time.Time, err error) {
	if text == "" {
		return when, nil
	}
	if when, err = times.Parse(text, time.Now()); err != nil {
		err = fmt.Errorf("--%s %q: %w", flag, text, err)
	}
	return when, err
}
