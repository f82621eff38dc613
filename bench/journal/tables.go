package main

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/pgcinch/pgcinch/journal"
)

const manyWriters = 32

func (b *bench) pagesTable() error {
	pages, err := loadPages(b.pages)
	if err != nil {
		return err
	}
	contenders := []contender{
		ours("no compression", journal.Options{Codec: journal.None, DictionaryKeys: -1}),
		ours("keys only", journal.Options{Codec: journal.None}),
	}
	for _, codec := range []journal.Codec{
		journal.Snappy, journal.LZ4, journal.ZstdFastest, journal.Zstd, journal.ZstdBest, journal.Gzip, journal.LZMA,
	} {
		contenders = append(contenders, ours("keys and "+string(codec), journal.Options{Codec: codec}))
	}
	results, err := b.compare(pages, 1, contenders)
	if err != nil {
		return err
	}
	_, size := pages.size()
	printHead("Web pages, one writer, sync on", pages, "Mode", "Total size", "Saving", "Append, µs", "Deviation", "Replay, MB/s")
	for _, r := range results {
		mean, deviation := r.appendTime()
		fmt.Printf("| %s | %d | %.2f%% | %.0f | %.0f | %.0f |\n",
			r.name, r.stored, saving(r, results[0]), mean, deviation, mega(size)/r.replay.Seconds())
	}
	return nil
}

func saving(r, plain result) float64 { return 100 * (1 - float64(r.stored)/float64(plain.stored)) }

func (b *bench) rowsTable() error {
	rows, err := loadRows(b.rows)
	if err != nil {
		return err
	}
	single, err := b.compare(rows, 1, []contender{
		ours("record mode, every row", journal.Options{Mode: journal.Record, MinRecordSize: 1}),
		ours("stream, one writer", journal.Options{}),
	})
	if err != nil {
		return err
	}
	many, err := b.compare(rows, manyWriters, []contender{ours("stream, 32 writers", journal.Options{})})
	if err != nil {
		return err
	}
	_, size := rows.size()
	printHead("Small rows, zstd, sync on", rows, "Mode", "Total size", "Times smaller")
	for _, r := range append(single, many...) {
		fmt.Printf("| %s | %d | %.2f |\n", r.name, r.stored, float64(size)/float64(r.stored))
	}
	return nil
}

func (b *bench) postgresTable() error {
	unsynced := func(name string, options journal.Options) contender {
		options.Sync = journal.SyncNever
		return ours(name, options)
	}
	contenders := []contender{
		unsynced("none", journal.Options{Codec: journal.None}),
		unsynced("images only", journal.Options{Mode: journal.Images}),
		unsynced("every record", journal.Options{Mode: journal.Record, MinRecordSize: 1}),
	}
	for _, threshold := range []int{64, 128, 256, 1024} {
		contenders = append(contenders, unsynced(fmt.Sprint("records from ", threshold, " bytes"),
			journal.Options{Mode: journal.Record, MinRecordSize: threshold}))
	}
	contenders = append(contenders, unsynced("stream", journal.Options{}))
	for _, name := range []string{"narrow-update", "pgbench-tpcb"} {
		records, err := loadRecords(filepath.Join(b.corpus, name), b.segments)
		if err != nil {
			return err
		}
		results, err := b.compare(records, 1, contenders)
		if err != nil {
			return err
		}
		printHead(name+", zstd, sync off", records, "Mode", "Size, MB", "Saving", "CPU, s", "Replay, s")
		for _, r := range results {
			fmt.Printf("| %s | %.1f | %.1f%% | %.2f | %.2f |\n",
				r.name, mega(r.stored), saving(r, results[0]), r.cpu.Seconds(), r.replay.Seconds())
		}
	}
	return nil
}

func (b *bench) peersTable() error {
	rows, err := loadRows(b.rows)
	if err != nil {
		return err
	}
	probe, err := b.compare(rows[:min(len(rows), 500)], 1, []contender{bareFile()})
	if err != nil {
		return err
	}
	rows = slices.Repeat(rows, b.rounds) // they come round again far beyond the reach of any history
	results, err := b.compare(rows, manyWriters, slices.DeleteFunc([]contender{
		ours("journal", journal.Options{}),
		ours("journal, no compression", journal.Options{Codec: journal.None}),
		pebbleLog("Pebble record log, new file", false),
		pebbleLog("Pebble record log, reused file", true),
		tidwallLog(),
		prometheusLog(),
	}, func(c contender) bool { return !b.only.MatchString(c.name) }))
	if err != nil {
		return err
	}
	title := fmt.Sprintf("Small rows, 32 writers, on a disk where one row's write and sync take %.0f µs", probe[0].percentile(50))
	printHead(title, rows, "Log", "Entries a second", "Total size", "CPU an entry, µs", "Median, µs", "99th percentile, µs")
	for _, r := range results {
		fmt.Printf("| %s | %.0f | %d | %.1f | %.0f | %.0f |\n",
			r.name, float64(len(rows))/r.wall.Seconds(), r.stored, micro(r.cpu)/float64(len(rows)), r.percentile(50), r.percentile(99))
	}
	return nil
}

func (b *bench) latencyTable() error {
	const commits = 5000
	records, err := loadRecords(filepath.Join(b.corpus, "pgbench-tpcb"), b.segments)
	if err != nil {
		return err
	}
	records = records[max(0, len(records)-commits):] // the first ones are mostly page images
	results, err := b.compare(records, 1, []contender{
		bareFile(),
		ours("journal, no compression", journal.Options{Codec: journal.None}),
		ours("journal, lz4", journal.Options{Codec: journal.LZ4}),
		ours("journal", journal.Options{}),
	})
	if err != nil {
		return err
	}
	printHead("Transactions of pgbench-tpcb, one writer, sync on", records, "Log", "Mean, µs", "Median, µs", "99th percentile, µs")
	for _, r := range results {
		mean, _ := r.appendTime()
		fmt.Printf("| %s | %.0f | %.0f | %.0f |\n", r.name, mean, r.percentile(50), r.percentile(99))
	}
	return nil
}

// replayTable lets one journal grow, and measures it at each size.
func (b *bench) replayTable() error {
	pages, err := loadPages(b.pages)
	if err != nil {
		return err
	}
	dir := filepath.Join(b.scratch, "growing")
	defer os.RemoveAll(dir)
	before := liveHeap()
	j, err := journal.Open(dir, journal.Options{Sync: journal.SyncNever})
	if err != nil {
		return err
	}
	printHead("Web pages, over and over", pages, "Appended, MB", "Replay, MB/s", "Seek, ms", "Writer's heap, MB", "Reader's heap, MB")
	for _, rounds := range []int{1, 7, 56} {
		for _, batch := range slices.Repeat(pages, rounds) {
			if _, err := j.AppendBatch(batch); err != nil {
				return err
			}
		}
		stats, writing := j.Stats(), liveHeap()
		var reading int64
		start := time.Now()
		err := replay(dir, func(e journal.Entry) {
			if e.Seq == stats.Last {
				reading = liveHeap()
			}
		})
		speed := mega(stats.AppendedBytes) / time.Since(start).Seconds()
		seek, seekErr := meanSeek(dir)
		if err := cmp.Or(err, seekErr); err != nil {
			return err
		}
		fmt.Printf("| %.0f | %.0f | %.2f | %.1f | %.1f |\n",
			mega(stats.AppendedBytes), speed, micro(seek)/1000, mega(writing-before), mega(reading-writing))
	}
	runtime.KeepAlive(pages)
	return j.Close()
}

// meanSeek times the reading of single entries from all over a journal.
func meanSeek(dir string) (time.Duration, error) {
	const seeks = 200
	r, err := journal.OpenReader(dir, 0)
	if err != nil {
		return 0, err
	}
	defer r.Close()
	first, last := r.Bounds()
	start := time.Now()
	for i := range seeks {
		_, share := math.Modf(float64(i) * math.Phi)
		if err := r.Seek(first + uint64(share*float64(last-first))); err != nil {
			return 0, err
		}
		if _, err := r.Next(); err != nil {
			return 0, err
		}
	}
	return time.Since(start) / seeks, nil
}

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
