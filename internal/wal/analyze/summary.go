package analyze

import (
	"cmp"
	"slices"
	"time"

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
		WALBytes: scaled(a.tally.walBytes, scale), WrittenWith: a.images.writtenWith(),
	}}
	r.WALCompression = a.images.settings(a.tally.walBytes, scale)
	r.WholeRecord = a.records.outcomes(r.WALCompression[0].Bytes, scale)

	storedScale := a.archive.scale(r.Input.WALBytes)
	r.Archive = []ArchiveForm{{Name: "none", Cost: Cost{Bytes: scaled(a.archive.plainBytes, scale)}}}
	for _, f := range a.archive.forms {
		r.Archive = append(r.Archive, ArchiveForm{Name: f.name, Cost: f.sum.times(storedScale).cost()})
	}
	a.addTypes(r, scale)
	a.addRelations(r, scale, storedScale)
	a.addPacks(r, scale)
	a.addRate(r)
	r.Recommendations, r.Warnings = advise(r), append([]string{}, a.warnings...)
	return r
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
	for kind, counted := range a.tally.types {
		s := RecordStats{
			Records: scaled(counted.Records, scale), Images: scaled(counted.Images, scale),
			RecordBytes: scaled(counted.RecordBytes, scale), ImageBytes: scaled(counted.ImageBytes, scale),
			RecordBytesAfter: scaled(a.archive.alone[part{kind, false}], storedScale),
			ImageBytesAfter:  scaled(a.archive.alone[part{kind, true}], storedScale),
		}
		s.CombinedBytes = s.RecordBytes + s.ImageBytes
		r.Types = append(r.Types, TypeStats{kind.Name(a.first.Magic), s})
		r.Total.add(s)
	}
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
	for id, counted := range a.tally.relations {
		var name string
		if id != (xlog.Relation{}) {
			name = id.String()
		}
		r.Relations = append(r.Relations, Relation{
			name, scaled(counted.Bytes, scale), scaled(counted.ImageBytes, scale), scaled(a.archive.relations[name], storedScale),
		})
	}
	slices.SortFunc(r.Relations, func(a, b Relation) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Name, b.Name)) })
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
