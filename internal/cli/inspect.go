package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pgcinch/pgcinch/internal/archive/stream"
	"github.com/pgcinch/pgcinch/internal/wal/transcode"
	"github.com/pgcinch/pgcinch/walcodec"
)

const relationsShown = 10

func newInspect() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "inspect FILE",
		Short:   "Show where the bytes of a compressed file went",
		Example: "  pgcinch inspect /wal/000000010000000000000007.cinch",
		Args:    arguments("FILE"),
	}
	asJSON := addJSONFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		report, err := inspect(args[0])
		if err != nil {
			return aboutInput(args[0], err)
		}
		return printReport(report, *asJSON, writeInspection)
	}
	return cmd
}

func inspect(name string) (*walcodec.Report, error) {
	if name == transcode.Stdio {
		if isTerminal(os.Stdin) {
			return nil, errTerminalInput
		}
		return stream.Inspect(os.Stdin)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return stream.Inspect(file)
}

func writeInspection(w io.Writer, r *walcodec.Report) {
	fmt.Fprintf(w, "Original\t%s bytes, %s WAL records\n", grouped(r.OriginalBytes), grouped(r.Records))
	fmt.Fprintf(w, "Stored\t%s bytes (files: %d, frames: %d)\n", grouped(r.StoredBytes), r.Files, r.Frames)
	fmt.Fprintf(w, "Ratio\t%.2f\n", ratio(r.OriginalBytes, r.StoredBytes))
	writeTotals(w, r, "Kind", len(r.Parts), func(p walcodec.Part) string { return p.Kind })
	writeTotals(w, r, "Relation (tablespace/database/file)", relationsShown, func(p walcodec.Part) string { return p.Relation })
}

// writeTotals adds up the parts that have a label, and lists the largest sums.
func writeTotals(w io.Writer, r *walcodec.Report, heading string, most int, labelOf func(walcodec.Part) string) {
	totals := map[string]int64{}
	for _, part := range r.Parts {
		if label := labelOf(part); label != "" {
			totals[label] += part.StoredBytes
		}
	}
	if len(totals) == 0 {
		return
	}
	labels := slices.SortedFunc(maps.Keys(totals), func(a, b string) int {
		return cmp.Or(cmp.Compare(totals[b], totals[a]), cmp.Compare(a, b))
	})
	fmt.Fprintf(w, "\n%s\t%13s\t%6s\n", heading, "Stored bytes", "Share")
	for _, label := range labels[:min(most, len(labels))] {
		fmt.Fprintf(w, "%s\t%13s\t%5.1f%%\n", label, grouped(totals[label]), 100*ratio(totals[label], r.StoredBytes))
	}
	if len(labels) > most {
		fmt.Fprintf(w, "and %d more, which --json lists\n", len(labels)-most)
	}
}
