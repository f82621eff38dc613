package analyze

import (
	"context"
	"io"
	"slices"

	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// segmentScan is a writer that hands the records of one segment to the counts and the trials.
type segmentScan struct {
	*analysis
	// isTried says which pieces the archive codecs get.
	isTried    func(piece int) bool
	start, end uint64 // of the segment
	next       uint64 // where the piece that is being filled starts
	filled     int
	err        error // of a trial
}

// readSegment counts what a segment holds.
func (a *analysis) readSegment(ctx context.Context, s segment, isTried func(piece int) bool) error {
	var scan *segmentScan
	complete, err := a.decode(s, func(h xlog.PageHeader) io.Writer {
		if a.read++; a.read == 1 {
			if a.first = h; a.data != nil {
				a.data.list(h.Magic.Major())
			}
			a.beginNames(ctx)
		}
		a.clusters[h.SystemID] = true
		a.pace.enter(h.LSN / uint64(h.SegmentSize))
		a.reader.Begin(h)
		scan = &segmentScan{analysis: a, isTried: isTried, start: h.LSN, next: h.LSN, end: h.LSN + uint64(h.SegmentSize)}
		return scan
	})
	if scan == nil || err != nil {
		a.segments, a.ignored = a.segments-1, a.ignored+1
		return err
	}
	if scan.filled > 0 { // the file is cut short, as by a copy that is under way
		scan.readPiece()
	}
	a.tally.endSegment(a.read)
	a.images.endSegment(a.read)
	a.archive.plain.note(a.read, a.archive.plainBytes)
	a.names.nameTheRest(a.tally.relations)
	if complete && a.reader.Ending() == xlog.Damaged {
		a.warn("%s has pages or records that are damaged, or changed while it was read; they are left out", s.path)
	}
	return scan.err
}

func (s *segmentScan) Write(p []byte) (written int, _ error) {
	for written < len(p) {
		if s.next == s.end || s.err != nil {
			return written, errEnough
		}
		piece := s.piece[:min(pieceSize, s.end-s.next)]
		n := copy(piece[s.filled:], p[written:])
		if written, s.filled = written+n, s.filled+n; s.filled == len(piece) {
			s.readPiece()
		}
	}
	return written, nil
}

func (s *segmentScan) readPiece() {
	piece := s.piece[:(s.filled+xlog.PageSize-1)/xlog.PageSize*xlog.PageSize]
	clear(piece[s.filled:])
	s.filled = 0

	start, before, try := s.next, s.tally.walBytes, s.isTried(int((s.next-s.start)/pieceSize))
	for page := range slices.Chunk(piece, xlog.PageSize) {
		s.readPage(page, try)
	}
	// An archive stores a segment that was closed early with all its zeros. Of an open one, only the written pages count.
	if !s.reader.Switched() {
		piece = piece[:max(start, s.reader.Written())-start]
	}
	if s.archive.plainBytes += int64(len(piece)); try && len(piece) > 0 {
		s.err = s.archive.try(piece, s.tally.walBytes-before)
	}
}

func (s *segmentScan) readPage(page []byte, try bool) {
	h, _ := xlog.ParsePageHeader(page)
	s.tally.walBytes += int64(h.Size())
	for r := range s.reader.Records(page) {
		s.tally.add(r)
		s.packs.Add(r)
		if end, ok := r.TransactionEnd(); ok && !end.Prepared {
			s.pace.add(end.Time, s.tally.walBytes)
			s.hours.add(mark{end.Time, s.tally.walBytes, s.skipped})
		}
		s.names.add(r)
		s.images.add(r)
		s.records.add(r, s.images)
		if try {
			s.archive.addByType(r)
		}
	}
	if s.next += xlog.PageSize; s.reader.Written() != s.next { // it is unwritten, or left from the file's last use
		s.tally.walBytes -= int64(h.Size())
		clear(page)
	}
}
