package wirecodec

import (
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/pgcinch/pgcinch/internal/compress/column"
)

// A Source is where a client's or a server's bytes come from.
type Source interface {
	// ReadWithin reads as an io.Reader does, but waits at most patience for
	// a first byte, and then returns os.ErrDeadlineExceeded.
	ReadWithin(p []byte, patience time.Duration) (int, error)
}

// Forever is a patience that no connection outlasts.
const Forever = 100 * 365 * 24 * time.Hour

const (
	// firstRead is the buffer that an idle connection holds. What does not fill it is sent at once.
	firstRead = 3 << 10
	maxBatch  = 512 << 10
	// In the midst of rows, a batch waits for more: this long for each read, and this long in all.
	lingerGap   = 2 * time.Millisecond
	lingerTotal = 20 * time.Millisecond
)

// A batch is bytes that are coded together, and their frames. A connection has one only while it works.
type batch struct {
	bytes   []byte // has column.Slack bytes of capacity to spare
	runs    []run
	sorted  int  // the end of the last run
	awaited bool // somebody may be waiting for one of its messages
	frames  []byte
}

var batches sync.Pool

func newBatch() *batch {
	b, _ := batches.Get().(*batch)
	if b == nil {
		return new(batch)
	}
	*b = batch{bytes: b.bytes[:0], runs: b.runs[:0], frames: b.frames[:0]}
	return b
}

// room returns the space after the batch's bytes, and makes more when they have doubled.
func (b *batch) room() []byte {
	if cap(b.bytes)-len(b.bytes) < column.Slack+firstRead {
		b.bytes = append(make([]byte, 0, min(4*(len(b.bytes)+firstRead), maxBatch+firstRead)+column.Slack), b.bytes...)
	}
	return b.bytes[len(b.bytes):min(cap(b.bytes)-column.Slack, maxBatch)]
}

// gather adds what src has ready. It waits only while nobody can be waiting for the batch.
func (s *sorter) gather(b *batch, src Source) error {
	for start := time.Now(); len(b.bytes) < maxBatch; {
		s.sort(b, false)
		patience := min(lingerGap, lingerTotal-time.Since(start))
		if b.awaited || patience < 0 {
			patience = 0
		}
		n, err := src.ReadWithin(b.room(), patience)
		b.bytes = b.bytes[:len(b.bytes)+n]
		if errors.Is(err, os.ErrDeadlineExceeded) {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}

// readFull appends n bytes of r to dst, with column.Slack bytes of capacity after them.
func readFull(dst []byte, r io.Reader, n int) ([]byte, error) {
	dst = slices.Grow(dst, n+column.Slack)[:len(dst)+n]
	_, err := io.ReadFull(r, dst[len(dst)-n:])
	return dst, err
}
