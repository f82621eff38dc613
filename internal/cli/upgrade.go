package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/wal"
)

func newUpgrade(disk *durable.Disk) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "upgrade --archive URL",
		Short: "Let an existing archive use the newest formats",
		Long: `Let an existing archive use the newest formats.

Until then it gets only what the release that made it can read. Afterwards older
releases abort on it, so first install this one wherever the archive is used.

Pushes and fetches can go on meanwhile, and a run that was killed can simply be
repeated.`,
		Example: "  pgcinch upgrade --archive /wal",
		Args:    arguments(),
	}
	asJSON, progress := addJSONFlag(cmd), newFileProgress(cmd)
	progress.follow(onArchive(cmd, disk, func(ctx context.Context, a *wal.Archive, _ []string) error {
		done, err := a.Upgrade(ctx)
		if progress.end(); err != nil {
			return err
		}
		return printReport(done, *asJSON, func(w io.Writer, done *wal.Upgraded) {
			fmt.Fprintf(w, "The archive has layout %d; %s moved into subfolders\n", done.To, countOf(done.Moved, "file"))
		})
	}))
	return cmd
}
