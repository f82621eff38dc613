package wal

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
)

// Inventory says what an archive holds, going by names and sizes.
type Inventory struct {
	Archive string `json:"archive"`
	// Layout is 0 for another tool's archive.
	Layout      archive.Layout   `json:"layout"`
	SystemID    uint64           `json:"system_identifier,string,omitzero"`
	SegmentSize int64            `json:"segment_size"`
	Files       int64            `json:"files"`
	Codecs      map[string]int64 `json:"files_by_codec"`
	// Packs are the objects that hold many segments. Files and Codecs count each segment in them.
	Packs int64 `json:"packs"`
	Totals
	// OriginalBytes is the size of the whole and partial segments before compression.
	OriginalBytes int64      `json:"original_bytes"`
	SavedBytes    int64      `json:"saved_bytes"`
	Timelines     []Timeline `json:"timelines"`
}

// Totals are those of an archive or of one timeline.
type Totals struct {
	Segments    int64 `json:"segments"`
	StoredBytes int64 `json:"stored_bytes"`
	// Oldest and Newest are the times at which segments were stored.
	Oldest time.Time `json:"oldest,omitzero"`
	Newest time.Time `json:"newest,omitzero"`
}

// Timeline is the part of an Inventory that one timeline wrote.
type Timeline struct {
	Timeline uint32 `json:"timeline"`
	Totals
	HasHistory bool    `json:"has_history"`
	Partials   int64   `json:"partial_segments"`
	Backups    int64   `json:"backups"`
	Ranges     []Range `json:"ranges"`
}

// Range is a row of segments of one timeline.
type Range struct {
	First    string `json:"first"`
	Last     string `json:"last"`
	Segments int64  `json:"segments"`
}

func (r run) named(timeline uint32, segmentSize int64) Range {
	return Range{
		First:    walfile.SegmentAt(timeline, r.begin, segmentSize).Text,
		Last:     walfile.SegmentAt(timeline, r.end-1, segmentSize).Text,
		Segments: int64(uint64(r.end-r.begin) / uint64(segmentSize)),
	}
}

// List reads the names, and one segment. It needs no private key.
func (a *Archive) List(ctx context.Context) (*Inventory, error) {
	c, err := a.takeCensus(ctx, nil)
	if err != nil {
		return nil, err
	}
	size := a.guessSegmentSize(ctx, c)
	all := &Inventory{Archive: a.core.Store.Path(""), Layout: c.Layout, SystemID: c.Owner, SegmentSize: size, Files: c.files, Packs: int64(len(c.packs)), Codecs: map[string]int64{}, Timelines: []Timeline{}}
	for form, files := range c.forms {
		all.Codecs[form.String()] += files
	}
	for _, id := range slices.Sorted(maps.Keys(c.timelines)) {
		counted := c.timelines[id]
		t := Timeline{
			Timeline: id, HasHistory: counted.history != nil, Partials: counted.partials, Backups: counted.backups, Ranges: []Range{},
			Totals: Totals{StoredBytes: counted.storedBytes, Oldest: counted.oldest, Newest: counted.newest},
		}
		for _, r := range counted.segments.runs(size) {
			named := r.named(id, size)
			t.Ranges = append(t.Ranges, named)
			t.Segments += named.Segments
		}
		all.Timelines = append(all.Timelines, t)
		all.Segments += t.Segments
		all.StoredBytes += t.StoredBytes
		all.OriginalBytes += (t.Segments + t.Partials) * size
		all.Oldest, all.Newest = earlier(all.Oldest, t.Oldest), later(all.Newest, t.Newest)
	}
	all.SavedBytes = all.OriginalBytes - all.StoredBytes
	return all, nil
}
