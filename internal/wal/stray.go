package wal

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/storage"
)

// takeoverTime is how long a timeline must have outlived its parent to count as the real one.
// A trial recovery often archives a last segment when it is stopped.
const takeoverTime = time.Hour

// Stray is a timeline on the way to the latest that another has gone on beside, as when a trial recovery had archiving on.
type Stray struct {
	Timeline uint32
	// Rival is the one that went on: the stray's parent, or another branch.
	Rival uint32
	// Fork is where the latest timeline's path leaves the rival's.
	Fork walfile.LSN
}

func (s Stray) String() string {
	return fmt.Sprintf("leaves timeline %[1]d at %[2]s, but that one went on afterwards, so a recovery to the latest timeline loses its later commits; "+
		"if a trial recovery made timeline %[3]d, recover with recovery_target_timeline = %[1]d; if timeline %[3]d is the real one, this ends once it has outlived the other by an hour",
		s.Rival, s.Fork, s.Timeline)
}

// FindStray returns a stray timeline, or nil. Of several rivals it names the one that was written last.
func (a *Archive) FindStray(ctx context.Context, m *Map) (*Stray, error) {
	latest := m.History[m.Latest()]
	rivals := slices.SortedFunc(maps.Keys(m.timelines), func(a, b uint32) int { return m.timelines[b].newestWhole.Compare(m.timelines[a].newestWhole) })
	for _, id := range rivals {
		written, own := m.timelines[id].newestWhole, m.History[id]
		i := slices.IndexFunc(latest, func(span walfile.Span) bool { return span.Timeline > id })
		// At 0, nothing is known of the latest timeline's ancestors.
		if i <= 0 || own == nil || m.HistoryStored(latest[i].Timeline).IsZero() {
			continue
		}
		if slices.ContainsFunc(latest[i:], func(span walfile.Span) bool {
			t := m.timelines[span.Timeline]
			return t != nil && t.newest.Sub(written) > takeoverTime
		}) {
			continue
		}
		shared := 1
		for shared < min(len(own), len(latest)) && own[shared].Timeline == latest[shared].Timeline {
			shared++
		}
		from := max(min(own[shared-1].End, latest[shared-1].End), walfile.Name{Place: m.timelines[id].first}.Start(m.SegmentSize))
		offPath := Span{Ancestry: own, SegmentSize: m.SegmentSize, From: from, Spool: NoSpool}
		var loses bool
		var err error
		if written.After(m.HistoryStored(latest[i].Timeline)) {
			// After a failover the old timeline may get more WAL that holds no commit, from a standby or a brief restart.
			loses, err = a.MayHaveCommit(ctx, offPath)
		} else {
			loses, err = a.committedAfterBirth(ctx, offPath, m.timelines[id].last, latest[:i+1])
		}
		if loses || err != nil {
			return &Stray{latest[i].Timeline, id, latest[shared].Begin}, err
		}
	}
	return nil, nil
}

// committedAfterBirth reports whether the end of a span, whose last segment is at a place, has a commit from after
// another timeline began. It asks the records, since an object store dates the files of a copy or a conversion anew.
func (a *Archive) committedAfterBirth(ctx context.Context, span Span, last uint64, other walfile.Ancestry) (bool, error) {
	const maxSegments = 3
	size := walfile.LSN(span.SegmentSize)
	end := walfile.Name{Place: last}.Start(span.SegmentSize) + size
	if end <= span.From {
		return false, nil
	}
	born, err := a.Birth(ctx, other, span.SegmentSize, NoSpool)
	if born.IsZero() {
		return false, err
	}
	span.From = max(span.From, end-min(end, maxSegments*size))
	for record, err := range a.Records(ctx, span) {
		if err != nil {
			return false, outage(ctx, err)
		}
		if commit, _ := record.TransactionEnd(); commit.Committed && commit.Time.Sub(born) > time.Second {
			return true, nil
		}
	}
	return false, nil
}

// Birth returns when the last timeline of an ancestry began, as its first record tells, perhaps only to the second.
// It returns the zero time if that record cannot be read.
func (a *Archive) Birth(ctx context.Context, ancestry walfile.Ancestry, segmentSize int64, spool string) (time.Time, error) {
	begin := ancestry[len(ancestry)-1].Begin
	for record, err := range a.Records(ctx, Span{Ancestry: ancestry, SegmentSize: segmentSize, From: begin, To: begin + xlog.PageSize, Spool: spool}) {
		if err != nil {
			return time.Time{}, outage(ctx, err)
		} else if born, ok := record.TimelineBirth(); ok {
			return born, nil
		}
	}
	return time.Time{}, nil
}

// outage returns nil for an error that is about the WAL itself.
func outage(ctx context.Context, err error) error {
	if errors.Is(err, storage.ErrUnreachable) || ctx.Err() != nil {
		return err
	}
	return nil
}

// MayHaveCommit reports whether a span holds a commit, or cannot be read far enough to tell.
func (a *Archive) MayHaveCommit(ctx context.Context, span Span) (bool, error) {
	for record, err := range a.Records(ctx, span) {
		if err != nil {
			err = outage(ctx, err)
			return err == nil, err
		}
		if end, _ := record.TransactionEnd(); end.Committed {
			return true, nil
		}
	}
	return false, nil
}
