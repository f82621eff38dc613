package rows

import (
	"bytes"
	"errors"
	"fmt"
)

// A stray quote, or the wrong NEWLINE, joins many lines into one row. Under a
// reject limit the database drops that row as one, and reports success.

// ErrRunaway is the cause when one row seems to have taken in the rows after it.
var ErrRunaway = errors.New("one row seems to take in the rows after it")

const (
	// strayBreaks is how many line breaks make a row with a stray quote a runaway.
	strayBreaks = 10
	// longBreaks is how many make one of any row that is longer than Options.LongRow.
	longBreaks = 100
)

// checkRows looks for a runaway among whole rows that start at c.offset.
func (c *Cutter) checkRows(rows []byte) error {
	if c.options.LongRow == 0 || c.options.Verbatim {
		return nil
	}
	// The first row may have been scanned with an earlier block, so it is always checked.
	for at := 0; at == 0 || at < len(rows) && c.scanner.doubt; {
		probe := newScanner(c.format)
		length, _ := probe.first(rows[at:])
		if length == 0 {
			length = len(rows) - at
		}
		if err := c.checkRow(rows[:at+length], at); err != nil {
			return err
		}
		at += length
	}
	return nil
}

// checkRow judges the row that is rows[at:].
func (c *Cutter) checkRow(rows []byte, at int) error {
	row := bytes.TrimRight(rows[at:], "\r\n")
	long := len(rows)-at > c.options.LongRow
	if !long && (!c.format.CSV || bytes.Count(row, c.scanner.lineEnd()) < strayBreaks) {
		return nil
	}
	breaks := max(bytes.Count(row, []byte("\n")), bytes.Count(row, []byte("\r")))
	if stray, _ := c.format.findQuotes(row); stray >= 0 {
		return fmt.Errorf("%w: the quote %s is in the middle of a value, and joins %d lines", ErrRunaway, c.place(rows[:at+stray]), breaks+1)
	}
	if long && breaks >= longBreaks {
		return fmt.Errorf("%w: the row %s has %d lines in %d bytes; look for a stray quote, and check the table's NEWLINE",
			ErrRunaway, c.place(rows[:at]), breaks+1, len(rows)-at)
	}
	return nil
}

// checkClosed refuses a file's last row if it ends within quotes.
func (c *Cutter) checkClosed(row []byte) error {
	stray, open := c.format.findQuotes(row)
	if open < 0 {
		return nil
	}
	if stray >= 0 {
		open = stray // it has turned all later quotes inside out
	}
	return fmt.Errorf("the quote %s is never closed; close it or remove it, or check the table's QUOTE and ESCAPE", c.place(row[:open]))
}

// place names the position that follows some bytes from c.offset.
func (c *Cutter) place(before []byte) string {
	if !c.format.CSV {
		return fmt.Sprintf("at byte %d", c.offset+int64(len(before)))
	}
	return fmt.Sprintf("on line %d", 1+c.lineEnds+int64(bytes.Count(before, c.scanner.lineEnd())))
}

// findQuotes returns the positions of two opening quotes in a row, or -1.
//
// stray is the first whose text holds a line break, and starts or ends in the
// middle of a word, as no program that writes CSV would have it. (Segments do
// not tell us the delimiter.) open is the one that is not closed.
func (f Format) findQuotes(row []byte) (stray, open int) {
	inWord := func(at int) bool {
		if at < 0 || at >= len(row) {
			return false
		}
		b := row[at]
		return b >= 0x80 || '0' <= b && b <= '9' || 'a' <= b|0x20 && b|0x20 <= 'z'
	}
	stray, open = -1, -1
	for at := 0; f.CSV && at < len(row); at++ {
		switch b := row[at]; {
		case open < 0:
			if b == f.Quote {
				open = at
			}
		case b == f.Escape && (b != f.Quote || at+1 < len(row) && row[at+1] == b):
			at++
		case b == f.Quote:
			if stray < 0 && (inWord(open-1) || inWord(at+1)) && bytes.ContainsAny(row[open:at], "\r\n") {
				stray = open
			}
			open = -1
		}
	}
	return stray, open
}
