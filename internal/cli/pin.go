package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/backup/manifest"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/wal"
)

func newPin(disk *durable.Disk) *cobra.Command {
	return pinCommand(disk, "pin", "Keep a backup whatever its age", true)
}

func newUnpin(disk *durable.Disk) *cobra.Command {
	return pinCommand(disk, "unpin", "Let a pinned backup be removed again", false)
}

func pinCommand(disk *durable.Disk, name, short string, pinned bool) *cobra.Command {
	cmd := &cobra.Command{
		Use:     name + " --archive URL ID",
		Short:   short,
		Long:    short + ".\n\nNeither expire nor delete removes a pinned backup, or the WAL that it needs to start.",
		Example: "  pgcinch " + name + " --archive /backups/main 20260301T020000Z-1a2b",
		Args:    arguments("ID"),
	}
	onBackup(cmd, disk, func(ctx context.Context, a *wal.Archive, id manifest.ID) error {
		return backup.New(a.Core()).SetPinned(ctx, id, pinned)
	})
	return cmd
}
