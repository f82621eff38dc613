package gpfdist

import (
	"errors"
	"io"
	"sync"
	"time"

	"github.com/pgcinch/pgcinch/internal/gpfdist/files"
	"github.com/pgcinch/pgcinch/internal/gpfdist/wire"
	"github.com/pgcinch/pgcinch/internal/sys/sockets"
)

// reading is the session of a readable table. It is kept after its feed has ended,
// so that a segment that connects late does not load the files again.
type reading struct {
	keep time.Duration

	mu       sync.Mutex
	feed     *feed
	finished bool
	failure  error
	expired  bool
}

func (s *Server) serveRead(c *connection, r *wire.Request, transform *files.Transform) error {
	state, leave, err := join(s, r, &reading{keep: s.config.Keep})
	if err != nil {
		return err
	}
	defer leave()
	f, err := state.open(func() (*feed, error) { return s.startFeed(r, transform) })
	switch {
	case err != nil:
		return err
	case f == nil && r.Protocol == 0:
		return c.send(wire.OK(s.config.Version, 0, 0))
	case f == nil:
		return c.send(wire.OK(s.config.Version, 1, 0) + wire.End)
	}
	sockets.LimitUnsent(c.socket) // rows that wait there could go to a faster segment
	// Otherwise the next write notices a client that has left. It may also have closed only its own half.
	var gone <-chan struct{}
	if f.inputs.MayStall {
		gone = c.watch().Done()
	}
	if r.Protocol == 0 {
		return s.sendBare(c, f, gone)
	}
	return s.sendFramed(c, f, gone, r.Zstd && f.tuner != nil)
}

// open returns the session's feed, or nil if it has ended.
func (r *reading) open(start func() (*feed, error)) (_ *feed, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.expired = false
	switch {
	case r.failure != nil:
		return nil, sessionError(r.failure)
	case r.feed != nil && r.feed.err() != nil:
		return nil, sessionError(r.feed.err())
	case r.feed == nil && !r.finished:
		r.feed, err = start()
	}
	return r.feed, err
}

// idle ends the feed. If rows remain, every reader has hung up, as for a LIMIT.
func (r *reading) idle() time.Duration {
	if r.feed != nil {
		r.feed, r.finished, r.failure = nil, true, r.feed.stop()
	}
	if !r.finished || r.expired {
		return 0
	}
	return r.keep
}

func (r *reading) expire() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.expired = true
}

// sendFramed speaks protocol 1.
func (s *Server) sendFramed(c *connection, f *feed, gone <-chan struct{}, compress bool) error {
	zstd := 0
	if compress {
		zstd = 1
	}
	err := c.send(wire.OK(s.config.Version, 1, zstd))
	var head []byte
	for err == nil {
		b, failure := f.next(gone)
		switch {
		case errors.Is(failure, errGone):
			return connectionError{failure}
		case failure != nil:
			return c.send(wire.Failure(failure))
		case b == nil:
			return c.send(wire.End)
		}
		head = wire.AppendBlockHead(head[:0], b.path, b.Offset, b.Line, b.Length)
		err = s.sendBlock(c, head, b, compress)
	}
	return err
}

// sendBare speaks protocol 0, which has no way to report a failure. So it waits
// for the first block before it answers, and later fails by a reset.
func (s *Server) sendBare(c *connection, f *feed, gone <-chan struct{}) error {
	var b *block
	var err error
	if !f.inputs.MayStall {
		if b, err = f.next(gone); err != nil {
			return err
		}
	}
	c.resetOnClose(true)
	for err = c.send(wire.OK(s.config.Version, 0, 0)); err == nil; {
		if b != nil {
			if err := s.sendBlock(c, nil, b, false); err != nil {
				return err
			}
		}
		if b, err = f.next(gone); b == nil && err == nil {
			c.resetOnClose(false)
			return nil
		}
	}
	return connectionError{err}
}

func (s *Server) sendBlock(c *connection, head []byte, b *block, compress bool) (err error) {
	defer b.release()
	length := b.Length
	switch {
	case b.input != nil:
		if err = c.sendFromFile(head, b.input.Plain.File, b.Offset, length); errors.Is(err, io.ErrUnexpectedEOF) {
			s.log.Error("read failed: the file shrank while it was sent", "path", b.path)
		}
	case compress:
		length, err = len(b.frame), c.sendParts(head, b.frame)
		s.stats.blocks[b.effort].Add(1)
	default:
		err = c.sendParts(head, b.Data)
	}
	if err == nil {
		s.stats.rowBytesSent.Add(b.Length)
		s.stats.bytesSent.Add(len(head) + length)
	}
	return err
}
