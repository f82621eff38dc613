package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
)

func addJSONFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print the report as JSON")
}

// printReport writes a report to standard output. In what asText writes, tabs separate columns.
func printReport[Report any](report Report, asJSON bool, asText func(io.Writer, Report)) error {
	out := bufio.NewWriter(os.Stdout) // keeps the first error for Flush
	if asJSON {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		if err := encoder.Encode(report); err != nil {
			return err
		}
		return out.Flush()
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	asText(table, report)
	if err := table.Flush(); err != nil {
		return err
	}
	return out.Flush()
}

// grouped writes a count with a comma before each three digits.
func grouped(n int64) string { return humanize.Comma(n) }

func ratio(a, b int64) float64 { return float64(a) / float64(max(b, 1)) }

func countOf(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return grouped(n) + " " + noun
}

// byteSize writes a size in decimal units.
func byteSize(n int64) string {
	if n < 1000 {
		return fmt.Sprint(n, " B")
	}
	size, prefix := humanize.ComputeSI(float64(n))
	return fmt.Sprintf("%.1f %sB", size, prefix)
}

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }

func seconds(s float64) string { return fmt.Sprintf("%.3f s", s) }
