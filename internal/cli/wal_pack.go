package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/wal"
)

func newWALPack(disk *durable.Disk) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pack --archive URL --older-than TIME",
		Short: "Rewrite old segments as packs, which take less room",
		Long: `Rewrite old segments as packs, in which a page that is logged again costs only
what has changed. Every command reads packs, and wal convert unpacks them.

Each pack is decoded and compared before its segments are removed. Other
commands can go on meanwhile, and a run that was killed can simply be repeated.
Long packs gain the most, so run it once a week rather than each night.

An encrypted archive needs both its private key and its public keys.`,
		Example: "  pgcinch wal pack --archive /wal --older-than 1d\n  pgcinch wal pack --archive /wal --older-than 1d --identity wal.key --recipient age1...",
		Args:    arguments(),
	}
	var age time.Duration
	set, asJSON, progress := cmd.Flags(), addJSONFlag(cmd), newFileProgress(cmd)
	set.Var((*spanValue)(&age), "older-than", "pack what was stored longer ago than this, such as 1d")
	age = -1 // until a flag, a variable or the configuration file gives it; 0 is a choice too
	dryRun := set.BoolP("dry-run", "n", false, "name the segments, and change nothing")
	anyCodec := set.Bool("any-codec", false, "pack although the archive is in a standard codec; only pgcinch reads packs")
	var flags *archiveFlags
	flags = onArchive(cmd, disk, func(ctx context.Context, a *wal.Archive, _ []string) error {
		if age < 0 {
			return usageError(cmd, errors.New("say with --older-than which segments to pack"))
		}
		flags.limitCores()
		packed, err := a.Pack(ctx, wal.PackOptions{Before: time.Now().Add(-age), AnyCodec: *anyCodec, DryRun: *dryRun})
		if progress.end(); err != nil && len(packed.Packs) == 0 {
			return err
		}
		if err = cmp.Or(err, printReport(packed, *asJSON, printPacked)); err == nil && len(packed.Problems) > 0 {
			return errors.New("found " + countOf(int64(len(packed.Problems)), "problem"))
		}
		return err
	})
	flags.addRecipients()
	progress.follow(flags)
	return cmd
}

func printPacked(w io.Writer, packed *wal.Packed) {
	for _, problem := range packed.Problems {
		fmt.Fprintln(w, problem.File, problem.Cause)
	}
	printRow := func(r wal.PackedRow, result string) {
		fmt.Fprintf(w, "%s to %s\t%s\t%s\t%s\n", r.First, r.Last, countOf(r.Segments, "segment"), byteSize(r.SingleBytes), result)
	}
	for _, r := range packed.NoGain {
		printRow(r, "left alone, since a pack would be no smaller")
	}
	var sum wal.PackedRow
	for _, r := range packed.Packs {
		sum.Segments, sum.SingleBytes, sum.PackBytes = sum.Segments+r.Segments, sum.SingleBytes+r.SingleBytes, sum.PackBytes+r.PackBytes
		if packed.DryRun {
			printRow(r, "to be packed")
		} else {
			printRow(r, "now "+byteSize(r.PackBytes))
		}
	}
	were := "were"
	if packed.DryRun {
		were = "would be"
	}
	if packed.Leftovers > 0 {
		fmt.Fprintf(w, "copies of %s that packs hold already %s removed\n", countOf(packed.Leftovers, "segment"), were)
	}
	fmt.Fprintf(w, "%s %s packed", countOf(sum.Segments, "segment"), were)
	if sum.PackBytes > 0 {
		fmt.Fprintf(w, ": %s saved, %.1f times smaller", byteSize(sum.SingleBytes-sum.PackBytes), ratio(sum.SingleBytes, sum.PackBytes))
	}
	fmt.Fprintln(w)
}
