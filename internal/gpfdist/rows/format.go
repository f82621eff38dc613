// Package rows cuts TEXT and CSV files into blocks of whole rows.
package rows

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/pgcinch/pgcinch/internal/sys/simd"
)

// Format says where a table's rows end. In TEXT no escape hides a terminator:
// unlike PostgreSQL, a segment ends the row at a newline that follows a backslash.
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
	// scanned is how much of the buffer has been seen.
	scanned int
	// doubt is set by CSV that may hold a runaway, so that other CSV needs no second look.
	doubt bool
}

// doubtPiece is at most half of any Options.LongRow.
const doubtPiece = 8 << 10

func newScanner(f Format) scanner {
	terminator := cmp.Or(f.Terminator, "\n")
	return scanner{
		terminator: []byte(terminator),
		isCSV:      f.CSV,
		csv:        simd.CSV{Quote: f.Quote, Escape: f.Escape, End: terminator[len(terminator)-1], NeedsCR: terminator == "\r\n"},
	}
}

// lineEnd returns the terminator's last byte.
func (s *scanner) lineEnd() []byte { return s.terminator[len(s.terminator)-1:] }

// last returns the position after the last row end in the new part of buf, or
// 0, and the number of records (CSV) or lines (TEXT) that end in that part.
func (s *scanner) last(buf []byte) (end, lines int) {
	from := s.scanned
	s.scanned = len(buf)
	switch {
	case s.isCSV:
		for piece := range slices.Chunk(buf[from:], doubtPiece) {
			records, after := s.csv.Scan(piece)
			if records > 0 {
				end, lines = from+after, lines+records
			}
			from += len(piece)
			// A runaway covers a whole piece, or has half of its line breaks in one.
			s.doubt = s.doubt || records == 0 && from < len(buf) || bytes.Count(piece, s.lineEnd())-records >= strayBreaks/2
		}
	case len(s.terminator) == 1:
		if lines = bytes.Count(buf[from:], s.terminator); lines > 0 {
			end = bytes.LastIndexByte(buf, s.terminator[0]) + 1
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

// first is like last, but stops at the first row end.
func (s *scanner) first(buf []byte) (end, lines int) {
	for end == 0 && s.scanned < len(buf) {
		stop := len(buf)
		if at := bytes.Index(buf[s.scanned:], s.lineEnd()); at >= 0 {
			stop = s.scanned + at + 1
		}
		var more int
		end, more = s.last(buf[:stop])
		lines += more
	}
	return end, lines
}
