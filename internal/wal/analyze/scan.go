package analyze

import "github.com/pgcinch/pgcinch/internal/pg/xlog"

// segmentScan hands the records of one segment to the counts and the trials.
type segmentScan struct {
	*analysis
	next uint64 // the position of the next page
}

// readPiece takes the next pages of the segment, and may change them.
func (s *segmentScan) readPiece(piece []byte, try bool) error {
	// The last page may be cut short, as by a copy that is under way. The buffer has room for it.
	size := len(piece)
	piece = piece[:(size+xlog.PageSize-1)/xlog.PageSize*xlog.PageSize]
	clear(piece[size:])

	start, before := s.next, s.tally.walBytes
	for at := 0; at < len(piece); at += xlog.PageSize {
		s.readPage(piece[at:at+xlog.PageSize], try)
	}
	// An archive gets a segment that was closed early whole, with its zeros.
	if !s.reader.Switched() {
		piece = piece[:max(start, s.reader.Written())-start]
	}
	s.archive.plainBytes += int64(len(piece))
	if !try || len(piece) == 0 {
		return nil
	}
	return s.archive.try(piece, s.tally.walBytes-before)
}

func (s *segmentScan) readPage(page []byte, try bool) {
	h, _ := xlog.ParsePageHeader(page)
	s.tally.walBytes += int64(h.Size())
	for r := range s.reader.Records(page) {
		s.tally.add(r)
		s.pace.add(r, s.tally.walBytes)
		s.images.add(r, r.Magic)
		s.records.add(r, s.images)
		if try {
			s.archive.sort(r, r.Magic)
		}
	}
	if s.next += xlog.PageSize; s.reader.Written() != s.next {
		s.tally.walBytes -= int64(h.Size())
		clear(page) // it is unwritten, or left from the file's last use
	}
}
