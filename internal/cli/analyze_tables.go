package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/pgcinch/pgcinch/internal/wal/analyze"
)

const (
	pathsShown = 3
	typesShown = 12
)

// analysisTable is a part of an analysis, for the terminal or the page.
type analysisTable struct {
	title, note string
	columns     []string
	legend      []string // of each row's bars
	rows        []analysisRow
}

type analysisRow struct {
	cells []string
	bars  []int64
}

func (t *analysisTable) add(bars []int64, cells ...string) {
	t.rows = append(t.rows, analysisRow{cells, bars})
}

func describeInput(r *analyze.Report) []string {
	in := r.Input
	var paths []string
	for _, path := range in.Paths[:min(len(in.Paths), pathsShown)] {
		paths = append(paths, printable(path))
	}
	if more := len(in.Paths) - len(paths); more > 0 {
		paths = append(paths, fmt.Sprint("and ", more, " more"))
	}
	server := "an unknown version of PostgreSQL"
	if in.Major != 0 {
		server = fmt.Sprint("PostgreSQL ", in.Major)
	}
	lines := []string{
		"Input: " + strings.Join(paths, ", "),
		fmt.Sprintf("%s of WAL in %s of %s, with wal_compression %s.",
			byteSize(in.WALBytes), countOf(int64(in.Segments), "segment"), server, strings.Join(in.WrittenWith, " and ")),
	}
	if in.SegmentsRead < in.Segments {
		lines = append(lines, fmt.Sprintf("All figures are scaled up from a sample of %d segments; --sample 0 reads all.", in.SegmentsRead))
	}
	if in.SegmentsIgnored > 0 {
		lines = append(lines, fmt.Sprintf("Ignored as recycled, unwritten, unreadable or repeated: %s.", countOf(int64(in.SegmentsIgnored), "file")))
	}
	return lines
}

func analysisTables(r *analyze.Report) []analysisTable {
	return []analysisTable{imagesTable(r), typesTable(r), relationsTable(r), settingsTable(r), wholeRecordTable(r), archiveTable(r), packsTable(r)}
}

func beforeAndAfter(title string, columns ...string) analysisTable {
	return analysisTable{
		title: title, legend: []string{"as written", "after pgcinch"},
		columns: append(columns, "Bytes", "Share", "After pgcinch"),
	}
}

func (t *analysisTable) addBeforeAndAfter(r *analyze.Report, before, after int64, cells ...string) {
	t.add([]int64{before, after}, append(cells, byteSize(before), percent(ratio(before, r.Total.CombinedBytes)), byteSize(after))...)
}

func imagesTable(r *analyze.Report) analysisTable {
	t, s := beforeAndAfter("Page images against the rest", "Part", "Count"), r.Total
	t.addBeforeAndAfter(r, s.ImageBytes, s.ImageBytesAfter, "Page images", grouped(s.Images))
	t.addBeforeAndAfter(r, s.RecordBytes, s.RecordBytesAfter, "Records without them", grouped(s.Records))
	t.addBeforeAndAfter(r, s.CombinedBytes, s.ImageBytesAfter+s.RecordBytesAfter, "Total", grouped(s.Records))
	return t
}

func typesTable(r *analyze.Report) analysisTable {
	t := beforeAndAfter("By record type", "Type", "Records", "Page images")
	for _, s := range r.Types[:min(len(r.Types), typesShown)] {
		t.addBeforeAndAfter(r, s.CombinedBytes, s.ImageBytesAfter+s.RecordBytesAfter, s.Name, grouped(s.Records), byteSize(s.ImageBytes))
	}
	t.note = leftOut(len(r.Types)-len(t.rows)) + "The shares after pgcinch, here and above, are estimates: it codes all types together."
	return t
}

func relationsTable(r *analyze.Report) analysisTable {
	t := beforeAndAfter("By relation", "Tablespace/database/file", "Page images")
	for _, s := range r.Relations[:min(len(r.Relations), relationsShown)] {
		t.addBeforeAndAfter(r, s.Bytes, s.BytesAfter, cmp.Or(s.Name, "No relation"), byteSize(s.ImageBytes))
	}
	t.note = leftOut(len(r.Relations)-len(t.rows)) + "In its database, SELECT pg_filenode_relation(tablespace, file) names a relation."
	return t
}

func leftOut(n int) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf("--json lists %s more. ", grouped(int64(n)))
}

func settingsTable(r *analyze.Report) analysisTable {
	t := analysisTable{
		title: "Under each wal_compression", legend: []string{"WAL"},
		columns: []string{"Setting", "WAL", "Saving", "Compression CPU", "Replay CPU"},
		note:    "CPU times are those of pgcinch's own codecs on this machine; the server's C libraries differ.",
	}
	for _, s := range r.WALCompression {
		t.add([]int64{s.Bytes}, s.Name, byteSize(s.Bytes), walSaving(r, s.Cost), seconds(s.CompressSeconds), seconds(s.DecompressSeconds))
	}
	return t
}

func walSaving(r *analyze.Report, c analyze.Cost) string {
	return percent(1 - ratio(c.Bytes, r.WALCompression[0].Bytes))
}

func wholeRecordTable(r *analyze.Report) analysisTable {
	t := analysisTable{
		title: "If whole records were compressed", columns: []string{"Records from"},
		note: "No release of PostgreSQL does this.",
	}
	for _, bound := range r.WholeRecord[0].Bounds {
		t.add(nil, fmt.Sprint(bound.From, " bytes"))
	}
	for _, w := range r.WholeRecord {
		t.legend = append(t.legend, "WAL with "+w.Codec)
		t.columns = append(t.columns, "With "+w.Codec, "Saving", "CPU", "Replay")
		for i, b := range w.Bounds {
			row := &t.rows[i]
			row.bars = append(row.bars, b.Bytes)
			row.cells = append(row.cells, byteSize(b.Bytes), walSaving(r, b.Cost), seconds(b.CompressSeconds), seconds(b.DecompressSeconds))
		}
		if w.PaysFrom == nil {
			t.note += fmt.Sprintf(" With %s it pays at no size.", w.Codec)
		} else {
			t.note += fmt.Sprintf(" With %s it stops paying below %d bytes.", w.Codec, *w.PaysFrom)
		}
	}
	return t
}

func archiveTable(r *analyze.Report) analysisTable {
	t := analysisTable{
		title: "In an archive", legend: []string{"stored"},
		columns: []string{"Codec", "Stored", "Ratio", "Compression CPU", "Restore CPU"},
		note:    "There are no monthly figures: they need commits of one cluster that span a second or more.",
	}
	if rate := r.Rate; rate != nil {
		span := rate.To.Sub(rate.From)
		t.columns = append(t.columns, "A month", "Its price")
		t.note = fmt.Sprintf("A month is 30 days at %s of WAL a second, the rate over %v from %s UTC. Its price is for keeping it a month, at %g a gigabyte.",
			byteSize(int64(rate.BytesPerSecond)), span.Round(time.Second), rate.From.Format(time.DateTime), rate.PricePerGB)
		if span < time.Hour {
			t.note += " So short a time says little about a month."
		}
	}
	for _, f := range r.Archive {
		cells := []string{
			f.Name, byteSize(f.Bytes), fmt.Sprintf("%.1f", ratio(r.Archive[0].Bytes, f.Bytes)), seconds(f.CompressSeconds), seconds(f.DecompressSeconds),
		}
		if r.Rate != nil {
			cells = append(cells, byteSize(f.BytesPerMonth), fmt.Sprintf("%.2f", f.PricePerMonth))
		}
		t.add([]int64{f.Bytes}, cells...)
	}
	return t
}

func packsTable(r *analyze.Report) analysisTable {
	t := analysisTable{
		title: "In packs", legend: []string{"stored"}, columns: []string{"Stored as", "Stored", "Page images stored whole"},
		note: "An estimate, from how often pages repeat. A longer input that spans more checkpoints usually gains more.",
	}
	t.add([]int64{r.Packs.SingleBytes}, "Single segments", byteSize(r.Packs.SingleBytes), percent(1))
	t.add([]int64{r.Packs.Bytes}, "Packs", byteSize(r.Packs.Bytes), percent(r.Packs.WholeImages))
	return t
}
