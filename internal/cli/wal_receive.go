package cli

import (
	"context"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/pg/replication"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/wal"
	"github.com/pgcinch/pgcinch/internal/wal/receive"
	"github.com/pgcinch/pgcinch/internal/wal/spool"
)

const maxStatusSeconds = 24 * 60 * 60

func receiveAdvice() []advice {
	return []advice{
		{replication.ErrNotConnInfo, "--dbname takes a connection string, such as 'host=db1 user=replicator' or postgresql://replicator@db1"},
		{replication.ErrSlotUnnamed, "give one with --slot"},
		{replication.ErrSlotExists, "add --if-not-exists to use it"},
		{receive.ErrGap, "push it from another copy, or else run once with --accept-gap and take a new base backup"},
		{spool.ErrInUse, "stop it, or give this one its own --spool"},
	}
}

func newWALReceive(disk *durable.Disk) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "receive --archive URL [-d CONNINFO]",
		Short: "Stream a server's WAL into an archive (in place of pg_receivewal)",
		Long: `Stream a server's WAL into an archive, in place of pg_receivewal.

The open segment is kept in a spool, from which ` + "`wal fetch`" + ` can serve it. The
receiver follows timelines and reconnects, until SIGTERM or SIGINT. Its
application_name is pgcinch unless CONNINFO or PGAPPNAME gives another.

With --create-slot and no archive, it creates the slot and exits.`,
		Example: "  pgcinch wal receive --archive /wal -d 'host=db1 user=replicator' --slot wal --create-slot --if-not-exists",
		Args:    arguments(),
	}
	config, statusSeconds := receive.Config{Disk: disk, Timeout: replication.DefaultTimeout}, 10
	set := cmd.Flags()
	addServerFlags(cmd, &config.Server)
	set.StringVarP(&config.Slot.Name, "slot", "S", "", "use the replication slot `NAME`")
	set.BoolVar(&config.Slot.Create, "create-slot", false, "create the slot first")
	set.BoolVar(&config.Slot.IfNotExists, "if-not-exists", false, "let --create-slot accept a slot that exists")
	set.VarP((*lsnValue)(&config.EndPos), "endpos", "E", "exit once the WAL up to this position is safe")
	set.BoolVarP(&config.NoLoop, "no-loop", "n", false, "exit when the connection is lost")
	set.VarP(countValue{&statusSeconds, 0, maxStatusSeconds}, "status-interval", "s", "flush and report every `N` seconds; 0 for only when asked")
	set.BoolVar(&config.Synchronous, "synchronous", false, "flush and report as soon as WAL arrives")
	set.Var((*spanValue)(&config.Timeout), "timeout", "reconnect when the server is silent for this long")
	set.BoolVar(&config.AcceptGap, "accept-gap", false, "go on even if the server has removed WAL that the archive lacks")
	set.StringVar(&config.Spool, "spool", "", "keep the open segment in `DIR`; unless set, inside the archive's folder")
	addMetricsFlag(set, &config.Metrics)

	flags := onArchive(cmd, disk, func(ctx context.Context, a *wal.Archive, _ []string) error {
		config.Archive, config.StatusInterval = a, time.Duration(statusSeconds)*time.Second
		return receive.Run(untilStopped(ctx), config)
	})
	flags.addWriting(archive.Cinch)
	config.Log = flags.core.Log
	// The other cores stay free for the stream, which commits may be waiting for.
	flags.codec.threads = max(1, runtime.GOMAXPROCS(0)/2)
	set.Lookup("threads").Usage = "compress with at most `N` cores, 0 for all; half of them unless set"

	withArchive := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if config.Slot.Create && flags.location == "" {
			return receive.CreateSlot(cmd.Context(), config.Server, config.Slot)
		}
		return withArchive(cmd, args)
	}
	return cmd
}
