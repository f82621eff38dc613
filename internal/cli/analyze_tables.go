package cli

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/pgcinch/pgcinch/internal/wal/analyze"
)

const (
	pathsShown = 3
	typesShown = 12
	hoursShown = 24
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
			withMargin(in.WALBytes, in.WALMargin), countOf(int64(in.Segments), "segment"), server, strings.Join(in.WrittenWith, " and ")),
	}
	if in.SegmentsRead < in.Segments {
		lines = append(lines, fmt.Sprintf("All figures are scaled up from a sample of %d segments; --sample 0 reads all.", in.SegmentsRead))
	}
	if r.Archive[len(r.Archive)-1].Margin > 0 || r.Whole != nil && r.Whole.Margin > 0 {
		lines = append(lines, "A size with ± is estimated from a sample, and is that close about 19 times in 20.")
	}
	if in.SegmentsIgnored > 0 {
		lines = append(lines, fmt.Sprintf("Ignored as recycled, unwritten, unreadable or repeated: %s.", countOf(int64(in.SegmentsIgnored), "file")))
	}
	return lines
}

func analysisTables(r *analyze.Report) []analysisTable {
	all := []analysisTable{
		imagesTable(r), typesTable(r), tablesTable(r), relationsTable(r), hoursTable(r), settingsTable(r), wholeRecordTable(r),
		archiveTable(r), packsTable(r), wholeArchiveTable(r),
	}
	return slices.DeleteFunc(all, func(t analysisTable) bool { return len(t.rows) == 0 })
}

func withMargin(bytes, margin int64) string {
	if margin == 0 {
		return byteSize(bytes)
	}
	return fmt.Sprintf("%s ±%.0f%%", byteSize(bytes), math.Ceil(100*ratio(margin, bytes)))
}

func beforeAndAfter(title string, columns ...string) analysisTable {
	return analysisTable{
		title: title, legend: []string{"as written", "after pgcinch"},
		columns: append(columns, "Bytes", "Share", "After pgcinch"),
	}
}

func (t *analysisTable) addBeforeAndAfter(r *analyze.Report, before, margin, after int64, cells ...string) {
	t.add([]int64{before, after}, append(cells, withMargin(before, margin), percent(ratio(before, r.Total.CombinedBytes)), byteSize(after))...)
}

func imagesTable(r *analyze.Report) analysisTable {
	t, s := beforeAndAfter("Page images against the rest", "Part", "Count"), r.Total
	t.addBeforeAndAfter(r, s.ImageBytes, s.ImageMargin, s.ImageBytesAfter, "Page images", grouped(s.Images))
	t.addBeforeAndAfter(r, s.RecordBytes, s.RecordMargin, s.RecordBytesAfter, "Records without them", grouped(s.Records))
	t.addBeforeAndAfter(r, s.CombinedBytes, s.CombinedMargin, s.ImageBytesAfter+s.RecordBytesAfter, "Total", grouped(s.Records))
	return t
}

func typesTable(r *analyze.Report) analysisTable {
	t := beforeAndAfter("By record type", "Type", "Records", "Page images")
	for _, s := range r.Types[:min(len(r.Types), typesShown)] {
		t.addBeforeAndAfter(r, s.CombinedBytes, s.CombinedMargin, s.ImageBytesAfter+s.RecordBytesAfter, s.Name, grouped(s.Records), byteSize(s.ImageBytes))
	}
	t.note = leftOut(len(r.Types)-len(t.rows)) + "The shares after pgcinch, here and above, are estimates: it codes all types together."
	return t
}

const noRelation = "No relation"

func tablesTable(r *analyze.Report) analysisTable {
	t := beforeAndAfter("By table", "Table", "Indexes and TOAST", "Page images")
	for _, s := range r.Tables[:min(len(r.Tables), relationsShown)] {
		t.addBeforeAndAfter(r, s.Bytes, s.Margin, s.BytesAfter, printable(cmp.Or(s.Name, noRelation)), byteSize(s.PartBytes), byteSize(s.ImageBytes))
	}
	t.note = leftOut(len(r.Tables)-len(t.rows)) + "A table counts with its indexes and TOAST, and through its rewrites."
	return t
}

func relationsTable(r *analyze.Report) analysisTable {
	t, hint := beforeAndAfter("By relation", "Relation", "Page images"), "Each row is one file."
	for _, s := range r.Relations[:min(len(r.Relations), relationsShown)] {
		t.addBeforeAndAfter(r, s.Bytes, s.Margin, s.BytesAfter, printable(cmp.Or(s.Relation, s.Name, noRelation)), byteSize(s.ImageBytes))
		if s.Relation == "" && s.Name != "" {
			hint = "Numbers are tablespace/database/file, where no backup, data directory or record that was read has the name. " +
				"In its database, SELECT pg_filenode_relation(tablespace, file) names a relation."
		}
	}
	t.note = leftOut(len(r.Relations)-len(t.rows)) + hint
	return t
}

// hoursTable has the busiest hours, in order of time.
func hoursTable(r *analyze.Report) analysisTable {
	t := analysisTable{title: "By hour", legend: []string{"WAL"}, columns: []string{"From (UTC)", "WAL", "Share"}}
	shown := slices.SortedStableFunc(slices.Values(r.Hours), func(a, b analyze.Hour) int { return cmp.Compare(b.Bytes, a.Bytes) })
	shown = shown[:min(len(shown), hoursShown)]
	slices.SortFunc(shown, func(a, b analyze.Hour) int { return a.Start.Compare(b.Start) })
	for _, h := range shown {
		t.add([]int64{h.Bytes}, h.Start.Format("2006-01-02 15:04"), byteSize(h.Bytes), percent(ratio(h.Bytes, r.Input.WALBytes)))
	}
	if t.note = leftOut(len(r.Hours) - len(shown)); t.note != "" {
		t.note = "These are the busiest. " + t.note
	}
	if t.note += "WAL counts for the hour of the next commit."; r.Input.SegmentsRead < r.Input.Segments {
		t.note += " Between sampled segments it is spread evenly, which flattens short peaks."
	}
	return t
}

func wholeArchiveTable(r *analyze.Report) analysisTable {
	t, w := analysisTable{title: "The whole archive", legend: []string{"stored"}, columns: []string{"Part", "Stored"}}, r.Whole
	if w == nil {
		return t
	}
	backups := countOf(int64(w.Backups.Count), "backup")
	t.note = "The backups are as the archive holds them."
	if w.Backups.Estimated {
		backups = "A first backup"
		t.note = fmt.Sprintf("The backup is estimated from the data directory's %s. Each later one adds only what has changed.", byteSize(w.Backups.DataBytes))
	}
	t.add([]int64{w.WAL.Bytes}, "This WAL, at pgcinch's default level", withMargin(w.WAL.Bytes, w.WAL.Margin))
	t.add([]int64{w.Backups.Bytes}, backups, withMargin(w.Backups.Bytes, w.Backups.Margin))
	t.add([]int64{w.Bytes}, "Total", withMargin(w.Bytes, w.Margin))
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
		note: "CPU times are those of pgcinch's own codecs on this machine; the server's C libraries differ. " +
			"Less WAL is not a smaller archive: wal_compression = lz4 can make that larger.",
	}
	for _, s := range r.WALCompression {
		t.add([]int64{s.Bytes}, s.Name, withMargin(s.Bytes, s.Margin), walSaving(r, s.Cost), seconds(s.CompressSeconds), seconds(s.DecompressSeconds))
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
			f.Name, withMargin(f.Bytes, f.Margin), fmt.Sprintf("%.1f", ratio(r.Archive[0].Bytes, f.Bytes)), seconds(f.CompressSeconds), seconds(f.DecompressSeconds),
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
