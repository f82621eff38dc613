package analyze

import "github.com/pgcinch/pgcinch/internal/pg/xlog"

// segmentScan hands the records of one segment to the counts and the trials.
type segmentScan struct {
	*analysis
	head      xlog.PageHeader
	next, end uint64 // the positions after the last page that was seen, and after the last that was in use
	switched  bool   // the server closed the segment early
	stumbled  bool   // at something that is damage unless the log ends there
	damaged   bool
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
	if !s.switched {
		piece = piece[:max(start, s.end)-start]
	}
	s.archive.plainBytes += int64(len(piece))
	if !try || len(piece) == 0 {
		return nil
	}
	return s.archive.try(piece, s.tally.walBytes-before)
}

func (s *segmentScan) readPage(page []byte, try bool) {
	h, _ := xlog.ParsePageHeader(page)
	if s.next += xlog.PageSize; h.LSN+xlog.PageSize != s.next || h.Magic != s.head.Magic || s.switched {
		clear(page) // it is unwritten, or left from the file's last use
		s.stumbled = true
		return
	}
	s.end, s.damaged = s.next, s.damaged || s.stumbled
	s.tally.walBytes += int64(h.Size())
	unsound := s.reader.Unsound
	for r := range s.reader.Records(h, page) {
		s.tally.add(r, s.reader.Size())
		s.pace.add(r, s.tally.walBytes)
		s.images.add(r, h.Magic)
		s.records.add(r, s.reader.Size(), s.images)
		if try {
			s.archive.sort(r, h.Magic)
		}
		s.switched = r.IsSwitch()
	}
	s.stumbled = s.reader.Unsound > unsound
}
