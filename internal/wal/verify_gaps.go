package wal

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/pgcinch/pgcinch/internal/archive/retention"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
)

// gapFinder works out what recoveries need, and what of that is missing.
//
// A recovery to a timeline replays each ancestor up to the segment in which it
// was left, and takes that segment from the successor. So from the first segment
// that the archive has on that path, it must have all.
type gapFinder struct {
	segmentSize int64
	held        map[uint32][]run
	needed      map[uint32]run
	histories   map[uint32]bool // needed
}

// Hole is a row of missing segments, or a missing history file, that was not given up on purpose.
type Hole struct {
	Problem
	Timeline uint32 `json:"timeline"`
	// Begin and End are both 0 for a history file.
	Begin walfile.LSN `json:"begin_lsn,omitzero"`
	End   walfile.LSN `json:"end_lsn,omitzero"`
	// Abandoned means that it lies on a branch that the latest timeline has left.
	Abandoned bool `json:"abandoned"`
}

func (a *Archive) findGaps(ctx context.Context, m *Map, outcome *Outcome) error {
	holes, err := a.Holes(ctx, m)
	for _, h := range holes {
		if h.Abandoned {
			outcome.warn("%s %s, but the latest timeline has left that branch", h.File, h.Cause)
		} else {
			outcome.problem(h.File, "%s", h.Cause)
		}
	}
	return err
}

// Holes returns what recoveries would need and not find, in the order of the names.
func (a *Archive) Holes(ctx context.Context, m *Map) (holes []Hole, _ error) {
	g := gapFinder{segmentSize: m.SegmentSize, held: map[uint32][]run{}, needed: map[uint32]run{}, histories: map[uint32]bool{}}
	lowest := uint32(math.MaxUint32)
	for id, t := range m.timelines {
		if runs := t.segments.runs(g.segmentSize); len(runs) > 0 {
			g.held[id], lowest = runs, min(lowest, id)
			g.need(id, run{runs[0].begin, runs[len(runs)-1].end})
		}
	}
	for id := range m.timelines {
		// The server counts upward to find the latest timeline, and stops at the first miss.
		g.histories[id], g.histories[id-1] = true, true
		g.follow(m.History[id])
	}
	for _, b := range m.labelled {
		g.followBackup(b, m)
	}
	for id := range g.histories {
		if t := m.timelines[id]; id > lowest && id != math.MaxUint32 && (t == nil || t.history == nil) {
			holes = append(holes, Hole{Timeline: id, Problem: Problem{walfile.HistoryOf(id).Text, "is missing, so a recovery from an earlier timeline cannot find the latest"}})
		}
	}
	for id := range g.needed {
		for _, gap := range m.withoutExpired(id, g.missing(id)) {
			gap, err := a.stillMissing(ctx, id, gap, g.segmentSize)
			if err != nil {
				return nil, err
			}
			if gap.begin < gap.end {
				holes = append(holes, Hole{describeGap(gap.named(id, g.segmentSize)), id, gap.begin, gap.end, m.isAbandoned(id, gap.begin)})
			}
		}
	}
	slices.SortFunc(holes, func(a, b Hole) int { return strings.Compare(a.File, b.File) })
	return holes, nil
}

// withoutExpired returns the parts of gaps that were not removed on purpose.
func (m *Map) withoutExpired(timeline uint32, gaps []run) (rest []run) {
	expired := m.expired.on(timeline)
	for _, gap := range gaps {
		for _, s := range expired {
			begin, end := walfile.Name{Place: s.First}.Start(m.SegmentSize), walfile.Name{Place: s.End}.Start(m.SegmentSize)
			if begin < gap.end && end > gap.begin {
				if gap.begin < begin {
					rest = append(rest, run{gap.begin, begin})
				}
				gap.begin = end
			}
		}
		if gap.begin < gap.end {
			rest = append(rest, gap)
		}
	}
	return rest
}

// isAbandoned reports whether a segment lies past the point at which the latest timeline left its own, and no known backup does.
func (m *Map) isAbandoned(timeline uint32, start walfile.LSN) bool {
	latest := m.History[m.Latest()]
	i := latest.Index(timeline)
	return i >= 0 && start >= latest[i].End.SegmentStart(m.SegmentSize) &&
		!slices.ContainsFunc(m.labelled, func(b retention.Backup) bool { return !m.History.MayReach(b, m.Latest()) })
}

func (g *gapFinder) need(timeline uint32, r run) {
	if r.begin >= r.end {
		return
	}
	if old, ok := g.needed[timeline]; ok {
		r = run{min(old.begin, r.begin), max(old.end, r.end)}
	}
	g.needed[timeline] = r
}

func (g *gapFinder) follow(ancestry walfile.Ancestry) {
	started := false
	for i, span := range ancestry {
		g.histories[span.Timeline] = true
		held := g.held[span.Timeline]
		share := run{span.Begin.SegmentStart(g.segmentSize), span.End.SegmentStart(g.segmentSize)}
		if i == len(ancestry)-1 {
			if len(held) == 0 {
				return // its first segment is not finished yet
			}
			share.end = held[len(held)-1].end
		}
		if !started {
			if len(held) == 0 || held[0].begin >= share.end {
				continue
			}
			started, share.begin = true, max(share.begin, held[0].begin)
		}
		g.need(span.Timeline, share)
	}
}

// followBackup needs the WAL up to a backup's end, which may lie after the archive's last segment.
// One whose first segment is missing is named for that.
func (g *gapFinder) followBackup(b retention.Backup, m *Map) {
	if b.End != retention.Unknown && b.End > b.Start && m.has(m.firstSegment(b)) && !m.has(walfile.SegmentAt(b.Timeline, b.End-1, g.segmentSize)) {
		g.need(b.Timeline, run{b.Start.SegmentStart(g.segmentSize), (b.End - 1).SegmentStart(g.segmentSize) + walfile.LSN(g.segmentSize)})
	}
}

func (g *gapFinder) missing(timeline uint32) (gaps []run) {
	rest := g.needed[timeline]
	for _, held := range g.held[timeline] { // all of which is needed
		if rest.begin < held.begin {
			gaps = append(gaps, run{rest.begin, held.begin})
		}
		rest.begin = held.end
	}
	if rest.begin < rest.end {
		gaps = append(gaps, rest)
	}
	return gaps
}

// stillMissing leaves out what has come since the listing: a backlog is stored out of order.
func (a *Archive) stillMissing(ctx context.Context, timeline uint32, gap run, segmentSize int64) (run, error) {
	for ; gap.begin < gap.end; gap.begin += walfile.LSN(segmentSize) {
		if has, err := a.Has(ctx, walfile.SegmentAt(timeline, gap.begin, segmentSize)); !has || err != nil {
			return gap, err
		}
	}
	return gap, nil
}

func describeGap(r Range) Problem {
	if r.Segments == 1 {
		return Problem{r.First, "is missing; no recovery can pass it"}
	}
	return Problem{r.First, fmt.Sprintf("is missing, and so are all up to %s (%d segments); no recovery can pass them", r.Last, r.Segments)}
}
