package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/backup/bundle"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/backup/restore"
	"github.com/pgcinch/pgcinch/internal/cli/times"
	"github.com/pgcinch/pgcinch/internal/pg/shellcmd"
	"github.com/pgcinch/pgcinch/internal/storage/location"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/wal"
)

func restoreAdvice() []advice {
	return []advice{
		{restore.ErrNoBackup, "check its URL, or take one with pgcinch backup"},
		{restore.ErrAfterLastCommit, "if the server has later ones, run SELECT pg_switch_wal() there and try again; otherwise leave the target out, to recover everything"},
		{restore.ErrUnarchivedTimeline, "start that server and let it archive, or restore to another folder; to lose its commits, remove that file"},
		{bundle.ErrDamaged, "pgcinch verify tells which backups are sound, and restore takes one with --backup"},
		{restore.ErrTwoBranches, "choose with --timeline"},
		{restore.ErrStale, "mend that archive, or choose with --timeline"},
		{restore.ErrNeedsBackup, "name it with --backup"},
		{restore.ErrNotEmpty, "name a new folder, or add --delta to overwrite this one"},
		{restore.ErrTablespaceTaken, "give it another folder with --tablespace OLD=NEW"},
	}
}

func newRestore(disk *durable.Disk) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore --archive URL -D DIR",
		Short: "Make a data directory that starts and recovers",
		Long: `Make a data directory that starts and recovers, to the end of WAL or to a target.

It picks the backup and the timeline, and reads the WAL to prove that the target
can be reached, before it writes anything. An interrupted restore cannot be
started, and goes on when it is run again.

With --delta it first archives the finished segments that a crashed server has left.

The copy promotes with archiving off, so that a trial cannot add a timeline to
the archive. --takeover keeps archiving on, for the copy that replaces the primary.`,
		Example: `  pgcinch restore --archive /backups/main -D ~/trial --to-time '10 minutes ago'
  pgcinch restore --archive /backups/main -D $PGDATA --delta --takeover
  pgcinch restore --archive /backups/main -D $PGDATA --standby --primary-conninfo 'host=db1'`,
		Args: arguments(),
	}
	r, asJSON, progress := newRestoreFlags(cmd.Flags()), addJSONFlag(cmd), newByteProgress(cmd)
	dryRun := cmd.Flags().BoolP("dry-run", "n", false, "print the plan, and write nothing")
	environment := os.Environ() // before the configuration file adds to it
	var flags *archiveFlags
	flags = onArchives(cmd, disk, func(ctx context.Context, all wal.Several, _ []string) (err error) {
		if err := r.finish(cmd, flags.core.Log); err != nil {
			return usageError(cmd, err)
		}
		if r.Fetch, err = commandLike(cmd, "wal", "fetch"); err != nil {
			return err
		}
		if slices.ContainsFunc(all, mayBeRemote) {
			r.Environment = location.Variables(environment)
		}
		flags.limitCores()
		progress.log, r.Progress = flags.core.Log, progress.update
		for i, m := range all {
			if m.Err != nil || *dryRun {
				continue
			}
			release, err := backup.New(m.Archive.Core()).Hold(ctx, "restore")
			if all[i].Err = err; err == nil {
				defer release()
			}
		}
		choice, err := restore.Choose(ctx, all, r.Config)
		if err == nil && !*dryRun {
			err = choice.Run(ctx)
		}
		if progress.end(); err != nil {
			return err
		}
		return printReport(choice.Plan, *asJSON, func(w io.Writer, plan *restore.Plan) { printPlan(w, plan, r.Pause, *dryRun) })
	})
	addWritingOfSomeWAL(flags) // for what --delta finds unarchived
	return cmd
}

func mayBeRemote(m wal.Member) bool {
	return m.Err != nil || m.Archive.Core().Store.Capabilities().LocalDir == ""
}

// restoreFlags are those that have to be read together to make a restore.Config.
type restoreFlags struct {
	restore.Config
	backup, time, xid string
	timeline          int
	tablespaces       []string
	standby, takeover bool
}

// newTargetFlags adds the flags that say what to recover.
func newTargetFlags(set *pflag.FlagSet) *restoreFlags {
	r := &restoreFlags{}
	set.StringVar(&r.backup, "backup", "", "restore the backup `ID`, and not the last before the target")
	set.StringVar(&r.time, "to-time", "", "recover what was committed by `WHEN`; one with no zone is this machine's time")
	set.Var((*lsnValue)(&r.Target.LSN), "to-lsn", "recover up to the record at this position")
	set.StringVar(&r.Target.Name, "to-name", "", "recover to the last restore point called `NAME`")
	set.StringVar(&r.xid, "before-xid", "", "recover to just before the commit of transaction `XID`")
	set.Var(countValue{&r.timeline, 1, math.MaxInt32}, "timeline", "follow timeline `N`, and not the one that the target is on")
	set.StringVar(&r.Spool, "spool", "", "take the open segment from the receiver's spool in `DIR`, or none; unless set, from where the receiver keeps it")
	return r
}

func newRestoreFlags(set *pflag.FlagSet) *restoreFlags {
	r := newTargetFlags(set)
	set.StringVarP(&r.Dir, "pgdata", "D", "", "restore to `DIR`")
	set.BoolVar(&r.standby, "standby", false, "make a standby")
	set.StringVar(&r.PrimaryConnInfo, "primary-conninfo", "", "let the standby stream from the server at `CONNINFO`")
	set.BoolVar(&r.takeover, "takeover", false, "keep archiving on, for a copy that replaces the primary")
	set.BoolVar(&r.Pause, "pause", false, "wait at the target, open for reading, instead of promoting")
	set.BoolVar(&r.Delta, "delta", false, "overwrite the stopped cluster in DIR, writing only what differs")
	set.StringArrayVar(&r.tablespaces, "tablespace", nil, "move a tablespace, given as `OLD=NEW` with its folder or its OID; may be repeated")
	set.BoolVar(&r.StopAtGap, "stop-at-gap", false, "let the recovery end at a missing file, and lose the commits after it")
	set.BoolVar(&r.SkipWALCheck, "skip-wal-check", false, "do not read the WAL first")
	acceptPatroniFlags(set)
	return r
}

// acceptPatroniFlags takes what Patroni adds to the command of a replica method or a bootstrap. Only the directory matters.
func acceptPatroniFlags(set *pflag.FlagSet) {
	for _, name := range []string{"scope", "role", "connstring", "keep_data", "no_leader", "no_master", "no_params"} {
		set.String(name, "", "ignored; Patroni passes it")
		_ = set.MarkHidden(name) // it exists
	}
	set.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if name == "datadir" {
			return "pgdata"
		}
		return pflag.NormalizedName(name)
	})
}

func (r *restoreFlags) finish(cmd *cobra.Command, log *slog.Logger) (err error) {
	targets := slices.DeleteFunc([]string{"to-time", "to-lsn", "to-name", "before-xid"}, func(name string) bool {
		return !isGiven(cmd.Flags().Lookup(name)) && valueOf(cmd, name) == ""
	})
	switch {
	case r.Dir == "" && cmd.Flags().Lookup("pgdata") != nil:
		return errors.New("name the directory to restore to with -D")
	case len(targets) > 1:
		return fmt.Errorf("give one target, not both --%s and --%s", targets[0], targets[1])
	// A script's empty variable must not mean the end of WAL, which lies after the mistake.
	case len(targets) == 1 && valueOf(cmd, targets[0]) == "":
		return fmt.Errorf("--%s is empty", targets[0])
	case r.standby && r.takeover:
		return errors.New("give only one of --standby and --takeover")
	case r.Pause && len(targets) == 0:
		return errors.New("--pause needs a target; --standby waits at the end of WAL")
	case r.PrimaryConnInfo != "" && !r.standby:
		return errors.New("--primary-conninfo needs --standby")
	}
	if r.Mode, r.Timeline = restore.Trial, uint32(r.timeline); r.standby {
		r.Mode = restore.Standby
	} else if r.takeover {
		r.Mode = restore.Takeover
	}
	if isGiven(cmd.Flags().Lookup("backup")) || r.backup != "" {
		r.Backup, err = manifest.ParseID(r.backup)
	}
	return cmp.Or(err, r.readTarget(log), r.readTablespaces())
}

func (r *restoreFlags) readTarget(log *slog.Logger) error {
	if r.xid != "" {
		// pg_current_xact_id has the epoch in its upper half, and the WAL has not.
		xid, err := strconv.ParseUint(r.xid, 10, 64)
		if r.Target.BeforeXid = uint32(xid); err != nil || r.Target.BeforeXid == 0 {
			return fmt.Errorf("--before-xid takes a transaction's number, not %q", r.xid)
		}
	}
	if r.time != "" {
		when, err := times.Parse(r.time, time.Now())
		if err != nil {
			return fmt.Errorf("--to-time %q: %w", r.time, err)
		}
		r.Target.Time = when.Truncate(time.Microsecond)
		log.Info(fmt.Sprintf("reading the time '%s' as %s", r.time, when.Format("2006-01-02 15:04:05.999999-07:00")), "utc", restore.FormatTime(when))
	}
	return nil
}

// readTablespaces lets \= stand for an equals sign in a path, as pg_basebackup does.
func (r *restoreFlags) readTablespaces() error {
	r.Tablespaces = map[string]string{}
	for _, text := range r.tablespaces {
		paths := strings.Split(strings.ReplaceAll(text, `\=`, "\x00"), "=")
		for i, path := range paths {
			paths[i] = strings.ReplaceAll(path, "\x00", "=")
		}
		if len(paths) != 2 || slices.Contains(paths, "") || r.Tablespaces[paths[0]] != "" {
			return fmt.Errorf("--tablespace takes OLD=NEW, once for each tablespace, not %q", text)
		}
		r.Tablespaces[paths[0]] = paths[1]
	}
	return nil
}

func printPlan(w io.Writer, p *restore.Plan, pauses, dryRun bool) {
	fmt.Fprintf(w, "Backup\t%s, which ended at %s: %s of PostgreSQL %d\n", p.Backup.ID, restore.FormatTime(p.Backup.Ended), byteSize(p.Backup.Bytes), p.Backup.Major)
	target := p.Target.String()
	if p.BackupOnly {
		target = "the end of the backup"
	}
	fmt.Fprintf(w, "Target\t%s, on timeline %d\n", target, p.Timeline)
	if p.Checked {
		fmt.Fprintf(w, "WAL\t%s, unbroken from %s to %s\n", byteSize(int64(p.Stop-p.Backup.Start)), p.Backup.Start, p.Stop)
	} else {
		fmt.Fprintln(w, "WAL\tnot checked")
	}
	if !p.LastCommit.IsZero() {
		fmt.Fprintf(w, "Last commit\t%s\n", restore.FormatTime(p.LastCommit))
	}
	for _, oid := range slices.Sorted(maps.Keys(p.Tablespaces)) {
		fmt.Fprintf(w, "Tablespace %s\t%s\n", oid, printable(p.Tablespaces[oid]))
	}
	then := map[restore.Mode]string{
		restore.Trial:    "it promotes, with archiving off; --takeover keeps that on",
		restore.Takeover: "it promotes, with archiving on as in the original",
		restore.Standby:  "it stays a standby",
	}[p.Mode]
	if pauses {
		then = "it waits for SELECT pg_wal_replay_resume(), and then " + then
	}
	fmt.Fprintf(w, "Then\t%s\n", then)
	if dryRun {
		fmt.Fprintf(w, "\nNothing was written to %s.\n", printable(p.Dir))
	} else {
		fmt.Fprintf(w, "\nWrote %s. Start the server to recover: pg_ctl -D %s start\n", byteSize(p.Written), printable(shellcmd.Quote(p.Dir)))
	}
}
