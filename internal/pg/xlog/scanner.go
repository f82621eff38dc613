package xlog

// Scanner finds the whole, valid records of a stream. After anything else it
// resumes at the first record of a later page.
type Scanner struct {
	Walk
	// Record is the latest one found. It is stream[Start:End], and its slices point there.
	Record     Record
	Start, End int

	stream []byte
	next   int
}

// Reset starts on a stream and its pages, of which there is at least one.
func (s *Scanner) Reset(stream []byte, pages []Page) {
	s.Walk, s.stream = Walk{Pages: pages}, stream
	s.next = firstRecord(&pages[0])
}

// Magic returns the magic of the page on which Record starts.
func (s *Scanner) Magic() Magic { return s.Pages[s.page].Magic() }

func firstRecord(p *Page) int { return p.At + Align(p.remaining()) }

// Scan advances to the next record, and reports whether there is one.
func (s *Scanner) Scan() bool {
	for s.next+RecordHeaderSize <= len(s.stream) {
		start := s.next
		lsn := s.LSN(start)
		end := start + int(le.Uint32(s.stream[start:]))
		if end <= len(s.stream) && s.pagesAgree(end) &&
			s.Record.parse(s.stream[start:end], s.Magic()) {
			s.Start, s.End, s.Record.LSN = start, end, lsn
			s.next = start + Align(end-start)
			return true
		}
		if s.page+1 == len(s.Pages) {
			break
		}
		// A header that is wrong about its remainder must not make us skip pages.
		for s.page++; s.page+1 < len(s.Pages) && firstRecord(&s.Pages[s.page]) > s.Pages[s.page+1].At; {
			s.page++
		}
		s.next = firstRecord(&s.Pages[s.page])
	}
	s.next = len(s.stream)
	return false
}

// pagesAgree reports whether each page that a record would reach says that it
// continues it. It keeps a wrong length from costing a CRC of the whole stream.
func (s *Scanner) pagesAgree(end int) bool {
	for i := s.page + 1; i < len(s.Pages) && s.Pages[i].At < end; i++ {
		if s.Pages[i].remaining() != end-s.Pages[i].At {
			return false
		}
	}
	return true
}
