package analyze

import (
	"time"

	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// tally counts every record that is read.
type tally struct {
	walBytes          int64
	firstLSN, lastLSN uint64
	types             map[xlog.Type]*typeTally
	relations         map[xlog.Relation]*relationTally // the zero key has the records of none
	wal               growth
}

type typeTally struct {
	RecordStats
	records, images growth
}

type relationTally struct {
	Usage
	growth
}

func newTally() *tally {
	return &tally{types: map[xlog.Type]*typeTally{}, relations: map[xlog.Relation]*relationTally{}}
}

// endSegment notes what a segment has added to each total.
func (t *tally) endSegment(segment int) {
	t.wal.note(segment, t.walBytes)
	for _, counted := range t.types {
		counted.records.note(segment, counted.RecordBytes)
		counted.images.note(segment, counted.ImageBytes)
	}
	for _, counted := range t.relations {
		counted.note(segment, counted.Bytes)
	}
}

// entry returns the value under a key, which it makes if there is none.
func entry[K comparable, V any](m map[K]*V, key K) *V {
	v := m[key]
	if v == nil {
		v = new(V)
		m[key] = v
	}
	return v
}

// add gives each block's bytes to its relation, and the rest of the record to that of the first.
func (t *tally) add(r *xlog.Record) {
	if t.lastLSN = r.LSN; t.firstLSN == 0 {
		t.firstLSN = r.LSN
	}
	t.walBytes += int64(xlog.Align(r.Size))
	stats := entry(t.types, r.Type())
	stats.Records++
	stats.RecordBytes += int64(r.Size)
	rest := int64(r.Size)
	var owner xlog.Relation
	for i := range r.Blocks {
		b := &r.Blocks[i]
		image, relation := int64(len(b.Image)), entry(t.relations, b.Relation)
		stats.Images += min(image, 1)
		stats.ImageBytes += image
		stats.RecordBytes -= image
		relation.ImageBytes += image
		relation.Bytes += image + int64(len(b.Data))
		rest -= image + int64(len(b.Data))
		owner = r.Blocks[0].Relation
	}
	entry(t.relations, owner).Bytes += rest
}

// pace follows the times at which transactions ended.
type pace struct{ first, last, here moment }

// moment is a point in the reading.
type moment struct {
	time     time.Time
	walBytes int64
	segment  uint64 // its number in the log
	read     int    // how many segments have been read, this one included
}

func (p *pace) enter(segment uint64) { p.here.segment, p.here.read = segment, p.here.read+1 }

func (p *pace) add(ended time.Time, walBytes int64) {
	p.here.time, p.here.walBytes = ended, walBytes
	if p.last = p.here; p.first.read == 0 {
		p.first = p.here
	}
}

// shortestSpan is the least time that gives a rate.
const shortestSpan = time.Second

// rate assumes that the segments which the sample skipped are as full as those that were read.
func (p *pace) rate() *Rate {
	span := p.last.time.Sub(p.first.time)
	if span < shortestSpan {
		return nil
	}
	written := float64(p.last.walBytes-p.first.walBytes) *
		float64(p.last.segment-p.first.segment+1) / float64(p.last.read-p.first.read+1)
	return &Rate{From: p.first.time, To: p.last.time, BytesPerSecond: written / span.Seconds()}
}
