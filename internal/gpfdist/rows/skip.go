package rows

import (
	"bytes"
	"io"
)

// skipWindow is how much of a block's end Skip reads.
const skipWindow = 4 << 10

// Skipper gives free access to the file that a Cutter was started on.
type Skipper interface {
	io.ReaderAt
	// Skip moves the place of the next Read forwards.
	Skip(n int64) error
}

// Skip is like Next, but reads only the end of the block, and returns no Data.
// From then on lines are not known. It returns no Length where only Next will
// do: for CSV, for long rows, and at the start and the end of a file.
func (c *Cutter) Skip(file Skipper) (Block, error) {
	terminator := c.scanner.terminator
	if c.format.CSV || len(terminator) > 1 && string(terminator) != "\r\n" || !c.checked || c.inHeader || c.rereading {
		return Block{}, nil
	}
	if c.window == nil {
		c.window = make([]byte, min(skipWindow, c.options.BlockSize))
	}
	before := c.options.BlockSize - len(c.window)
	if n, _ := file.ReadAt(c.window, c.offset+int64(before)); n < len(c.window) {
		return Block{}, nil // Next will meet any error
	}
	last := bytes.LastIndex(c.window, terminator)
	end := last + len(terminator)
	block := Block{Length: before + end, Offset: c.offset, Line: c.line}
	if last < 0 || block.Length <= len(c.rest) {
		return Block{}, nil
	}
	err := file.Skip(int64(block.Length - len(c.rest)))
	c.offset, c.line, c.rest, c.scanner.scanned = c.offset+int64(block.Length), 0, c.rest[:0], 0
	c.noteLineEnd(c.window[:end])
	return block, err
}
