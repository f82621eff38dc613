package gpfdist

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/pgcinch/pgcinch/internal/compress/general"
	"github.com/pgcinch/pgcinch/internal/gpfdist/files"
	"github.com/pgcinch/pgcinch/internal/gpfdist/wire"
)

// keepUnfinished is how long a statement may pause between two batches for a
// regular file. Only sequence numbers are held for that long.
const keepUnfinished = 24 * time.Hour

// writing is the session of a writable table.
type writing struct {
	server *Server

	mu          sync.Mutex
	destination *files.Destination
	output      *files.Output // nil while closed
	senders     map[int]*sender
	unfinished  int
	failure     error
	expired     bool
}

// sender is one segment of a writing.
type sender struct {
	last       int64 // the sequence number accepted last, or 0 if it sends none
	compressed bool
	active     bool
}

func (s *Server) serveWrite(c *connection, r *wire.Request, transform *files.Transform) error {
	// Nothing happens before the whole body is here, so a broken request leaves no trace.
	body, err := s.receiveBody(c, r)
	if err != nil {
		return err
	}
	w, leave, err := join(s, r, &writing{server: s, senders: map[int]*sender{}})
	if err != nil {
		return err
	}
	defer leave()

	zstd := 0
	if r.Sequence == 1 && r.Zstd && s.config.CompressWrites {
		// The value is the segment's compression level. A segment that gets it a second time leaks a compressor.
		if zstd = int(s.config.Level); zstd < 1 {
			zstd = int(DefaultLevel)
		}
	}
	if len(body) > 0 && (r.Done || r.Sequence == 1) {
		s.log.Warn("ignored the body of a segment's first or last request", "path", r.Path, "bytes", len(body))
	}
	if r.Done {
		err = w.finish(r)
	} else if err = w.accept(c.watch(), r, transform, body, zstd != 0); err == nil && r.Scan == "" {
		err = w.locked(w.close)
	}
	if err != nil {
		return err
	}
	return c.send(wire.OK(s.config.Version, r.Protocol, zstd))
}

// receiveBody takes memory as the bytes arrive, not as they are announced.
func (s *Server) receiveBody(c *connection, r *wire.Request) ([]byte, error) {
	if r.ExpectsContinue {
		if err := c.send(wire.Continue); err != nil {
			return nil, err
		}
	}
	defer c.setDeadline(0)
	body := make([]byte, 0, min(r.Length, 128<<10))
	for len(body) < r.Length {
		if len(body) == cap(body) {
			body = append(make([]byte, 0, min(r.Length, 4*len(body))), body...)
			s.stats.usedMemory.Store(true)
		}
		c.setDeadline(s.config.Keep)
		n, err := c.reader.Read(body[len(body):cap(body)])
		if body = body[:len(body)+n]; err != nil && len(body) < r.Length {
			return nil, receiveFailure(err)
		}
	}
	s.stats.bytesReceived.Add(len(body))
	return body, nil
}

// locked runs a step of a session that has not failed.
func (w *writing) locked(step func() error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.expired = false
	if w.failure != nil {
		return sessionError(w.failure)
	}
	return step()
}

// accept deals with any request but a segment's last.
func (w *writing) accept(client context.Context, r *wire.Request, transform *files.Transform, body []byte, offersZstd bool) error {
	var isNew, compressed bool
	var destination *files.Destination
	err := w.locked(func() (err error) {
		if isNew, err = w.isNew(r); err != nil || !isNew {
			return err
		}
		if err := w.open(client, r, transform); err != nil {
			return err
		}
		from := w.senders[r.Segment]
		if r.Sequence == 1 {
			from.last, from.compressed, isNew = 1, offersZstd, false
		}
		compressed, destination = from.compressed, w.destination
		return nil
	})
	if err != nil || !isNew {
		return err
	}

	// Unlocked, so that segments use all cores.
	batch, err := w.server.encode(body, compressed, destination)
	if err != nil {
		return err
	}
	return w.locked(func() error {
		// A retry may have overtaken this request.
		if isNew, err := w.isNew(r); err != nil || !isNew {
			return err
		}
		if err := w.open(client, r, transform); err != nil {
			return err
		}
		if _, err := w.output.Write(batch); err != nil {
			return w.fail(err)
		}
		w.senders[r.Segment].last = r.Sequence
		w.server.stats.fileBytesWritten.Add(len(batch))
		return nil
	})
}

// isNew is false for a retry of a batch that has been written.
func (w *writing) isNew(r *wire.Request) (bool, error) {
	var last int64
	if from := w.senders[r.Segment]; from != nil {
		last = from.last
	}
	switch {
	case r.Sequence == 0 && last != 0:
		return false, wire.BadRequest("invalid request due to missing sequence number")
	case r.Sequence <= 1 || r.Sequence == last+1:
		return true, nil
	case r.Sequence == last:
		w.server.stats.retries.Add(1)
		return false, nil
	}
	return false, wire.BadRequest("invalid request due to wrong sequence number")
}

// open opens the output if it is closed, and counts the request's segment as unfinished.
func (w *writing) open(client context.Context, r *wire.Request, transform *files.Transform) (err error) {
	s := w.server
	if w.output == nil {
		destination := w.destination
		if destination == nil {
			if destination, err = s.tree.Destination(r.Path, transform); err != nil {
				return err
			}
		}
		if err := s.admit(); err != nil {
			return err
		}
		if w.output, err = destination.Open(s.ctx, client); err != nil {
			s.release()
			return err
		}
		if w.destination == nil {
			w.destination = destination
			s.stats.sessions.Add(1)
		}
	}
	if w.senders[r.Segment] == nil {
		w.senders[r.Segment] = &sender{}
	}
	if from := w.senders[r.Segment]; !from.active {
		from.active = true
		w.unfinished++
	}
	return nil
}

// encode turns a body into the bytes to append.
func (s *Server) encode(body []byte, compressed bool, destination *files.Destination) ([]byte, error) {
	if len(body) == 0 {
		return nil, nil
	}
	if compressed {
		decoder := general.NewZstdReader(bytes.NewReader(body))
		defer decoder.Close()
		var err error
		body, err = io.ReadAll(io.LimitReader(decoder, wire.MaxBody+1))
		if len(body) > largeSize {
			s.stats.usedMemory.Store(true)
		}
		if err != nil {
			return nil, wire.BadRequest("cannot decompress the rows for %s: zstd: %v", destination.Path, err)
		}
		if len(body) > wire.MaxBody {
			return nil, wire.BadRequest("a batch of rows for %s is longer than %d bytes", destination.Path, wire.MaxBody)
		}
	}
	return destination.Encode(body)
}

// finish deals with a segment's last request. The last segment to finish is
// told whether the output was closed without error.
func (w *writing) finish(r *wire.Request) error {
	awaitsCommand := false
	err := w.locked(func() error {
		if from := w.senders[r.Segment]; from != nil && from.active {
			from.active = false
			w.unfinished--
		}
		if w.unfinished > 0 || w.output == nil {
			return nil
		}
		// A regular file can be opened again for a segment that has yet to appear.
		if w.output.Stream && w.server.config.CloseDelay > 0 && len(w.senders) != r.Segments {
			awaitsCommand = r.Transform != ""
			return nil
		}
		return w.close()
	})
	if !awaitsCommand {
		return err
	}
	select {
	case <-time.After(w.server.config.CloseDelay):
	case <-w.server.ctx.Done():
	}
	return w.locked(func() error {
		if w.unfinished > 0 {
			return nil
		}
		return w.close()
	})
}

func (w *writing) close() error {
	output := w.output
	if output == nil {
		return nil
	}
	w.output = nil
	defer w.server.release()
	if err := output.Close(); err != nil {
		return w.fail(err)
	}
	if w.failure == nil {
		w.server.log.Info("written", "path", w.destination.Path, "segments", len(w.senders), "unfinished", w.unfinished)
	}
	return nil
}

// fail makes all later requests fail, so that no retry can report success.
func (w *writing) fail(cause error) error {
	if w.failure == nil {
		w.failure = fmt.Errorf("cannot write into file %s: %w", w.destination.Path, cause)
		w.server.stats.failures.Add(1)
		w.server.log.Error("write failed", "error", w.failure)
		_ = w.close() // the first failure is the one to report
	}
	return w.failure
}

func (w *writing) idle() time.Duration {
	switch {
	case w.expired || w.destination == nil:
		return 0
	case w.output != nil && w.unfinished == 0:
		return w.server.config.CloseDelay
	case w.output == nil && w.unfinished > 0:
		return keepUnfinished
	}
	return w.server.config.Keep
}

// expire closes the output, or else lets the session be forgotten.
func (w *writing) expire() {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.output == nil:
		w.expired = true
	case w.output.Stream && w.unfinished > 0:
		_ = w.fail(fmt.Errorf("it was closed after %v without rows; raise -k if statements pause for that long", w.server.config.Keep))
	default:
		_ = w.close() // a failure is logged, and kept for any later request
	}
}
