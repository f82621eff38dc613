package analyze

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/pgcinch/pgcinch/internal/pg/catalog"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

const month = 30 * 24 * time.Hour

// report scales what was read and tried up to the whole input.
func (a *analysis) report(paths []string) *Report {
	scale := float64(a.segments) / float64(a.read)
	r := &Report{Input: Input{
		Paths: paths, Major: a.first.Magic.Major(), SegmentSize: int64(a.first.SegmentSize),
		Segments: a.segments, SegmentsRead: a.read, SegmentsIgnored: a.ignored, TriedBytes: a.archive.triedBytes,
		FirstLSN: walfile.LSN(a.tally.firstLSN).String(), LastLSN: walfile.LSN(a.tally.lastLSN).String(),
		WALBytes: scaled(a.tally.walBytes, scale), WALMargin: a.margin(a.tally.wal.series), WrittenWith: a.images.writtenWith(),
	}}
	r.WALCompression = a.images.settings(a.tally.walBytes, scale)
	for i, s := range r.WALCompression {
		r.WALCompression[i].Margin = a.margin(a.images.bySegment(a.tally.wal, float64(s.Bytes)/scale))
	}
	r.WholeRecord = a.records.outcomes(r.WALCompression[0].Bytes, scale)

	storedScale := a.archive.scale(r.Input.WALBytes)
	r.Archive = []ArchiveForm{{Name: "none", Cost: Cost{Bytes: scaled(a.archive.plainBytes, scale), Margin: a.margin(a.archive.plain.series)}}}
	for _, f := range a.archive.forms {
		cost := f.sum.times(storedScale).cost()
		cost.Margin = a.archive.margin(f, r.Input.WALBytes, r.Input.WALMargin)
		r.Archive = append(r.Archive, ArchiveForm{Name: f.name, Cost: cost})
	}
	if wal, b := r.form(defaultForm).Cost, a.backups; b != nil {
		r.Whole = &Whole{wal, *b, wal.Bytes + b.Bytes, whole(math.Hypot(float64(wal.Margin), float64(b.Margin)))}
	}
	r.Hours = a.hours.sum(mark{walBytes: a.tally.walBytes, skipped: a.segments - a.read}, float64(a.tally.walBytes)/float64(a.read))
	a.addTypes(r, scale)
	a.addRelations(r, scale, storedScale)
	a.addPacks(r, scale)
	a.addRate(r)
	r.Recommendations, r.Warnings = advise(r), append([]string{}, a.warnings...)
	return r
}

// margin is that of a total over the segments.
func (a *analysis) margin(s series) int64 { return whole(s.margin(a.read, float64(a.segments))) }

func (a *analysis) setMargins(s *RecordStats, records, images series) {
	s.RecordMargin, s.ImageMargin, s.CombinedMargin = a.margin(records), a.margin(images), a.margin(records.plus(1, images))
}

func scaled(n int64, scale float64) int64 { return whole(float64(n) * scale) }

func (r *Report) form(name string) ArchiveForm {
	return r.Archive[slices.IndexFunc(r.Archive, func(f ArchiveForm) bool { return f.Name == name })]
}

func (a *analysis) addTypes(r *Report, scale float64) {
	var alone int64
	for _, size := range a.archive.alone {
		alone += size
	}
	storedScale := float64(r.form(defaultForm).Bytes) / float64(max(1, alone))
	var records, images series
	for kind, counted := range a.tally.types {
		s := RecordStats{
			Records: scaled(counted.Records, scale), Images: scaled(counted.Images, scale),
			RecordBytes: scaled(counted.RecordBytes, scale), ImageBytes: scaled(counted.ImageBytes, scale),
			RecordBytesAfter: scaled(a.archive.alone[part{kind, false}], storedScale),
			ImageBytesAfter:  scaled(a.archive.alone[part{kind, true}], storedScale),
		}
		s.CombinedBytes = s.RecordBytes + s.ImageBytes
		a.setMargins(&s, counted.records.series, counted.images.series)
		records, images = records.plus(1, counted.records.series), images.plus(1, counted.images.series)
		r.Types = append(r.Types, TypeStats{kind.Name(a.first.Magic), s})
		r.Total.add(s)
	}
	a.setMargins(&r.Total, records, images)
	slices.SortFunc(r.Types, func(a, b TypeStats) int {
		return cmp.Or(cmp.Compare(b.CombinedBytes, a.CombinedBytes), cmp.Compare(a.Name, b.Name))
	})
}

func (s *RecordStats) add(other RecordStats) {
	s.Records += other.Records
	s.RecordBytes += other.RecordBytes
	s.ImageBytes += other.ImageBytes
	s.CombinedBytes += other.CombinedBytes
	s.Images += other.Images
	s.RecordBytesAfter += other.RecordBytesAfter
	s.ImageBytesAfter += other.ImageBytesAfter
}

func (a *analysis) addRelations(r *Report, scale, storedScale float64) {
	entry(a.tally.relations, xlog.Relation{}) // the codec always has bytes that belong to none
	type tableKey struct {
		catalog.Key
		unnamed string
	}
	type tableTally struct {
		Table
		series
	}
	tables := map[tableKey]*tableTally{}
	for id, counted := range a.tally.relations {
		known, isNamed := a.names.files[id]
		relation := Relation{Relation: known.relation, Table: a.names.tables[known.table]}
		if id != (xlog.Relation{}) {
			relation.Name = id.String()
		}
		relation.Usage = Usage{
			scaled(counted.Bytes, scale), a.margin(counted.series), scaled(counted.ImageBytes, scale), scaled(a.archive.relations[relation.Name], storedScale),
		}
		r.Relations = append(r.Relations, relation)

		key := tableKey{Key: known.table}
		if !isNamed {
			key.unnamed = relation.Name
		}
		t := entry(tables, key)
		t.Name, t.series = cmp.Or(relation.Table, relation.Name), t.plus(1, counted.series)
		t.Bytes, t.ImageBytes, t.BytesAfter = t.Bytes+relation.Bytes, t.ImageBytes+relation.ImageBytes, t.BytesAfter+relation.BytesAfter
		if known.isPart {
			t.PartBytes += relation.Bytes
		}
	}
	for _, t := range tables {
		t.Margin = a.margin(t.series)
		r.Tables = append(r.Tables, t.Table)
	}
	slices.SortFunc(r.Relations, func(a, b Relation) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Name, b.Name)) })
	slices.SortFunc(r.Tables, func(a, b Table) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Name, b.Name)) })
}

func (a *analysis) addRate(r *Report) {
	if len(a.clusters) > 1 {
		a.warn("the input comes from %d clusters, so it has no one rate, and their relations are mixed", len(a.clusters))
		return
	}
	if r.Rate = a.pace.rate(); r.Rate == nil {
		return
	}
	r.Rate.PricePerGB = a.config.Price
	inputsPerMonth := r.Rate.BytesPerSecond * month.Seconds() / float64(r.Input.WALBytes)
	for i := range r.Archive {
		f := &r.Archive[i]
		f.BytesPerMonth = scaled(f.Bytes, inputsPerMonth)
		f.PricePerMonth = float64(f.BytesPerMonth) / 1e9 * a.config.Price
	}
}
