package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/backup/bundle"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/sys/durable"
	"github.com/pgcinch/pgcinch/internal/wal/analyze"
	"github.com/pgcinch/pgcinch/internal/wal/events"
)

func newWALAnalyze(disk *durable.Disk) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "analyze PATH...",
		Short: "Show where the WAL's bytes go, and what compression would save",
		Long: `Show where the WAL's bytes go, and what each kind of compression would save and cost.

A PATH is a pg_wal folder, a data directory, an archive or a segment, compressed
or not. It only reads, needs no connection, and uses one core.`,
		Example: "  pgcinch wal analyze $PGDATA/pg_wal\n  pgcinch wal analyze --html wal.html --price 0.01 s3://backups/wal",
	}
	flags := onArchive(cmd, disk, nil)
	_ = cmd.Flags().MarkHidden("threads") // the times are only right with one
	asJSON, progress := addJSONFlag(cmd), newFileProgress(cmd)
	page := cmd.Flags().String("html", "", "also write the report to `FILE`, as a page with charts")
	sampleMiB := analyze.DefaultSampleBytes >> 20
	cmd.Flags().Var(countValue{&sampleMiB, 0, math.MaxInt32}, "sample", "of a larger input, read about `N` MiB; 0 for all")
	price := cmd.Flags().Float64("price", analyze.DefaultPrice, "the `PRICE` of keeping a gigabyte for a month")

	cmd.RunE = func(cmd *cobra.Command, paths []string) (err error) {
		if len(paths) == 0 && flags.location != "" {
			paths = []string{flags.location}
		}
		switch {
		case len(paths) == 0:
			return usageError(cmd, errors.New("name a pg_wal folder, an archive or a segment"))
		case !(*price >= 0 && *price <= 1e9):
			return usageError(cmd, errors.New("the price must be from 0 to 1e9"))
		case *page != "" && mayHoldWAL(*page, paths):
			return usageError(cmd, fmt.Errorf("--html would overwrite %s; give it the name of the page to write", *page))
		}
		progress.log = flags.core.Log
		config := analyze.Config{SampleBytes: int64(sampleMiB) << 20, Price: *price, Storage: *flags.storage, Progress: progress.update, Backups: backupsIn}
		if config.Keys, err = seal.Load(nil, nil, flags.identityFiles); err != nil {
			return err
		}
		report, err := analyze.Run(cmd.Context(), paths, config)
		if progress.end(); err != nil {
			return err
		}
		if err := printReport(report, *asJSON, writeAnalysis); err != nil || *page == "" {
			return err
		}
		return os.WriteFile(*page, analysisPage(report), 0o666)
	}
	return cmd
}

func backupsIn(ctx context.Context, core *archive.Archive) (all []events.Backup, bytes int64, _ error) {
	sizes, err := bundle.List(ctx, core.Store)
	if err != nil {
		return nil, 0, err
	}
	for _, size := range sizes {
		bytes += size
	}
	all, err = backup.New(core).Catalogs(ctx)
	return all, bytes, err
}

// mayHoldWAL catches `--html pg_wal/0*`, where the shell gives the first segment to the flag.
func mayHoldWAL(path string, inputs []string) bool {
	info, err := os.Stat(path)
	if err != nil {
		return false
	}
	name := filepath.Base(path)
	_, _, found := walfile.Cut(name)
	for _, input := range inputs {
		other, err := os.Stat(input)
		found = found || err == nil && os.SameFile(info, other)
	}
	return found && !strings.HasSuffix(name, ".html")
}
