package status

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/backup"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/sys/spill"
	"github.com/pgcinch/pgcinch/internal/wal"
)

// Bounds on the WAL that DateSpans reads.
const (
	maxReadSpans    = 4
	maxReadSegments = 3
)

// DateSpans finds the last commit of the newest spans. Where it cannot, it sets About.
func DateSpans(ctx context.Context, archived *wal.Archive, segmentSize int64, spans []Span) error {
	var work errgroup.Group
	work.SetLimit(maxReadSpans)
	order := make([]*Span, len(spans))
	for i := range spans {
		order[i] = &spans[i]
	}
	slices.SortStableFunc(order, func(a, b *Span) int { return cmp.Or(b.To.Compare(a.To), cmp.Compare(b.Timeline, a.Timeline)) })
	for i, s := range order {
		work.Go(func() error {
			if i < maxReadSpans {
				if found, err := s.readLastCommit(ctx, archived, segmentSize); found || err != nil {
					return err
				}
			}
			if s.ToLSN-s.Needed < walfile.LSN(segmentSize) {
				return nil // it ends with its last backup's own segment
			}
			stored, err := archived.Stored(ctx, s.Path.SegmentAt(s.ToLSN-1, segmentSize))
			if stored.After(s.To) {
				s.About = stored.UTC()
			}
			return err
		})
	}
	return work.Wait()
}

// readLastCommit reports whether To is now exact.
func (s *Span) readLastCommit(ctx context.Context, archived *wal.Archive, segmentSize int64) (found bool, _ error) {
	floor := max(s.Needed, s.FromLSN)
	for i, end := 0, s.ToLSN; end > floor; i, end = i+1, (end - 1).SegmentStart(segmentSize) {
		if i == maxReadSegments {
			return false, nil
		}
		span := wal.Span{Ancestry: s.Path, SegmentSize: segmentSize, From: max(floor, (end - 1).SegmentStart(segmentSize)), To: end, Spool: wal.NoSpool, NoPacks: true}
		for record, err := range archived.Records(ctx, span) {
			switch missing, isGap := wal.MissingSegment(err); {
			case isGap && missing.Start(segmentSize) >= s.ToLSN: // the last record goes on after the span
			case backup.EndsCheck(err) && !errors.Is(err, seal.ErrNoIdentity) && !errors.Is(err, spill.ErrNoRoom):
				return false, err
			case err != nil:
				return false, nil
			case walfile.LSN(record.End) <= s.ToLSN:
				if commit, _ := record.TransactionEnd(); commit.Committed {
					if found = true; commit.Time.After(s.To) {
						s.To = commit.Time
					}
				}
			}
		}
		if found {
			break
		}
	}
	return true, nil
}
