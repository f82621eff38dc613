package cli

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/wal"
)

func newWALList(disk *durable.Disk) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list --archive URL",
		Short: "Show an archive's timelines, ranges, time span and size",
		Long: `Show an archive's timelines, ranges, time span and size.

It goes by names, sizes and the times at which files were stored, and needs no
private key. A timeline with more than one range has a gap.`,
		Example: "  pgcinch wal list --archive /wal\n  pgcinch wal list --archive s3://backups/wal --json",
		Args:    arguments(),
	}
	asJSON := addJSONFlag(cmd)
	onArchive(cmd, disk, func(ctx context.Context, a *wal.Archive, _ []string) error {
		inventory, err := a.List(ctx)
		if err != nil {
			return err
		}
		return printReport(inventory, *asJSON, printInventory)
	})
	return cmd
}

func printInventory(w io.Writer, all *wal.Inventory) {
	fmt.Fprintf(w, "Archive\t%s\n", all.Archive)
	if all.SystemID != 0 {
		fmt.Fprintf(w, "System identifier\t%d\n", all.SystemID)
	}
	if all.Layout != 0 {
		fmt.Fprintf(w, "Layout\t%d\n", all.Layout)
	}
	var forms []string
	for _, form := range slices.Sorted(maps.Keys(all.Codecs)) {
		forms = append(forms, grouped(all.Codecs[form])+" "+form)
	}
	if all.Files == 0 {
		forms = []string{"none"}
	}
	fmt.Fprintf(w, "Files\t%s\n", strings.Join(forms, ", "))
	if all.Packs > 0 {
		fmt.Fprintf(w, "Packs\t%s\n", grouped(all.Packs))
	}
	if all.OriginalBytes == 0 {
		return
	}
	fmt.Fprintf(w, "Segments\t%s of %d MiB\n", grouped(all.Segments), all.SegmentSize>>20)
	fmt.Fprintf(w, "Stored\t%s\n", timeSpan(all.Totals))
	fmt.Fprintf(w, "Bytes\t%s in place of %s: %s saved, %.1f times smaller\n",
		grouped(all.StoredBytes), grouped(all.OriginalBytes), grouped(max(all.SavedBytes, 0)), ratio(all.OriginalBytes, all.StoredBytes))

	fmt.Fprintln(w, "\nTimeline\tFirst\tLast\tSegments\tBackups\tStored")
	for _, t := range all.Timelines {
		ranges := t.Ranges
		if len(ranges) == 0 {
			ranges = []wal.Range{{First: "-", Last: "-"}}
		}
		fmt.Fprintf(w, "%d\t%s\t%s\t%s\t%d\t%s\n", t.Timeline, ranges[0].First, ranges[0].Last, grouped(ranges[0].Segments), t.Backups, timeSpan(t.Totals))
		for _, r := range ranges[1:] {
			fmt.Fprintf(w, "%d\t%s\t%s\t%s\t\tafter a gap\n", t.Timeline, r.First, r.Last, grouped(r.Segments))
		}
	}
}

func timeSpan(t wal.Totals) string {
	if t.Oldest.IsZero() {
		return "-"
	}
	return t.Oldest.UTC().Format(time.DateTime) + " to " + t.Newest.UTC().Format(time.DateTime) + " UTC"
}
