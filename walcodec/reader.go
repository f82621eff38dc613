package walcodec

import (
	"errors"
	"io"

	"github.com/pgcinch/pgcinch/internal/compress/column"
	"github.com/pgcinch/pgcinch/internal/compress/frame"
	"github.com/pgcinch/pgcinch/internal/sys/workers"
)

// A Reader decompresses one or more concatenated pgcinch files. It returns only
// bytes that have passed their checksums, but the output is known to be whole
// only at io.EOF. It is not safe for concurrent use, and after an error every
// later call returns that error.
type Reader struct {
	in      *frame.Reader
	pool    *workers.Pool[column.Decoder]
	options options

	queue   []*frameDecoder // started, oldest first
	current *frameDecoder   // holds unread, and is reused once that is empty
	unread  []byte
	err     error
}

// NewReader returns a Reader that reads from r, up to a few frames ahead.
func NewReader(r io.Reader, opts ...Option) *Reader {
	o := newOptions(opts)
	return &Reader{
		in:      frame.NewReader(r),
		pool:    workers.New(o.threads, func() *column.Decoder { return new(column.Decoder) }),
		options: o,
	}
}

// Read decompresses into p.
func (r *Reader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		if err := r.nextFrame(); err != nil {
			return 0, err
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// WriteTo decompresses the rest of the input to w, with one copy less than Read needs.
func (r *Reader) WriteTo(w io.Writer) (int64, error) {
	var total int64
	for {
		if len(r.unread) > 0 {
			n, err := w.Write(r.unread)
			total, r.unread = total+int64(n), r.unread[n:]
			if err != nil {
				return total, err
			} else if len(r.unread) > 0 {
				return total, io.ErrShortWrite
			}
		}
		if err := r.nextFrame(); errors.Is(err, io.EOF) {
			return total, nil
		} else if err != nil {
			return total, err
		}
	}
}

// Close waits for the work in the background. It does not close the source, and always returns nil.
func (r *Reader) Close() error {
	for _, f := range r.queue {
		<-f.done // nobody will read this frame, or its error
	}
	r.queue, r.unread, r.err = nil, nil, errClosed
	return nil
}

// Reset drops what has not been read, and starts on src with the same options.
// It reuses the Reader's memory, also after Close.
func (r *Reader) Reset(src io.Reader) {
	_ = r.Close()
	r.in.Reset(src)
	r.err = nil
}

// nextFrame makes the next frame the current one.
func (r *Reader) nextFrame() error {
	if r.err != nil {
		return r.err
	}
	r.readAhead()
	if len(r.queue) == 0 {
		r.err = r.in.Err()
		return r.err
	}
	r.current, r.queue = r.queue[0], r.queue[1:]
	if r.err = <-r.current.done; r.err == nil {
		r.unread = r.current.original
	}
	return r.err
}

func (r *Reader) readAhead() {
	largest := 0
	for _, f := range r.queue {
		largest = max(largest, f.Size)
	}
	for len(r.queue) < r.options.framesInFlight(largest) {
		f := r.current
		if r.current = nil; f == nil {
			f = new(frameDecoder)
		}
		if r.in.Next(&f.Frame) != nil {
			r.current = f
			return
		}
		largest = max(largest, f.Size)
		f.done = r.pool.Start(func(worker *column.Decoder) error { return f.decode(r.pool, worker) })
		r.queue = append(r.queue, f)
	}
}
