package rows

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
)

// ErrTooLong is the cause when no row end comes within Options.MaxRow bytes.
var ErrTooLong = errors.New("no row end")

// Options are the settings of a Cutter that do not come from the table.
type Options struct {
	// BlockSize is exceeded only by a block that is one longer row.
	BlockSize int
	// MaxRow is the longest row, with its terminator. It is at least BlockSize.
	MaxRow int
	// LongRow is the length, from 16 KiB, above which a row of many lines is
	// taken for a runaway. With 0 no row is.
	LongRow int
	// Verbatim is for formats that are not text: no byte is added or dropped,
	// apart from the header, and no row is taken for a runaway.
	Verbatim bool
}

// Block is one or more whole rows of one file.
type Block struct {
	Data   []byte
	Length int
	// Offset is the place in the file. Line is the number, from 1, of the first
	// record (CSV) or line (TEXT), or 0 if it is not known.
	Offset, Line int64
}

// Cutter cuts one file after another.
type Cutter struct {
	table   Format
	options Options
	// crlf is whether the latest row, in any file, ended in CRLF.
	crlf   bool
	window []byte // for Skip
	file
}

// file is the part of a Cutter that starts afresh with each file.
type file struct {
	src               io.Reader
	err               error  // from src, held back until the rows before it are out
	format            Format // the table's, unless the file's rows turn out to end in CR
	rereading         bool   // src is a copy of such a file
	scanner           scanner
	followed          bool
	checked, inHeader bool
	rest              []byte // read, and not yet in a block
	offset, line      int64  // of rest
	lineEnds          int64  // before rest, in CSV, where a record may have several
}

// NewCutter returns a Cutter that needs a call of Start.
func NewCutter(format Format, options Options) *Cutter {
	return &Cutter{table: format, options: options}
}

// Start begins a file. If another follows it, its last row is given any
// terminator that it lacks.
func (c *Cutter) Start(src io.Reader, followed bool) {
	c.file = file{
		src: src, format: c.table, scanner: newScanner(c.table), followed: followed,
		checked: c.options.Verbatim, inHeader: c.table.Header, rest: c.rest[:0], line: 1,
	}
}

// Next returns the next block, or io.EOF. The block is in buf, if it fits. Next
// does not wait to fill a block: it reads only until it has a row.
func (c *Cutter) Next(buf []byte) (Block, error) {
	buf = append(buf[:0], c.rest...)
	c.rest = c.rest[:0]
	for {
		var err error
		if buf, err = c.dropPreamble(buf); err != nil {
			return Block{}, err
		}
		if c.checked && !c.inHeader {
			find := c.scanner.last
			if len(buf) > c.options.BlockSize {
				find = c.scanner.first
			}
			if end, lines := find(buf); end > 0 {
				c.rest = append(c.rest, buf[end:]...)
				return c.take(buf[:end], lines)
			}
		}
		switch {
		case c.err == io.EOF: //nolint:errorlint // only the bare value is a clean end
			return c.finish(buf)
		case c.err != nil:
			return Block{}, c.err
		case len(buf) >= c.options.MaxRow:
			return Block{}, fmt.Errorf("near (%d bytes): %w within %d bytes of the row %s; look for an unclosed quote, and check the table's NEWLINE and gpfdist's -m",
				c.offset, ErrTooLong, c.options.MaxRow, c.place(nil))
		}
		buf = c.read(buf)
	}
}

// read fills buf up to the next multiple of the block size at most, so that
// little follows a long row.
func (c *Cutter) read(buf []byte) []byte {
	size := c.options.BlockSize
	limit := min(len(buf)/size*size+size, c.options.MaxRow)
	if limit > cap(buf) {
		buf = slices.Grow(buf, min(max(limit, 2*len(buf)), c.options.MaxRow)-len(buf))
	}
	var n int
	n, c.err = c.src.Read(buf[len(buf):limit])
	return buf[:len(buf)+n]
}

// take checks and accounts for whole rows, in which the given number of lines end.
func (c *Cutter) take(rows []byte, lines int) (Block, error) {
	if err := c.checkRows(rows); err != nil {
		return Block{}, err
	}
	block := Block{Data: rows, Length: len(rows), Offset: c.offset, Line: c.line}
	if c.line > 0 {
		c.line += int64(lines)
	}
	if c.format.CSV {
		c.lineEnds += int64(bytes.Count(rows, c.scanner.lineEnd()))
	}
	c.offset += int64(len(rows))
	c.scanner.scanned, c.scanner.doubt = max(c.scanner.scanned-len(rows), 0), false
	c.noteLineEnd(rows)
	return block, nil
}

func (c *Cutter) noteLineEnd(rows []byte) {
	if bytes.HasSuffix(rows, []byte("\n")) {
		c.crlf = bytes.HasSuffix(rows, []byte("\r\n"))
	}
}

// dropPreamble removes the byte-order mark and the header, once buf holds them.
func (c *Cutter) dropPreamble(buf []byte) ([]byte, error) {
	if !c.checked {
		if c.err == nil && len(buf) < max(c.options.BlockSize, longestMark) && needsMore(buf) {
			return buf, nil
		}
		mark, err := byteOrderMark(buf)
		if err != nil {
			return nil, err
		}
		buf, c.offset, c.checked = slices.Delete(buf, 0, mark), int64(mark), true
	}
	if c.inHeader {
		if end, lines := c.scanner.first(buf); end > 0 {
			if _, err := c.take(buf[:end], lines); err != nil {
				return nil, err
			}
			buf, c.inHeader = slices.Delete(buf, 0, end), false
		}
	}
	return buf, nil
}

// switchToCR starts again on a whole file in which no row ends in LF, if rows
// end in CR. A segment would find them too.
func (c *Cutter) switchToCR(whole []byte) bool {
	if c.format.Terminator != "" || c.options.Verbatim {
		return false
	}
	format := c.format
	format.Terminator = "\r"
	probe := newScanner(format)
	if end, _ := probe.first(whole); end == 0 {
		return false
	}
	c.format, c.scanner = format, newScanner(format)
	c.src, c.err, c.rereading = bytes.NewReader(slices.Clone(whole)), nil, true
	return true
}

// finish deals with what follows the file's last row end.
func (c *Cutter) finish(tail []byte) (Block, error) {
	if len(tail) == 0 {
		return Block{}, io.EOF
	}
	if c.line == 1 && c.switchToCR(tail) {
		return c.Next(tail[:0:min(cap(tail), c.options.BlockSize)])
	}
	if err := c.checkClosed(tail); err != nil {
		return Block{}, err
	}
	if c.inHeader {
		if bytes.ContainsAny(bytes.TrimRight(tail, "\r\n"), "\r\n") {
			return Block{}, errors.New("the header never ends, and every line would be dropped with it; give the table the file's line ending with NEWLINE 'CR', 'LF' or 'CRLF'")
		}
		return Block{}, io.EOF
	}
	if c.followed && !c.options.Verbatim {
		if c.format.Terminator == "" && c.crlf && !bytes.HasSuffix(tail, []byte("\r")) {
			tail = append(tail, '\r')
		}
		tail = append(tail, c.scanner.terminator...)
		if end, _ := c.scanner.last(tail); end != len(tail) {
			return Block{}, fmt.Errorf("the last row, from byte %d, ends in part of a terminator, and would run into the next file", c.offset)
		}
	}
	return c.take(tail, 1)
}
