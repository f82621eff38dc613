package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pgcinch/pgcinch/internal/cli/journaltext"
	"github.com/pgcinch/pgcinch/journal"
)

func newJournal() *cobra.Command {
	return newGroup("journal", "Write, read and check a compressed log",
		failsWith1(newJournalAppend()), failsWith1(newJournalCat()), failsWith1(newJournalVerify()),
		failsWith1(newJournalStats()), failsWith1(newJournalSalvage()))
}

func addJournalFlags(flags *pflag.FlagSet) *journal.Options {
	o := journal.Options{SegmentSize: journal.DefaultSegmentSize}
	flags.StringVar((*string)(&o.Codec), "codec", string(journal.Zstd),
		"compress with `CODEC`: none, snappy, lz4, zstd-fastest, zstd, zstd-best, gzip or lzma")
	flags.StringVar((*string)(&o.Mode), "mode", string(journal.Stream),
		"compress entries together or each alone (`MODE`: stream, record or images)")
	flags.Var((*sizeValue)(&o.SegmentSize), "segment-size", "start a new file at this size, in bytes or with kB, MB or GB")
	return &o
}

func newJournalAppend() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "append DIR",
		Short: "Append each line of standard input as an entry",
		Long: `Append each line of standard input as an entry, and create the journal if it is absent.

Lines are committed as they arrive. Status 0 means that all of them are on disk.`,
		Example: "  pgcinch journal append events < events.csv\n  tail -F app.log | pgcinch journal append --codec lz4 app",
		Args:    arguments("DIR"),
	}
	options := addJournalFlags(cmd.Flags())
	cmd.Flags().StringVar((*string)(&options.Sync), "sync", string(journal.SyncAlways),
		"`WHEN` to sync before the end: always, interval (100 ms) or never")
	var appender journaltext.Appender
	cmd.Flags().BoolVar(&appender.Keys, "keys", false, "take what precedes each line's first tab as its key")
	acknowledge := cmd.Flags().Bool("ack", false, "print the number of the last entry of each commit")
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		if appender.Journal, err = journal.Open(args[0], *options); err != nil {
			return adviseSalvage(err)
		}
		if *acknowledge {
			appender.Committed = func(last uint64) error {
				_, err := fmt.Println(last)
				return err
			}
		}
		return errors.Join(appender.Append(os.Stdin), appender.Journal.Close())
	}
	return cmd
}

func newJournalCat() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cat DIR",
		Short:   "Print each entry's value as a line",
		Example: "  pgcinch journal cat events\n  pgcinch journal cat --from 1000 --numbers --follow app",
		Args:    arguments("DIR"),
	}
	var printer journaltext.Printer
	from := cmd.Flags().Uint64("from", 0, "start at entry `N`; 0 for the first")
	cmd.Flags().BoolVarP(&printer.Follow, "follow", "f", false, "at the end, wait for more entries")
	cmd.Flags().BoolVarP(&printer.Numbers, "numbers", "n", false, "print each entry's number and a tab first")
	cmd.Flags().BoolVar(&printer.Keys, "keys", false, "print each entry's key and a tab before its value")
	cmd.Flags().BoolVar(&printer.JSON, "json", false, "print a JSON object for each entry, with its key and value in base64")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		r, err := journal.OpenReader(args[0], *from)
		if err != nil {
			return adviseSalvage(err)
		}
		defer r.Close()
		var out io.Writer = os.Stdout
		if isTerminal(os.Stdout) {
			out = textOnly{os.Stdout}
		}
		switch err = printer.Print(cmd.Context(), out, r); {
		case errors.Is(err, syscall.EPIPE): // as after `| head`
			return errReported
		case errors.Is(err, errBinaryOutput):
			return errors.New("binary data is not written to a terminal; redirect it, or use --json")
		}
		return adviseSalvage(err)
	}
	return cmd
}

func newJournalVerify() *cobra.Command {
	return newJournalReport("verify", "Decode every entry, and list any damage", writeVerdict)
}

func newJournalStats() *cobra.Command {
	return newJournalReport("stats", "Show the entries, sizes and settings of each segment", writeJournalStats)
}

// newJournalReport returns a command that reads a whole journal, and fails if it is damaged.
func newJournalReport(name, summary string, asText func(io.Writer, *journal.Report)) *cobra.Command {
	cmd := &cobra.Command{Use: name + " DIR", Short: summary, Example: "  pgcinch journal " + name + " events", Args: arguments("DIR")}
	asJSON := addJSONFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		report, err := journal.Verify(args[0])
		if report == nil {
			return adviseSalvage(err)
		}
		return cmp.Or(printReport(report, *asJSON, asText), adviseSalvage(err))
	}
	return cmd
}

func newJournalSalvage() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "salvage DIR DEST",
		Short: "Copy what can be read of a damaged journal to a new one",
		Long: `Copy what can be read of a damaged journal to a new one, and list what is lost.

DIR is not changed. Entries after a loss move up, so their numbers are lower in DEST.`,
		Example: "  pgcinch journal salvage events events.new",
		Args:    arguments("DIR", "DEST"),
	}
	options, asJSON := addJournalFlags(cmd.Flags()), addJSONFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		report, err := journal.Salvage(args[0], args[1], *options)
		if err != nil {
			return err
		}
		return printReport(report, *asJSON, func(w io.Writer, r *journal.Report) {
			writeLosses(w, r)
			fmt.Fprintf(w, "Entries copied: %s\n", grouped(r.Entries))
		})
	}
	return cmd
}

func adviseSalvage(err error) error {
	if errors.As(err, new(*journal.DamageError)) {
		return fmt.Errorf("%w; restore it from a copy, or keep what is left with `pgcinch journal salvage DIR DEST`", err)
	}
	return err
}

func writeVerdict(w io.Writer, r *journal.Report) {
	if writeLosses(w, r); len(r.Losses) == 0 {
		fmt.Fprintf(w, "Sound. Entries: %s\n", entryRange(r))
	}
}

func entryRange(r *journal.Report) string {
	if r.Last < r.First {
		return "0"
	}
	return fmt.Sprintf("%s (%d to %d)", grouped(r.Entries), r.First, r.Last)
}

func writeLosses(w io.Writer, r *journal.Report) {
	for _, loss := range r.Losses {
		if fmt.Fprintln(w, loss.Damage); loss.Count > 0 {
			fmt.Fprintf(w, "  Entries %d to %d cannot be read.\n", loss.First, loss.First+loss.Count-1)
		}
	}
	if r.TornBytes > 0 {
		fmt.Fprintf(w, "A crash left a torn tail of %s bytes, which the next writer cuts off.\n", grouped(r.TornBytes))
	}
}

func writeJournalStats(w io.Writer, r *journal.Report) {
	fmt.Fprintf(w, "Entries\t%s\nCommits\t%s\n", entryRange(r), grouped(r.Commits))
	fmt.Fprintf(w, "Original\t%s\nStored\t%s\n", countOf(r.OriginalBytes, "byte"), countOf(r.StoredBytes, "byte"))
	fmt.Fprintf(w, "Ratio\t%.2f\n", ratio(r.OriginalBytes, r.StoredBytes))
	fmt.Fprintf(w, "\nSegment\tCodec\tMode\t%11s\t%14s\t%6s\n", "Entries", "Stored bytes", "Ratio")
	for _, s := range r.Segments {
		fmt.Fprintf(w, "%s\t%s\t%s\t%11s\t%14s\t%6.2f\n",
			s.Name, s.Codec, s.Mode, grouped(s.Entries), grouped(s.StoredBytes), ratio(s.OriginalBytes, s.StoredBytes))
	}
	writeLosses(w, r)
}
