package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/backup/restore"
	"github.com/pgcinch/pgcinch/internal/backup/source"
	"github.com/pgcinch/pgcinch/internal/backup/take"
	"github.com/pgcinch/pgcinch/internal/pg/shellcmd"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/wal"
)

func backupAdvice() []advice {
	return []advice{
		{take.ErrSlowCheckpoint, "--fast asks for one at full speed"},
		{take.ErrOldLayout, "install this release wherever the archive is used, and run pgcinch upgrade"},
		{source.ErrNotDataDir, "run as the server's user, or leave -D out to stream the backup"},
		{source.ErrOtherServer, "correct -d or -D"},
		{backup.ErrUnlisted, "put a good copy in its place, or move it out of the archive"},
	}
}

func newBackup(disk *durable.Disk) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup --archive URL [-d CONNINFO] [-D PGDATA]",
		Short: "Back up a running cluster",
		Long: `Back up a running cluster, from its primary or a standby.

The first backup is whole. Each later one stores only what has changed, and yet
restores as a full one. A backup exists only once its WAL is in the same archive.

With -d alone it streams the cluster, from any host, and needs a role with only
REPLICATION. With -D it reads the files itself, on all cores.

After a failure or a kill, run it again: it builds on what was stored.`,
		Example: "  pgcinch backup --archive /backups/main -d 'host=db1 user=replicator'\n  pgcinch backup --archive s3://backups/main -D /var/lib/postgresql/18/main --fast",
		Args:    arguments(),
	}
	config := take.Config{WALTimeout: take.DefaultWALTimeout}
	set, asJSON, progress := cmd.Flags(), addJSONFlag(cmd), newByteProgress(cmd)
	addServerFlags(cmd, &config.Source.Server)
	set.StringVarP(&config.Source.DataDir, "pgdata", "D", "", "read the files of the server's data directory `PGDATA`, instead of streaming them")
	set.BoolVar(&config.Source.Fast, "fast", false, "start with a checkpoint at full speed, not one that is spread over minutes")
	set.BoolVar(&config.Full, "full", false, "share nothing with earlier backups")
	set.BoolVar(&config.Pin, "pin", false, "mark the backup as one to keep, whatever its age")
	set.Var((*sizeValue)(&config.MaxRate), "max-rate", "read at most this much each second, such as 100MB")
	set.Var((*spanValue)(&config.WALTimeout), "wal-timeout", "fail if the backup's WAL is missing, and the archive gets none for this long")
	var flags *archiveFlags
	flags = onArchive(cmd, disk, func(ctx context.Context, a *wal.Archive, _ []string) error {
		flags.limitCores()
		progress.log, config.Progress = flags.core.Log, progress.update
		result, err := take.Run(ctx, a, config)
		if progress.end(); errors.Is(err, take.ErrNotArchiving) {
			return withArchivingLines(cmd, err)
		} else if err != nil {
			return err
		}
		return printReport(result, *asJSON, printBackup)
	})
	addWritingOfSomeWAL(flags) // a history file at most
	flags.addCache()
	return cmd
}

// addWritingOfSomeWAL offers the keys, and hides the choices that matter only for much WAL.
func addWritingOfSomeWAL(flags *archiveFlags) {
	flags.addWriting(archive.Cinch)
	_, _ = flags.set.MarkHidden("codec"), flags.set.MarkHidden("level")
}

// withArchivingLines adds the settings that would make the server archive to where cmd does.
func withArchivingLines(cmd *cobra.Command, cause error) error {
	push, err := commandLike(cmd, "wal", "push")
	if err != nil {
		return errors.Join(cause, err)
	}
	return fmt.Errorf("%w. If the server's log shows no failing archive_command, set these on the primary and restart it:\n\narchive_mode = on\narchive_command = %s",
		cause, shellcmd.QuoteSetting(shellcmd.ArchiveCommand(push[0], push[1:]...)))
}

func printBackup(w io.Writer, r *take.Result) {
	fmt.Fprintf(w, "Backup\t%s\n", r.ID)
	fmt.Fprintf(w, "Restores to\t%s or later (timeline %d, %s)\n", restore.FormatTime(r.Ended), r.EndTimeline, r.End)
	fmt.Fprintf(w, "Cluster\t%s in %s\n", byteSize(r.Bytes), countOf(r.Files, "file"))
	if r.BasedOn == 0 {
		fmt.Fprintf(w, "Stored\t%s\n", byteSize(r.StoredBytes))
	} else {
		fmt.Fprintf(w, "Stored\t%s of changes since %s\n", byteSize(r.StoredBytes), r.BasedOn)
	}
	if r.BadPages > 0 {
		fmt.Fprintf(w, "Bad pages\t%s\n", grouped(r.BadPages))
	}
}
