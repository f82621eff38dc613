package events

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pgcinch/pgcinch/internal/archive"
	"github.com/pgcinch/pgcinch/internal/archive/seal"
	"github.com/pgcinch/pgcinch/internal/pg/catalog"
	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
	"github.com/pgcinch/pgcinch/internal/storage"
	"github.com/pgcinch/pgcinch/internal/wal"
)

// errStartEarlier ends a scan that has met a transaction or a name for which it needs earlier WAL.
var errStartEarlier = errors.New("the scan began too late")

// scan is one pass over a line, which goes on after any hole in its WAL.
type scan struct {
	*line
	canGoBack bool
	report    Report
	catalog   *catalog.Cluster
	// first and last bound the WAL to read, for the progress.
	first, last walfile.LSN
	// stopAt is the end of the segment in which a commit came after the span. Commits are not quite in order of time.
	stopAt walfile.LSN
	stretch
}

// stretch is the state of a scan since its start or the last hole.
type stretch struct {
	start, position walfile.LSN
	generation      int // the place in the path of the current timeline
	open            openTransactions
	// ahead are the backups that have not been tried, until one is loaded as base.
	ahead []Backup
	base  *Backup
	// wholeFrom is the first transaction that surely began within the stretch, or 0 until a checkpoint tells.
	wholeFrom uint32
	xids      []uint32
}

func (s *scan) run(ctx context.Context, from walfile.LSN) error {
	held := s.held(s.path)
	s.first, s.last, s.stopAt = from, held[len(held)-1].End, nowhere
	for from != nowhere {
		err := s.readStretch(ctx, from)
		isHole := errors.Is(err, wal.ErrGap) || errors.Is(err, wal.ErrDamagedWAL) || errors.Is(err, archive.ErrUnusable) && !seal.IsKeyError(err)
		if !isHole {
			return err
		}
		if s.stopAt != nowhere {
			break
		}
		if errors.Is(err, wal.ErrExpired) {
			s.report.warn("the WAL after %s has been expired, up to a later backup", s.position)
		} else if n := len(s.report.Faults); n == 0 || s.position > s.start {
			s.report.Faults = append(s.report.Faults, err)
		}
		size := s.outline.SegmentSize
		from, s.canGoBack = s.nextHeld(s.path, s.position.SegmentStart(size)+walfile.LSN(size)), false
	}
	return nil
}

func (s *scan) readStretch(ctx context.Context, from walfile.LSN) error {
	s.catalog.Skip()
	s.stretch = stretch{start: from, position: from, open: newOpenTransactions()}
	for s.generation+1 < len(s.path) && s.path[s.generation+1].Begin < from {
		s.generation++
	}
	s.ahead = slices.DeleteFunc(s.backups(), func(b Backup) bool { return b.Start < from })
	if len(s.ahead) > 0 && s.ahead[0].Start.SegmentStart(s.outline.SegmentSize) > from {
		if _, err := s.readBackup(ctx, s.ahead[0], func(files catalog.Files) error {
			assumed, err := catalog.Assume(ctx, files, s.ahead[0].Major)
			if err == nil {
				s.catalog = assumed
			}
			return err
		}); err != nil {
			return err
		}
	}
	var segmentEnd walfile.LSN
	for r, err := range s.archive.Records(ctx, s.span(from)) {
		if err != nil {
			return err
		}
		lsn := walfile.LSN(r.LSN)
		if lsn >= segmentEnd {
			if segmentEnd = lsn.SegmentStart(s.outline.SegmentSize) + walfile.LSN(s.outline.SegmentSize); s.Progress != nil {
				s.Progress(int64(lsn-s.first), int64(s.last-s.first))
			}
		}
		if err := s.loadBase(ctx, lsn); err != nil {
			return err
		}
		if err := s.follow(r); err != nil {
			return err
		}
		if s.stopAt == nowhere && !s.Until.IsZero() && s.report.LastCommit.After(s.Until) {
			s.stopAt = segmentEnd
		}
		if s.position = walfile.LSN(r.End); s.position >= s.stopAt {
			break
		}
	}
	return nil
}

// loadBase reads the catalogs of the first backup that the scan comes to.
func (s *scan) loadBase(ctx context.Context, lsn walfile.LSN) error {
	for len(s.ahead) > 0 && s.ahead[0].Start <= lsn {
		b := s.ahead[0]
		loaded, err := s.readBackup(ctx, b, func(files catalog.Files) error { return s.catalog.Load(ctx, files, b.Major) })
		switch s.ahead = s.ahead[1:]; {
		case err != nil:
			return err
		case loaded:
			s.base, s.ahead = &b, nil
		case s.canGoBack:
			return errStartEarlier
		}
	}
	return nil
}

// readBackup makes a warning of what is wrong with the one backup.
func (s *scan) readBackup(ctx context.Context, b Backup, read func(catalog.Files) error) (ok bool, _ error) {
	files, err := b.Open(ctx)
	if err == nil {
		err = read(files)
	}
	if err == nil || ctx.Err() != nil || errors.Is(err, storage.ErrUnreachable) {
		return err == nil, err
	}
	s.report.warn("the names in the backup %s cannot be read: %v", b.Name, err)
	return false, nil
}

func (s *scan) follow(r *xlog.Record) error {
	for s.generation+1 < len(s.path) && s.path[s.generation+1].Begin <= walfile.LSN(r.LSN) {
		s.generation++
		born, ok := r.TimelineBirth()
		if !ok {
			born = s.outline.HistoryStored(s.path[s.generation].Timeline)
		}
		s.add(r, Event{Kind: Promotion, Time: born.UTC()})
	}
	if len(r.Blocks) > 0 {
		s.catalog.Replay(r)
		s.open.countRow(r)
		return nil
	}
	if end, ok := r.TransactionEnd(); ok {
		return s.end(r, end)
	}
	s.catalog.Replay(r)
	s.open.follow(r)
	if point, ok := r.RestorePoint(); ok {
		s.add(r, Event{Kind: RestorePoint, Time: point.Time, Name: point.Name})
	}
	if redo, ok := r.CheckpointRedo(); ok && s.wholeFrom == 0 && walfile.LSN(redo) >= s.start {
		s.wholeFrom, _ = r.CheckpointNextXid()
	}
	return nil
}

func (s *scan) isInSpan(r *xlog.Record, t time.Time) bool {
	return walfile.LSN(r.LSN) >= s.from && s.covers(t)
}

func (s *scan) end(r *xlog.Record, end xlog.TransactionEnd) (err error) {
	if end.Committed && end.Time.After(s.report.LastCommit) {
		s.report.LastCommit = end.Time
	}
	s.xids = r.AppendSubxacts(append(s.xids[:0], end.Xid))
	done := s.open.end(s.xids)
	s.catalog.End(r, s.xids, end.Committed, func(t catalog.Transaction) {
		if !s.isInSpan(r, end.Time) {
			return
		}
		isWhole := s.wholeFrom != 0 && !xlog.XidPrecedes(end.Xid, s.wholeFrom)
		c := commit{catalog: s.catalog, Transaction: t, activity: done, minRows: s.MinRows}
		found := c.events()
		lacksRelation := c.isUnclear || slices.ContainsFunc(found, func(e Event) bool { return e.names == nil })
		if s.canGoBack && (!isWhole || s.base == nil && lacksRelation) {
			err = errStartEarlier
			return
		}
		if c.isUnclear {
			s.report.warn("some transactions replaced files whose relations are unknown, so a truncation may be missing: %s", s.whyUnnamed())
		}
		for _, e := range found {
			e.Xid, e.Time, e.AtLeast = end.Xid, end.Time, e.Rows != nil && !isWhole
			s.explain(r, &e)
			s.add(r, e)
		}
	})
	return err
}

func (s *scan) whyUnnamed() string {
	if s.base != nil {
		return fmt.Sprintf("neither the backup %s nor the WAL since has the name", s.base.Name)
	}
	return "no readable backup comes before it, and the WAL does not show the name"
}

// explain adds the notes and the way back.
func (s *scan) explain(r *xlog.Record, e *Event) {
	isNamed := len(e.names) > 0 && e.names[0].IsKnown()
	if !isNamed {
		e.Notes = append(e.Notes, "a number stands for a name: "+s.whyUnnamed())
	}
	if len(e.names) > 0 && e.names[0].Assumed {
		e.Notes = append(e.Notes, "the name may have been another at that time: a part of it is from a later backup, from before a hole in the WAL, or from initdb")
	}
	if e.AtLeast {
		e.Notes = append(e.Notes, "the transaction may have begun before the WAL that is left, and changed more rows")
	}
	if !s.isLatest {
		e.Notes = append(e.Notes, "the latest timeline left this one before the event")
	}
	if target := e.Recovery.ToLSN; s.base == nil || walfile.LSN(r.LSN) < s.base.End || target != 0 && target < s.base.End {
		e.Recovery, e.Notes = nil, append(e.Notes, "no backup in this archive leads up to it")
		return
	}
	if len(s.branches) > 1 {
		e.Recovery.Timeline = s.tip().Timeline
	}
	if isNamed && e.Object == Table {
		e.Recovery.Tables = []string{e.Table}
	}
	for _, wanted := range s.Tables {
		if isNamed && e.Object == Database && len(wanted) == 3 && wanted[0] == e.names[0].Parts[0] {
			e.Recovery.Tables = append(e.Recovery.Tables, wanted.String())
		}
	}
}

func (s *scan) add(r *xlog.Record, e Event) {
	if s.isInSpan(r, e.Time) && s.wants(&e) {
		e.LSN, e.Timeline, e.names = walfile.LSN(r.LSN), s.path[s.generation].Timeline, nil
		s.report.Events = append(s.report.Events, e)
	}
}
