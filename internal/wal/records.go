package wal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

var (
	// ErrDamagedWAL means that a segment can be restored, and that a server could not replay all of it.
	ErrDamagedWAL = errors.New("a recovery would stop there, and lose the commits after it")
	// ErrUnknownWAL means that a segment is of a version or a page size whose records we do not read.
	ErrUnknownWAL = errors.New("pgcinch reads the records of PostgreSQL 13 to 18, with pages of 8 KiB")
)

// Span is a stretch of the WAL along one line of timelines.
type Span struct {
	Ancestry    walfile.Ancestry
	SegmentSize int64
	// From need not be a record's start. To is 0 for the end of WAL.
	From, To walfile.LSN
	// Spool is as in FetchOptions.
	Spool string
	// NoPacks makes a packed segment an error, for a caller that cannot wait seconds for it.
	NoPacks bool
}

// Records yields, in order, the records that a recovery along the span's ancestry would replay,
// and that start from From and before To. Each is valid until the next.
//
// The end of WAL is no error, even if it comes before To. A segment that is missing or
// unfinished although the WAL goes on is an ErrGap. An error is the last thing yielded.
func (a *Archive) Records(ctx context.Context, span Span) iter.Seq2[*xlog.Record, error] {
	return func(yield func(*xlog.Record, error) bool) {
		r := replay{Span: span, yield: yield}
		if err := r.run(ctx, a); err != nil && !errors.Is(err, errEnough) {
			yield(nil, err)
		}
	}
}

// replay is one pass over a span. Its methods return errEnough when nothing more is to be yielded.
type replay struct {
	Span
	yield  func(*xlog.Record, error) bool
	reader xlog.Reader
	// generation is the place in Ancestry of the latest page's timeline.
	generation int
}

func (r *replay) run(ctx context.Context, a *Archive) error {
	if r.To == 0 {
		r.To = math.MaxUint64
	}
	switch {
	case len(r.Ancestry) == 0 || !xlog.IsSegmentSize(r.SegmentSize):
		return fmt.Errorf("cannot read the records of %d timelines in segments of %d bytes", len(r.Ancestry), r.SegmentSize)
	case r.From >= r.To:
		return nil
	}
	segments, err := a.newSegmentFeed(ctx, r.Span)
	if err != nil {
		return err
	}
	defer segments.close()
	for {
		s, err := segments.next(ctx)
		if s == nil {
			return err
		}
		err = r.readSegment(ctx, s)
		s.content.Close()
		switch stop := r.reader.Stop(); {
		case err != nil:
			return err
		case r.reader.Ending() == xlog.Damaged:
			return fmt.Errorf("%s is damaged at %s (%s): %w", s.name.Text, walfile.LSN(stop.LSN), stop.Cause, ErrDamagedWAL)
		case s.isLast:
			return nil
		case stop != nil:
			evidence, err := segments.evidenceAfter(ctx, s.name)
			if evidence == "" {
				return err
			}
			return fmt.Errorf("%s is unfinished at %s (%s), although %s: %w", s.name.Text, walfile.LSN(stop.LSN), stop.Cause, evidence, ErrGap)
		}
	}
}

func (r *replay) readSegment(ctx context.Context, s *replaySegment) error {
	switch {
	case int64(s.head.SegmentSize) != r.SegmentSize:
		return fmt.Errorf("%s has %d bytes, but segments of %d were expected", s.name.Text, s.head.SegmentSize, r.SegmentSize)
	case !s.head.IsKnown():
		return fmt.Errorf("%s has the magic %X and pages of %d bytes: %w", s.name.Text, s.head.Magic, s.head.PageSize, ErrUnknownWAL)
	}
	r.reader.Begin(s.head)
	content, page, end := s.content.Content(), make([]byte, xlog.PageSize), uint64(min(r.To, s.fork))
	for address := s.head.LSN; address < s.head.LSN+uint64(r.SegmentSize) && !r.reader.Switched(); address += xlog.PageSize {
		if _, err := io.ReadFull(content, page); err != nil {
			return err
		}
		if err := r.checkTimeline(s, page, address); err != nil {
			return err
		}
		// After a stop, the pages only serve to tell damage from the end of WAL.
		for record := range r.reader.Records(page) {
			if r.reader.Stop() != nil {
				break
			}
			if record.LSN >= end || record.LSN >= uint64(r.From) && !r.yield(record, nil) {
				return errEnough
			}
		}
		if r.reader.Position() >= end {
			return errEnough
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}

// checkTimeline refuses a page from another line of timelines, or from one that has been left.
func (r *replay) checkTimeline(s *replaySegment, page []byte, address uint64) error {
	h, _ := xlog.ParsePageHeader(page)
	if h.LSN != address || r.reader.Stop() != nil {
		return nil
	}
	generation := r.Ancestry.Index(h.Timeline)
	if generation < r.generation {
		return fmt.Errorf("%s has a page of timeline %d at %s, which does not fit the history of timeline %d: %w",
			s.name.Text, h.Timeline, walfile.LSN(address), r.Ancestry[len(r.Ancestry)-1].Timeline, ErrDamagedWAL)
	}
	r.generation = generation
	return nil
}
