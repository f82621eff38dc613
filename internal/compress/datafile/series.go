package datafile

import (
	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/pg/page"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/sys/workers"
)

// The limits of a Series, which bound its memory.
const (
	maxSeriesPages     = 8192 // that differ from their old version
	maxSeriesRelations = 256  // any further ones share the groups of the last
)

// A Series codes single pages of any relations, each against an old version that both sides have.
// It is either filled and encoded, or decoded and taken. The zero value is ready for Collect or Decode.
type Series struct {
	// Set holds the groups.
	Set column.Set

	models map[xlog.Relation]*model
	last   *model // the one that was made last
	e      encoder
	d      decoder
}

func (s *Series) modelOf(relation xlog.Relation) *model {
	if m := s.models[relation]; m != nil {
		return m
	}
	if len(s.models) < maxSeriesRelations {
		s.last = &model{set: &s.Set}
		s.last.reset()
		s.models[relation] = s.last
	}
	return s.last
}

// Collect empties the Series for Put.
func (s *Series) Collect() {
	s.Set.Extended, s.models = true, map[xlog.Relation]*model{}
	s.e.buf = s.Set.Buffer(maxSeriesPages * page.Size)
	s.Set.Collect(s.e.buf)
}

// Full reports whether Put may no longer be called.
func (s *Series) Full() bool { return len(s.e.buf) == maxSeriesPages*page.Size || s.Set.Full() }

// Put codes a page. It changes neither data nor old.
func (s *Series) Put(relation xlog.Relation, block uint32, data, old *[page.Size]byte) {
	e := &s.e
	if e.model = s.modelOf(relation); *data == *old {
		e.pageCodes.Put(pageSame)
		return
	}
	e.buf = append(e.buf, data[:]...)
	e.putPage(e.buf[len(e.buf)-page.Size:], old[:], block)
}

// Decode fills the Series, for Take, from what Set.Encode has made.
func (s *Series) Decode(coded []byte, own *column.Decoder, workers *workers.Pool[column.Decoder]) error {
	s.Set.Extended, s.models, s.d.failed = true, map[xlog.Relation]*model{}, false
	return s.Set.Decode(coded, valueLimit(maxSeriesPages*page.Size), own, workers)
}

// Take turns the old version of a page into the one that was put, and reports whether its coding was valid.
func (s *Series) Take(relation xlog.Relation, block uint32, data *[page.Size]byte) bool {
	d := &s.d
	d.model = s.modelOf(relation)
	if code := d.pageCodes.Take(); code != pageSame {
		d.takePage(data[:], append(d.editor.items[:0], data[:]...), block, code)
	}
	return !d.failed && !s.Set.Failed()
}
