package receive

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgcinch/pgcinch/internal/pg/walfile"
	"github.com/pgcinch/pgcinch/internal/pg/xlog"
)

// The messages inside the copy, and the lengths of their fixed parts.
const (
	xLogData, xLogDataSize         = 'w', 25
	keepalive, keepaliveSize       = 'k', 18
	statusUpdate, statusUpdateSize = 'r', 34
)

// tick is how often a stream looks at the clock.
const tick = 250 * time.Millisecond

// feed is one START_REPLICATION, and so of one timeline.
type feed struct {
	*receiver
	conn *conn
	sink *sink

	copying         bool
	serverEnd       walfile.LSN
	reported        walfile.LSN // as flushed
	heard, lastSent time.Time
	prodded         bool // since the server was last heard

	// The outcome, which counts once the server is ready for another command.
	nextTimeline uint32
	refusal      error
}

// stream receives from r.next on. It returns the timeline that follows, or 0 when it is time to stop.
func (r *receiver) stream(ctx context.Context, c *conn) (nextTimeline uint32, err error) {
	s := &feed{receiver: r, conn: c, sink: r.newSink(), heard: time.Now(), lastSent: time.Now()}
	defer func() {
		r.stats.streaming.set(errNotStreaming)
		if closeErr := s.sink.close(); closeErr != nil {
			err = errors.Join(closeErr, err)
		}
		_ = c.pg.Conn().SetDeadline(time.Time{}) // if this fails, so does the next command
	}()
	slot := ""
	if r.Slot.Name != "" {
		slot = fmt.Sprintf("SLOT %q ", r.Slot.Name)
	}
	s.setDeadlines()
	if err := c.send(&pgproto3.Query{String: fmt.Sprintf("START_REPLICATION %sPHYSICAL %s TIMELINE %d", slot, s.sink.end, r.next.Timeline)}); err != nil {
		return 0, err
	}
	for ctx.Err() == nil && (r.EndPos == 0 || s.sink.end < r.EndPos) {
		// A context of its own for each message would cost a goroutine's wake-up.
		message, err := c.pg.ReceiveMessage(context.Background())
		switch _, ready := message.(*pgproto3.ReadyForQuery); {
		case ready && s.nextTimeline > r.next.Timeline:
			return s.nextTimeline, nil
		case ready:
			return 0, cmp.Or(s.refusal, errors.New("the server ended the stream"))
		case pgconn.Timeout(err):
			err = s.onTick()
		case err != nil:
			err = cmp.Or(s.refusal, fmt.Errorf("the connection is lost: %w", err))
		default:
			s.heard, s.prodded = time.Now(), false
			err = s.onMessage(message)
		}
		if err != nil {
			return 0, err
		}
	}
	if err := s.sink.flush(); err != nil {
		return 0, err
	}
	_ = s.report(false) // it only lets the slot move on
	r.Log.Info("stopping", "position", s.sink.end)
	return 0, nil
}

func (s *feed) setDeadlines() {
	socket, now := s.conn.pg.Conn(), time.Now()
	_ = socket.SetReadDeadline(now.Add(tick)) // if these fail, so does the next call
	_ = socket.SetWriteDeadline(now.Add(tick + s.Timeout))
}

// onTick also runs while WAL pours in, since the deadline is not moved between ticks.
func (s *feed) onTick() error {
	s.setDeadlines()
	switch silence := time.Since(s.heard); {
	case silence > s.Timeout && (s.prodded || !s.copying):
		return fmt.Errorf("the server has been silent for %s", s.Timeout)
	case silence > s.Timeout/2 && !s.prodded:
		s.heard, s.prodded = time.Now().Add(-s.Timeout/2), true // the time may have gone into our own disk
		return s.report(true)
	case s.StatusInterval > 0 && time.Since(s.lastSent) >= s.StatusInterval:
		return s.report(false)
	}
	return nil
}

func (s *feed) onMessage(message pgproto3.BackendMessage) error {
	switch message := message.(type) {
	case *pgproto3.CopyBothResponse:
		if err := s.sink.openSegment(); err != nil {
			return err
		}
		s.copying = true
		s.Log.Info("streaming", "timeline", s.next.Timeline, "from", s.sink.end)
		s.stats.timeline.Set(float64(s.next.Timeline))
		s.stats.streaming.set(nil)
		s.streamed = true
		return s.report(false) // without one, the server does not count us as synchronous
	case *pgproto3.CopyData:
		return s.onCopyData(message.Data)
	case *pgproto3.CopyDone: // the timeline has ended
		err := s.report(false)
		s.copying = false
		return cmp.Or(err, s.conn.send(&pgproto3.CopyDone{}))
	case *pgproto3.CommandComplete:
		if s.copying {
			return errors.New("the server is shutting down")
		}
	case *pgproto3.DataRow:
		if len(message.Values) > 0 {
			timeline, _ := strconv.ParseUint(string(message.Values[0]), 10, 32) // 0 is no successor
			s.nextTimeline = uint32(timeline)
		}
	case *pgproto3.ErrorResponse:
		s.copying, s.refusal = false, pgconn.ErrorResponseToPgError(message)
	}
	return nil
}

func (s *feed) onCopyData(data []byte) error {
	lsnAt := func(offset int) walfile.LSN { return walfile.LSN(binary.BigEndian.Uint64(data[offset:])) }
	switch {
	case !s.copying: // a keepalive can follow the end of a timeline
		return nil
	case len(data) >= xLogDataSize && data[0] == xLogData:
		if start := lsnAt(1); start != s.sink.end {
			return fmt.Errorf("the server sent WAL from %s, where %s was due", start, s.sink.end)
		}
		s.serverEnd = lsnAt(9)
		s.stats.received.Add(len(data) - xLogDataSize)
		if err := s.sink.add(data[xLogDataSize:]); err != nil {
			return err
		}
	case len(data) >= keepaliveSize && data[0] == keepalive:
		if s.serverEnd = lsnAt(1); data[17] != 0 {
			return s.report(false)
		}
	default:
		return fmt.Errorf("the server sent an unknown message, %.8q", data)
	}
	s.stats.serverEnd.Set(float64(s.serverEnd))
	return s.afterMessage()
}

// afterMessage lets a batch grow while more of it is known to be on its way.
func (s *feed) afterMessage() error {
	switch more := s.conn.hasUnread() || s.sink.end < s.serverEnd; {
	case s.sink.flushed > s.reported: // a segment is finished
		return s.report(false)
	case more && len(s.sink.batch) < maxBatch:
		return nil
	case s.Synchronous && s.sink.end > s.reported:
		return s.report(false)
	}
	return s.sink.write()
}

// report flushes, and tells the server how far. Nothing is ever applied.
func (s *feed) report(wantReply bool) error {
	if err := s.sink.flush(); err != nil || !s.copying {
		return err
	}
	s.reported, s.lastSent = s.sink.flushed, time.Now()
	status := make([]byte, statusUpdateSize)
	status[0] = statusUpdate
	for i, field := range [...]uint64{uint64(s.sink.end), uint64(s.reported), 0, uint64(s.lastSent.UnixMicro() - xlog.Epoch)} {
		binary.BigEndian.PutUint64(status[1+8*i:], field)
	}
	if wantReply {
		status[statusUpdateSize-1] = 1
	}
	return s.conn.send(&pgproto3.CopyData{Data: status})
}
