package receive

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/wal/spool"
)

// maxBatch is how much WAL may wait in memory for more.
const maxBatch = 1 << 20

// sink cuts one timeline's WAL into the spool's segments, and moves receiver.next on.
//
// A stream begins at the start of a segment. What the spool has of it already is
// compared and kept: it may have been acknowledged.
type sink struct {
	*receiver
	begin walfile.LSN // of the timeline
	end   walfile.LSN // of what has been added
	// flushed is what may be reported. It is 0, which means nothing to the server,
	// rather than less than what an earlier stream reported.
	flushed walfile.LSN

	known  *spool.Reader // until all that the spool had has come again
	writer *spool.Writer // of receiver.next, once the server has agreed to send it
	batch  []byte
	synced bool
	failed error // after which the spool's end is unknown
}

func (r *receiver) newSink() *sink {
	return &sink{receiver: r, begin: r.ancestry[r.ancestry.Index(r.next.Timeline)].Begin, end: r.next.Start(r.cluster.SegmentSize)}
}

// openSegment opens the writer first, because that settles where a torn journal ends.
func (s *sink) openSegment() (err error) {
	header := spool.Header{SystemID: s.cluster.SystemID, SegmentSize: s.cluster.SegmentSize, Inherited: int64(max(s.begin, s.end) - s.end)}
	if s.writer, err = s.spool.Append(s.next, header); err == nil {
		s.known, err = spool.NewReader(s.spool.Dir, s.next)
	}
	s.forgetKnown()
	return s.keep(err)
}

func (s *sink) add(wal []byte) error {
	size := s.cluster.SegmentSize
	for len(wal) > 0 {
		room := size - int64(s.end-s.next.Start(size))
		part := wal[:min(room, int64(len(wal)))]
		if err := s.keep(s.addToSegment(part)); err != nil {
			return err
		}
		if wal = wal[len(part):]; int64(len(part)) == room {
			if err := s.keep(s.finishSegment()); err != nil {
				return err
			}
			if err := s.openSegment(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *sink) keep(err error) error {
	if err != nil && s.failed == nil {
		s.failed = fmt.Errorf("the spool %s: %w", s.spool.Dir, err)
	}
	return s.failed
}

func (s *sink) addToSegment(wal []byte) (err error) {
	repeated := 0
	if s.known != nil {
		old := make([]byte, len(wal))
		if repeated, err = io.ReadFull(s.known, old); err != nil && err != io.EOF && err != io.ErrUnexpectedEOF { // a wrapped one is damage
			return err
		}
		if !bytes.Equal(old[:repeated], wal[:repeated]) {
			return finalError{fmt.Errorf("%s differs from what the server sends after %s; find out whether this is the right server, and whether it runs with fsync off", s.next.Text, s.end)}
		}
	}
	s.batch = append(s.batch, wal[repeated:]...)
	s.end += walfile.LSN(len(wal))
	s.forgetKnown()
	return nil
}

func (s *sink) forgetKnown() {
	if s.known != nil && s.known.AtEnd() {
		s.known.Close()
		s.known = nil
	}
}

func (s *sink) finishSegment() error {
	if err := s.flush(); err != nil {
		return err
	}
	writer := s.writer
	s.writer = nil
	if err := writer.Close(); err != nil {
		return err
	}
	s.next = s.next.Next(s.cluster.SegmentSize)
	s.shipper.shipBefore(s.next)
	return nil
}

// write hands the batch to the spool, where it survives the death of the process.
func (s *sink) write() error {
	if len(s.batch) == 0 || s.failed != nil {
		return s.failed
	}
	err := s.writer.Append(s.batch)
	s.batch, s.synced = s.batch[:0], false
	return s.keep(err)
}

// flush makes all that was added survive a power cut.
func (s *sink) flush() error {
	if err := s.write(); err != nil || s.writer == nil {
		return err
	}
	if !s.synced {
		began := time.Now()
		if err := s.keep(s.writer.Sync()); err != nil {
			return err
		}
		s.synced = true
		s.stats.syncTime.Observe(time.Since(began).Seconds())
	}
	// Until a timeline's first segment has all that it repeats of its parent's, that one must stay.
	if s.end < s.begin {
		return nil
	}
	s.shipper.shipBefore(s.next)
	if s.known == nil {
		s.flushed = s.end
		s.stats.flushed.Set(float64(s.end))
	}
	return nil
}

// close returns no failure that add, write or flush has returned.
func (s *sink) close() (err error) {
	if s.failed == nil {
		err = s.flush()
	}
	if s.known != nil {
		s.known.Close()
	}
	if s.writer != nil {
		if closeErr := s.writer.Close(); s.failed == nil {
			err = errors.Join(err, closeErr)
		}
	}
	return err
}
