package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/backup/drill"
	"github.com/pgcinch/pgcinch/internal/backup/restore"
	"github.com/pgcinch/pgcinch/internal/backup/scratch"
	"github.com/pgcinch/pgcinch/internal/pg/pgconf"
	"github.com/pgcinch/pgcinch/internal/storage/location"
	"github.com/pgcinch/pgcinch/internal/storage/userfile"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/wal"
)

func drillAdvice() []advice {
	return []advice{
		{scratch.ErrNoPrograms, "install it, or name the folder of its programs with --pg-bin"},
		{scratch.ErrNoRoom, "name a folder on a larger one with --scratch"},
		{scratch.ErrFolder, "name another folder with --scratch"},
		{scratch.ErrRoot, "name the user to run as with --run-as"},
		{drill.ErrNoAmcheck, "install its contrib package, or add --skip-amcheck"},
	}
}

// withGapAdvice replaces the usual advice for a gap, which names a flag that drill and extract lack.
func withGapAdvice(err error) error {
	if errors.Is(err, wal.ErrGap) && !errors.Is(err, wal.ErrExpired) {
		return errors.New(err.Error() + "; push the file from another copy, or give a target before the gap")
	}
	return err
}

func newDrill(disk *durable.Disk) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drill --archive URL",
		Short: "Recover a backup in a throwaway server, and check it",
		Long: `Recover a backup in a throwaway server, check it, and record the result.

The server has a configuration of its own, listens only on a private socket, and
writes only in its scratch folder, which is removed afterwards. So a drill is safe
on the original's machine.

A query fails the drill if it raises an error, or returns a boolean that is not true.`,
		Example: `  pgcinch drill --archive /backups/main
  pgcinch drill --archive /backups/main --scratch /mnt/spare --to-time '1 hour ago'
  pgcinch drill --archive /backups/main --database shop \
    --sql "SELECT max(placed) > now() - interval '1 day' FROM orders"`,
		Args: arguments(),
	}
	var config drill.Config
	set := cmd.Flags()
	server, asJSON, progress := newScratchFlags(cmd), addJSONFlag(cmd), newByteProgress(cmd)
	set.StringArrayVar(&config.Queries, "sql", nil, "check with the query `SQL`; may be repeated")
	files := set.StringArray("sql-file", nil, "check with the queries in `FILE`; may be repeated")
	set.StringVar(&config.Database, "database", "postgres", "run the queries in the database `NAME`")
	set.BoolVar(&config.SkipAmcheck, "skip-amcheck", false, "do not check tables and indexes with amcheck")
	var flags *archiveFlags
	flags = onArchive(cmd, disk, func(ctx context.Context, a *wal.Archive, _ []string) (err error) {
		if config.Queries, err = readQueries(config.Queries, *files); err != nil {
			return err
		}
		if config.Config, err = server.finish(cmd, a, flags.core.Log); err != nil {
			return err
		}
		flags.limitCores()
		progress.log, config.Restore.Progress, config.Jobs = flags.core.Log, progress.update, min(runtime.GOMAXPROCS(0), 8)
		release, err := backup.New(a.Core()).Hold(ctx, "drill")
		if err != nil {
			return err
		}
		defer release()
		report, err := drill.Run(untilStopped(ctx), a, config)
		progress.end()
		if err = withGapAdvice(err); err != nil && !*asJSON {
			return err
		}
		return cmp.Or(err, printReport(report, *asJSON, printDrill))
	})
	return cmd
}

func readQueries(queries, files []string) ([]string, error) {
	for _, file := range files {
		text, err := userfile.Read(file)
		if err != nil {
			return nil, fmt.Errorf("--sql-file: %w", err)
		}
		queries = append(queries, string(text))
	}
	for i, sql := range queries {
		// A script's empty variable must not pass for a check.
		if strings.TrimSpace(sql) == "" {
			return nil, fmt.Errorf("query %d is empty", i+1)
		} else if strings.Contains(sql, "\x00") {
			return nil, fmt.Errorf("query %d has zero bytes; save it as UTF-8", i+1)
		}
	}
	return queries, nil
}

// scratchFlags are those of a command that recovers in a throwaway server.
type scratchFlags struct {
	target      *restoreFlags
	config      scratch.Config
	user        string
	settings    []string
	environment []string // before the configuration file adds to it
}

func newScratchFlags(cmd *cobra.Command) *scratchFlags {
	set := cmd.Flags()
	f := &scratchFlags{target: newTargetFlags(set), environment: os.Environ()}
	set.StringVar(&f.config.Bin, "pg-bin", "", "run the PostgreSQL whose programs are in `DIR`; unless set, one of the backup's major version")
	set.StringVar(&f.config.Parent, "scratch", "", "make the server's folder in `DIR`; unless set, $TMPDIR or /var/tmp")
	set.StringVar(&f.user, "run-as", "", "if run by root, become `USER`; unless set, the owner of the archive's folder, or postgres")
	set.StringArrayVar(&f.settings, "set", nil, "give the server a setting, as `NAME=VALUE`; may be repeated")
	return f
}

// finish also gives up root's rights.
func (f *scratchFlags) finish(cmd *cobra.Command, a *wal.Archive, log *slog.Logger) (config scratch.Config, err error) {
	if err := f.target.finish(cmd, log); err != nil {
		return config, usageError(cmd, err)
	}
	config = f.config
	config.Restore, config.Parent, config.Settings = f.target.Config, cmp.Or(config.Parent, os.Getenv("TMPDIR"), "/var/tmp"), map[string]string{}
	for _, setting := range f.settings {
		given, value, hasValue := strings.Cut(setting, "=")
		name, _, _ := pgconf.ParseLine(given + " = ''")
		if !hasValue || name == "" || !strings.EqualFold(name, given) || strings.HasPrefix(name, "include") {
			return config, usageError(cmd, errors.New("--set takes a setting as NAME=VALUE, not "+printable(setting)))
		}
		config.Settings[name] = value
	}
	config.Restore.Environment = location.Variables(f.environment)
	if config.Restore.Fetch, err = commandLike(cmd, "wal", "fetch"); err != nil {
		return config, err
	}
	user, err := scratch.LeaveRoot(f.user, a.Core().Store.Capabilities().LocalDir)
	if user != "" {
		log.Info("PostgreSQL does not run as root, so going on as the user " + user)
	}
	return config, err
}

func printDrill(w io.Writer, r *drill.Report) {
	fmt.Fprintf(w, "Backup\t%s\n", r.Backup)
	target := r.Target.String()
	if r.BackupOnly {
		target = "the end of the backup"
	}
	fmt.Fprintf(w, "Target\t%s, on timeline %d\n", target, r.Timeline)
	if !r.LastCommit.IsZero() {
		fmt.Fprintf(w, "Last commit\t%s\n", restore.FormatTime(r.LastCommit))
	}
	fmt.Fprintf(w, "Restore\t%s, for %s\n", seconds(r.RestoreSeconds), byteSize(r.Bytes))
	fmt.Fprintf(w, "Recovery\t%s, for %s of WAL\n", seconds(r.RecoverySeconds), byteSize(r.WALBytes))
	fmt.Fprintf(w, "Checks\t%s: %s\n", seconds(r.CheckSeconds), cmp.Or(strings.Join(r.Passed, ", "), "none"))
	fmt.Fprintln(w, "\nThe drill passed.")
}
