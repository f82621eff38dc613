package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/pgcinch/pgcinch/internal/cli/demo"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
)

func newDemo(disk *durable.Disk) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "demo",
		Short:   "Archive, back up and restore a bundled sample, beside other compressors",
		Example: "  pgcinch demo",
		Args:    arguments(),
	}
	asJSON := addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		report, err := demo.Run(cmd.Context(), disk, newArchiveLogger())
		if err != nil {
			return err
		}
		return printReport(report, *asJSON, writeDemo)
	}
	return cmd
}

func writeDemo(w io.Writer, r *demo.Report) {
	fmt.Fprintf(w, "Segment %s: %s bytes of PostgreSQL %d WAL, from an order-entry workload.\n\n", r.Segment, grouped(r.OriginalBytes), r.Major)
	fmt.Fprintf(w, "wal push\t%.1f ms\tcompressed, verified and flushed to a temporary archive\n", r.PushSeconds*1000)
	fmt.Fprintf(w, "wal fetch\t%.1f ms\trestored; every byte is identical\n\n", r.FetchSeconds*1000)

	fmt.Fprintf(w, "Codec\t%9s\t%5s\t%9s\t%10s\n", "Bytes", "Ratio", "Compress", "Decompress")
	for _, c := range r.Codecs {
		fmt.Fprintf(w, "%s\t%9s\t%5.1f\t%6.1f ms\t%7.1f ms\n",
			c.Name, grouped(c.StoredBytes), ratio(r.OriginalBytes, c.StoredBytes), c.CompressSeconds*1000, c.DecompressSeconds*1000)
	}
	fmt.Fprintln(w, "\nThe pages that the segment holds, as data files. Each backup was restored; every byte is identical.")
	fmt.Fprintf(w, "\n\t%9s\t%9s\t%9s\n", "New pages", "zstd", "pgcinch")
	for _, b := range r.Backups {
		label := "A first backup"
		if b.DeletedRows > 0 {
			label = "A second, after a DELETE of " + countOf(int64(b.DeletedRows), "row")
		}
		fmt.Fprintf(w, "%s\t%9s\t%9s\t%9s\n", label, grouped(b.ChangedBytes), grouped(b.ZstdBytes), grouped(b.StoredBytes))
	}
	fmt.Fprintln(w, "\nSizes are in bytes, and times from one run. The others are Go libraries at their default levels;")
	fmt.Fprintln(w, "`make bench` in the source tree measures the real programs.")
}
