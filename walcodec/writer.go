package walcodec

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/compress/frame"
	"github.com/pgcinch/pgcinch/internal/sys/workers"
)

// A Writer compresses what is written to it into one pgcinch file. Its memory
// does not grow with the input. It is not safe for concurrent use, and after
// an error every later call returns that error.
type Writer struct {
	out       *frame.Writer
	pool      *workers.Pool[column.Encoder]
	settings  settings
	maxQueued int

	filling *frameEncoder   // nil until there is something to put in it
	queue   []*frameEncoder // started, oldest first
	spare   *frameEncoder   // written out, and free for reuse
	err     error
}

// NewWriter returns a Writer that writes to w. The file is complete only after Close.
func NewWriter(w io.Writer, opts ...Option) *Writer {
	o := newOptions(opts)
	s, err := o.writerSettings()
	if err != nil {
		return &Writer{err: err}
	}
	return &Writer{
		out:       frame.NewWriter(w),
		pool:      workers.New(o.threads, s.newWorker),
		settings:  s,
		maxQueued: o.framesInFlight(s.frameSize),
	}
}

// Write compresses p. Nothing reaches the destination until a frame is full.
func (w *Writer) Write(p []byte) (int, error) {
	written := 0
	for written < len(p) && w.err == nil {
		n := copy(w.room(len(p)-written), p[written:])
		written += n
		w.filled(n)
	}
	return written, w.err
}

// ReadFrom compresses all of r, with one copy less than Write needs.
func (w *Writer) ReadFrom(r io.Reader) (int64, error) {
	const firstRead = 64 << 10
	var total int64
	for w.err == nil {
		// A source that goes on past a first small read is likely to fill whole frames.
		expected := firstRead
		if total > 0 {
			expected = w.settings.frameSize
		}
		n, err := r.Read(w.room(expected))
		total += int64(n)
		w.filled(n)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			// Close must not pass off a part of the input as the whole.
			w.err = err
		}
	}
	return total, w.err
}

// Close writes the rest of the file. It does not close the destination.
func (w *Writer) Close() error {
	if errors.Is(w.err, errClosed) {
		return nil
	}
	if w.err == nil && w.filling != nil && w.filling.Size > 0 {
		w.start()
	}
	for len(w.queue) > 0 {
		w.finishOldest()
	}
	if w.err == nil {
		w.err = w.out.End()
	}
	if w.err != nil {
		return w.err
	}
	w.err = errClosed
	return nil
}

// Reset drops what has not been written, and starts a new file on dst with the
// same options. It reuses the Writer's memory, also after Close.
func (w *Writer) Reset(dst io.Writer) {
	if w.pool == nil {
		return // its options are invalid
	}
	for w.err = errClosed; len(w.queue) > 0; {
		w.finishOldest()
	}
	w.spare = cmp.Or(w.filling, w.spare)
	w.out, w.filling, w.err = frame.NewWriter(dst), nil, nil
}

// room returns the unfilled part of the current frame, which is never empty.
func (w *Writer) room(expected int) []byte {
	if w.filling == nil {
		w.filling, w.spare = w.spare, nil
		if w.filling == nil {
			w.filling = newFrameEncoder(w.settings)
		}
		w.filling.Size = 0
	}
	return w.filling.room(expected)
}

func (w *Writer) filled(n int) {
	w.filling.Size += n
	if w.filling.Size < w.settings.frameSize {
		return
	}
	w.start()
	if len(w.queue) == w.maxQueued {
		w.finishOldest()
	}
}

func (w *Writer) start() {
	f := w.filling
	f.done = w.pool.Start(func(worker *column.Encoder) error { return f.encode(w.pool, worker) })
	w.queue, w.filling = append(w.queue, f), nil
}

func (w *Writer) finishOldest() {
	f := w.queue[0]
	w.queue, w.spare = w.queue[1:], f
	if err := <-f.done; w.err == nil && err != nil {
		w.err = fmt.Errorf("walcodec: %w", err)
	}
	if w.err == nil {
		w.err = w.out.Write(&f.Frame)
	}
}
