package wal

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/wal/index"
)

// Outline is a Map that is quick to make and needs no private key. It has the sizes and times of only some segments.
type Outline struct {
	*Map
	// Samples stand for all the segments, in the order in which they were stored.
	Samples []Sample
	held    map[uint32][]run
}

// Sample is a stored segment that stands for Weight of them, or a pack.
type Sample struct {
	storage.Info
	Weight int64
}

// sampler keeps those of a listing's segments whose hashes begin with enough zero bits.
type sampler struct {
	zeros int
	kept  []sampled
}

type sampled struct {
	zeros  int
	object storage.Object
}

const maxSampled = 1024

func (s *sampler) offer(name walfile.Name, object storage.Object) {
	const goldenRatio = 0x9E3779B97F4A7C15 // spreads a row of numbers evenly
	if zeros := bits.LeadingZeros64((name.Place + uint64(name.Timeline)<<48) * goldenRatio); zeros >= s.zeros {
		s.kept = append(s.kept, sampled{zeros, object})
	}
	if len(s.kept) > maxSampled {
		s.zeros++
		s.kept = slices.DeleteFunc(s.kept, func(k sampled) bool { return k.zeros < s.zeros })
	}
}

// Outline lists the archive. If segmentSize is 0, it asks a segment.
func (a *Archive) Outline(ctx context.Context, segmentSize int64) (*Outline, error) {
	var sample sampler
	c, err := a.takeCensusWith(ctx, a.index.ObjectsInParallel(ctx), func(e index.Entry, object storage.Object) (storage.Info, error) {
		if e.Name.Kind != walfile.Segment {
			return object.Stat()
		}
		sample.offer(e.Name, object)
		return storage.Info{}, nil
	}, nil)
	if err != nil {
		return nil, err
	}
	if c.backups = nil; segmentSize == 0 {
		segmentSize = a.guessSegmentSize(ctx, c)
	}
	o := &Outline{held: map[uint32][]run{}}
	if o.Map, err = a.readMap(ctx, c, segmentSize); err != nil {
		return nil, err
	}
	for id, t := range c.timelines {
		if o.held[id] = t.segments.runs(segmentSize); len(t.segments) > 0 {
			if t.newestWhole, err = a.Stored(ctx, walfile.SegmentAt(id, walfile.Name{Place: t.last}.Start(segmentSize), segmentSize)); err != nil {
				return nil, err
			}
			t.newest = later(t.newest, t.newestWhole)
		}
	}
	for _, k := range sample.kept {
		if info, err := k.object.Stat(); err == nil {
			o.Samples = append(o.Samples, Sample{info, 1 << sample.zeros})
		}
	}
	for _, p := range c.packs {
		o.Samples = append(o.Samples, Sample{storage.Info{Size: p.size, Stored: p.Newest}, 1})
	}
	slices.SortFunc(o.Samples, func(a, b Sample) int { return a.Stored.Compare(b.Stored) })
	return o, nil
}

// Stored returns when a file was stored, or the zero time if it is not there.
func (a *Archive) Stored(ctx context.Context, name walfile.Name) (time.Time, error) {
	found, err := a.index.Lookup(ctx, name)
	if err == nil && len(found.Entries) == 0 {
		var around index.Surroundings
		around, err = a.index.Search(ctx, name)
		found = around.Holdings
	}
	if err != nil || len(found.Entries) == 0 {
		return time.Time{}, err
	}
	stored, err := a.storedAt(ctx, found.Entries[0])
	if errors.Is(err, errMoved) {
		err = nil
	}
	return stored, err
}

// Branch is what an archive has of one timeline.
type Branch struct {
	Timeline uint32 `json:"timeline"`
	// Parent is 0 if there is none, or nothing tells it.
	Parent uint32      `json:"parent,omitzero"`
	Fork   walfile.LSN `json:"fork_lsn,omitzero"`
	// Guessed means that the history file is encrypted, so that Parent and Fork come from the segments' names.
	Guessed  bool      `json:"fork_is_guessed,omitzero"`
	Segments int64     `json:"segments"`
	Held     []Held    `json:"held"`
	Written  time.Time `json:"last_stored,omitzero"`
}

// Held is a row of whole segments.
type Held struct {
	Begin walfile.LSN `json:"begin_lsn"`
	End   walfile.LSN `json:"end_lsn"`
}

// Branches returns the timelines, in order.
func (o *Outline) Branches() []Branch {
	branches, guessed := []Branch{}, o.Guessing()
	for _, id := range slices.Sorted(maps.Keys(o.timelines)) {
		b := Branch{Timeline: id, Held: []Held{}, Written: o.timelines[id].newest, Guessed: o.IsSealed(id)}
		if ancestry := guessed.History[id]; len(ancestry) > 1 {
			b.Parent, b.Fork = ancestry[len(ancestry)-2].Timeline, ancestry[len(ancestry)-1].Begin
		}
		for _, r := range o.held[id] {
			b.Held, b.Segments = append(b.Held, Held{r.begin, r.end}), b.Segments+int64(r.end-r.begin)/o.SegmentSize
		}
		branches = append(branches, b)
	}
	return branches
}

// IsSealed reports whether a timeline's history file is there, and we lack its key.
func (o *Outline) IsSealed(timeline uint32) bool { return seal.IsKeyError(o.unread[timeline]) }

// DamagedHistory returns the fault of a history file that no key would mend, if there is one. It keeps any restore from being planned.
func (o *Outline) DamagedHistory() error {
	for _, id := range slices.Sorted(maps.Keys(o.unread)) {
		if !o.IsSealed(id) {
			return o.unread[id]
		}
	}
	return nil
}

// Guessing returns a Map that has a likely ancestry in place of each encrypted one: a timeline begins with
// its first segment, and leaves the last one that began before. That serves for a warning, and never as proof.
func (o *Outline) Guessing() *Map {
	m := *o.Map
	m.History = maps.Clone(o.History)
	ids := slices.Sorted(maps.Keys(o.timelines))
	for i, id := range ids {
		if !o.IsSealed(id) {
			continue
		}
		for _, parent := range slices.Backward(ids[:i]) {
			own, theirs := o.held[id], o.held[parent]
			if len(theirs) == 0 || m.History[parent] == nil || len(own) > 0 && own[0].begin < theirs[0].begin {
				continue
			}
			fork := theirs[len(theirs)-1].end
			if len(own) > 0 {
				fork = own[0].begin
			}
			ancestry := slices.Clone(m.History[parent])
			ancestry[len(ancestry)-1].End = fork
			m.History[id] = append(ancestry, walfile.Span{Timeline: id, Begin: fork, End: math.MaxUint64})
			break
		}
		if m.History[id] == nil {
			m.History[id] = o.Path(id)
		}
	}
	return &m
}

// Path returns as much of a timeline's ancestry as is sure, or nil if its history file is missing or damaged.
func (o *Outline) Path(timeline uint32) walfile.Ancestry {
	if o.IsSealed(timeline) {
		return walfile.Ancestry{{Timeline: timeline, End: math.MaxUint64}}
	}
	return o.History[timeline]
}

// Reach returns the start of the first segment, from the one that holds from, that a recovery along path does not find.
func (o *Outline) Reach(path walfile.Ancestry, from walfile.LSN) walfile.LSN {
	at := from.SegmentStart(o.SegmentSize)
	for i, span := range path {
		// A later timeline may begin before this one did.
		left := walfile.LSN(math.MaxUint64)
		for _, next := range path[i+1:] {
			left = min(left, next.Begin.SegmentStart(o.SegmentSize))
		}
		if at >= left {
			continue
		}
		held := o.held[span.Timeline]
		if j, _ := slices.BinarySearchFunc(held, at+1, func(r run, end walfile.LSN) int { return cmp.Compare(r.end, end) }); j < len(held) && held[j].begin <= at {
			at = min(held[j].end, left)
		}
		if at < left {
			break
		}
	}
	return at
}

// Strike makes Reach take a segment for missing.
func (o *Outline) Strike(name walfile.Name) {
	start := name.Start(o.SegmentSize)
	held := o.held[name.Timeline]
	if i := slices.IndexFunc(held, func(r run) bool { return r.begin <= start && start < r.end }); i >= 0 {
		held = slices.Replace(held, i, i+1, run{held[i].begin, start}, run{start + walfile.LSN(o.SegmentSize), held[i].end})
		o.held[name.Timeline] = slices.DeleteFunc(held, func(r run) bool { return r.begin == r.end })
	}
}

// MissingSegment returns the segment that an error of Records finds missing. An unfinished one is not.
func MissingSegment(err error) (walfile.Name, bool) {
	if gap, ok := errors.AsType[*gapError](err); ok {
		return gap.missing, true
	}
	return walfile.Name{}, false
}
