// Package rows cuts TEXT and CSV files into blocks of whole rows.
package rows

import (
	"bytes"

	"github.com/pgcinch/pgcinch/internal/sys/simd"
)

// Format says where a table's rows end.
type Format struct {
	CSV           bool
	Quote, Escape byte
	// Terminator ends a row; for CSV it is LF, CR or CRLF. If it is empty, rows
	// end in LF or CRLF, or, in a file that has neither, in CR.
	Terminator string
	// Header makes the first row of each file one to drop.
	Header bool
}

// scanner finds row ends in a buffer that starts with a row and grows.
type scanner struct {
	terminator []byte
	isCSV      bool
	csv        simd.CSV
	// backslashes is set where a backslash makes the terminator after it data.
	backslashes bool
	// scanned is how much of the buffer has been seen.
	scanned int
}

func newScanner(f Format, verbatim bool) scanner {
	terminator := f.Terminator
	if terminator == "" {
		terminator = "\n"
	}
	return scanner{
		terminator:  []byte(terminator),
		isCSV:       f.CSV,
		csv:         simd.CSV{Quote: f.Quote, Escape: f.Escape, End: terminator[len(terminator)-1], NeedsCR: terminator == "\r\n"},
		backslashes: !verbatim && f.Escape == '\\' && (terminator == "\n" || terminator == "\r"),
	}
}

// last returns the position after the last row end in the new part of buf, or
// 0, and the number of records (CSV) or lines (TEXT) that end in that part.
func (s *scanner) last(buf []byte) (end, lines int) {
	from := s.scanned
	s.scanned = len(buf)
	switch {
	case s.isCSV:
		if lines, end = s.csv.Scan(buf[from:]); lines > 0 {
			end += from
		}
	case len(s.terminator) == 1:
		if lines = bytes.Count(buf[from:], s.terminator); lines > 0 {
			end = s.lastUnescaped(buf, from)
		}
	default:
		// Forwards, since a terminator such as "||" can overlap itself.
		for from = max(0, from-len(s.terminator)+1); ; from = end {
			at := bytes.Index(buf[from:], s.terminator)
			if at < 0 {
				break
			}
			end, lines = from+at+len(s.terminator), lines+1
		}
	}
	return end, lines
}

func (s *scanner) lastUnescaped(buf []byte, from int) int {
	for {
		at := bytes.LastIndexByte(buf[from:], s.terminator[0])
		if at < 0 {
			return 0
		}
		buf = buf[:from+at]
		if !s.backslashes || (len(buf)-len(bytes.TrimRight(buf, `\`)))%2 == 0 {
			return len(buf) + 1
		}
	}
}

// first is like last, but stops at the first row end.
func (s *scanner) first(buf []byte) (end, lines int) {
	for end == 0 && s.scanned < len(buf) {
		stop := len(buf)
		if at := bytes.IndexByte(buf[s.scanned:], s.terminator[len(s.terminator)-1]); at >= 0 {
			stop = s.scanned + at + 1
		}
		var more int
		end, more = s.last(buf[:stop])
		lines += more
	}
	return end, lines
}
