package events

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/pgcinch/pgcinch/internal/pg/catalog"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/wal"
)

// This file decides which WAL to read.

// ErrNoWAL means that there is nothing to search.
var ErrNoWAL = errors.New("the archive has no WAL")

const (
	nowhere walfile.LSN = math.MaxUint64
	// clockSkew is how far the store's clock may be behind the server's.
	clockSkew = time.Hour
)

// search is one call of Find.
type search struct {
	Config
	archive  *wal.Archive
	outline  *wal.Outline
	branches []wal.Branch
}

// Find reads the WAL of all timelines, and returns the events in order of time.
func Find(ctx context.Context, a *wal.Archive, config Config) (*Report, error) {
	s := &search{Config: config, archive: a}
	paths, report, err := s.paths(ctx)
	if err != nil {
		return nil, err
	}
	for i, path := range paths {
		l := &line{search: s, path: path, from: sharedEnd(path, paths[:i]), isLatest: i == 0}
		if i > 0 {
			if hasNews, err := l.hasNews(ctx); err != nil {
				return nil, err
			} else if !hasNews {
				continue
			}
		}
		found, err := l.read(ctx)
		if err != nil {
			return nil, err
		}
		report.Events, report.Faults = append(report.Events, found.Events...), append(report.Faults, found.Faults...)
		for _, warning := range found.Warnings {
			report.warn("%s", warning)
		}
		if found.LastCommit.After(report.LastCommit) {
			report.LastCommit = found.LastCommit
		}
		if i > 0 {
			slices.SortStableFunc(report.Events, compareAcrossTimelines)
		}
	}
	return report, nil
}

// compareAcrossTimelines goes by whole seconds, since the time of a promotion may have no more.
func compareAcrossTimelines(a, b Event) int {
	return cmp.Or(cmp.Compare(a.Time.Unix(), b.Time.Unix()), cmp.Compare(a.Timeline, b.Timeline))
}

func (r *Report) warn(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.Warnings, text) {
		r.Warnings = append(r.Warnings, text)
	}
}

// paths returns the ancestry of each timeline to read, the latest first.
func (s *search) paths(ctx context.Context) (paths []walfile.Ancestry, report *Report, err error) {
	var segmentSize int64
	if len(s.Backups) > 0 {
		segmentSize = s.Backups[0].SegmentSize
	}
	if s.outline, err = s.archive.Outline(ctx, segmentSize); err != nil {
		return nil, nil, err
	}
	s.Backups = slices.DeleteFunc(slices.Clone(s.Backups), func(b Backup) bool { return s.outline.Bound && b.SystemID != s.outline.Owner })
	slices.SortStableFunc(s.Backups, func(a, b Backup) int { return cmp.Compare(a.Start, b.Start) })
	s.branches, report = s.outline.Branches(), &Report{}
	for _, b := range slices.Backward(s.branches) {
		path := s.outline.History[b.Timeline]
		if path == nil { // its own segments can still be read
			path = walfile.Ancestry{{Timeline: b.Timeline, End: nowhere}}
			report.warn("%s is missing or cannot be read, so timeline %d is read without its ancestors", walfile.HistoryOf(b.Timeline).Text, b.Timeline)
		}
		if (s.Timeline == 0 || s.Timeline == b.Timeline) && s.nextHeld(path, 0) != nowhere {
			paths = append(paths, path)
		}
	}
	switch {
	case len(paths) > 0:
		return paths, report, nil
	case s.Timeline != 0:
		return nil, nil, fmt.Errorf("%w of timeline %d", ErrNoWAL, s.Timeline)
	}
	return nil, nil, ErrNoWAL
}

// sharedEnd returns where a path has left all the others.
func sharedEnd(path walfile.Ancestry, others []walfile.Ancestry) (end walfile.LSN) {
	for _, other := range others {
		for i := 0; i < min(len(path), len(other)) && path[i].Timeline == other[i].Timeline; i++ {
			end = max(end, min(path[i].End, other[i].End))
		}
	}
	return end
}

func (s *search) branch(timeline uint32) (b wal.Branch) {
	if i := slices.IndexFunc(s.branches, func(b wal.Branch) bool { return b.Timeline == timeline }); i >= 0 {
		b = s.branches[i]
	}
	return b
}

// held returns the rows of segments that the archive has along a path, in order.
func (s *search) held(path walfile.Ancestry) (all []wal.Held) {
	for _, span := range path {
		for _, h := range s.branch(span.Timeline).Held {
			if h.Begin, h.End = max(h.Begin, span.Begin.SegmentStart(s.outline.SegmentSize)), min(h.End, span.End); h.Begin < h.End {
				all = append(all, h)
			}
		}
	}
	return all
}

// nextHeld returns the first position along a path, from one on, that the archive has.
func (s *search) nextHeld(path walfile.Ancestry, from walfile.LSN) walfile.LSN {
	for _, h := range s.held(path) {
		if from < h.End {
			return max(from, h.Begin)
		}
	}
	return nowhere
}

// line is the search along one timeline's path.
type line struct {
	*search
	path walfile.Ancestry
	// from is where its events begin. Another line has had those before.
	from     walfile.LSN
	isLatest bool
}

func (l *line) tip() walfile.Span { return l.path[len(l.path)-1] }

func (l *line) span(from walfile.LSN) wal.Span {
	return wal.Span{Ancestry: l.path, SegmentSize: l.outline.SegmentSize, From: from, Spool: l.Spool}
}

// hasNews reports whether a timeline that has been left may have events of its own. After a failover it has none.
func (l *line) hasNews(ctx context.Context) (bool, error) {
	from := l.nextHeld(l.path, l.from)
	switch {
	case from == nowhere || l.branch(l.tip().Timeline).Written.Add(clockSkew).Before(l.Since):
		return false, nil
	case l.tip().Begin >= l.from: // its promotion is one
		return true, nil
	}
	return l.archive.MayHaveCommit(ctx, l.span(from))
}

// backups returns those from which a recovery along the path can start, in order.
func (l *line) backups() []Backup {
	return slices.DeleteFunc(slices.Clone(l.Backups), func(b Backup) bool {
		return !l.outline.History.Reaches(b.Backup, l.tip().Timeline) || l.nextHeld(l.path, b.Start) != b.Start
	})
}

// starts returns where a scan can begin, the best first. That is the last backup before the span.
// The earlier ones are for a transaction that turns out to have begun before it.
func (l *line) starts(ctx context.Context) (starts []walfile.LSN, _ error) {
	first := l.nextHeld(l.path, 0)
	for _, b := range slices.Backward(l.backups()) {
		if b.End <= l.from || !b.Ended.After(l.Since) {
			starts = append(starts, b.Start)
		}
	}
	if len(starts) == 0 {
		near, err := l.storedBeforeSince(ctx, first)
		if err != nil {
			return nil, err
		}
		starts = append(starts, near)
	}
	starts = slices.Compact(append(starts, first))
	for i := 1; i < len(starts); i++ {
		if l.outline.Reach(l.path, starts[i]) < starts[i-1].SegmentStart(l.outline.SegmentSize) {
			return starts[:i], nil
		}
	}
	return starts, nil
}

// storedBeforeSince bisects the WAL for a late segment that was stored well before the span. With none, it returns first.
func (l *line) storedBeforeSince(ctx context.Context, first walfile.LSN) (walfile.LSN, error) {
	size := l.outline.SegmentSize
	for end := l.outline.Reach(l.path, first); !l.Since.IsZero() && end-first > walfile.LSN(size); {
		middle := (first + (end-first)/2).SegmentStart(size)
		stored, err := l.archive.Stored(ctx, l.path.SegmentAt(middle, size))
		if err != nil {
			return 0, err
		}
		if !stored.IsZero() && stored.Add(clockSkew).Before(l.Since) {
			first = middle
		} else {
			end = middle
		}
	}
	return first, nil
}

func (l *line) read(ctx context.Context) (*Report, error) {
	starts, err := l.starts(ctx)
	for err == nil {
		s := &scan{line: l, catalog: catalog.New(), canGoBack: len(starts) > 1}
		if err = s.run(ctx, starts[0]); err == nil {
			return &s.report, nil
		} else if errors.Is(err, errStartEarlier) {
			starts, err = starts[1:], nil
		}
	}
	return nil, err
}
