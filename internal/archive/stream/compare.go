package stream

import (
	"bytes"
	"errors"
	"fmt"
	"io"
)

// ErrDiffers means that a stream does not hold the original's bytes.
var ErrDiffers = errors.New("the content differs")

// Comparer is a writer that compares what it is given with an original.
//
// Its Write never fails. A decoder that feeds it therefore runs to its end, and
// a damaged stream is reported as damaged, not as different.
type Comparer struct {
	original io.ReaderAt
	offset   int64
	buf      []byte
	err      error
}

// NewComparer returns a Comparer that expects all of original.
func NewComparer(original io.ReaderAt) *Comparer {
	return &Comparer{original: original, buf: make([]byte, 128<<10)}
}

func (c *Comparer) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0 && c.err == nil; {
		size := min(len(rest), len(c.buf))
		c.expect(rest[:size], size)
		rest = rest[size:]
	}
	return len(p), nil
}

// Result returns nil if the writes added up to the original, ErrDiffers if they
// did not, or the error of reading the original.
func (c *Comparer) Result() error {
	if c.err == nil {
		c.expect(nil, 1)
	}
	return c.err
}

// expect reads up to size more bytes of the original, which must be equal to want.
func (c *Comparer) expect(want []byte, size int) {
	n, err := c.original.ReadAt(c.buf[:size], c.offset)
	switch got := c.buf[:n]; {
	case err != nil && !errors.Is(err, io.EOF):
		c.err = err
	case !bytes.Equal(got, want):
		same := 0
		for same < min(len(got), len(want)) && got[same] == want[same] {
			same++
		}
		c.err = fmt.Errorf("%w at byte %d", ErrDiffers, c.offset+int64(same))
	}
	c.offset += int64(n)
}
