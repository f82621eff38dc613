package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/backup/extract"
	"github.com/pgcinch/pgcinch/internal/pg/sqlname"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/wal"
)

func extractAdvice() []advice {
	return []advice{
		{extract.ErrNotFound, "if it was dropped, pgcinch events tells the --before-xid to give"},
		{extract.ErrIncomplete, "add --allow-incomplete to get the rest"},
		{extract.ErrNameTaken, "give --rename another"},
	}
}

func newExtract(disk *durable.Disk) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "extract --archive URL --table DB.SCHEMA.TABLE",
		Short: "Get tables back as they were, as SQL or CSV",
		Long: `Get tables back as they were at a target, as SQL for psql or as CSV.

It restores only the catalogs and those tables, with their partitions, and replays
the WAL in a throwaway server, as a drill does. It connects to no other server.

The SQL is one transaction. It makes the schemas, types and functions that the
tables need if they are missing, and fails if one of the tables is there already.
With --rename it loads beside the original.`,
		Example: `  pgcinch extract --archive /backups/main --table shop.public.orders --before-xid 7421 -o orders.sql
  pgcinch extract --archive /backups/main --table shop.public.orders --to-time '1 hour ago' \
    --rename orders_before | psql shop`,
		Args: arguments(),
	}
	var config extract.Config
	set := cmd.Flags()
	server, progress := newScratchFlags(cmd), newByteProgress(cmd)
	tables := set.StringArray("table", nil, "get the table `DB.SCHEMA.TABLE`, by its name at the target; may be repeated")
	names := set.StringArray("rename", nil, "call the table `[SCHEMA.]NAME` in the result; give one for each --table")
	path := set.StringP("output", "o", "", "write to `FILE`, which appears only when it is whole; unless set, to standard output")
	set.BoolVar(&config.CSV, "csv", false, "write one table's rows as CSV, with a header")
	set.BoolVar(&config.AllowIncomplete, "allow-incomplete", false, "accept unlogged tables and foreign partitions, whose rows no backup holds")
	var flags *archiveFlags
	flags = onArchive(cmd, disk, func(ctx context.Context, a *wal.Archive, _ []string) (err error) {
		if err := readTables(&config, *tables, *names); err != nil {
			return usageError(cmd, err)
		}
		out, err := durable.NewOutput(*path) // while we may still be root
		if err != nil {
			return fmt.Errorf("--output: %w", err)
		}
		defer out.Discard()
		if config.Config, err = server.finish(cmd, a, flags.core.Log); err != nil {
			return err
		}
		flags.limitCores()
		progress.log, config.Restore.Progress = flags.core.Log, progress.update
		release, err := backup.New(a.Core()).Hold(ctx, "extract")
		if err != nil {
			return err
		}
		defer release()
		buffered := bufio.NewWriterSize(out, 1<<16)
		report, err := extract.Run(untilStopped(ctx), a, config, buffered)
		progress.end()
		if err = cmp.Or(err, buffered.Flush()); err != nil {
			return withGapAdvice(err)
		}
		if err := out.Publish(); err != nil {
			return err
		}
		flags.core.Log.Info("extracted", "tables", report.Tables, "restored", byteSize(report.Restored), "of", byteSize(report.Whole),
			"recoveries", report.Recoveries, "fetched_bytes", report.Fetched)
		return nil
	})
	return cmd
}

func readTables(config *extract.Config, tables, newNames []string) error {
	switch {
	case len(tables) == 0:
		return errors.New("name a table with --table DB.SCHEMA.TABLE")
	case config.CSV && (len(tables) > 1 || len(newNames) > 0):
		return errors.New("--csv takes one --table, and no --rename")
	case len(newNames) > 0 && len(newNames) != len(tables):
		return errors.New("give one --rename for each --table, in the same order")
	}
	for i, text := range tables {
		name, err := sqlname.Parse(text)
		switch {
		case err != nil:
			return fmt.Errorf("--table: %w", err)
		case len(name) != 3:
			return fmt.Errorf("--table takes DB.SCHEMA.TABLE, such as shop.public.orders, not %q", text)
		case i > 0 && name[0] != config.Database:
			return errors.New("the tables must be of one database; run extract once for each")
		}
		table := extract.Table{Schema: name[1], Name: name[2]}
		if len(newNames) > 0 {
			if table.NewSchema, table.NewName, err = readNewName(newNames[i]); err != nil {
				return err
			}
		}
		config.Database, config.Tables = name[0], append(config.Tables, table)
	}
	return nil
}

func readNewName(text string) (schema, table string, _ error) {
	name, err := sqlname.Parse(text)
	switch {
	case err != nil:
		return "", "", fmt.Errorf("--rename: %w", err)
	case len(name) > 2 || slices.ContainsFunc(name, func(part string) bool { return len(part) > extract.MaxName }):
		return "", "", fmt.Errorf("--rename takes NAME or SCHEMA.NAME, each of at most %d bytes, not %q", extract.MaxName, text)
	case len(name) == 2:
		return name[0], name[1], nil
	}
	return "", name[0], nil
}
